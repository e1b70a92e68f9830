// The backward pass of transform.h. `upstream` is the gradient by the moved points.

#include "kernels/transform.h"

// R^T upstream.
GS_KERNEL(256)
void point_gradients(Block block, Index total, Index length, const Real* upstream, const Real* quat,
                     int quat_step, int scalar_first, Real* out) {
  move_points(block, total, length, upstream, false, out, [=](Index item) {
    const Quaternion<Real> q = UserQuaternion<Real>::load(quat + item * quat_step, scalar_first).scaled;
    return RigidTransform<Real>::from(Quaternion<Real>{-q.w, q.v}, Vector3<Real>{});
  });
}

// Deals each cloud's points out to `parts` sums, so that the order of addition is fixed and
// neighbouring threads read neighbouring points. The results are (parts, items, 4) and (parts, items, 3).
GS_KERNEL(256)
void pose_gradients(Block block, Index items, Index length, Index parts, const Real* upstream,
                    const Real* points, Index point_step, const Real* quat, int quat_step, int scalar_first,
                    double* by_quat, double* by_trans) {
  using Vector = Vector3<double>;
  block.for_each(items * parts, [=](Index index) {
    const Index item = index / parts, part = index - item * parts, row = part * items + item;
    const auto q = UserQuaternion<double>::load(quat + item * quat_step, scalar_first);
    const auto motion = RigidTransform<double>::from(q.scaled, Vector{});
    Vector force{}, torque{};
    for (Index i = part; i < length; i += parts) {
      const Vector pull = Vector::load(upstream + 3 * (item * length + i));
      force = force + pull;
      torque = torque + cross(Vector::load(points + item * point_step + 3 * i), motion.rotate_back(pull));
    }
    q.store_gradient(torque, by_quat + 4 * row, scalar_first);
    force.store(by_trans + 3 * row);
  });
}
