// Whether a pose can be believed. Parameters: Real, Factor, kScaled; kDimension, which is 3.
#include "registration/covariance.h"
#include "registration/evidence.h"
#include "registration/firmness.h"
#include "registration/vectors.h"

GS_RECORD Evidence {
  Firmness firmness;
  double matched_detail;  // a share
  double matched_facets;  // of the source
  Index explains_detail;
  Index is_firm;
};

GS_FUNCTION float unmatched(const IcpInput& in, Index row) {
  return in.source.surfel_of_row[row] < 0 ? residual_of_dropped_row()
                                          : signed_residual(infinity<float>(), false);
}

GS_FUNCTION void store_residuals(Block block, const IcpInput& in, const Frame& frame, const Aim& aim,
                                 const Gauge& gauge) {
  const HeldLinks held(in, aim);
  const Triple centre = Triple::load(frame.chart.source_centre);
  const auto residual = [&](Index row) {
    const int surfel = in.source.surfel_of_row[row];
    const int position = surfel < 0 ? -1 : held.of(surfel).nearest();
    if (position < 0) return unmatched(in, row);
    Match match = match_of(fetch(in.source.surfels[surfel]), fetch(in.target.surfels[position]));
    const bool is_inlier = gauge.is_inlier(gauge.contact_of(match));
    const Vector offset = aim.held.pose(rounded<Real>(row_vector(in.rows, row) - centre)) - match.target;
    const Real distance =
        Factor::kUsesNormals ? dot(offset, match.target_normal) : quick_sqrt(dot(offset, offset));
    return signed_residual(float(distance), is_inlier);
  };
  block.for_each(in.rows.count, [&](Index row) { in.residuals[row] = residual(row); });
}

GS_KERNEL(128)
void examine(Block block, const IcpInput* inputs, Iterate iterate, Pairs pairs, const Report* reports) {
  const Index item = block.item;
  if (!awaits_report(iterate, reports, item)) return;
  const IcpInput& in = inputs[item];
  if (!has_pose(iterate.states[item].stop))
    return block.for_each(in.residuals ? in.rows.count : 0,
                          [&](Index row) { in.residuals[row] = unmatched(in, row); });
  GS_SHARED Aim aim;
  block.copy(aim, pairs.aims[item]), block.sync();
  const Gauge gauge(in, pairs, item, aim);
  sum_evidence(block, in, aim, gauge);
  if (in.residuals) store_residuals(block, in, pairs.frames[item], aim, gauge);
}

// An entry of the form that sums the squared distances by which a twist moves some points.
GS_FUNCTION double displacement(const double* moments, int i, int j) {
  const int row = least(i, j), column = greatest(i, j);
  const Triple first = Triple::load(moments + 1);
  const double* second = moments + 4;
  const double trace = second[0] + second[3] + second[5];
  if (column < 3) return (row == column) * moments[0];
  if (row < 3) return dot(along_axis(row), column == 6 ? first : cross(along_axis(column - 3), first));
  return (row == column) * trace - (column < 6 ? second[packed_entry<3>(row - 3, column - 3)] : 0);
}

// The measured scatter has few degrees of freedom in a small cloud, so it is mixed with the one that
// independent residuals would give, and widened. A robust loss is flatter than its weights suggest.
template <class Scatter>
GS_FUNCTION void estimate_covariance(Block block, const Motion& motion, const Freedom& freedom,
                                     const double* hessian, const Fit& fit, double clusters,
                                     const double* tallies, Scatter scatter, double* covariance) {
  const double measured_share = clusters / (clusters + 2 * kFreedom);
  const double softening = tallies[kSlope] / greatest(tallies[kCurvature], tallies[kSlope] / 4);
  const double gain = square(softening) * (1 + 3 * kFreedom / (clusters + kFreedom));
  store_covariance(
      block, motion, freedom, hessian, fit,
      [&](int i, int j) { return gain * measured_share * scatter(i, j); },
      gain * (1 - measured_share) * fit.prior_weight, covariance);
}

// Whether three standard deviations stay within a twentieth of the source's spread, and of a radian.
GS_FUNCTION bool is_precise(const double* covariance, double spread) {
  double variance = 0;
  for (int i = 0; i < kFreedom; ++i)
    variance += covariance[i * (kMostFreedom + 1)] / (i < 3 ? square(spread) : 1);
  return 3 * sqrt(variance) < 0.05;
}

constexpr double kLeastSupport = 0.1, kSureSupport = 0.5;  // as shares of the resistance
constexpr double kLeastResistance = 1e-5;  // as a share of the squared motion; an exact plane has none
constexpr double kStiffness = 0.02;
constexpr double kSureDetail = 0.7, kSurePlanarDetail = 0.8, kFairDetail = 0.4, kManyFacets = 7;

// A pose is beyond doubt if every motion has strong support and most of the detail is matched: no other pose
// could then do much better.
GS_KERNEL(128)
void pronounce(Block block, const IcpInput* inputs, Iterate iterate, Pairs pairs, Report* reports,
               Evidence* evidence) {
  GS_SHARED double totals[kEvidenceSums];
  GS_SHARED Freedom freedom;
  if (!open_report(block, iterate, pairs, reports, true)) return;
  const Index item = block.item;
  Report& report = reports[item];
  const Frame& frame = pairs.frames[item];
  const Fit& fit = report.outcome.fit;
  const Motion motion(frame.chart, iterate.point + kFreedom * item);
  const int count = sample_count(int(frame.count), int(fit.skip));
  freedom.fill(block, motion);
  add_parts(block, frame.partials, count, totals);
  const double *tallies = totals + 3 * kTriangle, *moments = tallies + kMoments;
  const auto entry = [&](int first, int i, int j) {
    return totals[first + packed_entry<kMostFreedom>(least(i, j), greatest(i, j))];
  };
  estimate_covariance(
      block, motion, freedom, iterate.hessian + square(kFreedom) * item, fit,
      fit.matches / cluster_size(count), tallies, [&](int i, int j) { return entry(kScatter, i, j); },
      report.covariance);

  // Clouds that consist of the same points hold every motion that moves them, with or without a surface.
  const bool are_landmarks = !Factor::kUsesNormals && tallies[kCoincidentCount] > tallies[kNearbyCount] / 2;
  const auto resistance = [&](int i, int j) {
    const double rounding = (i == j && i >= 3) * 4 * Limits<Real>::epsilon * displacement(moments, 6, 6);
    const double moved = displacement(moments, i, j);
    return (are_landmarks ? moved : entry(kResistance, i, j)) + kLeastResistance * moved + rounding;
  };
  const auto beyond = [&](double share) {
    return [&, share](int i, int j) {
      return (are_landmarks ? displacement(moments, i, j) : entry(kSupport, i, j)) - share * resistance(i, j);
    };
  };
  const double lever = sqrt(displacement(moments, 6, 6) / moments[0] + square(frame.target_pitch));
  const bool is_firm = holds_all(block, freedom, beyond(kLeastSupport));
  const bool is_sure = holds_all(block, freedom, beyond(kSureSupport));
  const bool is_stiff = holds_all(block, freedom, [&](int i, int j) {
    return entry(kSupport, i, j) - kStiffness * displacement(moments, i, j);
  });
  store_firmness(block, motion, beyond(kLeastSupport), resistance, lever, evidence[item].firmness);
  if (!block.is_leader()) return;

  Index& stop = report.outcome.stop;
  const double matched_detail = evidence[item].matched_detail =
      are_landmarks ? 1 : tallies[kMatchedDetail] / tallies[kDetail];
  evidence[item].is_firm = is_firm, evidence[item].matched_facets = tallies[kMatchedFacets];
  report.overlap = tallies[are_landmarks ? kCoincidentCount : kInlierCount] / count;
  if (!is_firm && (are_landmarks || tallies[kFlushCount] > 0.9 * tallies[kNearbyCount]))
    stop = kDegenerate;
  else if (stop == kConverged &&
           !(is_firm && is_precise(report.covariance, frame.spread * report.outcome.scale)))
    stop = kPoorFit;  // one that is still moving may yet get there
  const bool is_complete = evidence[item].explains_detail =
      matched_detail > (inputs[item].source.traits->is_planar ? kSurePlanarDetail : kSureDetail);
  const bool is_rich = matched_detail > kFairDetail && tallies[kMatchedFacets] > kManyFacets && is_stiff;
  report.is_doubtful = stop != kConverged || !((is_complete && is_sure) || is_rich);
}
