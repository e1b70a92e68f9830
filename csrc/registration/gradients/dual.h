// A number with its slopes along eight directions: those of a surfel, or of a twist and the noise. The
// functions are friends, so that they hide none of the GPU's own. Parameters: Real.
#include "kernels/geometry.h"
#include "runtime/lanes.h"

constexpr int kDirections = 8;

using Slopes = Lanes<Real, kDirections>;

struct Dual {
  Real value, slopes[kDirections];

  Dual() = default;
  GS_FUNCTION Dual(Real constant) : value(constant) { Slopes{}.store(slopes); }

  // A variable that grows by `rate` along one direction.
  GS_FUNCTION Dual(Real at, int direction, Real rate) : value(at) {
    Real unit[kDirections] = {};
    unit[direction] = 1;
    scaled(unit, rate).store(slopes);
  }

  GS_FUNCTION static Slopes scaled(const Real* slopes, Real factor) {
    Slopes result = Slopes::at(slopes);
    result.scale(factor);
    return result;
  }

  // The chain rule, for a function of this number, or of this and another.
  GS_FUNCTION Dual through(Real result, Real slope) const {
    Dual chained;
    chained.value = result, scaled(slopes, slope).store(chained.slopes);
    return chained;
  }

  GS_FUNCTION Dual through(Real result, Real slope, const Dual& other, Real other_slope) const {
    Slopes sum = scaled(slopes, slope);
    sum.add(Slopes::at(other.slopes), other_slope);
    Dual chained;
    chained.value = result, sum.store(chained.slopes);
    return chained;
  }

  GS_FUNCTION friend Dual operator+(Dual a, Dual b) { return a.through(a.value + b.value, 1, b, 1); }
  GS_FUNCTION friend Dual operator-(Dual a, Dual b) { return a.through(a.value - b.value, 1, b, -1); }
  GS_FUNCTION friend Dual operator*(Dual a, Dual b) {
    return a.through(a.value * b.value, b.value, b, a.value);
  }
  GS_FUNCTION friend Dual operator/(Dual a, Dual b) {
    const Real inverse = 1 / b.value, ratio = a.value * inverse;
    return a.through(ratio, 1, b, -ratio).through(ratio, inverse);
  }

  GS_FUNCTION friend bool operator<(Dual a, Dual b) { return a.value < b.value; }
  GS_FUNCTION friend bool operator<=(Dual a, Dual b) { return a.value <= b.value; }
  GS_FUNCTION friend bool operator>=(Dual a, Dual b) { return a.value >= b.value; }

  GS_FUNCTION friend Dual fabs(Dual a) { return a.through(fabs(a.value), a.value < 0 ? -1 : 1); }
  GS_FUNCTION friend Dual sqrt(Dual a) { return a.through(sqrt(a.value), 1 / (2 * sqrt(a.value))); }
  GS_FUNCTION friend Dual log1p(Dual a) { return a.through(log1p(a.value), 1 / (1 + a.value)); }
  GS_FUNCTION friend Dual atan(Dual a) { return a.through(atan(a.value), 1 / (1 + square(a.value))); }
  GS_FUNCTION friend Dual quick_sqrt(Dual a) { return sqrt(a); }
  GS_FUNCTION friend Dual quick_divide(Dual a, Dual b) { return a / b; }
};

// Three variables, along the directions from `first` on.
GS_FUNCTION Vector3<Dual> varying(Vector3<Real> at, int first, Real rate) {
  return {{at.x, first, rate}, {at.y, first + 1, rate}, {at.z, first + 2, rate}};
}

GS_FUNCTION Vector3<Dual> constant(Vector3<Real> v) { return {v.x, v.y, v.z}; }
