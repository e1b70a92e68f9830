// R(q) p + t for a batch of clouds with `length` points each. A step is the distance between the
// entries of consecutive items, and 0 for an input that all items share.

#include "kernels/user_quaternion.h"
#include "runtime/streaming.h"

constexpr int kTileBytes = 24576;
constexpr int kTilePoints = kTileBytes / (3 * sizeof(Real));

// Tiles ignore the ends of clouds, so that they are full and aligned whatever the length.
template <class Motion>
GS_FUNCTION void move_points(Block block, Index total, Index length, const Real* points, bool shared,
                             Real* out, Motion motion_of) {
  GS_SHARED Window<Real, 3 * kTilePoints> window;
  for (Index tile : block.tiles(ceil_divide(total, kTilePoints))) {
    const Index first = tile * kTilePoints;
    const int count = least<Index>(total - first, kTilePoints);
    Real* results = window.results(out + 3 * first);
    const auto move_tile = [&](auto point_at) {
      for_segment_slots<kTilePoints>(
          first, count, length, motion_of, [=](const auto& motion, Index slot, Index i) {
            motion(Vector3<Real>::load(point_at(slot, i))).store(results + 3 * slot);
          });
    };
    if (shared) {
      move_tile([=](Index, Index i) { return points + 3 * i; });
    } else {
      const Real* staged = window.read(block, points + 3 * first, 3 * count);
      move_tile([=](Index slot, Index) { return staged + 3 * slot; });
    }
    window.flush(block, out + 3 * first, 3 * count);
  }
}

GS_FUNCTION RigidTransform<Real> motion_from(const Real* quat, const Real* trans, bool scalar_first) {
  const auto q = UserQuaternion<Real>::load(quat, scalar_first);
  return RigidTransform<Real>::from(q.scaled, Vector3<Real>::load(trans));
}

GS_KERNEL(256)
void transform(Block block, Index total, Index length, const Real* points, Index point_step, const Real* quat,
               int quat_step, const Real* trans, int trans_step, int scalar_first, Real* out) {
  move_points(block, total, length, points, point_step == 0, out, [=](Index item) {
    return motion_from(quat + item * quat_step, trans + item * trans_step, scalar_first);
  });
}

// A thread for each point. With few points, staging them would only add to the wait.
GS_KERNEL(256)
void transform_few(Block block, int total, int length, const Real* points, int point_step, const Real* quat,
                   int quat_step, const Real* trans, int trans_step, int scalar_first, Real* out) {
  block.for_each(total, [&](Index i) {
    const int item = int(i) / length, within = int(i) % length;
    const auto motion = motion_from(quat + item * quat_step, trans + item * trans_step, scalar_first);
    motion(Vector3<Real>::load(points + item * point_step + 3 * within)).store(out + 3 * i);
  });
}
