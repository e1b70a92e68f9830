// Around icp.h's `evaluate`: from the poses of all scans to each pair's aim, and from its sums to an edge.
// Parameters: Real; kDimension, which is 3; kScaled, which is 0.
#include "registration/many/tie.h"
#include "registration/pair.h"

// A pair of overlapping scans, beside its IcpInput.
GS_RECORD Overlap {
  Index target;
  Index source;
  double noise;
  double grain;
  double firm[36];  // as in Tie
};

GS_RECORD Misfit {
  GraphEdge edge;
  double cost;  // the sum of the matches' weighted losses
  double weight;
};

GS_FUNCTION Placement placement_between(const IcpInput& in, const Overlap& overlap, const double* poses) {
  const double *source = poses + 7 * overlap.source, *target = poses + 7 * overlap.target;
  const Triple shift =
      RigidTransform<double>::load(target).rotate_back(Triple::load(source) - Triple::load(target));
  Placement placed{{}, {}, 1};
  (shift + centroid_within(in.target)).store(placed.pivot);
  (Quaternion<double>{target[3], Triple::load(target + 4) * -1} * Quaternion<double>::load(source + 3))
      .store(placed.rotation);
  return placed;
}

// The gate is that of a search's poses, since many pairs share little. Both it and the loss are wider while
// the poses may be off by `reach`. `has_links` says that those of the last round are still there.
GS_KERNEL(32)
void aim_overlaps(Block block, const IcpInput* inputs, const Overlap* overlaps, Index count,
                  const double* poses, double reach, int has_links, Aim* aims) {
  block.for_each(count, [&](Index at) {
    const IcpInput& in = inputs[at];
    const Overlap& overlap = overlaps[at];
    const double pitch = greatest(pitch_of(in.source), pitch_of(in.target));
    const double noise_gate = least(2 * kGatePerLossScale * overlap.noise, 2 * overlap.grain);
    const double gate =
        in.max_distance > 0 ? in.max_distance : greatest(greatest(pitch, noise_gate), 2 * reach);
    const double loss_scale =
        greatest(in.loss.scale > 0 ? in.loss.scale : in.loss.tuning * overlap.noise, reach);
    const Stance stance{
        Similarity<Real>::of(chart_between(in.source, in.target), placement_between(in, overlap, poses)),
        {int(in.loss.kind), square(Real(loss_scale))},
        0};
    Aim& aim = aims[at];
    aim.held = has_links ? aim.trial : stance, aim.trial = stance;
    aim.held_slot = has_links ? 1 - aim.held_slot : 0;
    aim.gate = aim.sight = Real(least(gate, sqrt(double(Limits<Real>::largest)) / 2));
    aim.squared_width = square(Real(kWidthPerDeviation * overlap.noise));
    aim.pitch = Real(pitch_of(in.target)), aim.count = in.source.tree.top->count;
    aim.has_held = has_links, aim.is_running = true, aim.trims_noise = false;
  });
}

// The six rows that stand for all of a pair's point residuals. An item is a pair.
GS_KERNEL(32)
void condense(Block block, const IcpInput* inputs, const Overlap* overlaps, const double* poses,
              Misfit* misfits) {
  GS_SHARED double totals[kSums];
  const IcpInput& in = inputs[block.item];
  const Overlap& overlap = overlaps[block.item];
  add_parts(block, in.partials, in.source.tree.top->count, totals);
  if (!block.is_leader()) return;
  const auto curvature = [&](int i, int j) { return packed_entry<kFreedom>(totals, i, j); };
  const double weight = greatest(totals[kRobustWeight], double(Limits<float>::epsilon));
  GraphEdge edge = edge_of(in.source, in.target, placement_between(in, overlap, poses), overlap.firm,
                           curvature, totals + kGradient, weight);
  for (double& entry : edge.information) entry /= square(overlap.noise);
  misfits[block.item] = {edge, totals[kCost], totals[kNoiseWeight]};
}
