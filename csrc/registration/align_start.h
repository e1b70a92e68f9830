// Starts a fit between rows that already correspond: from the closed form, or from a consensus under a robust
// loss. Parameters: Real, kScaled.
#include "registration/consensus.h"
#include "registration/report.h"
#include "registration/row_sums.h"

GS_FUNCTION void add_to(double* sums, Triple v) { (Triple::load(sums) + v).store(sums); }

enum {
  kSourceSum = 0,
  kTargetSum = 3,
  kPlainSum = 6,
  kTotalWeight = 9,
  kPlainCount,
  kDroppedSource,
  kDroppedTarget,
  kMeanSums
};
enum { kProducts = 0, kSourceSquares = 9, kTargetSquares, kMomentWeight, kMomentSums };

GS_KERNEL(64)
void find_consensus(Block block, const AlignInput* input, Start* starts) {
  const AlignInput in = *input;
  GS_SHARED Consensus consensus;
  const int triple = in.loss.kind == kLinear ? kNoIndex : consensus.best_triple(block, in);
  if (block.is_leader()) starts[block.item] = triple == kNoIndex ? Start{} : consensus.start_from(triple);
}

GS_KERNEL(128)
void sum_points(Block block, const AlignInput* input, const Start* starts) {
  const AlignInput in = *input;
  const Triple centre = Triple::load(starts[block.item].source_centre);
  const double spread = starts[block.item].spread,
               farthest = spread > 0 ? kStrayDistance * spread : infinity<double>();
  sum_rows<double, kMeanSums>(block, in, {}, [=](int, CentredRow row, double (&sums)[kMeanSums]) {
    sums[kDroppedSource] += row.lacks_source, sums[kDroppedTarget] += row.lacks_target;
    add_to(sums + kSourceSum, row.source * row.weight), add_to(sums + kTargetSum, row.target * row.weight);
    sums[kTotalWeight] += row.weight;
    const double share = dot(row.source - centre, row.source - centre) <= square(farthest) ? row.presence : 0;
    add_to(sums + kPlainSum, row.source * share), sums[kPlainCount] += share;
  });
}

GS_KERNEL(64)
void find_centres(Block block, const AlignInput* input, Pairs pairs, const Start* starts,
                  AlignSummary* summaries) {
  const AlignInput in = *input;
  GS_SHARED double totals[kMeanSums];
  add_parts(block, partials_of(in, block.item), int(in.source.count), totals);
  if (!block.is_leader()) return;
  const Start& start = starts[block.item];
  const auto mean = [&](int sum, int count) {
    return Triple::load(totals + sum) * (totals[count] > 0 ? 1 / totals[count] : 0);
  };
  Chart& chart = pairs.frames[block.item].chart;
  (start.spread > 0 ? Triple::load(start.source_centre) : mean(kSourceSum, kTotalWeight))
      .store(chart.source_centre);
  (start.spread > 0 ? Triple::load(start.target_centre) : mean(kTargetSum, kTotalWeight))
      .store(chart.target_centre);
  (mean(kPlainSum, kPlainCount) - Triple::load(chart.source_centre)).store(chart.centroid);
  summaries[block.item] = {Index(totals[kDroppedSource]), Index(totals[kDroppedTarget])};
}

// A second pass, about the centres: moments about the origin would cancel in map coordinates.
GS_KERNEL(128)
void sum_moments(Block block, const AlignInput* input, Pairs pairs) {
  const AlignInput in = *input;
  const Centres centres = Centres::of(pairs.frames[block.item].chart);
  sum_rows<double, kMomentSums>(block, in, centres, [](int, CentredRow pair, double (&sums)[kMomentSums]) {
    const Triple s = pair.source * pair.weight, t = pair.target;
    add_to(sums + kProducts, s * t.x), add_to(sums + kProducts + 3, s * t.y),
        add_to(sums + kProducts + 6, s * t.z);
    sums[kSourceSquares] += dot(s, pair.source), sums[kTargetSquares] += pair.weight * dot(t, t);
    sums[kMomentWeight] += pair.weight;
  });
}

// The global optimum of the linear loss, if nothing is locked. Its scale is that of Umeyama, "Least-squares
// estimation of transformation parameters between two point patterns" (1991).
GS_FUNCTION Start closed_form(const double* totals, bool is_planar) {
  const BestRotation best(totals + kProducts, is_planar);
  const auto rotation = RigidTransform<double>::from(best.quaternion, Triple{});
  double agreement = 0;
  for (int row = 0; row < 3; ++row)
    agreement += dot(rotation.rows[row], Triple::load(totals + kProducts + 3 * row));
  const double scale = kScaled && agreement > 0 ? agreement / totals[kSourceSquares] : 1;
  const double misfit =
      square(scale) * totals[kSourceSquares] + totals[kTargetSquares] - 2 * scale * agreement;
  const double per_weight = totals[kMomentWeight] > 0 ? 1 / totals[kMomentWeight] : 0;
  Start start{{},
              {},
              {},
              scale,
              best.margin,
              sqrt(totals[kSourceSquares] * per_weight),
              sqrt(greatest(misfit, 0.0) * per_weight)};
  best.quaternion.store(start.rotation);
  return start;
}

GS_FUNCTION void set_out(const AlignInput& in, Index item, const double* totals, const Iterate& iterate,
                         const Pairs& pairs, Start* starts, AlignSummary* summaries, Report* reports) {
  Start& start = starts[item];
  if (!(start.spread > 0)) start = closed_form(totals, in.is_planar);

  Frame& frame = pairs.frames[item];
  Chart& chart = frame.chart;
  constrain(chart, in.constraints[item]);
  const auto rotation = Quaternion<double>::load(start.rotation);
  Placement guess{{}, {}, start.scale};
  rotation.store(guess.rotation);
  RigidTransform<double>::from(rotation, Triple{})(Triple::load(chart.centroid) * start.scale)
      .store(guess.pivot);
  double* unknowns = iterate.trial + kFreedom * item;
  unknowns_near(chart, guess, unknowns);

  // What is held takes the start away from the guess, and the points away from their partners.
  const double size = start.spread * start.scale;
  double departure[kMostFreedom] = {};
  motion_between(guess, Motion(chart, unknowns).placement(), departure);
  const double misfit =
      start.misfit + length_of(Triple::load(departure)) + size * length_of(Triple::load(departure + 3));

  frame = {chart, partials_of(in, item), in.source.count, in.is_planar ? 2 : 3, start.spread};
  frame.resolution = greatest(4 * Limits<Real>::epsilon * size, sqrt(double(Limits<Real>::smallest)));
  frame.least_noise = 1000 * frame.resolution;
  frame.first_reach = 3 * kGatePerLossScale * misfit;
  frame.least_gate = Limits<Real>::largest;
  frame.loss = in.loss, frame.settled = in.settled;
  iterate.states[item] = {};

  const auto offset = [](const double* v) { return greatest(fabs(v[0]), greatest(fabs(v[1]), fabs(v[2]))); };
  AlignSummary& summary = summaries[item];
  summary.source_offset = offset(chart.source_centre), summary.target_offset = offset(chart.target_centre);
  summary.spread = start.spread, reports[item].outcome.stop = kRunning;
}

GS_KERNEL(64)
void begin(Block block, const AlignInput* input, Iterate iterate, Pairs pairs, Start* starts,
           AlignSummary* summaries, Report* reports) {
  const AlignInput in = *input;
  GS_SHARED double totals[kMomentSums];
  const Index item = block.item;
  add_parts(block, partials_of(in, item), int(in.source.count), totals);
  if (block.is_leader()) set_out(in, item, totals, iterate, pairs, starts, summaries, reports);
  take_aim(block, iterate, pairs);
}
