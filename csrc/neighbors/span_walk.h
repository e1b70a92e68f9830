// A walk over a tree's spans, by a warp or in SIMD lanes. It takes about five steps where one through the
// nodes takes thirty, which saves a GPU as many waits for memory, and a CPU as many branches. A point's row
// must be its position, and the collector also says which positions it already `has`. walk.h says what each
// member does.
#include "neighbors/search.h"
#include "neighbors/span_gaps.h"

// Every long span is judged, so there must not be many.
GS_FUNCTION bool suits_spans(int members) { return members <= 4 * kSpan * kSpan * kSpan; }

// Whether `threads` GPU threads answer these queries sooner by warps than one by one.
GS_FUNCTION bool suits_warps(Index threads, int queries, int members) {
  return kHasWarps && 3 * Index(queries) <= threads && suits_spans(members);
}

struct SpanWalk {
  enum Place { kTop, kLongSpan, kShortSpan };

  struct Stack {
    SpanGaps to_long, to_short;
    GS_FUNCTION Stack& entries() { return *this; }
  };

  Stack& gaps;
  const SpanBoxes* groups = nullptr;
  int count = 0, judged_groups = 0, long_span = 0, short_span = 0;
  Place at = kTop;

  GS_FUNCTION void postpone(Pending) {}  // a tree with spans has no loose points
  GS_FUNCTION void start_in(const SpanBoxes* spans, TreeTop top) { groups = spans, count = top.count; }
  GS_FUNCTION bool is_descending() const { return at != kShortSpan; }
  GS_FUNCTION int long_count() const { return span_count(span_count(count)); }

  GS_FUNCTION bool advance(Real bound) {
    if (const int next = gaps.to_short.take(bound); next >= 0)
      return short_span = long_span * kSpan + next, at = kShortSpan, true;
    if (const int next = gaps.to_long.take(bound); next >= 0)
      return long_span = (judged_groups - 1) * kSpan + next, at = kLongSpan, true;
    return at = kTop, judged_groups * kSpan < long_count();
  }

  template <class Judge>
  GS_FUNCTION bool descend(const Node*, const Judge& judge) {
    const auto measure = [&](SpanGaps& to, const SpanBoxes& boxes, int first, int length) {
      to.measure(kSpan, [&](int i) {
        const Real gap = judge(boxes[i]).branch.gap;
        return judge.collector.skips(gap, first + i * length) ? infinity<Real>() : gap;
      });
    };
    constexpr int kLong = kSpan * kSpan;
    if (at == kTop)
      measure(gaps.to_long, groups[long_count() + judged_groups], judged_groups * kSpan * kLong, kLong),
          ++judged_groups;
    else
      measure(gaps.to_short, groups[long_span], long_span * kLong, kSpan);
    return false;
  }

  // All of a warp's threads make every offer, so their collectors agree.
  template <class Measure, class Collector>
  GS_FUNCTION void visit_leaves(const Point* points, const Measure& metric, Collector& collector) const {
    const int first = short_span * kSpan;
    const Point* span = points + first;
    SpanGaps squared;
    squared.measure(count - first, [&](int i) {
      const Real distance = metric.squared_distance(fetch(span[i]).x);
      return collector.has(first + i) | collector.skips(distance, first + i) ? infinity<Real>() : distance;
    });
    for (int i; (i = squared.take(collector.bound())) >= 0;) collector.offer(squared[i], first + i);
  }
};

using SpanSearcher = TreeSearch<SpanWalk>;

// The quickest search by one thread.
template <class Collector>
GS_FUNCTION void search_alone(const Searcher& search, const Euclidean& query, Collector& collector) {
  if (!kHasWarps && suits_spans(search.top.count)) return SpanSearcher{search}(query, collector);
  search(query, collector);
}

#ifdef __CUDA_ARCH__
// Deals `count` queries to the threads of all warps alike, neighbours to neighbouring warps. Calls
// f(query, query < count) on all of a warp's threads in step.
template <class F>
GS_FUNCTION void deal_to_warps(Block block, int count, F f) {
  const int warps = int(block.count) * block.warps();
  for (int first = int(block.index) * block.warps() + block.warp(); first < count; first += warps * kSpan) {
    const int own = first + Warp::lane() * warps;
    f(least(own, count - 1), own < count);
  }
}

// Calls serve(lane) on the whole warp, for each thread that asks.
template <class Serve>
GS_FUNCTION void in_turn(bool asks, Serve serve) {
  for (unsigned lanes = Warp::lanes_where(asks); lanes; lanes &= lanes - 1) serve(__ffs(lanes) - 1);
}
#endif
