// The rotation that fits matched points best.
#include "kernels/geometry.h"
#include "linear/small.h"

// The rotation R that maximises the sum of R[i][j] m[i][j]: the nearest to m, or, if m sums target times
// source transposed, the best fit. Horn, "Closed-form solution of absolute orientation using unit
// quaternions" (1987). A quaternion is never a reflection.
struct BestRotation {
  Quaternion<double> quaternion;
  double margin;  // over the best rotation a half turn away, relative to the range; 0 if they tie

  GS_FUNCTION explicit BestRotation(const double* m, bool is_planar = false) {
    const double xx = m[0], xy = m[1], xz = m[2], yx = m[3], yy = m[4], yz = m[5], zx = m[6], zy = m[7],
                 zz = m[8];
    double gain[4][4] = {{xx + yy + zz, zy - yz, xz - zx, yx - xy},
                         {zy - yz, xx - yy - zz, xy + yx, xz + zx},
                         {xz - zx, xy + yx, yy - xx - zz, yz + zy},
                         {yx - xy, xz + zx, yz + zy, zz - xx - yy}};
    if (is_planar) {  // a turn about z, where the best in space might turn the plane over
      const double angle = atan2(yx - xy, xx + yy), size = hypot(hypot(xx, xy), hypot(yx, yy));
      quaternion = {cos(angle / 2), {0, 0, sin(angle / 2)}};
      margin = size > 0 ? hypot(yx - xy, xx + yy) / size : 0;
      return;
    }
    const Eigen<4> eigen(gain);
    const double range = eigen.values[3] - eigen.values[0];
    quaternion = range > 0 ? Quaternion<double>::load(eigen.vectors[3]) : Quaternion<double>{1};
    margin = range > 0 ? (eigen.values[3] - eigen.values[2]) / range : 0;
  }
};
