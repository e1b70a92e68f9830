// Whether a pose can be believed. Parameters: Real; kDimension, which is 3.
//
// A nearby match resists a motion by the square of the motion's component along the normal. Where two
// scans truly coincide, the source's normal and the target's resist alike. Where surfaces merely cross, or
// the normals are noise on a shape that can slide, the product of the two components averages out. So for
// every motion, that product summed over the matches that lie flush must exceed a share of the resistance
// of all. Both are quadratic in the motion, and the test is that their difference is positive definite.
// Matches count by their flatness, since the normals along an edge lean alike in both scans.
#include "registration/pair.h"
#include "registration/rotation.h"

constexpr Real kLeastSupport = Real(0.1);
constexpr Real kLeastResistance = Real(1e-6);  // as a share of the squared motion; an exact plane has none
constexpr Real kNearby = 2, kFlush = Real(0.35), kCoincident = Real(0.05);  // in pitches
constexpr Real kFlushCosine = Real(0.8);

enum { kNearbyCount = kGradient, kFlushCount, kCoincidentCount, kSupportSums };

GS_KERNEL(128)
void sum_support(Block block, const IcpInput* input, Iterate iterate, Pairs pairs, const Link* links,
                 Index capacity) {
  const Frame& frame = *pairs.frames;
  if (!has_pose(iterate.states->stop) || block.tiles(partial_count(frame.count)).is_empty()) return;
  const auto pose = RigidTransform<Real>::load(iterate.point);
  const Link* held_links = links + held_slot(*iterate.states) * capacity;
  const Real pitch = Real(greatest(frame.source_pitch, frame.target_pitch));
  sum_in_parts<Real, kSupportSums>(block, pairs, frame.count, [&](Index i, Real(&sums)[kSupportSums]) {
    const int position = held_links[i].target;
    if (position < 0) return;
    const Surfel source = fetch(input->source.surfels[i]), target = fetch(input->target.surfels[position]);
    const Vector d = pose.rotate_back(pose(source.point) - target.point),
                 turned = pose.rotate_back(target.normal);
    if (dot(d, d) > square(kNearby * pitch)) return;
    const Real cosine = dot(source.normal, turned),
               weight = source.weight * target.weight * source.flatness * target.flatness;
    const Vector mean = (cosine < 0 ? source.normal - turned : source.normal + turned) * Real(0.5);
    const Vector half_difference = source.normal - mean;
    const Real flush = fabs(cosine) > kFlushCosine && fabs(dot(d, mean)) < kFlush * pitch;
    const auto column = [&](Vector axis) {
      return (mean * ((flush - kLeastSupport) * dot(mean, axis)) -
              half_difference * ((flush + kLeastSupport) * dot(half_difference, axis)) -
              axis * kLeastResistance) *
             weight;
    };
    add_curvature(sums, source.point, column({1, 0, 0}), column({0, 1, 0}), column({0, 0, 1}));
    sums[kNearbyCount] += 1, sums[kFlushCount] += flush;
    sums[kCoincidentCount] +=
        dot(d, d) < square(kCoincident * Real(least(frame.source_pitch, frame.target_pitch)));
  });
}

GS_KERNEL(256)
void judge_support(Block block, Iterate iterate, Pairs pairs, int matches_points, Outcome* outcome) {
  GS_SHARED double totals[kSupportSums];
  if (!has_pose(outcome->stop)) return;
  add_parts(block, pairs, pairs.frames->count, totals);
  if (!block.is_leader()) return;
  const bool are_landmarks = matches_points && totals[kCoincidentCount] > totals[kNearbyCount] / 2;
  if (are_landmarks) {  // the same points in both clouds hold the pose, unless they are a line
    const Eigen<3> inertia = inertia_of(iterate.hessian);
    if (inertia.values[0] <= kLeastResistance * inertia.values[2]) outcome->stop = kDegenerate;
    return;
  }
  const auto support = [&](int row, int column) { return totals[hessian_entry(column, row)]; };
  if (Root<double, 6>::of(support).is_definite()) return;
  if (totals[kFlushCount] > 0.9 * totals[kNearbyCount])
    outcome->stop = kDegenerate;
  else if (outcome->stop == kConverged)
    outcome->stop = kPoorFit;  // otherwise it may still get there
}
