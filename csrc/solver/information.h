// Square roots of information matrices.

// Upper triangular U with U^T U = W, for positive semi-definite W. The slack allows for matrices that were
// printed to six digits. A matrix that is not symmetric, or not semi-definite, gets NaN.
GS_KERNEL(64)
void take_roots(Block block, const double* matrices, Index count, int m, double* roots) {
  constexpr double kSlack = 1e-5;
  block.for_each(count, [&](Index i) {
    const double* w = matrices + i * m * m;
    double* u = roots + i * m * m;
    bool is_valid = true;
    for (int r = 0; r < m; ++r) {
      double inverse = 0;
      for (int c = r; c < m; ++c) {
        const double sizes = w[r * m + r] * w[c * m + c];
        double rest = (w[r * m + c] + w[c * m + r]) / 2;
        for (int k = 0; k < r; ++k) rest -= u[k * m + r] * u[k * m + c];
        is_valid &= square(w[r * m + c] - w[c * m + r]) <= square(kSlack) * sizes;
        if (c == r) {
          is_valid &= rest >= -kSlack * w[r * m + r];
          inverse = rest > 4 * m * Limits<double>::epsilon * w[r * m + r] ? inverse_sqrt(rest) : 0;
        }
        is_valid &= inverse > 0 || square(rest) <= kSlack * sizes;
        u[r * m + c] = rest * inverse;
      }
    }
    if (!is_valid) u[0] = 0 * infinity<double>();
  });
}
