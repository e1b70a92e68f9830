// Whether the matches hold every motion that is free. The whole block calls these functions.
#include "registration/report.h"
#include "registration/squares.h"

// A bit for each of some forms in the twist, form(which, row, column), that is positive for every free
// motion.
template <int Forms, class Form>
GS_FUNCTION unsigned which_hold_all(Block block, const Freedom& freedom, Form form) {
  GS_SHARED Square of_twists[Forms], of_unknowns[Forms];
  GS_SHARED bool holds[Forms];
  const auto fill = [&](Square* squares, auto entry) {
    for (Index i : block.threads(0, Forms * square(kFreedom))) {
      const int which = int(i) / square(kFreedom), row = int(i) / kFreedom % kFreedom,
                column = int(i) % kFreedom;
      squares[which].at[row][column] = entry(which, row, column);
    }
    block.sync();
  };
  fill(of_twists, form);
  fill(of_unknowns,
       [&](int which, int row, int column) { return freedom.restricted(of_twists[which], row, column); });
  for (Index which : block.threads(0, Forms))
    holds[which] = Root<double, kFreedom>::of(of_unknowns[which]).is_definite();
  block.sync();
  unsigned bits = 0;
  for (int which = 0; which < Forms; ++which) bits |= holds[which] << which;
  return bits;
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
