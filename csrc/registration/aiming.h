// From the solver's unknowns to what the points' kernels need, and to what the caller needs.
#include "registration/sums.h"

// The whole block calls this before the first evaluation and after each step. Once the solve has stopped, the
// held stance is the answer.
GS_FUNCTION void take_aim(Block block, const Iterate& iterate, const Pairs& pairs) {
  const Index item = block.item;
  const StepState& state = iterate.states[item];
  const Frame& frame = pairs.frames[item];
  Aim& aim = pairs.aims[item];
  block.sync();
  const bool is_accepted = state.accepted > 0 && aim.held_slot != held_slot(state);
  block.sync();
  if (block.is_deputy()) {
    if (is_accepted) aim.held.pose = aim.trial.pose;
    if (!state.stop)
      aim.trial.pose =
          Similarity<Real>::of(frame.chart, Motion(frame.chart, iterate.trial + kFreedom * item).placement());
  }
  if (!block.is_leader()) return;
  if (is_accepted) aim.held.loss = aim.trial.loss, aim.held.skip = aim.trial.skip;
  aim.has_held = state.accepted > 0, aim.is_running = !state.stop, aim.held_slot = held_slot(state);
  if (state.stop) return;

  Fit* fits = pairs.fits + 2 * item;
  const Fit next = fits[trial_slot(state)] = next_scales(frame, state, *iterate.rules, fits);
  aim.trial.loss = {int(frame.loss.kind), square(Real(next.loss_scale))}, aim.trial.skip = int(next.skip);
  aim.gate = Real(next.gate), aim.squared_width = square(Real(kWidthPerDeviation * next.noise));
  aim.sight = Real(greatest(next.gate, frame.least_sight));
  aim.trims_noise = frame.is_staged && next.stage == kFinal;
  aim.pitch = Real(frame.target_pitch), aim.count = int(frame.count);
}

GS_RECORD Outcome {
  Index stop;
  Index iterations;
  double pose[16];  // in the caller's coordinates
  double scale;
  double rmse;
  Fit fit;
};

GS_FUNCTION Outcome outcome_of(const Iterate& iterate, const Pairs& pairs, Index item) {
  const StepState& state = iterate.states[item];
  const Chart& chart = pairs.frames[item].chart;
  const auto pose = Similarity<double>::of(chart, Motion(chart, iterate.point + kFreedom * item).placement());
  const Triple origin = pose(Triple::load(chart.source_centre) * -1) + Triple::load(chart.target_centre);
  const Fit& fit = pairs.fits[2 * item + held_slot(state)];
  Outcome outcome{state.stop, state.iterations, {}, pose.scale, sqrt(fit.squared_distance / fit.weight), fit};
  const Triple* rows = pose.rigid.rows;
  RigidTransform<double>{{rows[0] * pose.scale, rows[1] * pose.scale, rows[2] * pose.scale}, origin}
      .store_rows(outcome.pose);
  outcome.pose[15] = 1;
  return outcome;
}
