// Runs the generated struct in the macro Source on rows, in place.
Source;

GS_KERNEL(64)
void move(Block block, double* rows, const double* steps, Index count) {
  block.for_each(count, [&](Index i) {
    double* row = rows + i * Manifold::kStored;
    Manifold::plus(row, steps + i * Manifold::kTangent, row);
  });
}
