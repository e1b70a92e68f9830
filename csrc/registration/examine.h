// The last pass over the points of a solve that has stopped. Parameters: as in evidence.h.
#include "registration/residuals.h"

GS_KERNEL(128)
void examine(Block block, const IcpInput* inputs, Iterate iterate, Pairs pairs, const Report* reports) {
  const Index item = block.item;
  if (!awaits_report(iterate, reports, item)) return;
  GS_SHARED StagedAim staged;
  staged.load(block, inputs, pairs);
  const IcpInput& in = staged.in;
  if (!has_pose(iterate.states[item].stop))
    return block.for_each(in.residuals ? in.rows.count : 0,
                          [&](Index row) { in.residuals[row] = unmatched(in, row); });
  const Gauge gauge(in, pairs, item, staged.aim);
  sum_evidence(block, in, staged.aim, gauge);
  if (in.residuals) store_residuals(block, in, pairs.frames[item], staged.aim, gauge);
}
