// The plane through a surfel's neighbours. T is Real, Wide, or a dual number where gradients are taken.
// Parameters: Real.
#include "kernels/geometry.h"

constexpr int kNeighbors = 10;  // the point itself is one of them

// Consecutive positions. Those about a surfel on the curve hold most of its neighbours, so a search that
// takes them first has little else to enter.
struct Window {
  int first, size;

  GS_FUNCTION static Window about(int middle, int size, int count) {
    return {greatest(least(middle - size / 2, count - size), 0), least(size, count)};
  }

  GS_FUNCTION bool holds(int position) const { return unsigned(position - first) < unsigned(size); }
};

template <class T>
struct SymmetricOf {
  T xx, xy, xz, yy, yz, zz;

  GS_FUNCTION void add_outer(Vector3<T> v) {
    xx += v.x * v.x, xy += v.x * v.y, xz += v.x * v.z, yy += v.y * v.y, yz += v.y * v.z, zz += v.z * v.z;
  }

  GS_FUNCTION SymmetricOf with_unit_trace(T then_add = 0) const {
    const T s = quick_divide(T(1), greatest(xx + yy + zz, T(Limits<Real>::smallest)));
    return {xx * s + then_add, xy * s, xz * s, yy * s + then_add, yz * s, zz * s + then_add};
  }

  GS_FUNCTION SymmetricOf adjugate() const {
    return {yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy,
            xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy};
  }

  GS_FUNCTION SymmetricOf squared() const {
    const Vector3<T> x{xx, xy, xz}, y{xy, yy, yz}, z{xz, yz, zz};
    return {dot(x, x), dot(x, y), dot(x, z), dot(y, y), dot(y, z), dot(z, z)};
  }
};
using Symmetric = SymmetricOf<Real>;

// The direction of least scatter is the adjugate's direction of most, which repeated squaring isolates.
// The small shift keeps the answer perpendicular to points that lie on a line.
template <class T>
GS_FUNCTION Vector3<T> least_direction(const SymmetricOf<T>& scatter) {
  SymmetricOf<T> m = scatter.with_unit_trace(T(1e-5)).adjugate();
  GS_UNROLL for (int i = 0; i < 5; ++i)
    m = m.with_unit_trace().squared();
  const Vector3<T> x{m.xx, m.xy, m.xz}, y{m.xy, m.yy, m.yz}, z{m.xz, m.yz, m.zz};
  const Vector3<T> column = choose_vector(m.xx >= greatest(m.yy, m.zz), x, choose_vector(m.yy >= m.zz, y, z));
  return column * (1 / sqrt(dot(column, column)));
}

// The product of the two larger eigenvalues is what pins the normal down, and the least is what disturbs it.
// Flatness is a half for a disc a sixth as thick as it is wide, and for a strip a seventh as wide as long.
template <class T>
GS_FUNCTION T flatness_of(const SymmetricOf<T>& scatter, Vector3<T> n) {
  constexpr Real kPerThickness = 20, kLeastBreadth = Real(0.02), kLeast = Real(1e-3);
  const SymmetricOf<T> s = scatter.with_unit_trace(), minors = s.adjugate();
  const Vector3<T> turned{dot({s.xx, s.xy, s.xz}, n), dot({s.xy, s.yy, s.yz}, n), dot({s.xz, s.yz, s.zz}, n)};
  const T thickness = fabs(dot(n, turned));
  const T breadth = fabs(minors.xx + minors.yy + minors.zz - thickness * (1 - thickness));
  return greatest(quick_divide(breadth, breadth + kPerThickness * thickness + kLeastBreadth), T(kLeast));
}

template <class T>
struct ScatterOf {
  Vector3<T> mean;
  SymmetricOf<T> sums{};

  GS_FUNCTION explicit ScatterOf(const Vector3<T> (&points)[kNeighbors]) {
    Vector3<T> sum{};
    GS_UNROLL for (int j = 0; j < kNeighbors; ++j)
      sum = sum + points[j];
    mean = sum * (Real(1) / kNeighbors);
    GS_UNROLL for (int j = 0; j < kNeighbors; ++j)
      sums.add_outer(points[j] - mean);
  }
};
using Scatter = ScatterOf<Real>;

template <class T>
struct Plane {
  Vector3<T> normal;
  T flatness;
};

// A planar scan stands for walls, as high as its neighbourhoods are long.
template <class T>
GS_FUNCTION Plane<T> plane_of(SymmetricOf<T> scatter, bool is_planar) {
  if (is_planar) scatter.zz = scatter.xx + scatter.yy;
  const Vector3<T> normal = least_direction(scatter);
  return {normal, flatness_of(scatter, normal)};
}
