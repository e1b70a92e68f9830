// The triangles of a mesh, and the way from one to a point.
#include "kernels/geometry.h"

using Place = Vector3<double>;

struct Triangle {
  Place corners[3];

  GS_FUNCTION Place edge(int from) const { return corners[(from + 1) % 3] - corners[from]; }

  // Twice as long as the area, on the side from which the corners run anticlockwise.
  GS_FUNCTION Place normal() const { return cross(edge(0), edge(1)); }

  // From the triangle's nearest point to `point`, and the signed height over its plane.
  struct Gap {
    Place offset;
    double height;
  };

  GS_FUNCTION Gap gap_to(Place point) const {
    const Place across = normal(), up = across * (1 / sqrt(dot(across, across)));
    const double height = dot(up, point - corners[0]);
    Gap gap{up * height, height};
    double nearest = infinity<double>();
    GS_UNROLL for (int i = 0; i < 3; ++i) {
      const Place along = edge(i), outward = point - corners[i];
      if (dot(cross(along, outward), across) >= 0) continue;
      const Place offset = outward - along * clamp<double>(dot(outward, along) / dot(along, along), 0, 1);
      if (dot(offset, offset) < nearest) gap.offset = offset, nearest = dot(offset, offset);
    }
    return gap;
  }
};

GS_RECORD Faces {
  const double* vertices;
  const int* triangles;  // three vertices each
  Index count;
};

GS_FUNCTION Triangle triangle_of(const Faces& faces, Index row) {
  const auto corner = [&](int i) {
    return Place::load(faces.vertices + 3 * Index(faces.triangles[3 * row + i]));
  };
  return {{corner(0), corner(1), corner(2)}};
}
