// How a point lies on the other cloud's surface. Parameters: Real.
#include "kernels/geometry.h"

constexpr Real kNearby = 2, kFlush = Real(0.35);  // in grains

struct Contact {
  Vector3<Real> mean, half_difference;  // of the two normals
  Real cosine;                          // between them, whatever their signs
  Real height;                          // along their mean
  bool is_nearby;
  Real closeness;  // falls from 1 on the surface to 0 where a point no longer lies flush

  GS_FUNCTION Contact(Vector3<Real> offset, Vector3<Real> normal, Vector3<Real> other_normal, Real grain)
      : mean((dot(normal, other_normal) < 0 ? normal - other_normal : normal + other_normal) * Real(0.5)),
        half_difference(normal - mean),
        cosine(fabs(dot(normal, other_normal))),
        height(fabs(dot(offset, mean))),
        is_nearby(dot(offset, offset) <= square(kNearby * grain)),
        closeness(is_nearby ? greatest(1 - square(quick_divide(height, kFlush * grain)), Real(0)) : 0) {}
};
