// From partial sums to what the solver needs, and from its answer to what the caller needs.
#include "registration/sums.h"

GS_KERNEL(256)
void collect(Block block, Iterate iterate, Pairs pairs) {
  GS_SHARED double totals[kSums];
  const Index item = block.item;
  const StepState& state = iterate.states[item];
  const Frame& frame = pairs.frames[item];
  if (state.stop) return;
  add_parts(block, pairs, frame.count, totals);
  for (Index i : block.threads(0, 36)) {
    const int row = int(i) / 6, column = int(i) % 6;
    iterate.trial_hessian[36 * item + i] = totals[hessian_entry(least(row, column), greatest(row, column))];
    if (i < 6) iterate.trial_gradient[6 * item + i] = totals[kGradient + i];
  }
  if (!block.is_leader()) return;

  Fit* fits = pairs.fits + 2 * item;
  Fit fit = next_scales(frame, state, fits);
  fit.matches = totals[kMatches], fit.weight = totals[kWeight];
  fit.robust_weight = totals[kRobustWeight], fit.squared_distance = totals[kSquaredDistance];
  if (totals[kTrustedWeight] > 0)
    fit.noise = improved_noise(frame, fit.noise, totals[kNoiseShare] / totals[kTrustedWeight]);
  const double rounding = sqrt(fit.robust_weight) * frame.resolution;
  const bool is_exact = totals[kCost] <= square(rounding);
  const bool is_changing =
      state.accepted > 0 && !is_exact && is_still_closing(frame, fits[held_slot(state)], fit);
  iterate.evaluations[item] = {totals[kCost] / 2,
                               totals[kCost] / 2,
                               state.cost - totals[kComparableCost] / 2,
                               rounding,
                               is_changing,
                               fit.matches < frame.least_matches ? kNoCorrespondences : kRunning};
  fits[trial_slot(state)] = fit;
}

GS_KERNEL(64)
void conclude(Block block, Iterate iterate, Pairs pairs, Index items, Outcome* outcomes) {
  block.for_each(items, [&](Index item) {
    const StepState& state = iterate.states[item];
    const Frame& frame = pairs.frames[item];
    Outcome& outcome = outcomes[item];
    const auto pose = RigidTransform<double>::load(iterate.point + 7 * item);
    const auto origin =
        pose(Vector3<double>::load(frame.source_centre) * -1) + Vector3<double>::load(frame.target_centre);
    GS_UNROLL for (int row = 0; row < 3; ++row)
      pose.rows[row].store(outcome.pose + 4 * row), outcome.pose[12 + row] = 0;
    outcome.pose[3] = origin.x, outcome.pose[7] = origin.y, outcome.pose[11] = origin.z, outcome.pose[15] = 1;
    outcome.stop = state.stop, outcome.iterations = state.iterations;
    outcome.fit = pairs.fits[2 * item + held_slot(state)];
  });
}
