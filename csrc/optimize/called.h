// The kernels of a fit whose function Python calls, in the order of its loop. CPU only.
#include "optimize/called_stages.h"

GS_KERNEL(1)
void begin(Block block, Called* fit) {
  const Stages stages{*fit};
  stages.descent.begin();
  fit->is_rough = fit->has_differences && !fit->differences.is_central && !fit->differences.relative_steps;
  fit->differences.magnitude = fit->is_proven = fit->is_accepted = 0, fit->mismatch = 1;
  for (Index i = 0; i < stages.n * fit->has_differences; ++i) fit->differences.probes[i] = {};
}

// After the function was evaluated at the trial point. Most rejected points need no Jacobian.
GS_KERNEL(1)
void weigh_trial(Block block, Called* fit) {
  const Stages stages{*fit};
  stages.weigh(fit->progress.boldness);
  StepState foreseen = stages.state;
  const bool is_accepted = stages.descent.judge_cost(foreseen, fit->trial_cost, stages.least_tolerance());
  fit->wants_jacobian = is_finite(fit->trial_cost) && (is_accepted || foreseen.is_venturing);
  if (!fit->wants_jacobian || !fit->has_differences) return;
  const bool is_forward = fit->is_rough && !fit->differences.is_central;
  if (is_forward && fit->is_accepted && fit->triangles && fit->rules.loss == kLinear) {
    stages.test_jacobian();
    fit->is_proven = foreseen.stop == kConverged && stages.are_differences_enough();
    if (fit->is_proven) return void(fit->wants_jacobian = false);
  }
  fit->differences.is_central |= fit->is_rough && (foreseen.stop || stages.is_held_back());
  Differencer{fit->differences}.begin(is_accepted);
}

GS_KERNEL(1)
void take_differences(Block block, Called* fit) { Differencer{fit->differences}.take(); }

// Once the fit has stopped, and Python has made the accepted point the trial: plans its last Jacobian.
GS_KERNEL(1)
void return_to_point(Block block, Called* fit) {
  const Stages stages{*fit};
  stages.weigh(1);
  fit->is_rough &= !fit->is_proven;
  const bool is_precise = fit->differences.is_central || !fit->is_rough;
  fit->wants_jacobian = fit->is_proven ? fit->wants_arrays : !fit->is_accepted || !is_precise;
  fit->differences.is_central |= fit->is_rough;
  if (fit->wants_jacobian && fit->has_differences) Differencer{fit->differences}.begin(true);
}

GS_KERNEL(1)
void step_directly(Block block, Called* fit) {
  const Stages stages{*fit};
  if (fit->wants_jacobian) stages.factorise();
  stages.settle(stages.fresh());
  if (fit->is_accepted && fit->wants_jacobian) stages.kept().copy(stages.fresh());
  if (!stages.state.stop) stages.descent.propose(stages.state.is_venturing ? stages.fresh() : stages.kept());
}

GS_KERNEL(1)
void conclude_directly(Block block, Called* fit) {
  const Stages stages{*fit};
  if (!fit->is_proven && (fit->wants_jacobian || fit->rules.loss != kLinear)) stages.factorise();
  auto& model = stages.kept();
  model.copy(stages.fresh());
  if (stages.reopen()) {
    stages.descent.propose(model);
    if (!stages.is_negligible()) return;
    stages.state.stop = kConverged;
  }
  const auto is_fixed = [&](int i) { return stages.descent.is_fixed(i); };
  fit->rank = model.invert(is_fixed, stages.descent.variance(), fit->covariance);
  stages.descent.review(model, fit->rank);
}

// The same two stages in parts, between which Python solves while `is_revising`.
GS_KERNEL(1)
void settle_outside(Block block, Called* fit) { Stages{*fit}.settle(Outside{*fit}); }

GS_KERNEL(1)
void reopen_outside(Block block, Called* fit) { Stages{*fit}.reopen(); }

GS_KERNEL(1)
void open_outside(Block block, Called* fit) { Stages{*fit}.descent.open(Outside{*fit}); }

GS_KERNEL(1)
void revise_outside(Block block, Called* fit) {
  fit->is_revising = Stages{*fit}.descent.revise(Outside{*fit});
}

GS_KERNEL(1)
void close_outside(Block block, Called* fit, int is_resolved, int was_reopened) {
  const Stages stages{*fit};
  stages.descent.close(Outside{*fit}, is_resolved ? kSolved : kInexact);
  if (was_reopened && stages.is_negligible()) stages.state.stop = kConverged;
}

GS_KERNEL(1)
void review_outside(Block block, Called* fit) { Stages{*fit}.descent.review(Outside{*fit}, fit->rank); }

GS_KERNEL(1)
void invert_outside(Block block, Called* fit, const double* scales, const double* directions,
                    const double* squares, const double* noises, double* covariance) {
  const Stages stages{*fit};
  const struct {
    const double *scales, *directions, *squares, *noises;
    Index n;
    double direction(int k, int i) const { return directions[k * n + i]; }
  } spectrum{scales, directions, squares, noises, stages.n};
  const auto is_fixed = [&](int i) { return stages.descent.is_fixed(i); };
  fit->rank = store_covariance(spectrum, stages.n, is_fixed, stages.descent.variance(), covariance);
}
