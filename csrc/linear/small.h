// Factorisations of matrices small enough for one thread's registers.
#include "runtime/lanes.h"

// The Cholesky factor L of a symmetric matrix. If that is not positive definite, solutions are not finite.
template <class T, int N>
struct Root {
  T l[N][N];  // l[column][row], from the diagonal down; the diagonal is inverted

  // entry(row, column) is asked for the lower triangle only.
  template <class Entry>
  GS_FUNCTION static Root of(Entry entry) {
    Root root;
    GS_UNROLL for (int c = 0; c < N; ++c) {
      GS_UNROLL for (int r = c; r < N; ++r) {
        T rest = entry(r, c);
        GS_UNROLL for (int k = 0; k < c; ++k)
          rest -= root.l[k][r] * root.l[k][c];
        root.l[c][r] = r == c ? inverse_sqrt(rest) : rest * root.l[c][c];
      }
    }
    return root;
  }

  GS_FUNCTION bool is_definite() const {
    T sum = 0;
    GS_UNROLL for (int c = 0; c < N; ++c)
      sum += l[c][c];
    return is_finite(sum);
  }

  GS_FUNCTION void store(Root& to) const {
    GS_UNROLL for (int c = 0; c < N; ++c) GS_UNROLL
      for (int r = c; r < N; ++r) to.l[c][r] = l[c][r];
  }

  // x = L^-1 x, for Width right sides.
  template <int Width>
  GS_FUNCTION void forward(T (&x)[N][Width]) const {
    GS_UNROLL for (int r = 0; r < N; ++r) {
      auto rest = Lanes<T, Width>::at(x[r]);
      GS_UNROLL for (int c = 0; c < r; ++c)
        rest.subtract(Lanes<T, Width>::at(x[c]), l[c][r]);
      rest.scale(l[r][r]), rest.store(x[r]);
    }
  }

  // x = L^-T x.
  template <int Width>
  GS_FUNCTION void backward(T (&x)[N][Width]) const {
    GS_UNROLL for (int c = N - 1; c >= 0; --c) {
      auto rest = Lanes<T, Width>::at(x[c]);
      GS_UNROLL for (int r = c + 1; r < N; ++r)
        rest.subtract(Lanes<T, Width>::at(x[r]), l[c][r]);
      rest.scale(l[c][c]), rest.store(x[c]);
    }
  }

  template <int Width>
  GS_FUNCTION void solve(T (&x)[N][Width]) const {
    forward(x), backward(x);
  }
};

// The plane rotation that makes the symmetric matrix [p m; m q] diagonal.
struct JacobiRotation {
  double cosine, sine;

  GS_FUNCTION static JacobiRotation annulling(double p, double m, double q) {
    const double ratio = (q - p) / (2 * m);
    const double tangent = (ratio < 0 ? -1 : 1) / (fabs(ratio) + sqrt(square(ratio) + 1));
    const double cosine = 1 / sqrt(square(tangent) + 1);
    return {cosine, tangent * cosine};
  }

  GS_FUNCTION void operator()(double& x, double& y) const {
    const double turned = cosine * x - sine * y;
    y = sine * x + cosine * y, x = turned;
  }
};

// The eigenvalues of a symmetric matrix in ascending order, by cyclic Jacobi rotations.
template <int N>
struct Eigen {
  double values[N], vectors[N][N];  // one vector in each row

  // Overwrites `a`.
  GS_FUNCTION explicit Eigen(double (&a)[N][N]) {
    GS_UNROLL for (int i = 0; i < N; ++i) GS_UNROLL
      for (int j = 0; j < N; ++j) vectors[i][j] = i == j;
    constexpr int kMostSweeps = 16;
    for (int sweep = 0, rotations = 1; sweep < kMostSweeps && rotations > 0; ++sweep) {
      rotations = 0;
      GS_UNROLL for (int p = 0; p < N; ++p) GS_UNROLL
        for (int q = p + 1; q < N; ++q) rotations += annul(a, p, q);
    }
    GS_UNROLL for (int i = 0; i < N; ++i)
      values[i] = a[i][i];
    GS_UNROLL for (int i = 0; i < N; ++i) GS_UNROLL
      for (int j = i + 1; j < N; ++j)
        if (values[j] < values[i]) {
          exchange(values[i], values[j]);
          GS_UNROLL for (int k = 0; k < N; ++k)
            exchange(vectors[i][k], vectors[j][k]);
        }
  }

  // Rotates axes p and q so that a[p][q] vanishes; false if it already had.
  GS_FUNCTION bool annul(double (&a)[N][N], int p, int q) {
    if (!(fabs(a[p][q]) > Limits<double>::epsilon * (fabs(a[p][p]) + fabs(a[q][q])))) return false;
    const auto turn = JacobiRotation::annulling(a[p][p], a[p][q], a[q][q]);
    GS_UNROLL for (int k = 0; k < N; ++k)
      turn(a[k][p], a[k][q]);
    GS_UNROLL for (int k = 0; k < N; ++k)
      turn(a[p][k], a[q][k]), turn(vectors[p][k], vectors[q][k]);
    a[p][q] = a[q][p] = 0;
    return true;
  }
};
