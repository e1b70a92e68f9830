// The bookkeeping of iterative refinement, one block for each item.
#include "linear/outcome.h"
#include "linear/products.h"

GS_RECORD RefinementState {
  Index is_running;
  Index has_stalled;
  double scale;  // the norm of the right side, which is divided out so that FP32 has the range for it
  double error;  // the norm of the residual, over `scale`
};

GS_RECORD RefinementVectors {
  Index size;
  const double* right_side;
  double* solution;
  double* residual;
  RefinementState* states;
  int* outcomes;
};

GS_KERNEL(128)
void begin(Block block, RefinementVectors v) {
  const Index first = block.item * v.size;
  const double norm = sqrt(inner_product(block, v.right_side + first, v.right_side + first, v.size));
  for (Index i : block.threads(first, first + v.size)) v.residual[i] = norm > 0 ? v.right_side[i] / norm : 0;
  if (block.is_leader()) v.states[block.item] = {norm > 0, false, norm, 1};
}

// Measures the residual, given the matrix times the solution. An item that ends here gets a zero
// residual, and so no further correction.
GS_KERNEL(128)
void check(Block block, RefinementVectors v, const double* product, double tolerance) {
  constexpr double kLeastProgress = 0.1;
  RefinementState state = v.states[block.item];
  if (!state.is_running) return;
  const Index first = block.item * v.size;
  for (Index i : block.threads(first, first + v.size))
    v.residual[i] = v.right_side[i] / state.scale - product[i];
  const double error = sqrt(inner_product<double>(block, v.residual + first, v.residual + first, v.size));
  state.has_stalled = !(error <= tolerance || error < kLeastProgress * state.error);
  state.is_running = !state.has_stalled && error > tolerance;
  state.error = error;
  if (!state.is_running)
    for (Index i : block.threads(first, first + v.size)) v.residual[i] = 0;
  if (block.is_leader()) v.states[block.item] = state;
}

// Restores the scale. An item that stalled takes the FP64 solver's solution and outcome.
GS_KERNEL(128)
void finish(Block block, RefinementVectors v, const double* fallback, const int* fallback_outcomes) {
  const RefinementState state = v.states[block.item];
  for (Index i : block.threads(block.item * v.size, (block.item + 1) * v.size))
    v.solution[i] = state.has_stalled ? fallback[i] : v.solution[i] * state.scale;
  if (block.is_leader()) v.outcomes[block.item] = state.has_stalled ? fallback_outcomes[block.item] : kSolved;
}
