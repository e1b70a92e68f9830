// Points against their nearest triangles. The tree's members are the triangles' boxes, in FP32 about a
// centre. They only rule triangles out, and the rest are measured in FP64.
// Parameters: Real, which is float; kDimension, which is 6: a box's low corner, then its high one.
#include "neighbors/rows.h"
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

GS_KERNEL(256)
void find_boxes(Block block, Faces faces, Centre centre, Point* boxes, Real* middles) {
  block.for_each(faces.count, [&](Index row) {
    const Triangle triangle = triangle_of(faces, row);
    Real corners[3][3];
    GS_UNROLL for (int i = 0; i < 3; ++i)
      rounded_about(centre, triangle.corners[i]).store(corners[i]);
    Point box{{}, int(row)};
    GS_UNROLL for (int axis = 0; axis < 3; ++axis) {
      box.x[axis] = least(corners[0][axis], least(corners[1][axis], corners[2][axis]));
      box.x[axis + 3] = greatest(corners[0][axis], greatest(corners[1][axis], corners[2][axis]));
      middles[3 * row + axis] = (box.x[axis] + box.x[axis + 3]) / 2;
    }
    boxes[row] = box;
  });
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

constexpr double kCloseness = 1e-6;

struct MeshSearch {
  Searcher search;
  Faces faces;
  Centre centre;

  template <class Visit>
  GS_FUNCTION void visit_within(const Boxes& boxes, const Real& limit, Visit visit) const {
    Visitor<Visit> visitor{search.points, limit, visit};
    search(boxes, visitor);
  }

  // Of the triangles at an edge, the one that faces the point most squarely tells which side it is on.
  GS_FUNCTION int nearest(Place point, Triangle::Gap& nearest_gap) const {
    const Boxes boxes(centre, point);
    Real limit = Limits<Real>::largest;
    double best = infinity<double>();
    int nearest_row = 0;
    visit_within(boxes, limit, [&](int row) {
      const auto gap = triangle_of(faces, row).gap_to(point);
      const double squared = dot(gap.offset, gap.offset);
      const double rank = squared + kCloseness * greatest(squared - square(gap.height), 0.0);
      if (rank < best || (rank == best && row < nearest_row))
        best = rank, nearest_row = row, nearest_gap = gap, limit = boxes.bound_for(rank);
    });
    return nearest_row;
  }

  // The squared distance within which another triangle's corner counts as one of this triangle's.
  GS_FUNCTION static double corner_size(const Triangle& triangle) {
    const Place first = triangle.edge(0), second = triangle.edge(1);
    return square(kCloseness) * greatest(dot(first, first), dot(second, second));
  }

  // The triangle's corners, from one within the squared distance `size` of `foot`. False if none is.
  GS_FUNCTION static bool turn_to(Place foot, double size, Triangle& triangle) {
    GS_UNROLL for (int i = 0; i < 3; ++i) {
      const Place gap = triangle.corners[0] - foot;
      if (dot(gap, gap) <= size) return true;
      triangle = {{triangle.corners[1], triangle.corners[2], triangle.corners[0]}};
    }
    return false;
  }

  // Over a corner, the normals that meet there count by their angles: Baerentzen and Aanaes, "Signed distance
  // computation using the angle weighted pseudonormal" (2005).
  GS_FUNCTION double side_of(Place foot, int row, Triangle::Gap gap) const {
    Triangle own = triangle_of(faces, row);
    // Any more than rounding would take the sides of a needle for its tip.
    const double terms =
        dot(foot, foot) + dot(gap.offset, gap.offset) + corner_size(own) / square(kCloseness);
    if (!turn_to(foot, square(16 * Limits<double>::epsilon) * terms, own)) return gap.height;
    const Boxes boxes(centre, foot);
    const Real limit = boxes.bound_for(corner_size(own));
    double side = 0;
    visit_within(boxes, limit, [&](int other) {
      Triangle triangle = triangle_of(faces, other);
      if (!turn_to(foot, corner_size(triangle), triangle)) return;
      const Place normal = triangle.normal();
      const double sine = sqrt(dot(normal, normal)), cosine = -dot(triangle.edge(0), triangle.edge(2));
      side += atan2(sine, cosine) * dot(normal, gap.offset) / sine;
    });
    return side;
  }
};

// Stores the nearest points of the surface, their triangles and the distances; or, with no `feet`, only the
// distances, with their signs. A point that is not finite gets NaN. `order` may be null.
GS_KERNEL(64)
void find_feet(Block block, Tree tree, Faces faces, Centre centre, Rows points, const int* order,
               double* feet, Index* owners, double* distances) {
  const MeshSearch mesh{Searcher(tree), faces, centre};
  block.for_each(points.count, [&](Index i) {
    const Index row = order ? order[i] : i;
    const Place point{entry(points, row, 0), entry(points, row, 1), entry(points, row, 2)};
    Triangle::Gap gap{point, 0};
    const bool is_usable = is_finite(dot(point, point));
    const int owner = is_usable ? mesh.nearest(point, gap) : 0;
    const double distance = sqrt(is_usable ? dot(gap.offset, gap.offset) : -1.0);
    const Place foot = point - gap.offset;
    distances[row] = !feet && is_usable && mesh.side_of(foot, owner, gap) < 0 ? -distance : distance;
    if (feet) foot.store(feet + 3 * row), owners[row] = owner;
  });
}
