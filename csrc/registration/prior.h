// The prior's term: r^T information r, for the motion r from the pose that it expects.
#include "registration/squares.h"

// It is GS_SHARED, and the whole block fills it. Without a prior, all is zero.
struct PriorTerm {
  Square curvature;  // in twists, as is the gradient
  double gradient[kFreedom], cost;

  GS_FUNCTION void fill(Block block, const Motion& motion) {
    GS_SHARED Square slope;
    const Prior* prior = motion.chart.prior;
    if (!prior) {
      for (Index i : block.threads(0, kFreedom)) gradient[i] = 0;
      if (block.is_leader()) cost = 0;
      return curvature.fill(block, [](int, int) { return 0.0; });
    }
    const auto information = [&](int row, int column) {
      return row < 6 && column < 6 ? prior->information[6 * row + column] : 0;
    };
    double miss[kMostFreedom] = {};
    motion_between(motion.chart.expected, motion.placement(), miss);
    const Sweep sweep = Sweep::inverse_of(Triple::load(miss + 3));
    slope.fill(block, [&](int row, int column) { return sweep.entry(row, column); });
    // The miss rides along as one more column of the slope.
    const auto extended = [&](int row, int column) {
      return column < kFreedom ? slope(row, column) : miss[row];
    };
    for (Index i : block.threads(0, square(kFreedom + 1))) {
      const int row = int(i) / (kFreedom + 1), column = int(i) % (kFreedom + 1);
      const double value = congruent(extended, information, row, column);
      if (row < kFreedom)
        (column < kFreedom ? curvature.at[row][column] : gradient[row]) = value;
      else if (column == kFreedom)
        cost = value;
    }
    block.sync();
  }
};
