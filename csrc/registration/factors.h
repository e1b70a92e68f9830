// The ways to measure a match. A factor turns the two normals, given in one frame, into the matrix M of
// the squared residual d^T M d, where d runs from the target point to the moved source point.
// Parameters: Real.
#include "kernels/geometry.h"

// M = isotropic I + a a^T + b b^T.
struct Information {
  Real isotropic;
  Vector3<Real> a, b;

  GS_FUNCTION Vector3<Real> times(Vector3<Real> d) const {
    return d * isotropic + a * dot(a, d) + b * dot(b, d);
  }

  GS_FUNCTION Vector3<Real> column(int axis) const {
    const auto along = [&](Vector3<Real> v) { return v * (axis == 0 ? v.x : axis == 1 ? v.y : v.z); };
    return along(a) + along(b) +
           Vector3<Real>{axis == 0 ? isotropic : 0, axis == 1 ? isotropic : 0, axis == 2 ? isotropic : 0};
  }

  GS_FUNCTION Real squared_residual(Vector3<Real> d) const {
    return isotropic * dot(d, d) + square(dot(a, d)) + square(dot(b, d));
  }
};

// kTurn is the share of a step's rotation that M follows. `trust` weighs a match by the flatness at its
// two ends: the normals of edges and of lone scan lines would otherwise pull towards false minima.
struct PointToPoint {
  static constexpr Real kTurn = 0;
  static constexpr bool kUsesNormals = false;

  GS_FUNCTION static Real trust(Real, Real) { return 1; }
  GS_FUNCTION static Information of(Vector3<Real>, Vector3<Real>) { return {1}; }
};

struct PointToPlane {
  static constexpr Real kTurn = 0;
  static constexpr bool kUsesNormals = true;

  GS_FUNCTION static Real trust(Real, Real target) { return target; }
  GS_FUNCTION static Information of(Vector3<Real>, Vector3<Real> target_normal) { return {0, target_normal}; }
};

// Rusinkiewicz, "A symmetric objective function for ICP" (2019): the distance along the mean normal,
// which vanishes for two points on a common arc, with each cloud making half of the turn.
struct SymmetricPlane {
  static constexpr Real kTurn = 0.5;
  static constexpr bool kUsesNormals = true;

  GS_FUNCTION static Real trust(Real source, Real target) { return source * target; }
  GS_FUNCTION static Information of(Vector3<Real> s, Vector3<Real> t) {
    return {0, (dot(s, t) < 0 ? t - s : t + s) * Real(0.5)};
  }
};

// Segal, Haehnel and Thrun, "Generalized-ICP" (2009): each point has the covariance I - (1 - e) n n^T, and
// M inverts their sum. The sum and the difference of the normals are its eigenvectors, which gives the
// inverse directly. It is scaled so that between parallel surfaces the residual is their distance.
struct Gicp {
  static constexpr Real kTurn = 0;
  static constexpr bool kUsesNormals = true;

  GS_FUNCTION static Real trust(Real source, Real target) { return source * target; }
  GS_FUNCTION static Information of(Vector3<Real> s, Vector3<Real> t) {
    constexpr Real e = Real(1e-3), k = (1 - e) / 4;
    const Vector3<Real> a = s + t, b = s - t;
    const auto gain = [&](Vector3<Real> other) {
      return quick_sqrt(quick_divide(e * k, e + k * dot(other, other)));
    };
    return {e, a * gain(b), b * gain(a)};
  }
};
