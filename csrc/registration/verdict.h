// Whether a pose can be believed. Parameters: Real, Factor, kScaled; kDimension, which is 3.
#include "registration/findings.h"
#include "registration/firmness.h"
#include "registration/staging.h"

// What the host needs in order to settle a doubtful pose.
GS_RECORD Evidence {
  Firmness firmness;
  double matched_facets;  // of the source
  double matched_detail;  // a share
  Index explains_detail;
  Index is_firm;
  Index is_guided;
};

// Whether three standard deviations stay within 5% of the source's spread and of its scale, and 5 degrees.
GS_FUNCTION bool is_precise(const double* covariance, double spread) {
  const auto variance = [&](int i) { return covariance[i * (kMostFreedom + 1)]; };
  const double shift = (variance(0) + variance(1) + variance(2)) / square(spread) + variance(6);
  return 3 * sqrt(shift) < 0.05 && 3 * sqrt(variance(3) + variance(4) + variance(5)) < 0.087;
}

GS_FUNCTION Index status_of(const Report& report, const Frame& frame, const Findings& found, bool is_firm,
                            bool is_planar) {
  constexpr double kCoinciding = 0.9, kRough = 0.1, kSomeAlignment = 0.2, kLeastAlignment = 0.4;
  const double nearby = found.tally(kNearbyCount), alignment = found.alignment(is_planar);
  const bool is_too_rough_to_tell = found.tally(kFlatness) < kRough * nearby && alignment > kSomeAlignment;
  const bool coincide = found.are_landmarks() || found.tally(kFlushCount) > kCoinciding * nearby;
  if (!is_firm && (coincide || is_too_rough_to_tell)) return kDegenerate;
  if (report.outcome.stop != kConverged) return report.outcome.stop;  // it may yet get there
  const bool fits = is_firm && alignment > kLeastAlignment;
  return fits && is_precise(report.covariance, frame.spread * report.outcome.scale) ? kConverged : kPoorFit;
}

// Whether the start speaks for the pose: the caller chose it, or the identity was nearer than chance makes
// it.
GS_FUNCTION bool is_guided(const Frame& frame, const Motion& motion, bool is_planar) {
  constexpr double kShortTravel = 0.2;
  return frame.most_travel == 0 || frame.chart.prior || frame.chart.locked != (is_planar ? kOutOfPlane : 0) ||
         motion.travel(frame.spread) < kShortTravel;
}

// A pose is beyond doubt if it matches most of the detail, or much of a rich scene: no other could do much
// better. But another may do as well on a simple shape, and then only the start can choose.
GS_FUNCTION void weigh_evidence(Block block, const IcpInput& in, const StagedSolve& solve, Report& report,
                                Evidence& own) {
  constexpr double kLeastSupport = 0.1, kSureSupport = 0.5;  // as shares of the resistance
  constexpr double kStiffness = 0.02;                        // as a share of the squared motion
  constexpr double kSureDetail = 0.75, kSurePlanarDetail = 0.8, kFairDetail = 0.4;
  constexpr double kManyFacets = 7;  // a box has six
  GS_SHARED Findings found;
  GS_SHARED Freedom freedom;
  const Frame& frame = solve.frame;
  const Fit& fit = report.outcome.fit;
  const Motion motion(frame.chart, solve.point);
  const int count = sample_count(int(frame.count), int(fit.skip));
  freedom.fill(block, motion);
  add_parts(block, frame.partials, count, found.totals);
  found.estimate_covariance(block, motion, freedom, fit, solve.hessian, fit.matches / cluster_size(count),
                            grain_of(in.source, in.target, report.outcome.scale), report.covariance);

  const auto resistance = [&](int i, int j) { return found.resistance(i, j); };
  const auto surplus = [&](int i, int j) { return found.support(i, j) - kLeastSupport * resistance(i, j); };
  enum { kFirm, kSure, kStiff, kTests };
  const unsigned holds = which_hold_all<kTests>(block, freedom, [&](int test, int i, int j) {
    if (test == kFirm) return surplus(i, j);
    return found.support(i, j) - (test == kSure ? kSureSupport * found.summed(kResistance, i, j)
                                                : kStiffness * found.displacement(i, j));
  });
  const bool is_firm = holds >> kFirm & 1, is_sure = holds >> kSure & 1, is_stiff = holds >> kStiff & 1;
  const double lever = sqrt(found.displacement(6, 6) / found.weight() + square(frame.target_pitch));
  store_firmness(block, motion, surplus, resistance, lever, own.firmness);
  if (!block.is_leader()) return;

  const bool is_planar = in.source.traits->is_planar, are_landmarks = found.are_landmarks();
  own.matched_facets = found.tally(kMatchedFacets);
  own.matched_detail = are_landmarks ? 1 : found.tally(kMatchedDetail) / found.tally(kDetail);
  own.explains_detail = own.matched_detail > (is_planar ? kSurePlanarDetail : kSureDetail);
  own.is_firm = is_firm, own.is_guided = is_guided(frame, motion, is_planar);
  report.overlap = found.tally(are_landmarks ? kCoincidentCount : kInlierCount) / count;
  report.outcome.stop = status_of(report, frame, found, is_firm, is_planar);

  const bool is_rich = own.matched_facets > kManyFacets;
  const bool matches_most = own.explains_detail && is_sure && (own.is_guided || is_rich);
  const bool matches_much = own.matched_detail > kFairDetail && is_rich && is_stiff;
  report.is_doubtful = report.outcome.stop != kConverged || !(are_landmarks || matches_most || matches_much);
}

GS_FUNCTION void judge_once(Block block, const IcpInput* inputs, const Iterate& iterate, const Pairs& pairs,
                            Report* reports, Evidence* evidence) {
  GS_SHARED StagedSolve solve;
  GS_SHARED IcpInput in;
  GS_SHARED Report report;
  const Index item = block.item;
  block.stage(in, inputs[item]), block.stage(report, reports[item]), solve.load(block, iterate, pairs);
  if (open_report(solve.alone(block), solve.as_iterate(), solve.as_pairs(pairs, item), &report, true))
    weigh_evidence(block, in, solve, report, evidence[item]);
  block.sync(), block.copy(reports[item], report);
}

// As in advance.h, wide blocks are for few items.
GS_KERNEL(512)
void pronounce(Block block, const IcpInput* inputs, Iterate iterate, Pairs pairs, Report* reports,
               Evidence* evidence) {
  judge_once(block, inputs, iterate, pairs, reports, evidence);
}

GS_KERNEL(64)
void pronounce_many(Block block, const IcpInput* inputs, Iterate iterate, Pairs pairs, Report* reports,
                    Evidence* evidence) {
  judge_once(block, inputs, iterate, pairs, reports, evidence);
}
