// What the step rule reads and keeps.
#include "linear/outcome.h"

// Why an item stopped; the names are those of gpusolve.Status.
constexpr int kRunning = 0, kConverged = 1, kMaxIterations = 2, kNoCorrespondences = 3;
constexpr int kDegenerate = 4, kPoorFit = 5, kNumericalFailure = 6, kMaxTime = 7, kStopped = 8;
constexpr int kAmbiguous = 9, kDisconnected = 10;

GS_RECORD StepRules {
  Index max_iterations;
  double function_tolerance;  // a step is negligible if it would lower the cost by less than this share
  double step_tolerance;      // or if its norm is less than this share of the parameters'
  double initial_damping;     // dampings are relative to the diagonal of J^T J
  double least_damping;
  double most_stretch;       // of a step; 1 for none
  double patient_tolerance;  // replaces function_tolerance after a run of ever smaller steps below it; or 0
  Index is_smooth;           // the terms never change, and the model can step on from a rejected trial
};

// What a model found at the trial point. A model may renew its terms there, as registration does its
// matches; a step is then judged on the terms that it was computed from.
GS_RECORD Evaluation {
  double cost;         // with the renewed terms
  double stake;        // the part of it that steps can be expected to change, which tolerances are shares of
  double decrease;     // from the last accepted point, with that point's terms
  double rounding;     // the norm of the residuals' rounding errors, if the model knows it
  Index is_changing;   // the model is still on its way to its final terms
  Index stop;          // not kRunning: the model cannot go on
  Index has_new_loss;  // so that how far earlier steps fell short says nothing about the next
};

// All zero before the first evaluation.
GS_RECORD StepState {
  Index stop;  // comes first: the host watches it
  Index iterations;
  Index accepted;  // evaluations that were accepted, the first included
  double initial_cost;
  double cost;
  double stake;
  double damping;
  double growth;        // of the damping at the next rejection
  double stretch;       // the factor on the step under trial
  Index needs_damping;  // an undamped step has failed since the last real progress
  Index is_venturing;   // the next step starts from the rejected trial, and the two are judged as one
  Index is_walled_in;   // the last rejected trial had no finite cost
  Index slow_steps;     // in a row, each below patient_tolerance and below the one before
  double last_gain;     // as predicted for the last accepted step
  Index was_last_undamped;
  Index outcome;         // of the linear solve that gave the step under trial
  double predicted;      // that step's decrease of the cost, by the quadratic model
  double unbounded;      // the same, had no bound cut the step short
  double curvature;      // of the scaled system along it; 0 if the step tells nothing of that
  double relative_size;  // its norm over the parameters'
  double rounding;       // of residuals that are linear in the parameters, at this point
};

// A step y of the scaled system A y = b, as a model measured it.
struct Proposal {
  int outcome;
  double slope, curvature, squared_norm;  // b . y, y . A y without the damping, and y . y
  double relative_size;
  double squared_terms;        // the sum of (parameter times the norm of its column)^2
  double unbounded_slope = 0;  // if bounds changed the step, b . y as it was before

  GS_FUNCTION double decrease() const { return slope - curvature / 2; }
  GS_FUNCTION bool is_solved() const { return outcome != kFailed && is_finite(decrease()); }
  GS_FUNCTION bool is_descent() const { return is_solved() && decrease() >= 0; }

  GS_FUNCTION void note(StepState& state) const {
    const bool is_cut = unbounded_slope > 0;
    state.outcome = (is_cut ? is_solved() : is_descent()) ? outcome : kFailed;
    if (state.is_venturing) return;
    state.predicted = is_descent() ? state.stretch * decrease() : 0;
    state.unbounded = greatest(state.predicted, unbounded_slope / 2);
    state.curvature = state.predicted > 0 && !is_cut ? curvature / squared_norm : 0;
    state.relative_size = is_cut ? 1 : relative_size;
    state.rounding = Limits<double>::epsilon * sqrt(squared_terms);
  }
};
