// From the partial sums of a Problem's kernels to the step rule.
#include "solver/parts.h"
#include "solver/step_rule.h"

GS_RECORD Parts {
  Index residual_count;
  Index step_count;
  const double* residuals;
  const double* steps;
  const double* unbounded_slope;  // see Proposal; null if there are no bounds
  const int* outcome;             // of the linear solve
};

GS_KERNEL(512)
void judge_trial(Block block, Parts parts, const StepRules* rules, StepState* state, Stopwatch* stopwatch) {
  GS_SHARED double residuals[kResidualParts], steps[kStepParts];
  double residual_sums[kResidualParts] = {}, step_sums[kStepSums] = {}, maxima[kStepMaxima] = {};
  for (Index part : block.threads(0, parts.residual_count)) GS_UNROLL
    for (int k = 0; k < kResidualParts; ++k) residual_sums[k] += parts.residuals[part * kResidualParts + k];
  for (Index part : block.threads(0, parts.step_count)) {
    const double* own = parts.steps + part * kStepParts;
    GS_UNROLL for (int k = 0; k < kStepSums; ++k)
      step_sums[k] += own[k];
    GS_UNROLL for (int k = 0; k < kStepMaxima; ++k)
      maxima[k] = greatest(maxima[k], own[kStepSums + k]);
  }
  block.store_sums(residual_sums, residuals);
  block.store_sums(step_sums, steps);
  block.store_reduced(maxima, steps + kStepSums, Greatest());
  if (!block.is_leader()) return;

  StepState next = *state;
  if (next.accepted > 0) {
    // Parameters that tend to zero with the cost never take a step that is small beside themselves. Once the
    // residuals have shrunk to the rounding of what they were, half the digits of what they were is enough.
    constexpr double kEpsilon = Limits<double>::epsilon;
    const bool has_vanished =
        next.cost <= square(kEpsilon) * next.initial_cost && square(steps[kStepSums + 1]) <= kEpsilon;
    const Proposal proposal{*parts.outcome,
                            steps[kSlopePart],
                            residuals[kCurvaturePart],
                            steps[kNormPart],
                            has_vanished ? 0 : steps[kStepSums],
                            steps[kTermsPart],
                            parts.unbounded_slope ? *parts.unbounded_slope : 0};
    proposal.note(next);
    if (parts.step_count) stopwatch->total += nanoseconds() - stopwatch->started;
  }
  judge(next, {residuals[kCostPart], residuals[kStakePart], residuals[kDecreasePart]}, *rules);
  *state = next;
}
