// Fits between rows that already correspond: the closed form, and the evaluation that refines it under a
// robust loss. Parameters: Real; Factor, which is PointToPoint.
#include "registration/consensus.h"
#include "registration/terms.h"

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

// The global optimum of the linear loss.
GS_FUNCTION Start closed_form(const Frame& frame, const double* totals) {
  const BestRotation best(totals + kProducts);
  const auto rotation = RigidTransform<double>::from(best.quaternion, Vector3<double>{});
  double misfit = totals[kSquaredNorms];
  for (int row = 0; row < 3; ++row)
    misfit -= 2 * dot(rotation.rows[row], Vector3<double>::load(totals + kProducts + 3 * row));
  const double per_weight = totals[kMomentWeight] > 0 ? 1 / totals[kMomentWeight] : 0;
  return {Vector3<double>::load(frame.source_centre), Vector3<double>::load(frame.target_centre), best,
          sqrt(totals[kSquaredNorms] * per_weight / 2), sqrt(greatest(misfit, 0.0) * per_weight)};
}

GS_KERNEL(64)
void begin(Block block, AlignInput in, Iterate iterate, Pairs pairs, AlignSummary* summaries) {
  GS_SHARED double totals[kMomentSums];
  GS_SHARED Consensus consensus;
  add_parts(block, pairs, in.source.count, totals);
  const int triple = in.loss == kLinear ? kNoIndex : consensus.best_triple(block, in);
  if (!block.is_leader()) return;
  Frame& frame = pairs.frames[block.item];
  const Start start = triple == kNoIndex ? closed_form(frame, totals) : consensus.start_from(triple);
  Vector3<double>{}.store(iterate.trial + 7 * block.item);
  start.rotation.quaternion.store(iterate.trial + 7 * block.item + 3);

  start.source_centre.store(frame.source_centre), start.target_centre.store(frame.target_centre);
  frame.count = in.source.count, frame.least_matches = 3;
  frame.resolution = greatest(4 * Limits<Real>::epsilon * start.spread, sqrt(double(Limits<Real>::smallest)));
  frame.least_noise = 1000 * frame.resolution;
  frame.first_reach = 3 * kGatePerLossScale * start.misfit;
  frame.least_gate = Limits<double>::largest;
  frame.loss = in.loss, frame.loss_scale = in.loss_scale, frame.loss_tuning = in.loss_tuning;

  const auto offset = [](Vector3<double> v) { return greatest(fabs(v.x), greatest(fabs(v.y), fabs(v.z))); };
  AlignSummary& summary = summaries[block.item];
  summary.source_offset = offset(start.source_centre), summary.target_offset = offset(start.target_centre);
  summary.spread = start.spread, summary.margin = start.rotation.margin;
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
    const Match match{rounded<Real>(pair.source), {}, rounded<Real>(pair.target), {}, Real(pair.weight), 1};
    terms.add_comparable(match, sums);
    terms.add(match, sums);
  });
}

// A rotation is free if the points are a line, exactly or within their noise, or if the closed form ties.
// A robust fit whose typical residual rivals the size of the shape has found no majority.
GS_KERNEL(64)
void judge_fits(Block block, AlignInput in, Iterate iterate, const AlignSummary* summaries, Index items,
                Outcome* outcomes) {
  constexpr double kRounding = 100 * Limits<Real>::epsilon;
  constexpr double kThin = 1e-2;  // the squared ratio of width to length, above which points are no line
  block.for_each(items, [&](Index item) {
    Outcome& outcome = outcomes[item];
    if (!has_pose(outcome.stop)) return;
    const Eigen<3> inertia = inertia_of(iterate.hessian + 36 * item);
    const double from_noise = outcome.fit.robust_weight * square(outcome.fit.noise);
    const bool is_line =
        inertia.values[0] <= clamp(from_noise, kRounding * inertia.values[2], kThin * inertia.values[2]);
    if (is_line || (in.loss == kLinear && summaries[item].margin <= kRounding))
      outcome.stop = kDegenerate;
    else if (in.loss != kLinear && in.loss_scale == 0 && outcome.fit.noise > summaries[item].spread / 2)
      outcome.stop = kPoorFit;
  });
}
