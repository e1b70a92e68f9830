// Settles each hypothesis by a few steps of ICP between the keypoints, scores it, and lists the best that
// differ.
#include "linear/packed.h"
#include "linear/small.h"
#include "registration/search/contacts.h"
#include "registration/search/leaders.h"
#include "registration/search/matches.h"
#include "runtime/lane_sums.h"

constexpr int kProposals = 32;

GS_RECORD SearchReport {
  double poses[384];  // kProposals of 3 x 4, from the part to the scene
  double spacing;
  Index part;
  Index count;
};
static_assert(sizeof(SearchReport::poses) == 12 * kProposals * sizeof(double));

// The first item gives the cells about the scene their nearest keypoint, so that a search is one read. The
// second orders the part so that any first few keypoints cover it; those that pad it have no normal.
GS_KERNEL(512)
void prepare_contacts(Block block, SearchSpace* space) {
  const Keypoints &part = space->keypoints[0], &scene = space->keypoints[1];
  if (block.item == 1) {
    constexpr int kPrime = 7919;  // above any count, so that its multiples visit every keypoint
    for (Index i : block.threads(0, kAnchors)) {
      const int own = int(i) * kPrime % part.count;
      space->shuffled_points.set(i, part.points[own]);
      space->shuffled_normals.set(i, i < part.count ? part.normals[own] : Float3{});
    }
    return;
  }
  const Cells cells{space->cells[1]};
  cells.clear(block);
  for (Index i : block.threads(0, scene.count)) {
    const Float3 point = scene.points[i], cell = cell_of(point);
    GS_UNROLL for (int n = 0; n < 27; ++n)
      cells.offer(cell + Float3{float(n % 3 - 1), float(n / 3 % 3 - 1), float(n / 9 - 1)}, point, int(i));
  }
}

// The sums of a pass: a triangle of the normal equations, their right side, and the near misses.
constexpr int kRightSide = 21, kMisses = 27, kTerms = 28;

GS_FUNCTION double matched_weight(const double* sums) {
  return packed_entry<6>(sums, 0, 0) + packed_entry<6>(sums, 1, 1) + packed_entry<6>(sums, 2, 2);
}

// The damping leaves a motion that nothing resists as it is.
GS_FUNCTION void take_step(const double* sums, bool is_planar, double* pose) {
  constexpr double kSquaredLever = 25;
  const double damping = 1e-4 * matched_weight(sums) + 1e-3;
  const auto root = Root<double, 6>::of([&](int r, int c) {
    return packed_entry<6>(sums, r, c) + (r != c ? 0 : r < 3 ? damping : damping * kSquaredLever);
  });
  if (!root.is_definite()) return;
  double step[6][1];
  GS_UNROLL for (int i = 0; i < 6; ++i)
    step[i][0] = -sums[kRightSide + i];
  root.solve(step);
  const Vector3<double> shift{step[0][0], step[1][0], step[2][0]}, turn{step[3][0], step[4][0], step[5][0]};
  (Vector3<double>::load(pose) + shift).store(pose);
  (Quaternion<double>{1, turn * 0.5} * Quaternion<double>::load(pose + 3)).store(pose + 3);
  if (is_planar) pose[2] = pose[4] = pose[5] = 0;  // or rounding errors would grow into a tilt
}

// The geometric mean of the contacts along three axes, so that a floor alone counts for little; times the
// share of the close keypoints that fit, since surfaces that are truly the same do not cross or part.
GS_FUNCTION double score_of(const double* sums) {
  const double weight = matched_weight(sums), floor = weight / 100;
  if (!(weight > 0)) return 0;
  const auto root =
      Root<double, 3>::of([&](int r, int c) { return packed_entry<6>(sums, r, c) + (r == c ? floor : 0); });
  return weight / (weight + sums[kMisses]) / square(cbrt(root.l[0][0] * root.l[1][1] * root.l[2][2]));
}

GS_KERNEL(256)
void polish(Block block, const SearchSpace* space, Hypothesis* hypotheses) {
  // The loss ends narrow: at the rim of a small overlap, a wide one pulls the pose off by degrees.
  constexpr int kSteps = 8;
  constexpr float kFirstScale = 0.8f, kShrink = 0.7f, kLastScale = 0.15f;
  GS_SHARED Contacts contacts;
  GS_SHARED double totals[kTerms];
  const int all = int(ceil_divide(space->keypoints[0].count, kSumLanes)) * kSumLanes;
  for (Index h : block.tiles(kHypotheses)) {
    Hypothesis& hypothesis = hypotheses[h];
    if (hypothesis.score == 0) continue;
    float scale = kFirstScale;
    for (int step = 0; step <= kSteps; ++step, scale *= kShrink) {
      const bool is_scoring = step == kSteps;
      if (is_scoring) scale = kLastScale / space->relief_gain;
      const int count = is_scoring ? all : least(all, step < kSteps / 2 ? kAnchors / 4 : kAnchors / 2);
      const auto pose = RigidTransform<float>::load(hypothesis.pose);
      contacts.look_up(block, *space, pose, count);
      LaneSums<kTerms> sums;
      sums.add(block, 0, count, [&](int i, float (&terms)[kTerms]) {
        Contact contact = contacts.at(*space, pose, i);
        const float weight = contact.weight(scale);
        float row[6];
        contact.normal.store(row), cross(contact.lever, contact.normal).store(row + 3);
        GS_UNROLL for (int r = 0; r < 6; ++r) {
          GS_UNROLL for (int c = 0; c <= r; ++c)
            terms[packed_place<6>(c, r)] = weight * row[r] * row[c];
          terms[kRightSide + r] = weight * row[r] * contact.residual;
        }
        terms[kMisses] = contact.closeness * (1 - contact.weight(3 * scale));
      });
      sums.store(block, totals);
      if (block.is_leader()) {
        if (is_scoring)
          hypothesis.score = score_of(totals);
        else
          take_step(totals, space->is_planar, hypothesis.pose);
      }
      block.sync();
    }
  }
}

// It runs on one block.
GS_KERNEL(128)
void list_distinct(Block block, const SearchSpace* space, const Hypothesis* hypotheses,
                   SearchReport* report) {
  constexpr float kLeastShift = 1.5f, kMostCosine = 0.9962f;  // of half of 10 degrees
  const auto score = [&](Index i) { return float(hypotheses[i].score); };
  const int count = take_leaders<kHypotheses>(block, kProposals, score, [&](int rank, int i) {
    const double* taken = hypotheses[i].pose;
    if (block.is_leader()) RigidTransform<double>::load(taken).store_rows(report->poses + 12 * rank);
    return [=](Index j) {
      const double* other = hypotheses[j].pose;
      const Float3 shift = Float3::load(other) - Float3::load(taken);
      const auto a = Quaternion<float>::load(other + 3), b = Quaternion<float>::load(taken + 3);
      return dot(shift, shift) < square(kLeastShift) &&
             square(dot(a, b)) > square(kMostCosine) * a.squared_norm() * b.squared_norm();
    };
  });
  if (block.is_leader()) report->count = count, report->spacing = space->spacing, report->part = space->part;
}
