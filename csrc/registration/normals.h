// Estimates each surfel's normal from its nearest neighbours. Parameters: Real; kDimension, which is 3.
#include "neighbors/search.h"
#include "neighbors/shortlist.h"
#include "registration/surface.h"

constexpr int kNeighbors = 10;  // the point itself is one of them

struct Symmetric {
  Real xx, xy, xz, yy, yz, zz;

  GS_FUNCTION void add_outer(Vector v) {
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
    const Vector x{xx, xy, xz}, y{xy, yy, yz}, z{xz, yz, zz};
    return {dot(x, x), dot(x, y), dot(x, z), dot(y, y), dot(y, z), dot(z, z)};
  }
};

// The direction of least scatter is the adjugate's direction of most, which repeated squaring isolates.
// The small shift keeps the answer perpendicular to points that lie on a line.
GS_FUNCTION Vector least_direction(const Symmetric& scatter) {
  Symmetric m = scatter.with_unit_trace(Real(1e-5)).adjugate();
  GS_UNROLL for (int i = 0; i < 5; ++i)
    m = m.with_unit_trace().squared();
  const Vector column = m.xx >= m.yy && m.xx >= m.zz ? Vector{m.xx, m.xy, m.xz}
                        : m.yy >= m.zz               ? Vector{m.xy, m.yy, m.yz}
                                                     : Vector{m.xz, m.yz, m.zz};
  return column * (1 / sqrt(dot(column, column)));
}

// The product of the two larger eigenvalues is what pins the normal down, and the least is what disturbs it.
// Flatness is a half for a disc a sixth as thick as it is wide, and for a strip a seventh as wide as long.
GS_FUNCTION Real flatness_of(const Symmetric& scatter, Vector n) {
  constexpr Real kPerThickness = 20, kLeastBreadth = Real(0.02), kLeast = Real(1e-3);
  const Symmetric s = scatter.with_unit_trace(), minors = s.adjugate();
  const Vector turned{dot({s.xx, s.xy, s.xz}, n), dot({s.xy, s.yy, s.yz}, n), dot({s.xz, s.yz, s.zz}, n)};
  const Real thickness = fabs(dot(n, turned));
  const Real breadth = fabs(minors.xx + minors.yy + minors.zz - thickness * (1 - thickness));
  return greatest(quick_divide(breadth, breadth + kPerThickness * thickness + kLeastBreadth), kLeast);
}

struct NearestPositions {
  Shortlist<Real, kNeighbors> list{kNeighbors, Limits<Real>::largest};

  GS_FUNCTION Real bound() const { return list.worst().distance(); }
  GS_FUNCTION bool skips(Real gap, int) const { return gap == bound(); }
  GS_FUNCTION void offer(Real squared, int position) { list.insert(Candidate<Real>::of(squared, position)); }
};

GS_KERNEL(64)
void estimate_normals(Block block, Surface surface) {
  const Searcher search(surface.tree);
  block.for_each(search.top.count, [&](Index i) {
    const Vector centre = surface.surfels[i].point;
    NearestPositions found;
    search(Euclidean{{centre.x, centre.y, centre.z}}, found);

    Vector offsets[kNeighbors], sum{};
    GS_UNROLL for (int j = 0; j < kNeighbors; ++j) {
      const int position = found.list.entries[j].index();
      offsets[j] = Vector::load(fetch(search.points[position == kNoIndex ? i : position]).x) - centre;
      sum = sum + offsets[j];
    }
    Symmetric scatter{};
    GS_UNROLL for (int j = 0; j < kNeighbors; ++j)
      scatter.add_outer(offsets[j] - sum * (Real(1) / kNeighbors));
    const Vector normal = surface.surfels[i].normal = least_direction(scatter);
    surface.surfels[i].flatness = flatness_of(scatter, normal);
  });
}
