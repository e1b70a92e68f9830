// A walk keeps the branches that a search has yet to enter, and shares the work among its threads. This one
// has one thread.
#include "neighbors/tree.h"

struct alignas(8) Pending {
  Real gap;
  Child child;
};

// What the search makes of a branch.
struct Judged {
  Pending branch;
  bool is_wanted;
};

template <int Depth>
struct SoloWalk {
  // Apart from the walk, whose other members could otherwise not stay in registers.
  struct Stack {
    Pending own[Depth];
    GS_FUNCTION Pending* entries() { return own; }
  };

  Pending* stack;
  int pending = 0;
  Child at;

  GS_FUNCTION void postpone(Pending branch) { stack[pending++] = branch; }
  GS_FUNCTION void start_in(const SpanBoxes*, TreeTop top) { at = {top.root}; }
  GS_FUNCTION bool is_descending() const { return !at.is_leaf(); }

  // Moves to a branch that is still within the bound. False if there is none.
  GS_FUNCTION bool advance(Real bound) {
    while (pending > 0) {
      const Pending next = stack[--pending];
      if (next.gap <= bound) return at = next.child, true;
    }
    return false;
  }

  // Moves to the nearer of the wanted children. False if the walk must advance instead.
  template <class Judge>
  GS_FUNCTION bool descend(const Node* nodes, const Judge& judge) {
    const auto& node = fetch(nodes[at.code]);
    const Judged left = judge(node.left), right = judge(node.right);
    const bool goes_left = left.is_wanted && (!right.is_wanted || left.branch.gap <= right.branch.gap);
    at = goes_left ? left.branch.child : right.branch.child;
    if (left.is_wanted && right.is_wanted)
      postpone(
          {greatest(left.branch.gap, right.branch.gap), goes_left ? right.branch.child : left.branch.child});
    return left.is_wanted || right.is_wanted;
  }

  // Measuring a whole leaf's worth of points is quicker than stopping at its size.
  template <class Measure, class Collector>
  GS_FUNCTION void visit_leaves(const Point* points, const Measure& metric, Collector& collector) const {
    Real squared[kLeafSize];
    const int first = at.first();
    const Point* leaf = points + first;
    GS_LANES for (int i = 0; i < kLeafSize; ++i)
      squared[i] = metric.squared_distance(fetch(leaf[i]).x);
    for (unsigned mask = lanes_within(squared, collector.bound()) & ((1u << at.size()) - 1); mask;) {
      const int i = highest_bit(mask);
      mask ^= 1u << i;
      collector.offer(pick(squared, i), first + i);
    }
  }
};
