// Between two evaluations: from the partial sums to what the solver needs, and from its step to the next aim.
// Parameters: Real, kScaled; those of solver/dense_steps.h.
#include "registration/aiming.h"
#include "registration/prior.h"
#include "registration/staging.h"
#include "solver/dense_steps.h"

// A solve from a start that may well be wrong ends once it has gone too far, rests where the surfaces are
// apart, or creeps with most points unmatched. One on a sample only ranks its pose, and needs no more than a
// grain's precision.
GS_FUNCTION bool stops_early(const Frame& frame, const StepState& state, const Fit& fit,
                             const Motion& motion) {
  constexpr int kLeastSteps = 3;    // that the noise takes to be measured
  constexpr int kLongPatience = 6;  // with a pose that matches most points, or has all but stopped
  constexpr double kCreepingGain = 1e-5;
  if (!frame.most_steps) return false;
  const bool is_hopeful = 2 * fit.matches > sample_count(int(frame.count), int(fit.skip)) ||
                          state.predicted < kCreepingGain * state.cost;
  const bool may_go_on = is_hopeful && !frame.only_samples && frame.most_steps > 1;
  return state.iterations + 1 >= frame.most_steps * (may_go_on ? kLongPatience : 1) ||
         (frame.most_travel > 0 && motion.travel(frame.spread) > frame.most_travel) ||
         (has_closed(frame, fit) && fit.noise > frame.loss.noise_per_sigma * frame.grain / 2 &&
          state.iterations > kLeastSteps) ||
         (frame.only_samples && fit.reach < frame.grain / 4);
}

GS_KERNEL(128)
void collect(Block block, Iterate iterate, Pairs pairs) {
  constexpr double kMostCoarsening = 10, kLateCoarsening = 1e12, kLooselySettled = 0.05;
  GS_SHARED double totals[kSums];
  GS_SHARED Square curvature;
  GS_SHARED Freedom freedom;
  GS_SHARED PriorTerm prior;
  const Index item = block.item;
  const StepState& state = iterate.states[item];
  const Frame& frame = pairs.frames[item];
  if (state.stop) return;
  Fit *fits = pairs.fits + 2 * item, fit = fits[trial_slot(state)];
  const Motion motion(frame.chart, iterate.trial + kFreedom * item);
  freedom.fill(block, motion), prior.fill(block, motion);
  add_parts(block, frame.partials, sample_count(int(frame.count), int(fit.skip)), totals);

  fit.matches = totals[kMatches], fit.weight = totals[kWeight];
  fit.robust_weight = totals[kRobustWeight], fit.squared_distance = totals[kSquaredDistance];
  if (totals[kNoiseWeight] > 0)
    fit.noise = improved_noise(frame, fit.noise, totals[kNoiseShare] / totals[kNoiseWeight]);
  fit.prior_weight = square(fit.noise / frame.loss.noise_per_sigma) * fit.robust_weight /
                     (greatest(fit.matches, 1.0) * (1 << fit.skip));
  const double prior_weight = frame.chart.prior ? fit.prior_weight : 0;
  // An exact plane has no curvature along itself, and a step there would be rounding divided by rounding.
  const auto least_curvature = [&](int i) {
    constexpr double kLeastShare = 1e-6, kGrainsAcross = 50;
    return frame.grain > 0
               ? kLeastShare * fit.robust_weight * (i < 3 ? 1 : square(kGrainsAcross * frame.grain))
               : 0;
  };
  curvature.fill(block, [&](int i, int j) {
    return (i == j ? least_curvature(i) : 0) + packed_entry<kFreedom>(totals, i, j) +
           prior_weight * prior.curvature(i, j);
  });
  for (Index i : block.threads(0, kFreedom * (kFreedom + 1))) {
    const int row = int(i) / kFreedom, column = int(i) % kFreedom;
    if (row < kFreedom) {
      iterate.trial_hessian[square(kFreedom) * item + i] =
          freedom.restricted(curvature, least(row, column), greatest(row, column));
      continue;
    }
    double slope = 0;
    for (int k = 0; k < kFreedom; ++k)
      slope += freedom(k, column) * (totals[kGradient + k] + prior_weight * prior.gradient[k]);
    iterate.trial_gradient[kFreedom * item + column] = slope;
  }
  constexpr int kLastEntry = sizeof(History) / sizeof(double) - 1;
  if (pairs.histories && block.is_deputy())
    pairs.histories[item].errors[least<Index>(state.iterations + (state.accepted > 0), kLastEntry)] =
        sqrt(totals[kCost] / fit.weight);
  if (!block.is_leader()) return;

  const Fit& held = fits[held_slot(state)];
  const double cost = (totals[kCost] + prior_weight * prior.cost) / 2;
  const double held_prior_weight = frame.chart.prior && state.accepted > 0 ? held.prior_weight : 0;
  const double comparable = (totals[kComparableCost] + held_prior_weight * prior.cost) / 2;
  const double rounding = sqrt(fit.robust_weight) * frame.resolution;
  const bool is_exact = totals[kCost] <= square(rounding), is_final = fit.stage == kFinal;
  // FP64 solves go on to rounding, so that the pose is a smooth function of the points. One that creeps
  // must not fail for that.
  const bool is_late =
      frame.settled < kLooselySettled && 2 * state.iterations > iterate.rules->max_iterations;
  const bool is_changing =
      !is_final || (state.accepted > 0 && !is_exact &&
                    is_still_closing(frame, held, fit, is_late ? kLooselySettled : frame.settled));
  const Index stop = is_final && fit.matches < frame.least_matches ? kNoCorrespondences
                     : stops_early(frame, state, fit, motion)      ? kStopped
                                                                   : kRunning;
  // A step that moves the pose by less than its own uncertainty is negligible, however few the points.
  const double stake = cost * (is_late ? kLateCoarsening : 1) *
                       clamp(frame.ample_matches / greatest(fit.matches, 1.0), 1.0, kMostCoarsening);
  const bool has_new_loss = state.accepted > 0 && is_strict(held.stage) && !is_strict(fit.stage);
  iterate.evaluations[item] = {cost, stake,       state.cost - comparable, rounding, is_changing,
                               stop, has_new_loss};
  fits[trial_slot(state)] = fit;
}

GS_KERNEL(32)
void renew_aim(Block block, Iterate iterate, Pairs pairs) {
  if (pairs.aims[block.item].is_running) take_aim(block, iterate, pairs);
}

// All that follows an evaluation, where the solver's step fits in the same kernel.
GS_FUNCTION void step_once(Block block, const Iterate& all, const Pairs& pairs) {
  GS_SHARED StagedSolve solve;
  solve.load(block, all, pairs);
  if (solve.state.stop) return;
  const Block alone = solve.alone(block);
  const Iterate iterate = solve.as_iterate();
  const Pairs pair = solve.as_pairs(pairs, block.item);
  collect(alone, iterate, pair);
  block.sync();
  iterate_small(alone, iterate);
  take_aim(alone, iterate, pair);
  solve.store(block, all, pairs);
}

// Wide blocks add up one large pair's sums sooner, and narrow ones let more items step at once.
GS_KERNEL(256)
void advance(Block block, Iterate iterate, Pairs pairs) { step_once(block, iterate, pairs); }

GS_KERNEL(32)
void advance_many(Block block, Iterate iterate, Pairs pairs) { step_once(block, iterate, pairs); }
