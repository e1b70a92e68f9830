// The vector updates of preconditioned conjugate gradients, for a batch. Parameters: Real.
#include "linear/outcome.h"

GS_RECORD CgState {
  Index is_running;
  Index iterations;
  double alignment;  // r . z, the residual's squared norm as the preconditioner measures it
  double goal;       // the alignment at which to stop
};

// Each item's vectors are cut into `parts`, whose inner products are added in a fixed order.
GS_RECORD CgVectors {
  Index size;
  Index parts;
  Real* solution;
  Real* residual;
  Real* direction;
  const Real* product;  // of the damped matrix and the direction, or else the preconditioned residual
  double* partials;
  CgState* states;        // after `turn`
  CgState* moved_states;  // after `move`: a kernel's blocks read one and its first block writes the other
  int* outcomes;
};

GS_FUNCTION Range part_of(Block block, const CgVectors& cg, Index part) {
  const Index length = ceil_divide(cg.size, cg.parts), first = block.item * cg.size;
  return block.threads(first + part * length, first + least((part + 1) * length, cg.size));
}

GS_FUNCTION double inner_product(Block block, const CgVectors& cg) {
  double sum = 0;
  for (Index part : block.threads(0, cg.parts)) sum += cg.partials[block.item * cg.parts + part];
  return block.reduce(sum, Sum());
}

GS_KERNEL(256)
void begin(Block block, CgVectors cg, const Real* right_side, double tolerance) {
  for (Index part : block.tiles(cg.parts))
    for (Index i : part_of(block, cg, part))
      cg.residual[i] = right_side[i], cg.solution[i] = cg.direction[i] = 0;
  if (block.index == 0 && block.is_leader()) cg.moved_states[block.item] = {true, 0, 0, square(tolerance)};
}

// The parts of `product` times another vector.
GS_KERNEL(256)
void multiply_parts(Block block, CgVectors cg, const Real* other) {
  for (Index part : block.tiles(cg.parts)) {
    double sum = 0;
    for (Index i : part_of(block, cg, part)) sum += double(cg.product[i]) * other[i];
    sum = block.reduce(sum, Sum());
    if (block.is_leader()) cg.partials[block.item * cg.parts + part] = sum;
  }
}

// Moves to the minimum along the direction.
GS_KERNEL(256)
void move(Block block, CgVectors cg) {
  CgState state = cg.states[block.item];
  const double curvature = inner_product(block, cg);
  state.is_running &= curvature > 0 && is_finite(curvature);
  state.iterations += state.is_running;
  if (block.index == 0 && block.is_leader()) cg.moved_states[block.item] = state;
  if (!state.is_running) return;
  const Real alpha = Real(state.alignment / curvature);
  for (Index part : block.tiles(cg.parts))
    for (Index i : part_of(block, cg, part))
      cg.solution[i] += alpha * cg.direction[i], cg.residual[i] -= alpha * cg.product[i];
}

// Takes the next direction from the preconditioned residual, or stops.
GS_KERNEL(256)
void turn(Block block, CgVectors cg, Index max_iterations) {
  CgState state = cg.moved_states[block.item];
  const double alignment = inner_product(block, cg);
  const bool was_running = state.is_running, is_first = state.iterations == 0;
  const Real beta = is_first ? 0 : Real(alignment / state.alignment);
  if (is_first) state.goal *= alignment;
  state.alignment = alignment;
  state.is_running &= state.iterations < max_iterations && alignment > state.goal;
  if (block.index == 0 && block.is_leader()) {
    cg.states[block.item] = state;
    const bool is_solved = alignment >= 0 && alignment <= state.goal;
    if (was_running) cg.outcomes[block.item] = is_solved ? kSolved : is_first ? kFailed : kInexact;
  }
  if (!state.is_running) return;
  for (Index part : block.tiles(cg.parts))
    for (Index i : part_of(block, cg, part)) cg.direction[i] = cg.product[i] + beta * cg.direction[i];
}
