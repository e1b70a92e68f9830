// Points against their nearest triangles. Parameters: Real; kDimension, which is 9.
#include "neighbors/triangles.h"

// `feet` are the nearest points of the surface. A deviation is positive where the corners turn anticlockwise.
GS_KERNEL(256)
void find_feet(Block block, const Real* points, const Index* nearest, Index count, const Real* corners,
               Real* feet, Real* deviations) {
  block.for_each(count, [&](Index i) {
    const Real* point = points + 3 * i;
    const auto gap = Triangles{{point[0], point[1], point[2]}}.gap_from(corners + 9 * nearest[i]);
    for (int axis = 0; axis < 3; ++axis) feet[3 * i + axis] = point[axis] - gap.offset.along[axis];
    deviations[i] = sqrt(gap.offset.dot(gap.offset)) * (gap.height < 0 ? -1 : 1);
  });
}
