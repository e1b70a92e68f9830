// Coarse to fine. The gate and the loss scale start wide and close in as the pose stops moving, until
// they rest on the spacing and the noise of the data. Closing in sooner would discard, as outliers, the
// few points that still pull along some direction.
#include "registration/chart.h"
#include "solver/iterate.h"
#include "solver/losses.h"

// A registration first settles on a sample of the source. It may then lie between two parts of a scene, one
// of which has moved, and take its own misfit for noise; under a much stricter loss it slides to the larger
// part, and any other pose stays (as in Yohai's MM-estimator, 1987). A pose that slid takes one
// step back under the usual loss, which is cheaper on the sample. The last stage has all the points.
constexpr int kRough = 0, kStrict = 1, kSliding = 2, kEased = 3, kFinal = 4;

GS_FUNCTION bool is_strict(Index stage) { return stage == kStrict || stage == kSliding; }

GS_RECORD LossSettings {
  Index kind;
  double scale;            // 0: from the noise
  double tuning;           // the scale, in units of the noise
  double noise_per_sigma;  // what the noise reads for residuals whose components have unit variance
};

// What stays fixed while one pair is solved.
GS_RECORD Frame {
  Chart chart;
  double* partials;
  Index count;  // of source points
  Index least_matches;
  double spread;        // of the source
  double source_pitch;  // of surfaces; see pitch_of
  double target_pitch;
  double grain;  // see grain_of
  double first_reach;
  double least_gate;
  double least_sight;  // within it, a point past the gate still has a link for the verdict to see
  double widest_rest;  // of the gate, however large the noise
  double resolution;   // the rounding error of a residual
  double least_noise;  // residuals below this are not told apart from exact ones
  double settled;      // the scales have come to rest once they change by less than this share
  LossSettings loss;
  Index is_staged;
  Index first_skip;      // a sample has one point of every 2^skip
  Index only_samples;    // whether to stay on the sample
  double ample_matches;  // with fewer, the tolerance is loosened in proportion; or 0
  Index most_steps;      // after which the solve stops early; or 0
  double most_travel;    // likewise, of the points from the start, in spreads; or 0
};

// The scales of one evaluation, and what it found. An item has two: the accepted one and the trial.
GS_RECORD Fit {
  double reach;  // how far off the pose may still be
  double gate;
  double loss_scale;
  double noise;         // a robust standard deviation of the residuals
  double prior_weight;  // the variance that makes the sums a likelihood
  Index stage;
  Index skip;
  double matches;
  double weight;
  double robust_weight;
  double squared_distance;  // weighted
};

GS_FUNCTION bool has_pose(Index stop) {
  return stop == kConverged || stop == kMaxIterations || stop == kStopped;
}

GS_FUNCTION int trial_slot(const StepState& state) { return int(state.accepted & 1); }
GS_FUNCTION int held_slot(const StepState& state) { return 1 - trial_slot(state); }

constexpr double kGatePerLossScale = 3;
constexpr double kLossScalePerGate = 1 / kGatePerLossScale;

// Whether the pose has nearly stopped moving, for the spacing and the noise of the data.
GS_FUNCTION bool has_closed(const Frame& frame, const Fit& fit) {
  return fit.reach < 2 * greatest(frame.target_pitch, fit.noise);
}

// The stage that follows an evaluation. One that has too little to go on, or too few steps left, is the last.
GS_FUNCTION Index next_stage(const Frame& frame, const StepState& state, const Fit& held, const Fit& next) {
  constexpr double kEscapingGain = 1e-2;  // as a share of the cost
  const double sliding_gain =
      frame.most_steps ? 1e-3 : 2e-2;  // a solve that may be in vain stays cheap for longer
  constexpr int kLeastMatches = 64;
  const bool is_exact = state.cost <= held.robust_weight * square(frame.resolution);
  if (held.stage >= kEased || is_exact || held.matches < kLeastMatches) return kFinal;
  if (is_strict(held.stage) && state.predicted > kEscapingGain * state.cost) return kSliding;
  if (is_strict(held.stage)) return held.stage == kSliding ? kEased : kFinal;
  if (!has_closed(frame, next) || state.predicted > sliding_gain * state.cost) return kRough;
  return frame.loss.kind != kLinear && frame.loss.scale == 0 ? kStrict : kFinal;
}

// The scales for the next evaluation. Its `noise` is the guess that the evaluation improves.
GS_FUNCTION Fit next_scales(const Frame& frame, const StepState& state, const StepRules& rules,
                            const Fit* fits) {
  constexpr double kReachPerMotion = 10, kFastestShrink = 1.0 / 3, kStrictness = 0.3;
  constexpr int kLeastFinalSteps = 16;
  Fit next{frame.first_reach};
  next.noise = greatest(frame.first_reach * kLossScalePerGate, frame.least_noise);
  next.stage =
      frame.is_staged && rules.max_iterations - state.iterations >= kLeastFinalSteps ? kRough : kFinal;
  double resting_scale = frame.loss.scale, noise_gate = 0;
  if (state.accepted > 0) {
    const Fit& held = fits[held_slot(state)];
    const double motion = held.robust_weight > 0 ? sqrt(2 * state.predicted / held.robust_weight) : 0;
    next.reach = clamp(kReachPerMotion * motion, held.reach * kFastestShrink, held.reach);
    next.noise = held.noise;
    if (next.stage != kFinal) next.stage = next_stage(frame, state, held, next);
    if (resting_scale == 0) resting_scale = least(frame.loss.tuning * held.noise, frame.first_reach);
    if (is_strict(next.stage)) {
      resting_scale *= kStrictness;
      next.reach = least(next.reach, kGatePerLossScale * resting_scale);
    }
    noise_gate = least(2 * kGatePerLossScale * held.noise, frame.widest_rest);
  }
  next.skip = next.stage != kFinal || frame.only_samples ? frame.first_skip : 0;
  next.loss_scale = greatest(greatest(next.reach * kLossScalePerGate, resting_scale), frame.least_noise);
  next.gate = greatest(greatest(next.reach, noise_gate), frame.least_gate);
  return next;
}

// The noise is an M-estimate of scale: the width w at which r^2 / (r^2 + w^2) averages one half, which
// for normal residuals is this many standard deviations.
constexpr double kWidthPerDeviation = 0.612;

// `share` is that average at the guess. The update lands on the mean square if the guess is far too wide.
GS_FUNCTION double improved_noise(const Frame& frame, double guess, double share) {
  return greatest(guess * sqrt(share / greatest(1 - share, 1e-4)), frame.least_noise);
}

GS_FUNCTION bool is_still_closing(const Frame& frame, const Fit& held, const Fit& trial, double settled) {
  const auto differ = [&](double a, double b) { return fabs(a - b) > settled * b; };
  return differ(trial.gate, held.gate) ||
         (frame.loss.kind != kLinear && differ(trial.loss_scale, held.loss_scale)) ||
         (frame.chart.prior && differ(trial.noise, held.noise)) || trial.stage != held.stage;
}
