// Builds the tree. Parameters: Real, kDimension.
#include "neighbors/rows.h"
#include "neighbors/tree.h"

constexpr int kLevelsPerLaunch = 3, kTileSlots = 512;

GS_KERNEL(256) void fill_leaves(Block block, Rows points, Tree tree) {
  block.for_each(points.count, [&](Index i) {
    if (i == 0) *tree.count = points.count;
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      coordinate(tree.leaves, i, axis) = Real(entry(points, tree.rows[i], axis));
  });
}

struct Box {
  Real low[kDimension], high[kDimension];
  int lowest_row = 0x7fffffff;

  GS_FUNCTION Box() {
    for (int axis = 0; axis < kDimension; ++axis) low[axis] = infinity<Real>(), high[axis] = -infinity<Real>();
  }

  GS_FUNCTION void cover(int axis, Real from, Real to) {
    low[axis] = least(low[axis], from), high[axis] = greatest(high[axis], to);
  }

  // Also pads the last leaf.
  GS_FUNCTION void cover_leaf(const Tree& tree, Index index, Index count) {
    const Leaf leaf = tree.leaves[index];
    GS_UNROLL for (int lane = 0; lane < kFan; ++lane) {
      const bool exists = index * kFan + lane < count;
      GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) {
        if (exists) cover(axis, leaf.x[axis][lane], leaf.x[axis][lane]);
        else tree.leaves[index].x[axis][lane] = infinity<Real>();
      }
      if (exists && tree.rows) lowest_row = least(lowest_row, tree.rows[index * kFan + lane]);
    }
  }

  GS_FUNCTION void cover_node(const Tree& tree, Index index) {
    const Node node = tree.nodes[index];
    GS_UNROLL for (int lane = 0; lane < kFan; ++lane) {
      GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) cover(axis, node.low[axis][lane], node.high[axis][lane]);
      if (tree.rows) lowest_row = least(lowest_row, tree.lowest_rows[index * kFan + lane]);
    }
  }

  GS_FUNCTION void store(const Tree& tree, Index index, Index lane) const {
    Node& node = tree.nodes[index];
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) node.low[axis][lane] = low[axis], node.high[axis][lane] = high[axis];
    if (tree.rows) tree.lowest_rows[index * kFan + lane] = lowest_row;
  }
};

// Writes the boxes of kLevelsPerLaunch levels; those of level 0 bound the leaves. A block takes
// kTileSlots boxes of `first_level` and all that lies above only them, so it waits for no other.
GS_KERNEL(512) void bound_levels(Block block, Tree tree, int first_level) {
  const Index count = *tree.count;
  const int levels = level_count(count);
  const auto children = [&](int level) { return ((count - 1) >> (3 * level + 3)) + 1; };
  for (Index tile : block.tiles(ceil_divide(greatest<Index>(children(first_level), 1), kTileSlots))) {
    for (int level = first_level; level < least(levels, first_level + kLevelsPerLaunch); ++level) {
      const Index width = kTileSlots >> (3 * (level - first_level));
      const Index slots = ceil_divide(greatest<Index>(children(level), 1), kFan) * kFan;
      for (Index slot : block.threads(tile * width, least(slots, (tile + 1) * width))) {
        Box box;
        if (slot < children(level)) {
          if (level == 0) box.cover_leaf(tree, slot, count);
          else box.cover_node(tree, first_at_depth(levels - level) + slot);
        }
        box.store(tree, first_at_depth(levels - level - 1) + slot / kFan, slot % kFan);
      }
      block.sync();
    }
  }
}
