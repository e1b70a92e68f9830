// Runs the generated structs in the macro Source on rows of inputs.
Source;

GS_KERNEL(64)
void evaluate(Block block, const Real* in, Real* values, Real* residuals, Real* jacobians, Index count) {
  constexpr int kSize = Residual::kSize;
  block.for_each(count, [&](Index i) {
    const Real* row = in + i * Residual::kInputs;
    Residual::value(row, values + i * kSize);
    Residual::linearize(row, residuals + i * kSize, jacobians + i * kSize * Residual::kTangent);
  });
}
