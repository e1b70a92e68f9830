// The Levenberg-Marquardt policy: when a step is accepted, how the damping moves, and when to stop.
#include "linear/outcome.h"

// Why an item stopped; the names are those of gpusolve.Status.
constexpr int kRunning = 0, kConverged = 1, kMaxIterations = 2, kNoCorrespondences = 3;
constexpr int kDegenerate = 4, kPoorFit = 5, kNumericalFailure = 6, kMaxTime = 7, kStopped = 8;

GS_RECORD StepRules {
  Index max_iterations;
  double function_tolerance;  // a step is negligible if it would lower the cost by less than this share
  double step_tolerance;      // or if its norm is less than this share of the parameters'
  double initial_damping;     // dampings are relative to the diagonal of J^T J
  double least_damping;
  double most_stretch;  // of a step; 1 for none
  Index is_smooth;      // the terms never change, and the model can step on from a rejected trial
};

// What a model found at the trial point. A model may renew its terms there, as registration does its
// matches; a step is then judged on the terms that it was computed from.
GS_RECORD Evaluation {
  double cost;             // with the renewed terms
  double comparable_cost;  // with the terms of the last accepted point
  double rounding;         // the norm of the residuals' rounding errors, if the model knows it
  Index is_changing;       // the model is still on its way to its final terms
  Index stop;              // not kRunning: the model cannot go on
};

// All zero before the first evaluation.
GS_RECORD StepState {
  Index stop;  // comes first: the host watches it
  Index iterations;
  Index accepted;  // evaluations that were accepted, the first included
  double initial_cost;
  double cost;
  double damping;
  double growth;         // of the damping at the next rejection
  double stretch;        // the factor on the step under trial
  Index needs_damping;   // an undamped step has failed since the last real progress
  Index is_venturing;    // the next step starts from the rejected trial, and the two are judged as one
  Index is_walled_in;    // the last rejected trial had no finite cost
  double last_gain;      // the decrease by the step before, if that was undamped and accepted; else 0
  Index outcome;         // of the linear solve that gave the step under trial
  double predicted;      // that step's decrease of the cost, by the quadratic model
  double unbounded;      // the same, had no bound cut the step short
  double curvature;      // of the scaled system along it
  double relative_size;  // its norm over the parameters'
  double rounding;       // of residuals that are linear in the parameters, at this point
};

// A step y of the scaled system A y = b, as a model measured it.
struct Proposal {
  int outcome;
  double slope, curvature, squared_norm;  // b . y, y . A y without the damping, and y . y
  double unbounded_slope;                 // b . y before y was cut at the bounds
  double relative_size;
  double squared_terms;  // the sum of (parameter times the norm of its column)^2

  GS_FUNCTION double decrease() const { return slope - curvature / 2; }
  GS_FUNCTION bool is_solved() const { return outcome != kFailed && is_finite(decrease()); }
  GS_FUNCTION bool is_descent() const { return is_solved() && decrease() >= 0; }

  GS_FUNCTION void note(StepState& state) const {
    constexpr double kAfterFailure =
        64;  // a failed solve tells nothing of the curvature but that it is higher
    state.outcome = is_descent() ? outcome : kFailed;
    if (state.is_venturing) return;
    state.predicted = is_descent() ? state.stretch * decrease() : 0;
    state.unbounded =
        slope == unbounded_slope ? state.predicted : greatest(state.predicted, unbounded_slope / 2);
    state.curvature = !is_solved()       ? kAfterFailure * state.damping
                      : squared_norm > 0 ? curvature / squared_norm
                                         : 0;
    state.relative_size = relative_size;
    state.rounding = Limits<double>::epsilon * sqrt(squared_terms);
  }
};

// Nielsen's update (Madsen, Nielsen and Tingleff, "Methods for non-linear least squares problems").
GS_FUNCTION void relax_damping(StepState& state, double gain_ratio) {
  const double excess = 2 * gain_ratio - 1;
  state.damping *= greatest(1.0 / 3, 1 - excess * excess * excess);
  state.growth = 2;
}

// Under a robust loss the weighted J^T J overstates the curvature, and steps fall short. The gain ratio
// tells by how much: along the last step, the true curvature was 2 - ratio times the assumed one.
GS_FUNCTION double next_stretch(const StepState& state, double gain_ratio, const StepRules& rules) {
  return clamp(state.stretch / greatest(2 - gain_ratio, 0.5), 1.0, rules.most_stretch);
}

// A damping far below the curvature would give the rejected step again, so it starts from there.
GS_FUNCTION void raise_damping(StepState& state) {
  constexpr double kMostDamping = 1e32;
  state.damping = least(greatest(state.damping * state.growth, state.curvature / 2), kMostDamping);
  state.growth = least(2 * state.growth, kMostDamping);
}

// Updates the state for an evaluated step, and says whether the step is accepted.
GS_FUNCTION bool judge_step(StepState& state, const Evaluation& trial, const StepRules& rules) {
  constexpr double kLeastGainRatio = 1e-3;
  const bool is_valid = state.outcome != kFailed && is_finite(trial.cost) && is_finite(trial.comparable_cost);
  const double rounding = greatest(trial.rounding, state.rounding);
  const double tolerance = rules.function_tolerance * state.cost + square(rounding);
  const bool is_negligible =
      is_valid && (state.unbounded <= tolerance || state.relative_size < rules.step_tolerance);
  // The gradient resolves far smaller steps than the cost does, so the cost's noise must not veto them.
  const double noise = rounding * sqrt(2 * state.cost) + (is_negligible ? tolerance : 0);
  const double decrease = state.cost - trial.comparable_cost + noise;
  const bool is_accepted = is_valid && decrease >= kLeastGainRatio * state.predicted;
  const bool was_undamped = state.damping <= rules.least_damping;
  // In a curved valley a Gauss-Newton step lands on the wall and the next one far down the floor, where
  // damped steps would creep (the watchdog of Chamberlain, Powell, Lemarechal and Pedersen, 1982).
  state.is_venturing =
      rules.is_smooth && !state.is_venturing && was_undamped && is_valid && !is_accepted && !is_negligible;
  if (state.is_venturing) return false;

  // Where Gauss-Newton steps shrink fast and gain what they promise, the next one need not be computed to
  // know that it is negligible.
  constexpr double kForesight = 100, kFastShrinking = 1e-3, kMostSurprise = 0.1;
  const bool is_nearly_done = rules.is_smooth && is_accepted && was_undamped &&
                              state.unbounded <= kForesight * tolerance &&
                              state.unbounded <= kFastShrinking * state.last_gain &&
                              fabs(decrease - state.predicted) <= kMostSurprise * state.predicted;
  state.last_gain = is_accepted && was_undamped ? decrease : 0;

  if ((is_negligible || is_nearly_done) && !trial.is_changing && (was_undamped || state.needs_damping) &&
      state.outcome == kSolved) {
    // A step that had to be damped this much to stay finite is small because the domain ends here.
    state.stop = state.is_walled_in && state.damping > 1 ? kNumericalFailure : kConverged;
  } else if (!is_accepted && state.stretch > 1) {
    state.stretch = 1;
  } else if (!is_accepted && (was_undamped || !is_negligible || trial.is_changing)) {
    state.needs_damping |= was_undamped;
    state.is_walled_in = !is_finite(trial.cost);
    raise_damping(state);
  } else if (is_negligible) {
    // Damping alone can make a step small, far from the minimum of an ill-conditioned problem.
    if (!state.needs_damping) state.damping = 0;
  } else {
    state.needs_damping = false;
    state.stretch = next_stretch(state, (decrease - noise) / state.predicted, rules);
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
  if (is_accepted) ++state.accepted, state.cost = trial.cost;
  state.damping = greatest(state.damping, rules.least_damping);
  if (!state.stop && state.iterations >= rules.max_iterations) state.stop = kMaxIterations;
  return is_accepted;
}
