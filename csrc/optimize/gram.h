// A linearised problem as J^T J and J^T r: the fastest form, and enough unless it is ill-conditioned.
#include "linear/outcome.h"
#include "linear/small.h"

// It has the members of Triangle that a descent uses.
template <int N>
struct Gram {
  static constexpr int kEntries = N * (N + 1) / 2 + N;
  double entries[kEntries];  // the lower triangle of [J r]^T [J r] row after row, without its last entry

  GS_FUNCTION static constexpr int at(int row, int column) { return row * (row + 1) / 2 + column; }

  GS_FUNCTION void merge(const Gram& other) {
    EACH for (int i = 0; i < kEntries; ++i) entries[i] += other.entries[i];
  }

  GS_FUNCTION double squared_norm(int i) const { return entries[at(i, i)]; }
  GS_FUNCTION double gradient(int i) const { return entries[at(N, i)]; }

  GS_FUNCTION double curvature(const double (&step)[N]) const {
    double sum = 0;
    EACH for (int r = 0; r < N; ++r) {
      double row = entries[at(r, r)] * step[r] / 2;
      EACH for (int c = 0; c < r; ++c) row += entries[at(r, c)] * step[c];
      sum += row * step[r];
    }
    return 2 * sum;
  }

  GS_FUNCTION int solve(const double (&metric)[N], double damping, double (&step)[N]) const {
    double x[N][1];
    EACH for (int r = 0; r < N; ++r) x[r][0] = metric[r] > 0 ? -gradient(r) : step[r];
    EACH for (int c = 0; c < N; ++c) if (!(metric[c] > 0) && step[c] != 0) EACH for (int r = 0; r < N; ++r)
        x[r][0] -= metric[r] > 0 ? entries[at(greatest(r, c), least(r, c))] * step[c] : 0;
    const auto root =
        factor([&](int i) { return !(metric[i] > 0); }, [&](int i) { return damping * metric[i]; });
    root.solve(x);
    EACH for (int i = 0; i < N; ++i) step[i] = x[i][0];
    return root.is_definite() ? kSolved : kFailed;
  }

  // Stores variance * (J^T J)^-1 over the parameters that are not fixed, if `covariance` is not null. Returns
  // the sum of the factors by which the other columns inflate each variance; not finite if the matrix is
  // singular.
  template <class Fixed>
  GS_FUNCTION double invert(Fixed is_fixed, double variance, double* covariance) const {
    const auto root = factor(is_fixed, [](int) { return 0.0; });
    double inflation = 0;
    GS_UNROLL_NONE for (int c = 0; c < N; ++c) {
      double x[N][1];
      EACH for (int r = 0; r < N; ++r) x[r][0] = r == c && !is_fixed(r);
      root.solve(x);
      EACH for (int r = 0; r < N; ++r) {
        if (r == c) inflation += x[r][0] * squared_norm(r);
        const double entry = is_fixed(r) || is_fixed(c) ? 0
                             : is_finite(variance)      ? variance * x[r][0]
                                                        : variance;
        if (covariance && r >= c) covariance[r * N + c] = covariance[c * N + r] = entry;
      }
    }
    return root.is_definite() ? inflation : infinity<double>();
  }

 private:
  // A held parameter's row and column are those of the identity.
  template <class Held, class Extra>
  GS_FUNCTION Root<double, N> factor(Held is_held, Extra extra) const {
    return Root<double, N>::of([&](int r, int c) {
      return is_held(r) || is_held(c) ? double(r == c)
             : r == c                 ? entries[at(r, r)] + extra(r)
                                      : entries[at(r, c)];
    });
  }
};
