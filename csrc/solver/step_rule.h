// The Levenberg-Marquardt policy: when a step is accepted, how the damping moves, and when to stop.
#include "solver/step_state.h"

// Nielsen's update (Madsen, Nielsen and Tingleff, "Methods for non-linear least squares problems").
GS_FUNCTION void relax_damping(StepState& state, double gain_ratio) {
  const double excess = 2 * gain_ratio - 1;
  // A model that was right to a few percent earns a faster fall than his third, unless it has just failed.
  const double fastest = clamp(10 * fabs(gain_ratio - 1), state.growth > 2 ? 1.0 / 3 : 0.01, 1.0 / 3);
  state.damping *= greatest(fastest, 1 - excess * excess * excess);
  state.growth = 2;
}

// Under a robust loss the weighted J^T J overstates the curvature, and steps fall short. The gain ratio
// tells by how much: along the last step, the true curvature was 2 - ratio times the assumed one.
GS_FUNCTION double next_stretch(const StepState& state, double gain_ratio, const StepRules& rules) {
  return clamp(state.stretch / greatest(2 - gain_ratio, 0.5), 1.0, rules.most_stretch);
}

// A damping far below the curvature would give the rejected step again, so it starts from there.
GS_FUNCTION void raise_damping(StepState& state) {
  constexpr double kMostDamping = 1e32, kBlindGrowth = 32;
  const double needed = state.curvature > 0 ? state.curvature / 2 : kBlindGrowth * state.damping;
  if (state.damping >= kMostDamping) state.stop = kNumericalFailure;
  state.damping = least(greatest(state.damping * state.growth, needed), kMostDamping);
  state.growth = least(2 * state.growth, kMostDamping);
}

// Where Gauss-Newton steps shrink fast and gain what they promise, the next one need not be computed to know
// that it is negligible.
GS_FUNCTION bool foresees_the_end(const StepState& state, double decrease, double tolerance) {
  constexpr double kForesight = 100, kFastShrinking = 1e-3, kMostSurprise = 0.1;
  return state.was_last_undamped && state.unbounded <= kForesight * tolerance &&
         state.unbounded <= kFastShrinking * state.last_gain &&
         fabs(decrease - state.predicted) <= kMostSurprise * state.predicted;
}

// Near a saddle gains are small too, but they grow. Only a steady creep earns the looser tolerance.
constexpr int kPatience = 10;

GS_FUNCTION void note_progress(StepState& state, bool was_undamped, const StepRules& rules) {
  const bool is_shrinking = state.slow_steps >= kPatience || state.unbounded <= state.last_gain;
  const bool is_slow = is_shrinking && state.unbounded <= rules.patient_tolerance * state.stake;
  state.slow_steps = is_slow ? state.slow_steps + 1 : 0;
  state.last_gain = state.unbounded, state.was_last_undamped = was_undamped;
}

// Updates the state for an evaluated step, and says whether the step is accepted.
GS_FUNCTION bool judge_step(StepState& state, const Evaluation& trial, const StepRules& rules) {
  constexpr double kLeastGainRatio = 1e-3;
  const bool is_valid = state.outcome != kFailed && is_finite(trial.cost) && is_finite(trial.decrease);
  const bool was_undamped = state.damping <= rules.least_damping;
  const double rounding = greatest(trial.rounding, state.rounding);
  // Where even the least damping outweighs the curvature, steps creep however much is left to gain.
  const bool is_held_back = was_undamped && state.curvature > 0 && state.curvature < rules.least_damping;
  const bool is_patient = state.slow_steps >= kPatience && !is_held_back;
  const double share = greatest(rules.function_tolerance, is_patient ? rules.patient_tolerance : 0);
  const double tolerance = share * state.stake + square(rounding);
  const bool is_negligible =
      is_valid && (state.unbounded <= tolerance || state.relative_size < rules.step_tolerance);
  const bool is_spoiled = !is_negligible && state.outcome != kFailed && state.predicted == 0;  // by bounds
  // The gradient resolves far smaller steps than the cost does, so the cost's noise must not veto them.
  const double noise = rounding * sqrt(2 * state.stake) + (is_negligible ? tolerance : 0);
  const double decrease = trial.decrease + noise;
  const bool is_accepted = is_valid && !is_spoiled && decrease >= kLeastGainRatio * state.predicted;
  // In a curved valley a Gauss-Newton step lands on the wall and the next one far down the floor, where
  // damped steps would creep (the watchdog of Chamberlain, Powell, Lemarechal and Pedersen, 1982).
  const bool has_overshot = was_undamped && is_valid && !is_spoiled && !is_accepted && !is_negligible;
  state.is_venturing = rules.is_smooth && has_overshot && !state.is_venturing;
  if (state.is_venturing) return false;

  const bool is_last = is_negligible || (rules.is_smooth && is_accepted && was_undamped &&
                                         foresees_the_end(state, decrease, tolerance));
  if (is_accepted) note_progress(state, was_undamped, rules);
  if (is_last && !trial.is_changing && (was_undamped || state.needs_damping) && state.outcome == kSolved) {
    // A step that had to be damped this much to stay finite is small because the domain ends here.
    state.stop = state.is_walled_in && state.damping > 1 ? kNumericalFailure : kConverged;
  } else if (!is_accepted && state.stretch > 1) {
    state.stretch = 1;
  } else if (!is_accepted && (was_undamped || !is_negligible || trial.is_changing)) {
    state.needs_damping |= was_undamped && !is_spoiled;
    state.is_walled_in = !is_finite(trial.cost);
    raise_damping(state);
  } else if (is_negligible) {
    // Damping alone can make a step small, far from the minimum of an ill-conditioned problem.
    if (!state.needs_damping) state.damping = 0;
  } else {
    state.needs_damping = false;
    state.stretch = trial.has_new_loss ? 1 : next_stretch(state, trial.decrease / state.predicted, rules);
    relax_damping(state, decrease / state.predicted);
  }
  return is_accepted;
}

// Updates the state of a running item, and says whether the trial point becomes the current one.
GS_FUNCTION bool judge(StepState& state, const Evaluation& trial, const StepRules& rules) {
  bool is_accepted = false;
  if (state.accepted == 0) {
    is_accepted = true;
    state.initial_cost = trial.cost, state.damping = rules.initial_damping, state.growth = 2,
    state.stretch = 1;
    state.stop = trial.stop ? trial.stop : is_finite(trial.cost) ? kRunning : kNumericalFailure;
  } else {
    ++state.iterations;
    is_accepted = judge_step(state, trial, rules);
    if (is_accepted && trial.stop) state.stop = trial.stop;
  }
  if (is_accepted) ++state.accepted, state.cost = trial.cost, state.stake = trial.stake;
  state.damping = greatest(state.damping, rules.least_damping);
  if (!state.stop && state.iterations >= rules.max_iterations) state.stop = kMaxIterations;
  return is_accepted;
}
