// The rotation that fits matched points best, and how firmly they hold it.
#include "kernels/geometry.h"
#include "linear/small.h"

// The rotation R that maximises the sum of R[i][j] m[i][j]: the nearest to m, or, if m sums target times
// source transposed, the best fit. Horn, "Closed-form solution of absolute orientation using unit
// quaternions" (1987). A quaternion is never a reflection.
struct BestRotation {
  Quaternion<double> quaternion;
  double margin;  // over the best rotation a half turn away, relative to the range; 0 if they tie

  GS_FUNCTION explicit BestRotation(const double* m) {
    const double xx = m[0], xy = m[1], xz = m[2], yx = m[3], yy = m[4], yz = m[5], zx = m[6], zy = m[7],
                 zz = m[8];
    double gain[4][4] = {{xx + yy + zz, zy - yz, xz - zx, yx - xy},
                         {zy - yz, xx - yy - zz, xy + yx, xz + zx},
                         {xz - zx, xy + yx, yy - xx - zz, yz + zy},
                         {yx - xy, xz + zx, yz + zy, zz - xx - yy}};
    const Eigen<4> eigen(gain);
    const double range = eigen.values[3] - eigen.values[0];
    quaternion = range > 0 ? Quaternion<double>::load(eigen.vectors[3]) : Quaternion<double>{1};
    margin = range > 0 ? (eigen.values[3] - eigen.values[2]) / range : 0;
  }
};

// The curvature of a point-to-point cost about the principal axes of rotation, once the translation has
// adjusted: the eigenvalues of the rotation block's Schur complement.
GS_FUNCTION Eigen<3> inertia_of(const double* hessian) {
  double turn[3][3];
  GS_UNROLL for (int i = 0; i < 3; ++i) GS_UNROLL
    for (int j = 0; j < 3; ++j) {
      const double *a = hessian + 6 * (3 + i), *b = hessian + 6 * (3 + j);
      const double coupling = dot(Vector3<double>::load(a), Vector3<double>::load(b));
      turn[i][j] =
          a[3 + j] - (hessian[0] > 0 ? coupling / hessian[0] : 0);  // the translation block is hessian[0] I
    }
  return Eigen<3>(turn);
}
