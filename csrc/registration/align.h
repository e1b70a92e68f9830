// The evaluation and the verdict of a fit between rows that already correspond.
// Parameters: Real, kScaled, kIsRobust; Factor, which is PointToPoint.
#include "registration/covariance.h"
#include "registration/firmness.h"
#include "registration/row_sums.h"
#include "registration/terms.h"

GS_FUNCTION Match match_of(CentredRow row) {
  return {rounded<Real>(row.source), {}, rounded<Real>(row.target), {}, Real(row.weight), 1};
}

// Restates what is known when compiling, so that a row's terms have no branches.
GS_FUNCTION void simplify(Aim& aim) {
  aim.trims_noise = false;
  if (!kIsRobust) aim.trial.loss.kind = aim.held.loss.kind = kLinear;
}

GS_KERNEL(128)
void evaluate(Block block, const AlignInput* input, Pairs pairs) {
  const AlignInput in = *input;
  if (!pairs.aims[block.item].is_running) return;
  Aim aim = fetch(pairs.aims[block.item]);
  if (!aim.has_held) aim.held = aim.trial;
  const Real held_share = aim.has_held;
  const Centres centres = Centres::of(pairs.frames[block.item].chart);
  sum_rows<Real, kSums>(block, in, centres, [=](int, CentredRow row, Real(&sums)[kSums]) mutable {
    simplify(aim);
    sums[kComparableCost] += held_share * comparable_cost_of(aim, match_of(row));
    add_term(aim, match_of(row), sums);
    sums[kMatches] += Real(row.presence);
  });
}

enum { kInliers = kGradient, kInlierSquares, kInlierSums };  // after the curvature

// Without a loss scale, an inlier lies within about five standard deviations.
GS_FUNCTION double inlier_distance(const LossSettings& loss, const Fit& fit) {
  if (loss.kind == kLinear) return infinity<double>();
  return loss.scale > 0 ? fit.loss_scale : greatest(fit.loss_scale, 5 * fit.noise / loss.noise_per_sigma);
}

GS_KERNEL(128)
void examine(Block block, const AlignInput* input, Iterate iterate, Pairs pairs, const Report* reports) {
  const AlignInput in = *input;
  const Index item = block.item;
  if (!awaits_report(iterate, reports, item)) return;
  Aim aim = fetch(pairs.aims[item]);
  const Real farthest = Real(inlier_distance(in.loss, pairs.fits[2 * item + aim.held_slot]));
  const double least_presence = has_pose(iterate.states[item].stop) ? 1 : 2;
  float* residuals = in.residuals + item * aim.count;
  const Centres centres = Centres::of(pairs.frames[item].chart);
  sum_rows<Real, kInlierSums>(
      block, in, centres, [=](int i, CentredRow row, Real(&sums)[kInlierSums]) mutable {
        simplify(aim);
        const Term term(match_of(row), aim.held);
        const Real distance = sqrt(term.squared), w = term.weight;
        const float residual = signed_residual(float(distance), distance <= farthest);
        if (i < aim.count)
          residuals[i] = row.presence >= least_presence ? residual : residual_of_dropped_row();
        const Real share = distance <= farthest ? Real(row.presence) : 0;
        sums[kInliers] += share, sums[kInlierSquares] += share * Real(row.weight) * term.squared;
        add_curvature(sums, term.lever, {w, 0, 0}, {0, w, 0}, {0, 0, w});
      });
}

// A rotation is free if the points are a line, exactly or within their noise, or if the closed form ties.
// A robust fit whose typical residual rivals the size of the shape has found no majority.
GS_KERNEL(64)
void pronounce(Block block, const AlignInput* input, Iterate iterate, Pairs pairs, const Start* starts,
               Report* reports, Firmness* firmness) {
  const AlignInput in = *input;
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

  const auto curvature = [&](int i, int j) { return packed_entry<kFreedom>(totals, i, j); };
  const double weight = fit.robust_weight,
               inertia = (curvature(3, 3) + curvature(4, 4) + curvature(5, 5)) / 2;
  const double rounding = greatest(kRounding * inertia, weight * square(pairs.frames[item].least_noise));
  const double least_inertia = greatest(least(weight * square(fit.noise), kThin * inertia), rounding);
  const double squared_lever = greatest(inertia, rounding) / weight;
  const auto surplus = [&](int i, int j) { return curvature(i, j) - (i == j && i >= 3) * least_inertia; };
  const auto resistance = [&](int i, int j) { return (i == j) * weight * (i < 3 ? 1 : squared_lever); };
  const bool is_firm = which_hold_all<1>(block, freedom, [&](int, int i, int j) { return surplus(i, j); });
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
