// Settles each hypothesis by a few steps of ICP between the keypoints, scores it, and lists the best that
// differ.
#include "linear/small.h"
#include "registration/search/cells.h"
#include "registration/search/matches.h"

constexpr int kProposals = 32;

GS_RECORD SearchReport {
  double poses[384];  // kProposals of 3 x 4, from the part to the scene
  double spacing;
  Index part;
  Index count;
};
static_assert(sizeof(SearchReport::poses) == 12 * kProposals * sizeof(double));

// Gives the cells about the scene their nearest keypoint: a search is then one read. It runs on one block.
GS_KERNEL(512)
void spread_scene(Block block, SearchSpace* space) {
  const Keypoints& scene = space->keypoints[1];
  const Cells cells{space->cells[1]};
  cells.clear(block);
  for (Index i : block.threads(0, scene.count)) {
    const Float3 point = scene.points[i], cell = cell_of(point);
    GS_UNROLL for (int n = 0; n < 27; ++n)
      cells.offer(cell + Float3{float(n % 3 - 1), float(n / 3 % 3 - 1), float(n / 9 - 1)}, point, int(i));
  }
}

// A keypoint of the part, and the nearest of the scene.
struct Contact {
  Float3 point, normal;
  float residual, agreement;  // the latter from 0 to 1

  GS_FUNCTION Contact(const SearchSpace& space, const RigidTransform<float>& pose, int i) {
    constexpr float kFarthest = 2, kWidestSine = 0.6f;
    const Keypoints &part = space.keypoints[0], &scene = space.keypoints[1];
    const int own = least(i, part.count - 1);
    point = pose(part.points[own]);
    const int nearest = Cells{const_cast<int*>(space.cells[1])}.nearest(point);
    const Float3 moved = pose.rotate(part.normals[own]), fixed = scene.normals[nearest],
                 gap = point - scene.points[nearest];
    const float cosine = dot(moved, fixed);
    // Along the mean of the normals, two points of one sphere have no residual, however far apart.
    normal = (fixed + moved * (cosine < 0 ? -1.f : 1.f)) * 0.5f;
    residual = dot(normal, gap);
    const float sideways = dot(gap, gap) - square(residual);
    agreement = greatest(1 - (1 - square(cosine)) * (1 / square(kWidestSine)), 0.f);
    agreement = (i < part.count) & (dot(gap, gap) < square(kFarthest)) & (sideways < 1) ? agreement : 0;
  }

  GS_FUNCTION float weight(float scale) const {
    return quick_divide(agreement, square(1 + square(residual * (1 / scale))));
  }
};

constexpr int kTerms = 27;  // the lower triangle of the normal equations, then their right side

// The damping leaves a motion that nothing resists, such as a planar cloud's tilt, as it is.
GS_FUNCTION void take_step(const double* sums, double* pose) {
  const double damping = 1e-4 * (sums[0] + sums[2] + sums[5]) + 1e-3;
  const auto root = Root<double, 6>::of(
      [&](int r, int c) { return sums[r * (r + 1) / 2 + c] + (r == c ? damping * (r < 3 ? 1 : 25) : 0); });
  double step[6][1];
  GS_UNROLL for (int i = 0; i < 6; ++i)
    step[i][0] = -sums[21 + i];
  root.solve(step);
  if (!root.is_definite()) return;
  (Vector3<double>::load(pose) + Vector3<double>{step[0][0], step[1][0], step[2][0]}).store(pose);
  (Quaternion<double>{1, Vector3<double>{step[3][0], step[4][0], step[5][0]} * 0.5} *
   Quaternion<double>::load(pose + 3))
      .store(pose + 3);
}

GS_KERNEL(256)
void polish(Block block, const SearchSpace* space, Hypothesis* hypotheses) {
  constexpr int kSteps = 8;
  constexpr float kFirstScale = 1.5f, kShrink = 0.75f, kScoreScale = 0.15f;
  GS_SHARED double totals[kTerms];
  const int count = space->keypoints[0].count;
  for (Index h : block.tiles(kHypotheses)) {
    Hypothesis& hypothesis = hypotheses[h];
    if (hypothesis.score == 0) continue;
    float scale = kFirstScale;
    for (int step = 0; step < kSteps; ++step, scale *= kShrink) {
      const auto pose = RigidTransform<float>::load(hypothesis.pose);
      LaneSums<kTerms> sums;
      sums.add(block, 0, count, [&](int i, float (&terms)[kTerms]) {
        const Contact contact(*space, pose, i);
        const float weight = contact.weight(scale);
        float row[6];
        contact.normal.store(row), cross(contact.point - pose.translation, contact.normal).store(row + 3);
        GS_UNROLL for (int r = 0; r < 6; ++r) {
          GS_UNROLL for (int c = 0; c <= r; ++c)
            terms[r * (r + 1) / 2 + c] = weight * row[r] * row[c];
          terms[21 + r] = weight * row[r] * contact.residual;
        }
      });
      sums.store(block, totals);
      if (block.is_leader()) {
        take_step(totals, hypothesis.pose);
        if (space->is_planar)
          hypothesis.pose[2] = hypothesis.pose[4] = hypothesis.pose[5] = 0;  // rounding would grow
      }
      block.sync();
    }
    const auto pose = RigidTransform<float>::load(hypothesis.pose);
    LaneSums<1> score;
    score.add(block, 0, count, [&](int i, float (&terms)[1]) {
      terms[0] = Contact(*space, pose, i).weight(kScoreScale / space->relief_gain);
    });
    score.store(block, totals);
    if (block.is_leader()) hypothesis.score = totals[0];
  }
}

// It runs on one block.
GS_KERNEL(128)
void list_distinct(Block block, const SearchSpace* space, const Hypothesis* hypotheses,
                   SearchReport* report) {
  constexpr float kLeastShift = 1.5f, kMostCosine = 0.9962f;  // of half of 10 degrees
  GS_SHARED int ranks[kHypotheses];
  int best = 0, count = 0;
  for (Index i : block.threads(0, kHypotheses)) {
    const float score = float(hypotheses[i].score);
    best = greatest(best, ranks[i] = score > 0 ? bits_of(score) / kHypotheses * kHypotheses + int(i) : 0);
  }
  for (; count < kProposals && (best = block.reduce(best, Greatest())); ++count) {
    const double* taken = hypotheses[best % kHypotheses].pose;
    if (block.is_leader()) {
      const auto pose = RigidTransform<double>::load(taken);
      GS_UNROLL for (int row = 0; row < 3; ++row)
        pose.rows[row].store(report->poses + 12 * count + 4 * row),
            report->poses[12 * count + 4 * row + 3] = taken[row];
    }
    best = 0;
    for (Index i : block.threads(0, kHypotheses)) {
      const double* other = hypotheses[i].pose;
      const Float3 shift = Float3::load(other) - Float3::load(taken);
      const auto a = Quaternion<float>::load(other + 3), b = Quaternion<float>::load(taken + 3);
      const bool is_same =
          dot(shift, shift) < square(kLeastShift) &&
          square(a.w * b.w + dot(a.v, b.v)) > square(kMostCosine) * a.squared_norm() * b.squared_norm();
      best = greatest(best, ranks[i] = is_same ? 0 : ranks[i]);
    }
  }
  if (block.is_leader()) report->count = count, report->spacing = space->spacing, report->part = space->part;
}
