// Turns registered pairs into the edges of a pose graph. Parameters: Real; kDimension, which is 3; kScaled,
// which is 0.
#include "registration/many/tie.h"
#include "registration/witnesses.h"

// The motions along which the surplus is a negative share of the resistance are weak.
GS_FUNCTION void find_firm_part(Tie& tie, const Surface& source) {
  const auto in_plane = [&](const double* form, int i, int j) {
    return is_out_of_plane(source, i) || is_out_of_plane(source, j) ? i == j : form[6 * i + j];
  };
  for (int i = 0; i < 36; ++i) tie.firm[i] = i % 7 == 0;
  tie.weak_count = 0;
  if (Root<double, 6>::of([&](int i, int j) { return in_plane(tie.surplus, i, j); }).is_definite()) return;

  const auto root = Root<double, 6>::of([&](int i, int j) { return in_plane(tie.resistance, i, j); });
  double shares[6][6];
  for (int i = 0; i < 36; ++i) shares[i / 6][i % 6] = in_plane(tie.surplus, i / 6, i % 6);
  root.forward(shares);
  for (int i = 0; i < 6; ++i)
    for (int j = 0; j < i; ++j) exchange(shares[i][j], shares[j][i]);
  root.forward(shares);
  const Eigen<6> whitened(shares);
  double twists[6][6];  // in columns
  for (int i = 0; i < 36; ++i) twists[i / 6][i % 6] = whitened.vectors[i % 6][i / 6];
  root.backward(twists);
  for (int weak = 0; weak < 6 && !(whitened.values[weak] > 0); ++weak, ++tie.weak_count)
    for (int j = 0; j < 6; ++j) {
      double reading = 0;
      for (int k = 0; k < 6; ++k) reading += twists[k][weak] * in_plane(tie.resistance, k, j);
      for (int i = 0; i < 6; ++i) tie.firm[6 * i + j] -= twists[i][weak] * reading;
    }
}

// An edge's deviation is a share of a grain, however many points it has: scans are distorted by more than the
// covariance of their pose allows. A false minimum lies along a motion that few points hold, so every motion
// that is held at all gets a share of the stiffness. A pair that shares nothing gets no edge.
GS_KERNEL(32)
void complete_ties(Block block, const Surface* scans, Tie* ties, Index count) {
  constexpr double kDeviationInGrains = 0.2, kLeastStiffness = 0.3;
  block.for_each(count, [&](Index at) {
    Tie& tie = ties[at];
    const Surface &source = scans[tie.source], &target = scans[tie.target];
    const double weight = tie.resistance[0] + tie.resistance[7] + tie.resistance[14], no_gradient[6] = {};
    tie.grain = grain_of(source, target, 1);
    if (!(weight > 0)) return;
    find_firm_part(tie, source);
    const double precision = 1 / square(kDeviationInGrains * tie.grain);
    const auto curvature = [&](int i, int j) {
      return precision *
             (tie.resistance[6 * i + j] / weight + (i == j) * kLeastStiffness * squared_lever(source, i));
    };
    const Placement placed = placement_of(chart_between(source, target), tie.found);
    tie.edge = edge_of(source, target, placed, tie.firm, curvature, no_gradient, precision);
  });
}
