// Boxes around spans of consecutive points: short ones of kSpan points, and long ones of kSpan short ones.
// They are a second way into a tree's points, with three wide steps in place of many narrow ones
// (span_walk.h).
#include "neighbors/tree.h"

constexpr int kSpan = 32;

// Those of kSpan spans. A tree has the groups of its short spans, and then those of the long ones.
struct alignas(64) SpanBoxes {
  Real low[kDimension][kSpan], high[kDimension][kSpan];

  GS_FUNCTION Branch operator[](int at) const {
    Branch box{};
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      box.low[axis] = fetch(low[axis][at]), box.high[axis] = fetch(high[axis][at]);
    return box;
  }
};

GS_FUNCTION int span_count(int members) { return unsigned(members + kSpan - 1) / kSpan; }

// Boxes `count` members in spans, and fills up the last group with empty boxes. member(i) is a Point or a
// Branch.
template <class Member>
GS_FUNCTION void box_spans(Block block, SpanBoxes* groups, int count, Member member) {
  block.for_each(span_count(span_count(count)) * kSpan, [&](Index span) {
    Branch box = Branch::empty({});
    if (span * kSpan < count) GS_UNROLL_SOME
      for (int i = 0; i < kSpan; ++i) box.cover(member(least(int(span) * kSpan + i, count - 1)));
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      groups[span / kSpan].low[axis][span % kSpan] = box.low[axis],
                                            groups[span / kSpan].high[axis][span % kSpan] = box.high[axis];
  });
}

GS_FUNCTION void box_short_spans(Block block, const Tree& tree) {
  box_spans(block, tree.spans, tree.top->count, [&](int i) { return fetch(tree.points[i]); });
}

GS_FUNCTION void box_long_spans(Block block, const Tree& tree) {
  const int count = span_count(tree.top->count);
  box_spans(block, tree.spans + span_count(count), count,
            [&](int i) { return tree.spans[i / kSpan][i % kSpan]; });
}
