// The triangles of a mesh, and the way from one to a point.
#include "kernels/geometry.h"

using Place = Vector3<double>;

// a d - b c, by Kahan's way. The products nearly cancel in a sliver's normal.
GS_FUNCTION double determinant(double a, double b, double c, double d) {
  const double rounded = b * c;
  return multiply_add(a, d, -rounded) - multiply_add(b, c, -rounded);
}

struct Triangle {
  Place corners[3];

  GS_FUNCTION Place edge(int from) const { return corners[(from + 1) % 3] - corners[from]; }

  // Twice as long as the area, on the side from which the corners run anticlockwise.
  GS_FUNCTION Place normal() const {
    const Place a = edge(0), b = edge(1);
    return {determinant(a.y, a.z, b.y, b.z), determinant(a.z, a.x, b.z, b.x),
            determinant(a.x, a.y, b.x, b.y)};
  }

  // At least half of the longest edge.
  GS_FUNCTION double size() const { return sqrt(greatest(dot(edge(0), edge(0)), dot(edge(1), edge(1)))); }

  GS_FUNCTION Triangle about(Place origin) const {
    return {{corners[0] - origin, corners[1] - origin, corners[2] - origin}};
  }

  // By the line through the origin that runs along `direction`. Never if it is seen edge-on, to rounding.
  GS_FUNCTION bool is_pierced_by(Place direction) const {
    const auto turn = [&](int i) { return dot(direction, cross(corners[i], edge(i))); };
    const double first = turn(0), second = turn(1), third = turn(2);
    if (least(first, least(second, third)) < 0 && greatest(first, greatest(second, third)) > 0) return false;
    const double terms =
        sqrt(dot(direction, direction)) * size() * (size() + sqrt(dot(corners[0], corners[0])));
    return fabs(first + second + third) > 16 * Limits<double>::epsilon * terms;
  }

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
      // In line with a sliver, rounding can put a point within all three edges.
      const bool is_past_corner = dot(outward, along) < 0 && dot(outward, edge((i + 2) % 3)) > 0;
      if (!is_past_corner && dot(cross(along, outward), across) >= 0) continue;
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
