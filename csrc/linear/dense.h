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
