// The one tree search. A collector decides what is wanted:
//
//   bound()                   the squared distance past which nothing is; finite, and never growing
//   skips(gap, lowest_row)    whether to pass over a branch that lies within the bound
//   offer(squared, position)  a point that was within the bound when its leaf was reached
#include "neighbors/metrics.h"

struct Searcher {
  const Point* points;
  const Node* nodes;
  TreeTop top;

  GS_FUNCTION explicit Searcher(const Tree& tree)
      : points(in_device_memory(tree.points)), nodes(in_device_memory(tree.nodes)), top(*tree.top) {}

  template <class Metric, class Collector>
  GS_FUNCTION void operator()(const Metric& metric, Collector& collector) const {
    struct alignas(8) Pending {
      Real gap;
      Child child;
    } stack[kMostDepth];
    int pending = 0;
    Child at{top.root};
    const auto pop = [&] {
      while (pending > 0) {
        const Pending next = stack[--pending];
        if (next.gap <= collector.bound()) return at = next.child, true;
      }
      return false;
    };

    // Two loops, so that a warp's threads descend together and then read their leaves together.
    for (bool has_more = top.count > 0; has_more; has_more = pop()) {
      while (!at.is_leaf()) {
        const auto& node = fetch(nodes[at.code]);
        const Real left = metric.squared_gap(node.left), right = metric.squared_gap(node.right);
        const bool wants_left = left <= collector.bound() && !collector.skips(left, node.left.lowest_row);
        const bool wants_right = right <= collector.bound() && !collector.skips(right, node.right.lowest_row);
        const bool goes_left = wants_left && (!wants_right || left <= right);
        at = goes_left ? node.left.child : node.right.child;
        if (wants_left && wants_right)
          stack[pending++] = {greatest(left, right), goes_left ? node.right.child : node.left.child};
        if (!wants_left && !wants_right && !pop()) return;
      }
      visit_leaf(metric, collector, at.first(), at.size());
    }
  }

  // Measuring a whole leaf's worth of points is quicker than stopping at its size.
  template <class Metric, class Collector>
  GS_FUNCTION void visit_leaf(const Metric& metric, Collector& collector, int first, int size) const {
    Real squared[kLeafSize];
    const Point* leaf = points + first;
    GS_LANES for (int i = 0; i < kLeafSize; ++i)
      squared[i] = metric.squared_distance(fetch(leaf[i]).x);
    for (unsigned mask = lanes_within(squared, collector.bound()) & ((1u << size) - 1); mask;) {
      const int i = highest_bit(mask);
      mask ^= 1u << i;
      collector.offer(pick(squared, i), first + i);
    }
  }
};
