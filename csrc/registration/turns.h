// Rotation vectors: to quaternions and back, and how a change in one turns the body.
#include "kernels/geometry.h"

using Triple = Vector3<double>;

GS_FUNCTION double length_of(Triple v) { return sqrt(dot(v, v)); }
GS_FUNCTION Triple along_axis(int axis) { return {double(axis == 0), double(axis == 1), double(axis == 2)}; }

// Stumpff's functions of a squared angle, for K from 0 to 3: cos a, sin a / a, (1 - cos a) / a^2 and
// (a - sin a) / a^3. Below one radian their series is both quicker and free of cancellation.
template <int K>
GS_FUNCTION double stumpff(double squared) {
  if (squared < 1) {
    constexpr int kTerms = 9;
    double sum = 1;
    GS_UNROLL for (int n = kTerms; n > 0; --n)
      sum = 1 - sum * (squared * (1.0 / ((2 * n + K - 1) * (2 * n + K))));
    return sum * (K == 3 ? 1.0 / 6 : K == 2 ? 0.5 : 1);
  }
  const double angle = sqrt(squared), first = K % 2 ? sin(angle) / angle : cos(angle);
  return K < 2 ? first : (1 - first) / squared;
}

GS_FUNCTION Quaternion<double> quaternion_of(Triple turn) {
  const double of_half = dot(turn, turn) / 4;
  return {stumpff<0>(of_half), turn * (stumpff<1>(of_half) / 2)};
}

// The shortest turn that takes the rotation `from` to `to`, in fixed axes.
GS_FUNCTION Triple turn_between(Quaternion<double> from, Quaternion<double> to) {
  const Quaternion<double> q = to * Quaternion<double>{from.w, from.v * -1};
  const double sine = length_of(q.v);
  return q.v * (sine > 0 ? (q.w < 0 ? -2 : 2) * atan2(sine, fabs(q.w)) / sine : 0);
}

// The left Jacobian of a rotation vector, or its inverse: v + a turn x v + b turn x (turn x v).
struct Sweep {
  Triple turn;
  double a, b;

  // From a change in the rotation vector to the turn that it adds.
  GS_FUNCTION static Sweep of(Triple turn) {
    return {turn, stumpff<2>(dot(turn, turn)), stumpff<3>(dot(turn, turn))};
  }

  GS_FUNCTION static Sweep inverse_of(Triple turn) {
    constexpr double kSmallAngle = 1e-4;  // below it, the limit is exact to rounding
    const double angle = length_of(turn);
    if (angle < kSmallAngle) return {turn, -0.5, 1.0 / 12};
    return {turn, -0.5, (1 - angle / 2 * cos(angle / 2) / sin(angle / 2)) / square(angle)};
  }

  GS_FUNCTION Triple operator()(Triple v) const {
    const Triple across = cross(turn, v);
    return v + across * a + cross(turn, across) * b;
  }

  // An entry of the matrix that does this to the turn of a twist, and leaves the rest.
  GS_FUNCTION double entry(int row, int column) const {
    if (row / 3 != 1 || column / 3 != 1) return row == column;
    return dot(along_axis(row - 3), (*this)(along_axis(column - 3)));
  }
};
