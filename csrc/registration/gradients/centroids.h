// Shares the gradient by the centroid of `align`'s source among its rows. Parameters: as in matches.h.
#include "registration/gradients/ends.h"

GS_KERNEL(512)
void share_centroid(Block block, Solved solved, const Surfel* centroids, Surfel* slopes) {
  const RowMatches matches(solved, block.item);
  const Range rows = block.threads(0, matches.frame.count);
  int count = 0;
  for (Index row : rows) count += matches.moves_centroid(int(row));
  const Vector share = centroids[block.item].point * (Real(1) / greatest(block.reduce(count, Sum()), 1));
  for (Index row : rows) {
    Vector& slope = slopes[solved.firsts[block.item] + row].point;
    if (matches.moves_centroid(int(row))) slope = slope + share;
  }
}
