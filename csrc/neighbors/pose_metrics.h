// sqrt(|dt|^2 + (weight angle)^2), in the plane and in space. Parameters: Real, kDimension.
//
// Boxes span the rotations as well as the positions, so they prune whichever of the two dominates. A bound
// takes the same steps as a distance, and none of them falls as its input rises, so it needs no margin.
#include "kernels/user_quaternion.h"
#include "neighbors/angles.h"
#include "neighbors/euclidean.h"

// Columns: x, y and the wrapped heading.
struct R2S1 {
  Real query[3], weight;

  static constexpr int kWidth = 3;

  GS_FUNCTION static bool encode(const double* row, double, MetricSettings, Real* columns) {
    columns[0] = Real(row[0]), columns[1] = Real(row[1]), columns[2] = wrapped(row[2]);
    return true;
  }

  GS_FUNCTION void configure(MetricSettings settings) { weight = Real(settings.scale); }

  GS_FUNCTION Real squared_distance(const Real* member) const { return squared_gap(member, member, 0); }

  GS_FUNCTION Real squared_gap(const Real* low, const Real* high, Real) const {
    const Real turn = weight * heading_gap(query[2], low[2], high[2]);
    return multiply_add(turn, turn, squared_separation<2>(low, high, query));
  }
};

// Columns: x, y, z and the unit quaternion whose w is not negative.
struct SE3 {
  Real query[7], opposite[4], squared_weight;

  static constexpr int kWidth = 7;

  GS_FUNCTION static bool encode(const double* row, double, MetricSettings, Real* columns) {
    double q[4], squared_norm = 0;
    UserQuaternion<double>::load(row + 3, true).scaled.store(q);
    for (double part : q) squared_norm = multiply_add(part, part, squared_norm);
    const double norm = q[0] < 0 ? -sqrt(squared_norm) : sqrt(squared_norm);
    GS_UNROLL for (int i = 0; i < 7; ++i)
      columns[i] = Real(i < 3 ? row[i] : q[i - 3] / norm);
    return squared_norm > 0;
  }

  GS_FUNCTION void configure(MetricSettings settings) {
    squared_weight = Real(square(settings.scale));
    GS_UNROLL for (int i = 0; i < 4; ++i)
      opposite[i] = -query[3 + i];
  }

  GS_FUNCTION Real squared_distance(const Real* member) const {
    return combined(squared_separation<3>(member, query), squared_separation<4>(member + 3, query + 3),
                    squared_separation<4>(member + 3, opposite));
  }

  GS_FUNCTION Real squared_gap(const Real* low, const Real* high, Real) const {
    return combined(squared_separation<3>(low, high, query),
                    squared_separation<4>(low + 3, high + 3, query + 3),
                    squared_separation<4>(low + 3, high + 3, opposite));
  }

  // From the squares of the translation and of the chords to q and to -q. The shorter chord is
  // 2 sin(angle / 4), which keeps the small angles that an arccosine of the dot product would lose.
  GS_FUNCTION Real combined(Real translation, Real chord, Real opposite_chord) const {
    const Real squared_sine = least(least(chord, opposite_chord) / 4, Real(0.5));
    return multiply_add(16 * squared_weight, squared_arcsine(squared_sine), translation);
  }
};
