// Fits between rows that already correspond: the closed form, and the evaluation that refines it under a
// robust loss. Parameters: Real; Factor, which is PointToPoint.
#include "registration/rotation.h"
#include "registration/terms.h"
#include "registration/vectors.h"

GS_RECORD AlignInput {
  Rows source;  // of the first item
  Rows target;
  Rows weights;
  Index source_stride;  // from one item to the next
  Index target_stride;
  Index weights_stride;
  Index loss;
  double loss_scale;
  double loss_tuning;
};

GS_RECORD AlignSummary {
  Index dropped_source;  // rows that are not finite
  Index dropped_target;
  double margin;  // see BestRotation
};

struct RowPair {
  Vector3<double> source, target;
  double weight;
  bool has_source, has_target, is_used;

  GS_FUNCTION RowPair(const AlignInput& in, Index item, Index row)
      : source(row_vector(advanced(in.source, item * in.source_stride), row)),
        target(row_vector(advanced(in.target, item * in.target_stride), row)),
        weight(in.weights.data ? entry(advanced(in.weights, item * in.weights_stride), row, 0) : 1),
        has_source(is_finite(dot(source, source)) && is_finite(weight)),
        has_target(is_finite(dot(target, target))),
        is_used(has_source && has_target && weight > 0) {}

  GS_FUNCTION void centre(const Frame& frame) {
    source = source - Vector3<double>::load(frame.source_centre);
    target = target - Vector3<double>::load(frame.target_centre);
  }
};

GS_FUNCTION void add_to(double* sums, Vector3<double> v) { (Vector3<double>::load(sums) + v).store(sums); }

enum { kSourceSum = 0, kTargetSum = 3, kTotalWeight = 6, kDroppedSource, kDroppedTarget, kMeanSums };
enum { kProducts = 0, kSquaredNorms = 9, kMomentWeight, kMomentSums };

GS_KERNEL(128)
void sum_points(Block block, AlignInput in, Pairs pairs) {
  sum_in_parts<double, kMeanSums>(block, pairs, in.source.count, [&](Index row, double (&sums)[kMeanSums]) {
    const RowPair pair(in, block.item, row);
    sums[kDroppedSource] += !pair.has_source, sums[kDroppedTarget] += !pair.has_target;
    if (!pair.is_used) return;
    add_to(sums + kSourceSum, pair.source * pair.weight),
        add_to(sums + kTargetSum, pair.target * pair.weight);
    sums[kTotalWeight] += pair.weight;
  });
}

GS_KERNEL(64)
void find_centres(Block block, AlignInput in, Pairs pairs, AlignSummary* summaries) {
  GS_SHARED double totals[kMeanSums];
  add_parts(block, pairs, in.source.count, totals);
  if (!block.is_leader()) return;
  const double scale = totals[kTotalWeight] > 0 ? 1 / totals[kTotalWeight] : 0;
  (Vector3<double>::load(totals + kSourceSum) * scale).store(pairs.frames[block.item].source_centre);
  (Vector3<double>::load(totals + kTargetSum) * scale).store(pairs.frames[block.item].target_centre);
  summaries[block.item] = {Index(totals[kDroppedSource]), Index(totals[kDroppedTarget])};
}

// A second pass, about the centres: moments about the origin would cancel in map coordinates.
GS_KERNEL(128)
void sum_moments(Block block, AlignInput in, Pairs pairs) {
  const Frame frame = pairs.frames[block.item];
  sum_in_parts<double, kMomentSums>(
      block, pairs, in.source.count, [&](Index row, double (&sums)[kMomentSums]) {
        RowPair pair(in, block.item, row);
        if (!pair.is_used) return;
        pair.centre(frame);
        const Vector3<double> s = pair.source * pair.weight, t = pair.target;
        add_to(sums + kProducts, s * t.x), add_to(sums + kProducts + 3, s * t.y),
            add_to(sums + kProducts + 6, s * t.z);
        sums[kSquaredNorms] += dot(s, pair.source) + pair.weight * dot(t, t),
            sums[kMomentWeight] += pair.weight;
      });
}

GS_KERNEL(32)
void begin(Block block, AlignInput in, Iterate iterate, Pairs pairs, AlignSummary* summaries) {
  GS_SHARED double totals[kMomentSums];
  add_parts(block, pairs, in.source.count, totals);
  if (!block.is_leader()) return;
  const BestRotation best(totals + kProducts);
  Vector3<double>{}.store(iterate.trial + 7 * block.item),
      best.quaternion.store(iterate.trial + 7 * block.item + 3);
  summaries[block.item].margin = best.margin;

  const auto rotation = RigidTransform<double>::from(best.quaternion, Vector3<double>{});
  double misfit = totals[kSquaredNorms];
  GS_UNROLL for (int row = 0; row < 3; ++row)
    misfit -= 2 * dot(rotation.rows[row], Vector3<double>::load(totals + 3 * row));
  const double per_weight = totals[kMomentWeight] > 0 ? 1 / totals[kMomentWeight] : 0;
  const double spread = sqrt(totals[kSquaredNorms] * per_weight / 2);

  Frame& frame = pairs.frames[block.item];
  frame.count = in.source.count, frame.least_matches = 3;
  frame.resolution = greatest(4 * Limits<Real>::epsilon * spread, sqrt(double(Limits<Real>::smallest)));
  frame.least_noise = 1000 * frame.resolution;
  frame.first_reach = 3 * kGatePerLossScale * sqrt(greatest(misfit, 0.0) * per_weight);
  frame.least_gate = Limits<double>::largest;
  frame.loss = in.loss, frame.loss_scale = in.loss_scale, frame.loss_tuning = in.loss_tuning;
}

GS_KERNEL(128)
void evaluate(Block block, AlignInput in, Iterate iterate, Pairs pairs) {
  if (iterate.states[block.item].stop) return;
  const Terms terms(iterate, pairs, block.item);
  const Frame frame = pairs.frames[block.item];
  sum_in_parts<Real, kSums>(block, pairs, in.source.count, [&](Index row, Real(&sums)[kSums]) {
    RowPair pair(in, block.item, row);
    if (!pair.is_used) return;
    pair.centre(frame);
    const Match match{rounded<Real>(pair.source), {}, rounded<Real>(pair.target), {}, Real(pair.weight)};
    terms.add_comparable(match, sums);
    terms.add(match, sums);
  });
}

// The curvature of the cost about the principal axes of rotation, once the translation has adjusted: the
// eigenvalues of the rotation block's Schur complement.
GS_FUNCTION Eigen<3> inertia_of(const double* hessian) {
  double turn[3][3];
  GS_UNROLL for (int i = 0; i < 3; ++i) GS_UNROLL
    for (int j = 0; j < 3; ++j) {
      const double *a = hessian + 6 * (3 + i), *b = hessian + 6 * (3 + j);
      const double coupling = dot(Vector3<double>::load(a), Vector3<double>::load(b));
      turn[i][j] =
          a[3 + j] - (hessian[0] > 0 ? coupling / hessian[0] : 0);  // the translation block is hessian[0] I
    }
  return Eigen<3>(turn);
}

// A rotation is free if the points are a line, exactly or within their noise, or if the closed form ties.
GS_KERNEL(64)
void find_free_rotations(Block block, AlignInput in, Iterate iterate, const AlignSummary* summaries,
                         Index items, Outcome* outcomes) {
  constexpr double kRounding = 100 * Limits<Real>::epsilon;
  constexpr double kThin = 1e-2;  // the squared ratio of width to length, above which points are no line
  block.for_each(items, [&](Index item) {
    Outcome& outcome = outcomes[item];
    if (outcome.stop != kConverged && outcome.stop != kMaxIterations) return;
    const Eigen<3> inertia = inertia_of(iterate.hessian + 36 * item);
    const double from_noise = outcome.fit.robust_weight * square(outcome.fit.noise);
    const bool is_line =
        inertia.values[0] <= clamp(from_noise, kRounding * inertia.values[2], kThin * inertia.values[2]);
    if (is_line || (in.loss == kLinear && summaries[item].margin <= kRounding)) outcome.stop = kDegenerate;
  });
}
