// The covariance of a fit, from the singular value decomposition of its Jacobian with scaled columns.
//
// A `Spectrum` has the columns' `scales`, and for each k a direction(k, i), the square of its singular
// value in `squares`, and in `noises` the square of kMargin times the Jacobian's error along it.

constexpr int kMargin = 8;

template <class Spectrum>
GS_FUNCTION bool is_seen(const Spectrum& spectrum, int k) {
  return spectrum.squares[k] > spectrum.noises[k];
}

// Rounding alone gives every parameter a small part in a direction that is not seen. A parameter is
// undetermined only if that part would outweigh its variance.
template <class Spectrum>
GS_FUNCTION bool is_determined(const Spectrum& spectrum, int n, int i) {
  double seen = 0, unseen = 0;
  for (int k = 0; k < n; ++k)
    if (const double part = spectrum.direction(k, i))
      (is_seen(spectrum, k) ? seen : unseen) +=
          square(part) / greatest(spectrum.squares[k], spectrum.noises[k]);
  return unseen <= seen;
}

// Zero for a fixed parameter, and infinite for an undetermined one. Returns the rank.
template <class Spectrum, class Fixed>
GS_FUNCTION int store_covariance(const Spectrum& s, int n, Fixed is_fixed, double variance,
                                 double* covariance) {
  int rank = 0;
  for (int at = 0; at < n * n; ++at) covariance[at] = 0;
  GS_UNROLL_NONE for (int k = 0; k < n; ++k) {
    if (!is_seen(s, k)) continue;
    ++rank;
    GS_UNROLL_NONE for (int i = 0; i < n; ++i) {
      const double share = s.direction(k, i) * s.scales[i] * variance / s.squares[k];
      for (int j = 0; j <= i; ++j) covariance[i * n + j] += share * s.direction(k, j) * s.scales[j];
    }
  }
  GS_UNROLL_NONE for (int i = 0; i < n; ++i) {
    const bool is_known = is_finite(variance) && is_determined(s, n, i);
    for (int j = 0; j <= i; ++j) {
      double& entry = covariance[i * n + j];
      if (!is_known || (j < i && !is_finite(covariance[j * n + j]))) entry = infinity<double>();
      if (is_fixed(i) || is_fixed(j)) entry = 0;
      covariance[j * n + i] = entry;
    }
  }
  return rank;
}
