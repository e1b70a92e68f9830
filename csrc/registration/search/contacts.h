// Where the part touches the scene under a pose, judged by their keypoints alone.
#include "registration/search/cells.h"

struct Contact {
  Float3 lever, normal;       // the first from the part's origin
  float residual, agreement;  // the latter from 0 to 1
  float closeness;            // 1 within a spacing of the scene, and else 0

  GS_FUNCTION float weight(float scale) const {
    return quick_divide(agreement, square(1 + square(residual * (1 / scale))));
  }
};

// It is GS_SHARED. A thread reads only what it has looked up itself.
struct Contacts {
  int entries[kAnchors];
  Columns<kAnchors> points, normals;  // of the scene

  // For the first `count` of the shuffled part. The scattered reads have a loop of their own, so that the
  // others run in SIMD lanes.
  GS_FUNCTION void look_up(Block block, const SearchSpace& space, const RigidTransform<float>& pose,
                           int count) {
    const Keypoints& scene = space.keypoints[1];
    const Range own = block.threads(0, count);
    for (Index i : own) entries[i] = Cells::entry_of(pose(space.shuffled_points[i]));
    for (Index i : own) {
      const int nearest = Cells::index_in(space.cells[1][entries[i]]);
      points.set(i, scene.points[nearest]), normals.set(i, scene.normals[nearest]);
    }
  }

  // The vectors that it returns are not const, or GCC would keep them in memory and give up the lanes.
  GS_FUNCTION Contact at(const SearchSpace& space, const RigidTransform<float>& pose, int i) const {
    constexpr float kFarthest = 2, kWidestSine = 0.5f;
    Float3 lever = pose.rotate(space.shuffled_points[i]), gap = lever + pose.translation - points[i];
    const Float3 moved = pose.rotate(space.shuffled_normals[i]), fixed = normals[i];
    const float cosine = dot(moved, fixed);
    // Along the mean of the normals, two points of one sphere have no residual, however far apart.
    Float3 normal = (fixed + moved * (cosine < 0 ? -1.f : 1.f)) * 0.5f;
    const float residual = dot(normal, gap), sideways = dot(gap, gap) - square(residual);
    const float agreement = greatest(1 - (1 - square(cosine)) * (1 / square(kWidestSine)), 0.f);
    const bool is_near = (dot(gap, gap) < square(kFarthest)) & (sideways < 1);
    const bool is_close = (dot(gap, gap) < 1) & (dot(moved, moved) > 0);
    return {lever, normal, residual, is_near ? agreement : 0, is_close ? 1.f : 0.f};
  }
};
