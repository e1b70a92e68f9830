// Builds the tree from the leaves up, in one pass: of a node's two children, the one that finishes second
// carries on. Apetrei, "Fast and simple agglomerative LBVH construction" (2014).
// Each kernel works on the run of points from `start` on. Parameters: Real, kDimension, kKeyWords.
#include "neighbors/keys.h"
#include "neighbors/tree.h"

constexpr int kNobody = -1;  // at a node that neither child has reached
constexpr int kOutermost = 255;

GS_KERNEL(256)
void fill_points(Block block, Tree tree, int start, int count, const Point* members, const int* order) {
  if (block.index == 0 && block.is_leader()) tree.top->count = start + count;
  block.for_each(count, [&](Index i) { tree.points[start + i] = fetch(members[start + order[i]]); });
}

// The height of the lowest subtree that holds two positions. Equal keys are told apart by position.
GS_FUNCTION int joining_height(const CurveKey* keys, int a, int b) {
  const int differing = keys[a].differing_width(keys[b]);
  return differing ? 32 + differing : bit_width(Key(a ^ b));
}

// heights[i] is that of the node that splits before position i, or 0 if that split lies within a leaf.
GS_KERNEL(256)
void find_splits(Block block, Tree tree, int start, const CurveKey* keys, unsigned char* heights,
                 int* far_ends) {
  const int count = tree.top->count - start;
  block.for_each(count + 1, [&](Index index) {
    const int i = int(index);
    far_ends[i] = kNobody;
    if (i == 0 || i == count) return void(heights[i] = kOutermost);
    const int height = joining_height(keys, i - 1, i);
    bool exceeds_leaf = false;
    GS_UNROLL for (int first = i - kLeafSize; first < i; ++first)
      if (first >= 0 && first + kLeafSize < count)
        exceeds_leaf |= joining_height(keys, first, first + kLeafSize) == height;
    heights[i] = exceeds_leaf ? height : 0;
  });
}

// Joins a finished run to the points before it, and leaves their common branch for the run that follows.
GS_FUNCTION void crown(const Tree& tree, int start, Branch branch) {
  if (start > 0) {
    Node& node = tree.nodes[start];
    node.right = branch;
    branch.cover(node.left);
    branch.child = {start};
  }
  tree.nodes[tree.top->count].left = branch;
  tree.top->root = branch.child.code;
}

// `far_ends` is where the first child to reach a node leaves the far end of its range.
GS_KERNEL(128)
void join_leaves(Block block, Tree tree, int start, const unsigned char* heights, int* far_ends) {
  const int count = tree.top->count - start;
  block.for_each(count, [&](Index index) {
    int first = int(index), last = first + 1;
    if (!heights[first]) return;
    while (!heights[last]) ++last;
    Branch branch = Branch::empty(Child::leaf(start + first, last - first));
    GS_UNROLL for (int i = 0; i < kLeafSize; ++i)
      branch.cover(fetch(tree.points[start + least(first + i, last - 1)]));

    while (last - first < count) {
      const bool is_left = heights[last] < heights[first];
      const int split = is_left ? last : first;
      Node& node = tree.nodes[start + split];
      (is_left ? node.left : node.right) = branch;
      const int far_end = hand_over(far_ends + split, is_left ? first : last);
      if (far_end == kNobody) return;
      const Branch sibling = is_left ? node.right : node.left;
      branch.cover(sibling);
      branch.child = {start + split};
      first = least(first, far_end), last = greatest(last, far_end);
    }
    crown(tree, start, branch);
  });
}
