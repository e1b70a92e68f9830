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
    } stack[kFan * kMostLevels];
    int pending = 0;
    const auto pop = [&] {
      while (pending > 0) {
        const Pending next = stack[--pending];
        if (next.gap <= collector.bound() && !collector.skips(next.gap, next.child)) return next.child;
      }
      return -1;
    };
    const auto expand = [&](int at) {
      const auto& node = fetch(nodes[at]);
      Real gaps[kFan];
      GS_LANES for (int lane = 0; lane < kFan; ++lane) gaps[lane] = metric.squared_gap(node, lane);
#if PUSH == 0
      unsigned mask = lanes_within(gaps, collector.bound());
      if (!mask) return;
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
      stack[pending++] = nearest;
#else
      int best = 0x7fffffff;
      GS_LANES for (int lane = 0; lane < kFan; ++lane) best = least(best, (bits_of(float(gaps[lane])) & ~7) | lane);
      best &= 7;
      const Real bound = collector.bound();
      GS_UNROLL for (int lane = kFan - 1; lane >= 0; --lane) {
#ifdef __CUDA_ARCH__
        if (gaps[lane] <= bound && lane != best) stack[pending++] = {gaps[lane], at * kFan + 1 + lane};
#else
        stack[pending] = {gaps[lane], at * kFan + 1 + lane};
        pending += (gaps[lane] <= bound) & (lane != best);
#endif
      }
      stack[pending++] = {pick(gaps, best), at * kFan + 1 + best};
#endif
    };
#if LOOP == 0
    for (int at = 0; at >= 0; at = pop()) {
      for (; at >= 0 && at < first_leaf; at = pop()) expand(at);
      if (at < 0) break;
      visit_leaf(metric, collector, at - first_leaf);
    }
#else
    for (int at = 0; at >= 0; at = pop()) {
      if (at < first_leaf) expand(at);
      else visit_leaf(metric, collector, at - first_leaf);
    }
#endif
  }

  template <class Metric, class Collector>
  GS_FUNCTION void visit_leaf(const Metric& metric, Collector& collector, int index) const {
    const auto& leaf = fetch(leaves[index]);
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
