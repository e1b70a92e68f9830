// Where parameter blocks live. `plus` moves a stored value along a tangent, applied on the right.
#include "kernels/geometry.h"

struct Scalar {
  static constexpr int kStored = 1, kTangent = 1;

  GS_FUNCTION static void plus(const double* x, const double* step, double* moved) { *moved = *x + *step; }
};

// qw qx qy qz; the tangent is a rotation vector.
struct SO3 {
  static constexpr int kStored = 4, kTangent = 3;

  GS_FUNCTION static Quaternion<double> exp(Vector3<double> turn) {
    const double half = sqrt(dot(turn, turn)) / 2;
    return {cos(half), turn * (half > 0 ? sin(half) / (2 * half) : 0.5)};
  }

  GS_FUNCTION static void store_product(const double* x, Quaternion<double> turn, double* moved) {
    const Quaternion<double> q = Quaternion<double>::load(x) * turn;
    const double scale = 1 / sqrt(q.squared_norm());
    Quaternion<double>{q.w * scale, q.v * scale}.store(moved);
  }

  GS_FUNCTION static void plus(const double* x, const double* step, double* moved) {
    store_product(x, exp(Vector3<double>::load(step)), moved);
  }
};

// x y z qw qx qy qz; the tangent is a twist, translation first.
struct SE3 {
  static constexpr int kStored = 7, kTangent = 6;

  GS_FUNCTION static void plus(const double* x, const double* step, double* moved) {
    const auto slide = Vector3<double>::load(step), turn = Vector3<double>::load(step + 3);
    const Quaternion<double> q = SO3::exp(turn);
    // (1 - cos a) / a^2 and (a - sin a) / a^3, by their series where they would cancel.
    const double a2 = dot(turn, turn);
    const bool is_small = a2 < 1e-5;
    const double first = is_small ? 0.5 - a2 / 24 * (1 - a2 / 30) : 2 * dot(q.v, q.v) / a2;
    const double second = is_small ? (1 - a2 / 20) / 6 : (1 - 2 * q.w * dot(q.v, turn) / a2) / a2;
    const Vector3<double> swept = cross(turn, slide);
    RigidTransform<double>::load(x)(slide + swept * first + cross(turn, swept) * second).store(moved);
    SO3::store_product(x + 3, q, moved + 3);
  }
};
