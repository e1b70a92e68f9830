// The vector updates of preconditioned conjugate gradients, one block for each item. Parameters: Real.
#include "linear/outcome.h"
#include "linear/products.h"

GS_RECORD CgState {
  Index is_running;
  Index iterations;
  double alignment;  // r . z, the residual's squared norm as the preconditioner measures it
  double goal;       // the alignment at which to stop
};

GS_RECORD CgVectors {
  Index size;
  const Real* inverse_diagonal;
  Real* solution;
  Real* residual;
  Real* direction;
  const Real* product;  // of the damped matrix and the direction
  CgState* states;
  int* outcomes;
};

GS_FUNCTION Range own_entries(Block block, const CgVectors& cg) {
  return block.threads(block.item * cg.size, (block.item + 1) * cg.size);
}

GS_FUNCTION double alignment_of(Block block, const CgVectors& cg) {
  double sum = 0;
  for (Index i : own_entries(block, cg)) sum += square(double(cg.residual[i])) * cg.inverse_diagonal[i];
  return block.reduce(sum, Sum());
}

// The solution is zero on entry.
GS_KERNEL(128)
void begin(Block block, CgVectors cg, const Real* right_side, double tolerance) {
  for (Index i : own_entries(block, cg)) {
    cg.residual[i] = right_side[i];
    cg.direction[i] = right_side[i] * cg.inverse_diagonal[i];
  }
  const double alignment = alignment_of(block, cg);
  if (!block.is_leader()) return;
  cg.states[block.item] = {alignment > 0, 0, alignment, square(tolerance) * alignment};
  cg.outcomes[block.item] = alignment == 0 ? kSolved : kFailed;
}

GS_KERNEL(128)
void advance(Block block, CgVectors cg, Index max_iterations) {
  CgState state = cg.states[block.item];
  if (!state.is_running) return;
  const Index first = block.item * cg.size;
  const double curvature = inner_product<Real>(block, cg.direction + first, cg.product + first, cg.size);
  if (!(curvature > 0 && is_finite(curvature))) {
    if (block.is_leader()) cg.states[block.item].is_running = false;
    return;
  }
  const Real alpha = Real(state.alignment / curvature);
  for (Index i : own_entries(block, cg)) {
    cg.solution[i] += alpha * cg.direction[i];
    cg.residual[i] -= alpha * cg.product[i];
  }
  const double alignment = alignment_of(block, cg);
  const Real beta = Real(alignment / state.alignment);
  for (Index i : own_entries(block, cg))
    cg.direction[i] = cg.residual[i] * cg.inverse_diagonal[i] + beta * cg.direction[i];
  if (!block.is_leader()) return;
  state.alignment = alignment;
  state.is_running = ++state.iterations < max_iterations && alignment > state.goal;
  cg.states[block.item] = state;
  cg.outcomes[block.item] = alignment <= state.goal ? kSolved : kInexact;
}
