// Finds the triangles near a point. The tree's members are the triangles' boxes, in FP32 about a centre.
// They only rule triangles out, and the rest are measured in FP64.
#include "neighbors/search.h"
#include "neighbors/triangles.h"

GS_RECORD Centre {
  double at[3];
};

// Clamping moves no two places apart, and keeps squares finite.
GS_FUNCTION Vector3<Real> rounded_about(Centre centre, Place place) {
  const auto part = [](double offset) { return Real(clamp(offset, -1e18, 1e18)); };
  return {part(place.x - centre.at[0]), part(place.y - centre.at[1]), part(place.z - centre.at[2])};
}

struct Boxes {
  Real query[3], slack;

  GS_FUNCTION Boxes(Centre centre, Place point) {
    rounded_about(centre, point).store(query);
    slack = 2 * Limits<Real>::epsilon * (fabs(query[0]) + fabs(query[1]) + fabs(query[2]));
  }
  GS_FUNCTION Real squared_gap(const Real* low, const Real* high, Real) const {
    return squared_separation<3>(low, high + 3, query);
  }
  GS_FUNCTION Real squared_distance(const Real* box) const { return squared_gap(box, box, 0); }

  // The box of a triangle within this distance is measured at no more, whatever the rounding.
  GS_FUNCTION Real bound_for(double squared) const {
    const Real reach = sqrt(Real(squared) + Limits<Real>::smallest) * (1 + 8 * Limits<Real>::epsilon) + slack;
    return least(square(reach), Limits<Real>::largest);
  }
};

// Calls visit(row) for each triangle whose box is within `limit`, which it may lower.
template <class Visit>
struct Visitor {
  const Point* boxes;
  const Real& limit;
  Visit visit;

  GS_FUNCTION Real bound() const { return limit; }
  GS_FUNCTION bool skips(Real, int) const { return false; }
  GS_FUNCTION void offer(Real squared, int position) {
    if (squared <= limit) visit(boxes[position].row);
  }
};

struct MeshSearch {
  Searcher search;
  Faces faces;
  Centre centre;

  template <class Visit>
  GS_FUNCTION void visit_within(const Boxes& boxes, const Real& limit, Visit visit) const {
    Visitor<Visit> visitor{search.points, limit, visit};
    search(boxes, visitor);
  }
};
