// Batches of dense symmetric matrices. Parameters: Real.

// Reads columns in place of rows, so that neighbouring threads read neighbouring entries.
GS_KERNEL(64)
void multiply(Block block, const Real* matrices, const Real* vectors, Index size, Real* products) {
  const Real *matrix = matrices + block.item * size * size, *vector = vectors + block.item * size;
  block.for_each(size, [&](Index i) {
    Real sum = 0;
    for (Index j = 0; j < size; ++j) sum += matrix[j * size + i] * vector[j];
    products[block.item * size + i] = sum;
  });
}

// The Jacobi preconditioner of the damped matrices.
GS_KERNEL(64)
void divide_by_diagonal(Block block, const Real* matrices, const Real* damping, const Real* vectors,
                        Index size, Real* quotients) {
  block.for_each(size, [&](Index i) {
    const Index at = block.item * size + i;
    quotients[at] = vectors[at] / (matrices[at * size + i] + square(damping[at]));
  });
}
