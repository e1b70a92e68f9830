// The distance from a point to a triangle. Parameters: Real; kDimension, which is 9.
#include "neighbors/euclidean.h"

// Columns: the three corners. A query has its point in the place of each.
struct Triangles {
  Real query[9];

  static constexpr int kWidth = 9;

  GS_FUNCTION static bool encode(const double* row, double, MetricSettings, Real* columns) {
    GS_UNROLL for (int i = 0; i < kWidth; ++i)
      columns[i] = Real(row[i]);
    return true;
  }

  GS_FUNCTION void configure(MetricSettings) {}

  struct Offset {
    Real along[3];

    GS_FUNCTION static Offset between(const Real* from, const Real* to) {
      return {{to[0] - from[0], to[1] - from[1], to[2] - from[2]}};
    }
    GS_FUNCTION Real dot(const Offset& v) const {
      return multiply_add(along[0], v.along[0], multiply_add(along[1], v.along[1], along[2] * v.along[2]));
    }
    GS_FUNCTION Offset cross(const Offset& v) const {
      const auto part = [&](int i, int j) {
        return multiply_add(along[i], v.along[j], -along[j] * v.along[i]);
      };
      return {{part(1, 2), part(2, 0), part(0, 1)}};
    }
    GS_FUNCTION Offset plus(Real factor, const Offset& v) const {
      const auto part = [&](int i) { return multiply_add(factor, v.along[i], along[i]); };
      return {{part(0), part(1), part(2)}};
    }
  };

  // From the triangle's nearest point to the query, and the query's signed height over the triangle's plane.
  struct Gap {
    Offset offset;
    Real height;
  };

  // The triangle must have an area.
  GS_FUNCTION Gap gap_from(const Real* corners) const {
    const Offset normal = Offset::between(corners, corners + 3).cross(Offset::between(corners, corners + 6));
    const Real squared_area = normal.dot(normal), lift = normal.dot(Offset::between(corners, query));
    Gap gap{Offset{}.plus(lift / squared_area, normal), lift / sqrt(squared_area)};
    Real nearest = Limits<Real>::largest;
    GS_UNROLL for (int i = 0; i < 3; ++i) {
      const Offset edge = Offset::between(corners + 3 * i, corners + 3 * ((i + 1) % 3));
      const Offset outward = Offset::between(corners + 3 * i, query);
      if (edge.cross(outward).dot(normal) >= 0) continue;
      const Offset offset = outward.plus(-clamp<Real>(outward.dot(edge) / edge.dot(edge), 0, 1), edge);
      if (offset.dot(offset) < nearest) gap.offset = offset, nearest = offset.dot(offset);
    }
    return gap;
  }

  // Of the triangles at an edge, the one that faces the query most squarely tells which side it is on.
  GS_FUNCTION Real squared_distance(const Real* member) const {
    constexpr Real kPreference = 1e-6;
    const Gap gap = gap_from(member);
    const Real squared = gap.offset.dot(gap.offset);
    return multiply_add(kPreference, greatest<Real>(multiply_add(-gap.height, gap.height, squared), 0),
                        squared);
  }

  GS_FUNCTION Real squared_gap(const Real* low, const Real* high, Real) const {
    Real lowest[3], highest[3];
    GS_UNROLL for (int i = 0; i < 3; ++i) {
      lowest[i] = least(low[i], least(low[i + 3], low[i + 6]));
      highest[i] = greatest(high[i], greatest(high[i + 3], high[i + 6]));
    }
    return squared_separation<3>(lowest, highest, query);
  }
};
