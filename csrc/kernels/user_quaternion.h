// Quaternions as users store them: in either order, and of any finite length but zero.

#include "kernels/geometry.h"

// Powers of two that bring any squared norm well inside the range of T, without rounding.
template <class T>
struct Rescaling {
  static constexpr T limit = 0x1p80f, factor = 0x1p90f;
};

template <>
struct Rescaling<double> {
  static constexpr double limit = 0x1p600, factor = 0x1p700;
};

template <class T>
struct UserQuaternion {
  Quaternion<T> scaled;  // the stored one times `scale`
  T scale;

  template <class U>
  GS_FUNCTION static UserQuaternion load(const U* from, bool scalar_first) {
    constexpr T kLimit = Rescaling<T>::limit, kFactor = Rescaling<T>::factor;
    const Quaternion<T> q{T(from[scalar_first ? 0 : 3]), Vector3<T>::load(from + scalar_first)};
    const T size = q.squared_norm(), scale = size > kLimit ? 1 / kFactor : size < 1 / kLimit ? kFactor : T(1);
    return {{q.w * scale, q.v * scale}, scale};
  }

  // Stores a function's gradient by the stored components, given its gradient `torque` by a small
  // rotation applied on the right: 2 q (0, torque) / |q|^2.
  GS_FUNCTION void store_gradient(Vector3<T> torque, T* to, bool scalar_first) const {
    const T factor = 2 / scaled.squared_norm();
    const Quaternion<T> gradient =
        Quaternion<T>{scaled.w * factor, scaled.v * factor} * Quaternion<T>{0, torque};
    to[scalar_first ? 0 : 3] = gradient.w * scale;
    (gradient.v * scale).store(to + scalar_first);
  }
};
