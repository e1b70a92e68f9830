// Angles. Parameter: Real.
//
// Distances must have the same bits in every kernel, but a compiler may fuse a product with a sum in one and
// not in another. So here and in the metrics, a product that is added is exact or goes through multiply_add.

constexpr Real kPi = Real(3.14159265358979323846), kTurn = 2 * kPi, kEpsilon = Limits<Real>::epsilon;

// The same direction in (-pi, pi]. A heading that is there already is not rounded again.
GS_FUNCTION Real wrapped(double heading) {
  const Real angle = Real(fabs(heading) <= kPi ? heading : atan2(sin(heading), cos(heading)));
  return angle <= -kPi ? kPi : angle;
}

// The least angle between a wrapped heading and any from `low` to `high`, either way round.
GS_FUNCTION Real heading_gap(Real heading, Real low, Real high) {
  const Real direct = greatest(greatest(low - heading, heading - high), Real(0));
  return least(direct, kTurn - greatest(heading - low, high - heading));
}

// An angle less its whole turns. One that falls short of a turn by no more than `allowance` turns is zero.
GS_FUNCTION Real within_a_turn(Real angle, Real allowance = 0) {
  const Real turns = floor(multiply_add(angle, 1 / kTurn, allowance));
  return greatest(multiply_add(turns, -kTurn, angle), Real(0));
}

// atan2(y, x) without branches, so that it fills SIMD lanes. Symmetries leave an angle of at most pi / 8,
// where the Taylor series is short.
GS_FUNCTION Real direction_of(Real x, Real y) {
  constexpr int kTerms = sizeof(Real) == 4 ? 9 : 20;
  constexpr Real kTangentOfEighth = Real(0.41421356237309505);
  const Real small = least(fabs(x), fabs(y)), large = greatest(fabs(x), fabs(y));
  const bool is_diagonal = small > kTangentOfEighth * large;
  const Real tangent = (is_diagonal ? small - large : small) /
                       greatest(is_diagonal ? small + large : large, Limits<Real>::smallest);
  Real series = 0;
  GS_UNROLL for (int n = kTerms - 1; n >= 0; --n)
    series = multiply_add(series, -square(tangent), Real(1) / (2 * n + 1));
  Real angle = multiply_add(series, tangent, is_diagonal ? kPi / 4 : Real(0));
  angle = fabs(y) > fabs(x) ? kPi / 2 - angle : angle;
  angle = x < 0 ? kPi - angle : angle;
  return y < 0 ? -angle : angle;
}

// The coefficient of s^n in asin(sqrt(s))^2.
constexpr double arcsine_coefficient(int n) {
  return n == 1 ? 1 : arcsine_coefficient(n - 1) * 2 * (n - 1) * (n - 1) / (n * (2 * n - 1));
}

template <int N>
GS_FUNCTION Real every_other_term(Real s_squared) {
  constexpr int kTerms = sizeof(Real) == 4 ? 20 : 46;
  constexpr Real kCoefficient = Real(arcsine_coefficient(N));
  if constexpr (N + 2 > kTerms)
    return kCoefficient;
  else
    return multiply_add(every_other_term<N + 2>(s_squared), s_squared, kCoefficient);
}

// asin(sqrt(s))^2 for s up to a half. Every term is positive, so even with rounding it never falls as s
// rises.
GS_FUNCTION Real squared_arcsine(Real s) {
  return s * multiply_add(every_other_term<2>(s * s), s, every_other_term<1>(s * s));
}
