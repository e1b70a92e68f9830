// The memory through which Levenberg-Marquardt and a model talk. Each array has one row per item.
#include "solver/step_rule.h"

// A model reads `trial` and fills `evaluations`, `trial_gradient` and `trial_hessian`.
GS_RECORD Iterate {
  Index tangent_size;
  const StepRules* rules;
  StepState* states;
  Evaluation* evaluations;
  double* point;  // the last accepted one
  double* gradient;
  double* hessian;  // J^T J, in full
  double* trial;
  double* trial_gradient;
  double* trial_hessian;
};
