// A linearised problem as the triangle R of [J r] = Q R. It keeps twice the digits that J^T J does, and
// tells the directions that the data do not determine from those that are merely weak.
#include "linear/outcome.h"
#include "linear/small.h"
#include "optimize/covariance.h"

// Has room for `Most` parameters, of which it uses `n`.
template <int Most>
struct Triangle {
  int n;
  double columns[Most + 1][Most];  // of R, without the last row; the last column is Q^T r
  double errors[Most];             // of each column of J, relative to its norm

  GS_FUNCTION void clear(int size, double error) {
    n = size;
    for (int c = 0; c <= n; ++c)
      for (int r = 0; r < n; ++r) columns[c][r] = 0, errors[r] = error;
  }

  GS_FUNCTION void copy(const Triangle& other) {
    n = other.n;
    for (int c = 0; c <= n; ++c)
      for (int r = 0; r < n; ++r) columns[c][r] = other.columns[c][r], errors[r] = other.errors[r];
  }

  // Takes in `count` rows of [J r], given by column, with one Householder reflection for each parameter.
  template <int Rows>
  GS_FUNCTION void absorb(double (&rows)[Most + 1][Rows], int count) {
    GS_UNROLL_NONE for (int j = 0; j < n; ++j) {
      const double below = dot(rows[j], rows[j], count), head = columns[j][j];
      if (below < Limits<double>::smallest) continue;  // the reciprocal below would overflow
      const double length = sqrt(square(head) + below), diagonal = head > 0 ? -length : length;
      const double lead = head - diagonal, factor = 1 / (diagonal * lead);
      GS_UNROLL_NONE for (int c = j + 1; c <= n; ++c) {
        const double share = (lead * columns[c][j] + dot(rows[j], rows[c], count)) * factor;
        columns[c][j] += share * lead;
        for (int r = 0; r < count; ++r) rows[c][r] += share * rows[j][r];
      }
      columns[j][j] = diagonal;
    }
  }

  // Overwrites `other`.
  GS_FUNCTION void merge(Triangle& other) { absorb(other.columns, n); }

  GS_FUNCTION double squared_norm(int i) const { return dot(columns[i], columns[i], i + 1); }
  GS_FUNCTION double gradient(int i) const { return dot(columns[i], columns[n], i + 1); }

  // |J step|^2.
  template <class Vector>
  GS_FUNCTION double curvature(const Vector& step) const {
    double sum = 0;
    GS_UNROLL_NONE for (int r = 0; r < n; ++r) {
      double row = 0;
      for (int c = r; c < n; ++c) row += columns[c][r] * step[c];
      sum += square(row);
    }
    return sum;
  }

  // The singular value decomposition of J, with each column divided by the root of its metric.
  struct Spectrum {
    double scales[Most];
    double images[Most][Most], directions[Most][Most];  // J directions[k] = Q images[k]
    double squares[Most], noises[Most];                 // the singular values, and their errors, squared

    // One-sided Jacobi rotations (Hestenes, 1958), which are accurate however the columns are scaled.
    template <class Vector>
    GS_FUNCTION Spectrum(const Triangle& of, const Vector& metric) {
      const int n = of.n;
      double errors[Most];
      GS_UNROLL_NONE for (int c = 0; c < n; ++c) {
        scales[c] = metric[c] > 0 ? inverse_sqrt(metric[c]) : 0;
        for (int r = 0; r < n; ++r) images[c][r] = of.columns[c][r] * scales[c], directions[c][r] = r == c;
        squares[c] = dot(images[c], images[c], n);
        errors[c] = square(kMargin * of.errors[c]) * squares[c];
      }
      constexpr int kMostSweeps = 30;
      for (int sweep = 0, rotations = 1; sweep < kMostSweeps && rotations > 0; ++sweep) {
        rotations = 0;
        GS_UNROLL_NONE for (int p = 0; p < n; ++p) GS_UNROLL_NONE for (int q = p + 1; q < n; ++q) rotations +=
            make_orthogonal(p, q, n);
      }
      GS_UNROLL_NONE for (int k = 0; k < n; ++k) {
        noises[k] = 0;
        for (int c = 0; c < n; ++c) noises[k] += errors[c] * square(directions[k][c]);
      }
    }

    GS_FUNCTION double direction(int k, int i) const { return directions[k][i]; }

    GS_FUNCTION bool make_orthogonal(int p, int q, int n) {
      constexpr double kSkew = 4 * Limits<double>::epsilon;
      const double overlap = dot(images[p], images[q], n);
      const bool is_void =
          least(squares[p], squares[q]) < square(square(kSkew)) * greatest(squares[p], squares[q]);
      if (!(square(overlap) > square(kSkew) * squares[p] * squares[q]) || is_void) return false;
      const auto turn = JacobiRotation::annulling(squares[p], overlap, squares[q]);
      for (int r = 0; r < n; ++r) turn(images[p][r], images[q][r]), turn(directions[p][r], directions[q][r]);
      squares[p] = dot(images[p], images[p], n), squares[q] = dot(images[q], images[q], n);
      return true;
    }
  };

  // x = R^-1 x, for the leading `size` rows and columns.
  GS_FUNCTION void substitute(double* x, int size) const {
    for (int c = size - 1; c >= 0; --c) {
      const double found = x[c] /= columns[c][c];
      for (int r = 0; r < c; ++r) x[r] -= found * columns[c][r];
    }
  }

  // Whether every parameter is free and no direction can be lost in errors, by a bound on the least singular
  // value that costs far less than the spectrum does.
  template <class Vector>
  GS_FUNCTION bool sees_all(const Vector& metric) const {
    double inverse = 0, noise = 0;
    GS_UNROLL_NONE for (int c = 0; c < n; ++c) {
      if (!(metric[c] > 0)) return false;
      double x[Most];
      for (int r = 0; r <= c; ++r) x[r] = r == c;
      substitute(x, c + 1);
      for (int r = 0; r <= c; ++r) inverse += metric[r] * square(x[r]);
      noise = greatest(noise, square(kMargin * errors[c]) * squared_norm(c) / metric[c]);
    }
    return inverse * noise < 1;
  }

  // The damping is more rows of J.
  template <class Vector>
  GS_FUNCTION int solve_plainly(const Vector& metric, double damping, Vector& step) const {
    Triangle damped, rows;
    damped.copy(*this), rows.clear(n, 0);
    for (int c = 0; c < n; ++c) rows.columns[c][c] = sqrt(damping) * sqrt(metric[c]);
    damped.merge(rows);
    damped.substitute(damped.columns[n], n);
    for (int c = 0; c < n; ++c) step[c] = -damped.columns[n][c];
    return kSolved;
  }

  // Minimises |r + J step|^2 + damping * sum(metric * step^2) over the components whose metric is positive.
  // It does not move along directions in which J is no larger than its errors.
  template <class Vector>
  GS_FUNCTION int solve(const Vector& metric, double damping, Vector& step) const {
    if constexpr (!kHasWarps)
      if (sees_all(metric)) return solve_plainly(metric, damping, step);
    const Spectrum spectrum(*this, metric);
    double side[Most];
    for (int r = 0; r < n; ++r) side[r] = columns[n][r];
    GS_UNROLL_NONE for (int c = 0; c < n; ++c) {
      if (metric[c] > 0) step[c] = 0;
      for (int r = 0; r <= c; ++r) side[r] += columns[c][r] * step[c];
    }
    GS_UNROLL_NONE for (int k = 0; k < n; ++k) {
      if (!is_seen(spectrum, k)) continue;
      const double length = dot(spectrum.images[k], side, n) / (spectrum.squares[k] + damping);
      for (int c = 0; c < n; ++c) step[c] -= length * spectrum.directions[k][c] * spectrum.scales[c];
    }
    return kSolved;
  }

  // Stores variance * (J^T J)^-1 over the parameters that are not fixed, and returns the rank.
  template <class Fixed>
  GS_FUNCTION int invert(Fixed is_fixed, double variance, double* covariance) const {
    double metric[Most];
    for (int i = 0; i < n; ++i) metric[i] = is_fixed(i) ? 0 : squared_norm(i);
    return store_covariance(Spectrum(*this, metric), n, is_fixed, variance, covariance);
  }

  GS_FUNCTION static double dot(const double* a, const double* b, Index count) {
    double sum = 0;
    GS_SUM_IN_LANES for (Index i = 0; i < count; ++i) sum += a[i] * b[i];
    return sum;
  }
};
