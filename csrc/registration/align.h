// The evaluation and the verdict of a fit between rows that already correspond.
// Parameters: Real, kScaled; Factor, which is PointToPoint.
#include "registration/covariance.h"
#include "registration/firmness.h"
#include "registration/row_pairs.h"
#include "registration/terms.h"

GS_FUNCTION Match match_of(RowPair pair, const Chart& chart) {
  pair.centre(chart);
  return {rounded<Real>(pair.source), {}, rounded<Real>(pair.target), {}, Real(pair.weight), 1};
}

GS_KERNEL(128)
void evaluate(Block block, AlignInput in, Pairs pairs) {
  if (!pairs.aims[block.item].is_running) return;
  const Aim aim = fetch(pairs.aims[block.item]);
  const Chart chart = pairs.frames[block.item].chart;
  sum_in_parts<Real, kSums>(block, partials_of(in, block.item), aim.count, [&](int row, Real(&sums)[kSums]) {
    const RowPair pair(in, block.item, row);
    if (!pair.is_used) return;
    const Match match = match_of(pair, chart);
    if (aim.has_held) sums[kComparableCost] += comparable_cost_of(aim, match);
    add_term(aim, match, sums);
  });
}

enum { kInliers = kGradient, kInlierSquares, kInlierSums };  // after the curvature

// Without a loss scale, an inlier lies within about five standard deviations.
GS_FUNCTION double inlier_distance(const LossSettings& loss, const Fit& fit) {
  if (loss.kind == kLinear) return infinity<double>();
  return loss.scale > 0 ? fit.loss_scale : greatest(fit.loss_scale, 5 * fit.noise / loss.noise_per_sigma);
}

GS_KERNEL(128)
void examine(Block block, AlignInput in, Iterate iterate, Pairs pairs, const Report* reports) {
  const Index item = block.item;
  if (!awaits_report(iterate, reports, item)) return;
  const Aim aim = fetch(pairs.aims[item]);
  const Chart chart = pairs.frames[item].chart;
  const Real farthest = Real(inlier_distance(in.loss, pairs.fits[2 * item + aim.held_slot]));
  const bool is_solved = has_pose(iterate.states[item].stop);
  float* residuals = in.residuals + item * aim.count;
  sum_in_parts<Real, kInlierSums>(
      block, partials_of(in, item), aim.count, [&](int row, Real(&sums)[kInlierSums]) {
        const RowPair pair(in, item, row);
        if (!(pair.is_used && is_solved)) return void(residuals[row] = residual_of_dropped_row());
        const Term term(match_of(pair, chart), aim.held);
        const Real distance = sqrt(term.squared), w = term.weight;
        residuals[row] = signed_residual(float(distance), distance <= farthest);
        if (distance <= farthest)
          sums[kInliers] += 1, sums[kInlierSquares] += Real(pair.weight) * term.squared;
        add_curvature(sums, term.lever, {w, 0, 0}, {0, w, 0}, {0, 0, w});
      });
}

// A rotation is free if the points are a line, exactly or within their noise, or if the closed form ties.
// A robust fit whose typical residual rivals the size of the shape has found no majority.
GS_KERNEL(64)
void pronounce(Block block, AlignInput in, Iterate iterate, Pairs pairs, const Start* starts, Report* reports,
               Firmness* firmness) {
  constexpr double kRounding = 100 * Limits<Real>::epsilon;
  constexpr double kThin = 1e-2;  // the squared ratio of width to length, above which points are no line
  GS_SHARED double totals[kInlierSums];
  GS_SHARED Freedom freedom;
  if (!open_report(block, iterate, pairs, reports, false)) return;
  const Index item = block.item;
  const Chart& chart = pairs.frames[item].chart;
  const Motion motion(chart, iterate.point + kFreedom * item);
  Report& report = reports[item];
  const Fit fit = report.outcome.fit;
  freedom.fill(block, motion);
  add_parts(block, partials_of(in, item), int(in.source.count), totals);

  double spare = (in.is_planar ? 2 : 3) * totals[kInliers];
  for (int unknown = 0; unknown < kFreedom; ++unknown) spare -= !freedom.is_idle(unknown);
  store_covariance(
      block, motion, freedom, iterate.hessian + square(kFreedom) * item, fit, [](int, int) { return 0.0; },
      totals[kInlierSquares] / greatest(spare, 1.0), report.covariance);

  const auto curvature = [&](int i, int j) { return totals[packed_entry(least(i, j), greatest(i, j))]; };
  const double weight = fit.robust_weight,
               inertia = (curvature(3, 3) + curvature(4, 4) + curvature(5, 5)) / 2;
  const double rounding = greatest(kRounding * inertia, weight * square(pairs.frames[item].least_noise));
  const double least_inertia = greatest(least(weight * square(fit.noise), kThin * inertia), rounding);
  const double squared_lever = greatest(inertia, rounding) / weight;
  const auto surplus = [&](int i, int j) { return curvature(i, j) - (i == j && i >= 3) * least_inertia; };
  const auto resistance = [&](int i, int j) { return (i == j) * weight * (i < 3 ? 1 : squared_lever); };
  const bool is_firm = holds_all(block, freedom, surplus);
  store_firmness(block, motion, surplus, resistance, sqrt(squared_lever), firmness[item]);
  if (!block.is_leader()) return;

  const Start& start = starts[item];
  const bool is_unconstrained =
      !chart.prior && !chart.subspace && chart.locked == (in.is_planar ? kOutOfPlane : 0);
  report.overlap = totals[kInliers] / in.source.count, report.is_doubtful = !is_firm;
  if (is_firm && is_unconstrained && start.margin <= kRounding)
    report.outcome.stop = kDegenerate;
  else if (is_firm && !chart.subspace && in.loss.kind != kLinear && in.loss.scale == 0 &&
           fit.noise > start.spread * start.scale / 2)
    report.outcome.stop = kPoorFit;
}
