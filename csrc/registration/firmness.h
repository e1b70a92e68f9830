// Whether the matches hold every motion that is free. The whole block calls these functions.
#include "registration/report.h"
#include "registration/squares.h"

// Tells the leader whether a form in the twist is positive for every free motion.
template <class Form>
GS_FUNCTION bool holds_all(Block block, const Freedom& freedom, Form form) {
  GS_SHARED Square of_twists, of_unknowns;
  of_twists.fill(block, form);
  of_unknowns.fill(block, [&](int row, int column) { return freedom.restricted(of_twists, row, column); });
  return block.is_leader() && Root<double, kFreedom>::of(of_unknowns).is_definite();
}

template <class Surplus, class Resistance>
GS_FUNCTION void store_firmness(Block block, const Motion& motion, Surplus surplus, Resistance resistance,
                                double lever, Firmness& firmness) {
  for (Index i : block.threads(0, square(kMostFreedom))) {
    const int row = int(i) / kMostFreedom, column = int(i) % kMostFreedom;
    const bool is_used = row < kFreedom && column < kFreedom;
    firmness.surplus[i] = is_used ? surplus(row, column) : 0,
    firmness.resistance[i] = is_used ? resistance(row, column) : 0;
  }
  if (!block.is_leader()) return;
  firmness.lever = lever;
  for (int i = 0; i < kMostFreedom; ++i) firmness.motion[i] = motion.values[i], firmness.miss[i] = 0;
  if (motion.chart.prior) motion_between(motion.chart.expected, motion.placement(), firmness.miss);
}
