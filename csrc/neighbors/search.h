// The one tree search. A collector decides what is wanted:
//
//   bound()                  the squared distance past which nothing is; finite, and never growing
//   skips(gap, child)        whether to pass over a node or leaf that lies within the bound
//   offer(squared, position) a point within the bound, by its position in the tree
#include "neighbors/metrics.h"

struct Searcher {
  const Leaf* leaves;
  const Node* nodes;
  int first_leaf;

  GS_FUNCTION explicit Searcher(const Tree& tree)
      : leaves(in_device_memory(tree.leaves)), nodes(in_device_memory(tree.nodes)),
        first_leaf(first_at_depth(level_count(*tree.count))) {}

  template <class Metric, class Collector>
  GS_FUNCTION void operator()(const Metric& metric, Collector& collector) const {
    struct alignas(8) Pending {
      Real gap;
      int child;
    } stack[(kFan - 1) * kMostLevels];
    int pending = 0;
    const auto pop = [&] {
      while (pending > 0) {
        const Pending next = stack[--pending];
        if (next.gap <= collector.bound() && !collector.skips(next.gap, next.child)) return next.child;
      }
      return -1;
    };

    // Two loops, so that a warp's threads descend together and then read their leaves together.
    for (int at = 0; at >= 0; at = pop()) {
      while (at >= 0 && at < first_leaf) {
        const Node& node = nodes[at];
        Real gaps[kFan];
        GS_LANES for (int lane = 0; lane < kFan; ++lane) gaps[lane] = metric.squared_gap(node, lane);
        unsigned mask = lanes_within(gaps, collector.bound());
        if (!mask) {
          at = pop();
          continue;
        }
        const auto take = [&] {
          const int lane = highest_bit(mask);
          mask ^= 1u << lane;
          return Pending{pick(gaps, lane), at * kFan + 1 + lane};
        };
        Pending nearest = take();
        while (mask) {
          const Pending other = take();
          const bool is_nearer = other.gap <= nearest.gap;
          stack[pending++] = {greatest(other.gap, nearest.gap), is_nearer ? nearest.child : other.child};
          nearest = {least(other.gap, nearest.gap), is_nearer ? other.child : nearest.child};
        }
        at = nearest.child;
      }
      if (at < 0) break;
      visit_leaf(metric, collector, at - first_leaf);
    }
  }

  template <class Metric, class Collector>
  GS_FUNCTION void visit_leaf(const Metric& metric, Collector& collector, int index) const {
    const Leaf& leaf = leaves[index];
    Real squared[kFan];
    GS_LANES for (int lane = 0; lane < kFan; ++lane)
      squared[lane] = metric.squared_distance([&](int axis) { return leaf.x[axis][lane]; });
    for (unsigned mask = lanes_within(squared, collector.bound()); mask;) {
      const int lane = highest_bit(mask);
      mask ^= 1u << lane;
      collector.offer(pick(squared, lane), index * kFan + lane);
    }
  }
};
