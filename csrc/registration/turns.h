// Rotation vectors: to quaternions and back, and how a change in one turns the body.
#include "kernels/geometry.h"

using Triple = Vector3<double>;

GS_FUNCTION double length_of(Triple v) { return sqrt(dot(v, v)); }
GS_FUNCTION Triple along_axis(int axis) { return {double(axis == 0), double(axis == 1), double(axis == 2)}; }

GS_FUNCTION Quaternion<double> quaternion_of(Triple turn) {
  const double angle = length_of(turn);
  return {cos(angle / 2), turn * (angle > 0 ? sin(angle / 2) / angle : 0.5)};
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

  static constexpr double kSmallAngle = 1e-4;  // below it, the limits are exact to rounding

  // From a change in the rotation vector to the turn that it adds.
  GS_FUNCTION static Sweep of(Triple turn) {
    const double angle = length_of(turn);
    if (angle < kSmallAngle) return {turn, 0.5, 1.0 / 6};
    const double ratio = 2 * sin(angle / 2) / angle;
    return {turn, square(ratio) / 2, (1 - ratio * cos(angle / 2)) / square(angle)};
  }

  GS_FUNCTION static Sweep inverse_of(Triple turn) {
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
