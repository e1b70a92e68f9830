// Points against their nearest triangles. A point that is not finite gets NaN, and `order` may be null.
// Parameters: Real, which is float; kDimension, which is 6: a box's low corner, then its high one.
#include "neighbors/rows.h"
#include "neighbors/sides.h"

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

// Of the triangles at an edge, the one that faces the point most squarely has the normal that suits it.
GS_FUNCTION int nearest_triangle(const MeshSearch& mesh, Place point, Place& offset) {
  constexpr double kSlantPenalty = 1e-6;
  const Boxes boxes(mesh.centre, point);
  Real limit = Limits<Real>::largest;
  double best = infinity<double>();
  int nearest = 0;
  mesh.visit_within(boxes, limit, [&](int row) __attribute__((always_inline)) {
    const auto gap = triangle_of(mesh.faces, row).gap_to(point);
    const double squared = dot(gap.offset, gap.offset);
    const double rank = squared + kSlantPenalty * greatest(squared - square(gap.height), 0.0);
    if (rank < best || (rank == best && row < nearest))
      best = rank, nearest = row, offset = gap.offset, limit = boxes.bound_for(rank);
  });
  return nearest;
}

// Calls answer(row, point, is_usable) for each point.
template <class F>
GS_FUNCTION void for_each_place(Block block, const Rows& points, const int* order, F answer) {
  block.for_each(points.count, [&](Index i) {
    const Index row = order ? order[i] : i;
    const Place point{entry(points, row, 0), entry(points, row, 1), entry(points, row, 2)};
    answer(row, point, is_finite(dot(point, point)));
  });
}

// Stores the nearest points of the surface, their triangles and the distances.
GS_KERNEL(64)
void find_feet(Block block, Tree tree, Faces faces, Centre centre, Rows points, const int* order,
               double* feet, Index* owners, double* distances) {
  const MeshSearch mesh{Searcher(tree), faces, centre};
  for_each_place(block, points, order, [&](Index row, Place point, bool is_usable) {
    Place offset = point;
    owners[row] = is_usable ? nearest_triangle(mesh, point, offset) : 0;
    distances[row] = sqrt(is_usable ? dot(offset, offset) : -1.0);
    (point - offset).store(feet + 3 * row);
  });
}

GS_KERNEL(64)
void find_deviations(Block block, Tree tree, Faces faces, Centre centre, Rows points, const int* order,
                     double* deviations) {
  const MeshSearch mesh{Searcher(tree), faces, centre};
  for_each_place(block, points, order, [&](Index row, Place point, bool is_usable) {
    deviations[row] = is_usable ? signed_distance(mesh, point) : sqrt(-1.0);
  });
}
