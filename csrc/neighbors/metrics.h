// A metric holds one query, and gives its squared distance to a member and a lower bound for a box.
#include "neighbors/tree.h"

// Both measures round alike, so the bound never exceeds the distance to a member of the box.
struct Euclidean {
  Real query[kDimension];

  GS_FUNCTION Real squared_distance(const Real* member) const {
    Real sum = 0;
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) {
      const Real difference = member[axis] - query[axis];
      sum = multiply_add(difference, difference, sum);
    }
    return sum;
  }

  GS_FUNCTION Real squared_gap(const Branch& box) const {
    Real nearest[kDimension];
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      nearest[axis] = greatest(least(query[axis], box.high[axis]), box.low[axis]);
    return squared_distance(nearest);
  }
};
