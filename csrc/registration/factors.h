// The ways to measure a match. A factor turns the two normals, given in one frame, into the matrix M of
// the squared residual d^T M d, where d runs from the target point to the moved source point.
// T is Real, or a dual number where gradients are taken. Parameters: Real.
#include "kernels/geometry.h"

// M = isotropic I + a a^T + b b^T.
template <class T>
struct Information {
  T isotropic;
  Vector3<T> a, b;

  GS_FUNCTION Vector3<T> times(Vector3<T> d) const { return d * isotropic + a * dot(a, d) + b * dot(b, d); }

  GS_FUNCTION Vector3<T> column(int axis) const {
    const auto along = [&](Vector3<T> v) { return v * (axis == 0 ? v.x : axis == 1 ? v.y : v.z); };
    return along(a) + along(b) +
           Vector3<T>{axis == 0 ? isotropic : 0, axis == 1 ? isotropic : 0, axis == 2 ? isotropic : 0};
  }

  GS_FUNCTION T squared_residual(Vector3<T> d) const {
    return isotropic * dot(d, d) + square(dot(a, d)) + square(dot(b, d));
  }
};

// kTurn is the share of a step's rotation that M follows. `trust` weighs a match by the flatness at its
// two ends: the normals of edges and of lone scan lines would otherwise pull towards false minima.
struct PointToPoint {
  static constexpr Real kTurn = 0;
  static constexpr bool kUsesNormals = false;

  template <class T>
  GS_FUNCTION static T trust(T, T) {
    return 1;
  }
  template <class T>
  GS_FUNCTION static Information<T> of(Vector3<T>, Vector3<T>) {
    return {1};
  }
};

struct PointToPlane {
  static constexpr Real kTurn = 0;
  static constexpr bool kUsesNormals = true;

  template <class T>
  GS_FUNCTION static T trust(T, T target) {
    return target;
  }
  template <class T>
  GS_FUNCTION static Information<T> of(Vector3<T>, Vector3<T> target_normal) {
    return {0, target_normal};
  }
};

struct OnBothNormals {
  static constexpr bool kUsesNormals = true;

  template <class T>
  GS_FUNCTION static T trust(T source, T target) {
    return source * target;
  }
};

// Rusinkiewicz, "A symmetric objective function for ICP" (2019): the distance along the mean normal,
// which vanishes for two points on a common arc, with each cloud making half of the turn.
struct SymmetricPlane : OnBothNormals {
  static constexpr Real kTurn = 0.5;

  template <class T>
  GS_FUNCTION static Information<T> of(Vector3<T> s, Vector3<T> t) {
    return {0, choose_vector(dot(s, t) < 0, t - s, t + s) * Real(0.5)};
  }
};

// Segal, Haehnel and Thrun, "Generalized-ICP" (2009): each point has the covariance I - (1 - e) n n^T, and
// M inverts their sum. The sum and the difference of the normals are its eigenvectors, which gives the
// inverse directly. It is scaled so that between parallel surfaces the residual is their distance.
struct Gicp : OnBothNormals {
  static constexpr Real kTurn = 0;

  template <class T>
  GS_FUNCTION static Information<T> of(Vector3<T> s, Vector3<T> t) {
    constexpr Real e = Real(1e-3), k = (1 - e) / 4;
    const Vector3<T> a = s + t, b = s - t;
    const auto gain = [&](Vector3<T> other) {
      return quick_sqrt(quick_divide(T(e * k), e + k * dot(other, other)));
    };
    return {e, a * gain(b), b * gain(a)};
  }
};
