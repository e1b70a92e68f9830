// The one tree search. A metric measures (metrics.h), a walk shares out the work (walk.h), and a collector
// decides what is wanted:
//
//   bound()                   the squared distance past which nothing is; finite, and never growing
//   skips(gap, lowest_row)    whether to pass over a branch that lies within the bound
//   offer(squared, position)  a point that was within the bound when its leaf was reached
#include "neighbors/euclidean.h"
#include "neighbors/walk.h"

template <class Measure, class Collector>
struct Judge {
  const Measure& metric;
  const Collector& collector;

  GS_FUNCTION Judged operator()(const Branch& box) const {
    const Real gap = metric.squared_gap(box.low, box.high, collector.bound());
    return {{gap, box.child}, gap <= collector.bound() && !collector.skips(gap, box.lowest_row)};
  }
};

template <class Walk>
struct TreeSearch {
  const Point* points;
  const Node* nodes;
  const SpanBoxes* spans;
  TreeTop top;

  GS_FUNCTION explicit TreeSearch(const Tree& tree)
      : points(in_device_memory(tree.points)),
        nodes(in_device_memory(tree.nodes)),
        spans(tree.spans),
        top(*tree.top) {}

  template <class Other>
  GS_FUNCTION explicit TreeSearch(const TreeSearch<Other>& other)
      : points(other.points), nodes(other.nodes), spans(other.spans), top(other.top) {}

  // `loose` more points follow those of the tree, in no order.
  template <class Measure, class Collector>
  GS_FUNCTION void operator()(const Measure& metric, Collector& collector, int loose = 0) const {
    typename Walk::Stack stack;
    Walk walk{stack.entries()};
    for (int i = 0; i < loose; i += kLeafSize)
      walk.postpone({0, Child::leaf(top.count + i, least(loose - i, kLeafSize))});
    if (top.count > 0)
      walk.start_in(spans, top);
    else if (!walk.advance(collector.bound()))
      return;

    const Judge<Measure, Collector> judge{metric, collector};

    // Two loops, so that a warp's threads descend together and then read their leaves together.
    do {
      while (walk.is_descending())
        if (!walk.descend(nodes, judge) && !walk.advance(collector.bound())) return;
      walk.visit_leaves(points, metric, collector);
    } while (walk.advance(collector.bound()));
  }
};

// For a tree that was built in one go, with one-word keys.
using Searcher = TreeSearch<SoloWalk<depth_for(1)>>;
