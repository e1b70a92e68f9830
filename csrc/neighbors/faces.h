// The areas and normals of a mesh, and points that cover it.
#include "neighbors/triangles.h"

// An area that rounding could have made, or that is not finite, is zero.
GS_KERNEL(256)
void find_areas(Block block, Faces faces, double* areas) {
  block.for_each(faces.count, [&](Index row) {
    const Triangle triangle = triangle_of(faces, row);
    const Place normal = triangle.normal(), first = triangle.edge(0), second = triangle.edge(1);
    const double squared = dot(normal, normal);
    const double rounding = square(Limits<double>::epsilon) * dot(first, first) * dot(second, second);
    areas[row] = squared > rounding && is_finite(squared) ? sqrt(squared) / 2 : 0;
  });
}

GS_KERNEL(256)
void find_normals(Block block, Faces faces, const Index* rows, Index count, double* normals) {
  block.for_each(count, [&](Index i) {
    const Place normal = triangle_of(faces, rows[i]).normal();
    (normal * (1 / sqrt(dot(normal, normal)))).store(normals + 3 * i);
  });
}

// `ends` are the running sums of the areas. Within a triangle, points follow the steps of the plastic number,
// which leave no clumps.
GS_KERNEL(256)
void sample(Block block, Faces faces, const double* ends, Index count, double* points, Index* owners) {
  const double share = ends[faces.count - 1] / count;
  Index owner = 0;  // a thread's points come in order
  block.for_each(count, [&](Index i) {
    const double reached = (i + 0.5) * share;
    Index stride = 1;
    for (; owner + stride < faces.count && ends[owner + stride - 1] < reached; stride *= 2) owner += stride;
    owners[i] = owner = first_at_least(ends, owner, least(owner + stride, faces.count) - 1, reached);
    double u = i * 0.7548776662466927, v = i * 0.5698402909980532;
    u -= floor(u), v -= floor(v);
    if (u + v > 1) u = 1 - u, v = 1 - v;
    const Triangle triangle = triangle_of(faces, owner);
    (triangle.corners[0] + triangle.edge(0) * u - triangle.edge(2) * v).store(points + 3 * i);
  });
}
