// Copies finished solves out of their workspace. Parameters: Real and kScaled, which may be any.
#include "registration/sums.h"

// The state in which a solve came to rest. It may be moved, so its chart's pointers are only flags.
GS_RECORD Rest {
  Frame frame;
  Fit fit;
  double unknowns[7];
  Index slot;  // of the final links
  Prior prior;
  Subspace subspace;
};

GS_FUNCTION Chart chart_of(const Rest& rest) {
  Chart chart = rest.frame.chart;
  chart.prior = chart.prior ? &rest.prior : nullptr;
  chart.subspace = chart.subspace ? &rest.subspace : nullptr;
  return chart;
}

GS_KERNEL(32)
void keep_rests(Block block, Iterate iterate, Pairs pairs, Index count, Rest* rests) {
  block.for_each(count, [&](Index item) {
    const StepState& state = iterate.states[item];
    if (!state.accepted) return;
    Rest& rest = rests[item];
    rest.frame = pairs.frames[item], rest.slot = held_slot(state),
    rest.fit = pairs.fits[2 * item + rest.slot];
    for (int i = 0; i < iterate.tangent_size; ++i)
      rest.unknowns[i] = iterate.point[iterate.tangent_size * item + i];
    if (rest.frame.chart.prior) rest.prior = *rest.frame.chart.prior;
    if (rest.frame.chart.subspace) rest.subspace = *rest.frame.chart.subspace;
  });
}
