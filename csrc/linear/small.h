// Factorisations of matrices small enough for one thread's registers.

// Solves A x = b for a symmetric A by LDL^T, overwriting A, and b with x. False if A is not positive
// definite.
template <int N>
GS_FUNCTION bool solve_cholesky(double (&a)[N][N], double (&b)[N]) {
  bool is_definite = true;
  GS_UNROLL for (int k = 0; k < N; ++k) {
    is_definite &= a[k][k] > 0;
    a[k][k] = 1 / a[k][k];
    GS_UNROLL for (int i = k + 1; i < N; ++i) {
      const double factor = a[k][i] * a[k][k];
      GS_UNROLL for (int j = i; j < N; ++j)
        a[i][j] -= factor * a[k][j];
      b[i] -= factor * b[k];
    }
  }
  GS_UNROLL for (int k = N - 1; k >= 0; --k) {
    GS_UNROLL for (int j = k + 1; j < N; ++j)
      b[k] -= a[k][j] * b[j];
    b[k] *= a[k][k];
  }
  return is_definite;
}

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
    const double ratio = (a[q][q] - a[p][p]) / (2 * a[p][q]);
    const double tangent = (ratio < 0 ? -1 : 1) / (fabs(ratio) + sqrt(square(ratio) + 1));
    const double cosine = 1 / sqrt(square(tangent) + 1), sine = tangent * cosine;
    const auto turn = [&](double& x, double& y) {
      const double turned = cosine * x - sine * y;
      y = sine * x + cosine * y, x = turned;
    };
    GS_UNROLL for (int k = 0; k < N; ++k)
      turn(a[k][p], a[k][q]);
    GS_UNROLL for (int k = 0; k < N; ++k)
      turn(a[p][k], a[q][k]), turn(vectors[p][k], vectors[q][k]);
    a[p][q] = a[q][p] = 0;
    return true;
  }
};
