// Collectors for exact queries of the members before row `end`. They rank by the distance as it is returned,
// not by its square: two squares can share a root, and must then count as a tie.
#include "neighbors/shortlist.h"
#include "neighbors/tree.h"

// No square above this has a root of `distance` or less.
GS_FUNCTION Real squared_bound(Real distance) {
  return least(square(distance) * (1 + 4 * Limits<Real>::epsilon) + Limits<Real>::smallest,
               Limits<Real>::largest);
}

template <class List>
struct NearestRows {
  const Point* points;
  int end;
  List list;
  Candidate<Real> worst = list.worst();
  Real squared_limit = squared_bound(worst.distance());

  GS_FUNCTION Real bound() const { return squared_limit; }

  // Without the last test, a query would visit every copy of a repeated point in search of a lower row.
  GS_FUNCTION bool skips(Real gap, int lowest_row) const {
    if (lowest_row >= end) return true;
    if (gap < square(worst.distance()) * (1 - 4 * Limits<Real>::epsilon)) return false;
    return !(Candidate<Real>::of(sqrt(gap), lowest_row) < worst);
  }

  GS_FUNCTION void offer(Real squared, int position) {
    if (squared > squared_limit) return;
    const auto candidate = Candidate<Real>::of(sqrt(squared), points[position].row);
    if (!(candidate < worst) || candidate.index() >= end) return;
    list.insert(candidate);
    worst = list.worst();
    squared_limit = squared_bound(worst.distance());
  }
};

struct CountWithin {
  const Point* points;
  int end;
  Real radius;
  Index count = 0;

  GS_FUNCTION Real bound() const { return squared_bound(radius); }
  GS_FUNCTION bool skips(Real, int lowest_row) const { return lowest_row >= end; }
  GS_FUNCTION void offer(Real squared, int position) {
    count += (sqrt(squared) <= radius) & (points[position].row < end);
  }
};
