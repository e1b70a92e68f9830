// Coarse to fine. The gate and the loss scale start wide and close in as the pose stops moving, until
// they rest on the spacing and the noise of the data. Closing in sooner would discard, as outliers, the
// few points that still pull along some direction.
#include "solver/iterate.h"

// What stays fixed while one pair is solved. The solver's pose acts between the two centres.
GS_RECORD Frame {
  double source_centre[3];
  double target_centre[3];
  Index count;  // of source points
  Index least_matches;
  double source_pitch;  // of surfaces; see pitch_of
  double target_pitch;
  double first_reach;
  double least_gate;
  double resolution;   // the rounding error of a residual
  double least_noise;  // residuals below this are not told apart from exact ones
  Index loss;
  double loss_scale;   // 0: from the noise
  double loss_tuning;  // the scale in standard deviations
};

// The scales of one evaluation, and what it found. An item has two: the accepted one and the trial.
GS_RECORD Fit {
  double reach;  // how far off the pose may still be
  double gate;
  double loss_scale;
  double noise;  // a robust standard deviation of the residuals
  double matches;
  double weight;
  double robust_weight;
  double squared_distance;  // weighted
};

GS_RECORD Outcome {
  Index stop;
  Index iterations;
  double pose[16];  // in the caller's coordinates
  Fit fit;
};

GS_FUNCTION bool has_pose(Index stop) { return stop == kConverged || stop == kMaxIterations; }

GS_FUNCTION int trial_slot(const StepState& state) { return int(state.accepted & 1); }
GS_FUNCTION int held_slot(const StepState& state) { return 1 - trial_slot(state); }

constexpr double kGatePerLossScale = 3;
constexpr double kLossScalePerGate = 1 / kGatePerLossScale;

// The scales for the next evaluation. Its `noise` is the guess that the evaluation improves.
GS_FUNCTION Fit next_scales(const Frame& frame, const StepState& state, const Fit* fits) {
  constexpr double kReachPerMotion = 10, kFastestShrink = 1.0 / 3;
  Fit next{frame.first_reach};
  next.noise = greatest(frame.first_reach * kLossScalePerGate, frame.least_noise);
  double resting_scale = frame.loss_scale;
  if (state.accepted > 0) {
    const Fit& held = fits[held_slot(state)];
    const double motion = held.robust_weight > 0 ? sqrt(2 * state.predicted / held.robust_weight) : 0;
    next.reach = clamp(kReachPerMotion * motion, held.reach * kFastestShrink, held.reach);
    next.noise = held.noise;
    if (resting_scale == 0) resting_scale = least(frame.loss_tuning * held.noise, frame.first_reach);
  }
  next.loss_scale = greatest(greatest(next.reach * kLossScalePerGate, resting_scale), frame.least_noise);
  const double noise_gate =
      state.accepted > 0 ? least(2 * kGatePerLossScale * next.noise, frame.first_reach) : 0;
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

GS_FUNCTION bool is_still_closing(const Frame& frame, const Fit& held, const Fit& trial) {
  const auto differ = [](double a, double b) { return fabs(a - b) > 0.05 * b; };
  return differ(trial.gate, held.gate) || (frame.loss != 0 && differ(trial.loss_scale, held.loss_scale));
}
