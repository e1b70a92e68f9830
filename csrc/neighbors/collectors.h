// Collectors for exact queries. They rank by the distance as it is returned, not by its square: two
// squares can share a root, and must then count as a tie.
#include "neighbors/rows.h"
#include "neighbors/search.h"
#include "neighbors/shortlist.h"

// No square above this has a root of `distance` or less.
GS_FUNCTION Real squared_bound(Real distance) {
  return least(square(distance) * (1 + 4 * Limits<Real>::epsilon) + Limits<Real>::smallest,
               Limits<Real>::largest);
}

GS_FUNCTION Euclidean metric_at(const Rows& queries, Index row) {
  Euclidean metric;
  GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
    metric.query[axis] = Real(entry(queries, row, axis));
  return metric;
}

template <class List>
struct NearestRows {
  const Point* points;
  List list;
  Real squared_limit = squared_bound(list.worst().distance());

  GS_FUNCTION Real bound() const { return squared_limit; }

  // Without this, a query would visit every copy of a repeated point in search of a lower row.
  GS_FUNCTION bool skips(Real gap, int lowest_row) const {
    const Candidate<Real> worst = list.worst();
    if (gap < square(worst.distance()) * (1 - 4 * Limits<Real>::epsilon)) return false;
    return !(Candidate<Real>::of(sqrt(gap), lowest_row) < worst);
  }

  GS_FUNCTION void offer(Real squared, int position) {
    if (squared > squared_limit) return;
    const auto candidate = Candidate<Real>::of(sqrt(squared), points[position].row);
    if (!(candidate < list.worst())) return;
    list.insert(candidate);
    squared_limit = squared_bound(list.worst().distance());
  }
};

struct CountWithin {
  Real radius;
  Index count = 0;

  GS_FUNCTION Real bound() const { return squared_bound(radius); }
  GS_FUNCTION bool skips(Real, int) const { return false; }
  GS_FUNCTION void offer(Real squared, int) { count += sqrt(squared) <= radius; }
};
