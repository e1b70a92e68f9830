// The unknowns of a fit. A pose is a motion away from the start: a shift of the source's centroid and a
// rotation vector about it, both in the target's axes, and then the logarithm of a growth. A twist is a small
// motion of the same kind from the present pose. So a lock holds exactly, however far the rest moves.
// Parameter: kScaled, whether the growth is an unknown.
#include "registration/rotation.h"
#include "registration/turns.h"

constexpr int kMostFreedom = 7, kFreedom = 6 + kScaled;
constexpr int kOutOfPlane = 28;  // the bits of z, roll and pitch

// A similarity between the caller's coordinates.
GS_RECORD GivenPose {
  double rows[12];
};

GS_RECORD Prior {
  GivenPose pose;
  double information[36];
};

// The motions origin + basis * unknowns. A column of zeros leaves an unknown without effect.
GS_RECORD Subspace {
  double origin[7];
  double basis[49];
};

GS_RECORD Constraints {
  GivenPose start;
  Index locked;              // a bit for each component of the motion that stays zero
  const Prior* prior;        // or null
  const Subspace* subspace;  // or null; it takes the place of `locked`
};

// A pose, by where it puts the source's centroid in the target's centred frame.
GS_RECORD Placement {
  double pivot[3];
  double rotation[4];
  double scale;
};

GS_RECORD Chart {
  double source_centre[3];  // points are held relative to these
  double target_centre[3];
  double centroid[3];  // of the source, relative to its centre
  Placement start;
  Placement expected;  // by the prior
  Index locked;
  const Prior* prior;
  const Subspace* subspace;
};

// The centroid goes where the caller's matrix sends it: far from the origin, even a rounded rotation's
// difference from the nearest true one would move it by metres.
GS_FUNCTION Placement placement_of(const Chart& chart, const GivenPose& pose) {
  const auto given = RigidTransform<double>::load_rows(pose.rows);
  double linear[9];
  GS_UNROLL for (int row = 0; row < 3; ++row)
    given.rows[row].store(linear + 3 * row);
  Placement placed;
  const Triple centre = given(Triple::load(chart.source_centre)) - Triple::load(chart.target_centre);
  (centre + given.rotate(Triple::load(chart.centroid))).store(placed.pivot);
  BestRotation(linear).quaternion.store(placed.rotation);
  placed.scale = kScaled ? length_of(given.rows[0]) : 1;
  return placed;
}

// Completes a chart whose centres and centroid are set.
GS_FUNCTION void constrain(Chart& chart, const Constraints& given) {
  chart.locked = given.locked, chart.prior = given.prior, chart.subspace = given.subspace;
  GS_UNROLL_NONE for (int i = 0; i < (given.prior ? 2 : 1); ++i)(i ? chart.expected : chart.start) =
      placement_of(chart, i ? given.prior->pose : given.start);
}

GS_FUNCTION void motion_between(const Placement& from, const Placement& to, double* motion) {
  (Triple::load(to.pivot) - Triple::load(from.pivot)).store(motion);
  turn_between(Quaternion<double>::load(from.rotation), Quaternion<double>::load(to.rotation))
      .store(motion + 3);
  if (kScaled) motion[6] = log(to.scale / from.scale);
}

// The unknowns that come nearest to a guess. A subspace starts from its own origin.
GS_FUNCTION void unknowns_near(const Chart& chart, const Placement& guess, double* unknowns) {
  motion_between(chart.start, guess, unknowns);
  for (int i = 0; i < kFreedom; ++i)
    if (chart.subspace || chart.locked >> i & 1) unknowns[i] = 0;
}

// What some values of the unknowns stand for.
struct Motion {
  const Chart& chart;
  double values[kMostFreedom] = {};

  GS_FUNCTION Motion(const Chart& chart, const double* unknowns) : chart(chart) {
    GS_UNROLL for (int row = 0; row < kFreedom; ++row) {
      values[row] = chart.subspace ? chart.subspace->origin[row] : unknowns[row];
      for (int column = 0; chart.subspace && column < kFreedom; ++column)
        values[row] += basis(row, column) * unknowns[column];
    }
  }

  GS_FUNCTION double basis(int row, int column) const {
    if (chart.subspace) return chart.subspace->basis[row * kMostFreedom + column];
    return row == column && !(chart.locked >> row & 1);
  }

  GS_FUNCTION Triple shift() const { return Triple::load(values); }
  GS_FUNCTION Triple turn() const { return Triple::load(values + 3); }

  // About how far it moves the points, in spreads.
  GS_FUNCTION double travel(double spread) const {
    return length_of(shift()) / (spread * chart.start.scale) + length_of(turn()) + fabs(values[6]);
  }

  GS_FUNCTION Placement placement() const {
    Placement placed;
    (Triple::load(chart.start.pivot) + shift()).store(placed.pivot);
    (quaternion_of(turn()) * Quaternion<double>::load(chart.start.rotation)).store(placed.rotation);
    placed.scale = kScaled ? chart.start.scale * exp(values[6]) : 1;
    return placed;
  }

  // How much an unknown adds to one component of the twist.
  GS_FUNCTION double twist_per_unknown(const Sweep& sweep, int row, int column) const {
    if (row / 3 != 1) return basis(row, column);
    const Triple change{basis(3, column), basis(4, column), basis(5, column)};
    return dot(along_axis(row - 3), sweep(change));
  }
};

// From the source's centred frame to the target's.
template <class T>
struct Similarity {
  RigidTransform<T> rigid;
  T scale;
  Vector3<T> pivot;

  GS_FUNCTION static Similarity of(const Chart& chart, const Placement& placed) {
    const auto rotation = Quaternion<double>::load(placed.rotation);
    const Triple lever =
        RigidTransform<double>::from(rotation, Triple{}).rotate(Triple::load(chart.centroid));
    return {RigidTransform<T>::from(rotation, Triple::load(placed.pivot) - lever * placed.scale),
            T(placed.scale), Vector3<T>::load(placed.pivot)};
  }

  GS_FUNCTION Vector3<T> operator()(Vector3<T> p) const { return rigid(kScaled ? p * scale : p); }
};
