// Square roots of information matrices.

// Upper triangular U with U^T U = W + raise diag(W). False if that is not positive semi-definite.
GS_FUNCTION bool take_root(const double* w, int m, double raise, double* u) {
  constexpr double kAsymmetry = 1e-5, kRoundedZero = 1e-9;  // of the largest on the diagonal
  double largest = 0;
  for (int r = 0; r < m; ++r) largest = greatest(largest, w[r * m + r]);
  const auto size = [&](int r) { return greatest(w[r * m + r], raise > 0 ? kRoundedZero * largest : 0); };
  const double rounding = 16 * m * Limits<double>::epsilon;
  bool is_valid = is_finite(largest);
  for (int r = 0; r < m; ++r) {
    double inverse = 0;
    for (int c = r; c < m; ++c) {
      const double sizes = size(r) * size(c);
      double rest = (w[r * m + c] + w[c * m + r]) / 2 + (c == r ? raise * size(r) : 0);
      for (int k = 0; k < r; ++k) rest -= u[k * m + r] * u[k * m + c];
      if (c == r && rest > rounding * size(r)) inverse = inverse_sqrt(rest);
      is_valid &= square(w[r * m + c] - w[c * m + r]) <= square(kAsymmetry) * sizes;
      is_valid &= inverse > 0 || square(rest) <= square(rounding) * sizes;
      u[r * m + c] = rest * inverse;
    }
  }
  return is_valid;
}

// A singular matrix that was printed to six digits may be slightly indefinite, so the diagonal is raised by
// as much of that rounding as it takes. Any other invalid matrix gets NaN.
GS_KERNEL(64)
void take_roots(Block block, const double* matrices, Index count, int m, double* roots) {
  constexpr double kLeastRaise = 1e-14, kMostRaise = 2e-4;
  block.for_each(count, [&](Index i) {
    for (double raise = 0; raise < kMostRaise; raise = greatest(10 * raise, kLeastRaise))
      if (take_root(matrices + i * m * m, m, raise, roots + i * m * m)) return;
    roots[i * m * m] = 0 * infinity<double>();
  });
}
