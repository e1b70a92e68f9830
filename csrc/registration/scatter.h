// The plane through a surfel's neighbours. Parameters: Real.
#include "kernels/geometry.h"

constexpr int kNeighbors = 10;  // the point itself is one of them

struct Symmetric {
  Real xx, xy, xz, yy, yz, zz;

  GS_FUNCTION void add_outer(Vector3<Real> v) {
    xx += v.x * v.x, xy += v.x * v.y, xz += v.x * v.z, yy += v.y * v.y, yz += v.y * v.z, zz += v.z * v.z;
  }

  GS_FUNCTION Symmetric with_unit_trace(Real then_add = 0) const {
    const Real s = quick_divide(Real(1), greatest(xx + yy + zz, Limits<Real>::smallest));
    return {xx * s + then_add, xy * s, xz * s, yy * s + then_add, yz * s, zz * s + then_add};
  }

  GS_FUNCTION Symmetric adjugate() const {
    return {yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy,
            xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy};
  }

  GS_FUNCTION Symmetric squared() const {
    const Vector3<Real> x{xx, xy, xz}, y{xy, yy, yz}, z{xz, yz, zz};
    return {dot(x, x), dot(x, y), dot(x, z), dot(y, y), dot(y, z), dot(z, z)};
  }
};

// The direction of least scatter is the adjugate's direction of most, which repeated squaring isolates.
// The small shift keeps the answer perpendicular to points that lie on a line.
GS_FUNCTION Vector3<Real> least_direction(const Symmetric& scatter) {
  Symmetric m = scatter.with_unit_trace(Real(1e-5)).adjugate();
  GS_UNROLL for (int i = 0; i < 5; ++i)
    m = m.with_unit_trace().squared();
  const Vector3<Real> column = m.xx >= m.yy && m.xx >= m.zz ? Vector3<Real>{m.xx, m.xy, m.xz}
                               : m.yy >= m.zz               ? Vector3<Real>{m.xy, m.yy, m.yz}
                                                            : Vector3<Real>{m.xz, m.yz, m.zz};
  return column * (1 / sqrt(dot(column, column)));
}

// The product of the two larger eigenvalues is what pins the normal down, and the least is what disturbs it.
// Flatness is a half for a disc a sixth as thick as it is wide, and for a strip a seventh as wide as long.
GS_FUNCTION Real flatness_of(const Symmetric& scatter, Vector3<Real> n) {
  constexpr Real kPerThickness = 20, kLeastBreadth = Real(0.02), kLeast = Real(1e-3);
  const Symmetric s = scatter.with_unit_trace(), minors = s.adjugate();
  const Vector3<Real> turned{dot({s.xx, s.xy, s.xz}, n), dot({s.xy, s.yy, s.yz}, n),
                             dot({s.xz, s.yz, s.zz}, n)};
  const Real thickness = fabs(dot(n, turned));
  const Real breadth = fabs(minors.xx + minors.yy + minors.zz - thickness * (1 - thickness));
  return greatest(quick_divide(breadth, breadth + kPerThickness * thickness + kLeastBreadth), kLeast);
}

struct Plane {
  Vector3<Real> normal;
  Real flatness;
};

// A planar scan stands for walls, as high as its neighbourhoods are long.
GS_FUNCTION Plane plane_through(const Vector3<Real> (&points)[kNeighbors], bool is_planar) {
  Vector3<Real> sum{};
  GS_UNROLL for (int j = 0; j < kNeighbors; ++j)
    sum = sum + points[j];
  Symmetric scatter{};
  GS_UNROLL for (int j = 0; j < kNeighbors; ++j)
    scatter.add_outer(points[j] - sum * (Real(1) / kNeighbors));
  if (is_planar) scatter.zz = scatter.xx + scatter.yy;
  const Vector3<Real> normal = least_direction(scatter);
  return {normal, flatness_of(scatter, normal)};
}
