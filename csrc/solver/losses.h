// Robust losses rho(s) of a squared residual s. Each is s near zero, and bends away at the scale.

constexpr int kLinear = 0, kHuber = 1, kSoftL1 = 2, kCauchy = 3, kArctan = 4, kTukey = 5, kGemanMcClure = 6;

template <class T>
struct Loss {
  int kind;
  T squared_scale;

  struct Value {
    T rho, slope;  // the slope is the residual's weight in the normal equations
  };

  GS_FUNCTION Value operator()(T s) const {
    if (kind == kLinear) return {s, 1};
    const Value unit = at_unit_scale(quick_divide(s, squared_scale));
    return {unit.rho * squared_scale, unit.slope};
  }

  // Of rho(r^2) / 2 by the residual r, given s = r^2 and the slope there.
  GS_FUNCTION T curvature(T s, T slope) const {
    const T z = s / squared_scale;
    switch (kind) {
      case kLinear: return 1;
      case kHuber: return z <= 1;
      case kSoftL1: return slope * slope * slope;
      case kCauchy: return (1 - z) * square(slope);
      case kArctan: return slope * (4 * slope - 3);
      case kTukey: return z <= 1 ? (1 - z) * (1 - 5 * z) : 0;
      default: return slope * (1 - 3 * z) / (1 + z);
    }
  }

  // Written so that nothing cancels when z is small.
  GS_FUNCTION Value at_unit_scale(T z) const {
    const T inverse = quick_divide(T(1), 1 + z);
    switch (kind) {
      case kHuber:
        return z <= 1 ? Value{z, 1} : Value{2 * quick_sqrt(z) - 1, quick_sqrt(quick_divide(T(1), z))};
      case kSoftL1: return {quick_divide(2 * z, quick_sqrt(1 + z) + 1), quick_sqrt(inverse)};
      case kCauchy: return {log1p(z), inverse};
      case kArctan: return {atan(z), quick_divide(T(1), 1 + z * z)};
      case kTukey:
        return z <= 1 ? Value{z * (1 - z + z * z * T(1.0 / 3)), square(1 - z)} : Value{T(1.0 / 3), 0};
      default: return {z * inverse, square(inverse)};
    }
  }
};
