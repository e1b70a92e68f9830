// What the host reads of a finished fit.
#include "registration/aiming.h"

GS_RECORD Report {
  Outcome outcome;  // its `stop` is kRunning until the rest is written
  double covariance[49];
  double overlap;
  Index is_doubtful;  // the status is not final: the host must look at the Firmness
};

// How firmly the matches hold each twist. It is weak where the first form is negative.
GS_RECORD Firmness {
  double surplus[49];
  double resistance[49];  // positive definite; the first is a share of it
  double lever;           // the length that a radian is worth
  double motion[7];       // from the start
  double miss[7];         // from the pose that the prior expects
};

// Whether the item has stopped since its report was last looked at.
GS_FUNCTION bool awaits_report(const Iterate& iterate, const Report* reports, Index item) {
  return iterate.states[item].stop && !reports[item].outcome.stop;
}

// Starts the report of an item that has stopped. True if there is a pose to judge. The whole block calls
// this.
GS_FUNCTION bool open_report(Block block, const Iterate& iterate, const Pairs& pairs, Report* reports,
                             bool is_doubtful) {
  const bool is_due = awaits_report(iterate, reports, block.item);
  block.sync();
  if (is_due && block.is_leader())
    reports[block.item] = {outcome_of(iterate, pairs, block.item), {}, 0, is_doubtful};
  block.sync();
  return is_due && has_pose(iterate.states[block.item].stop);
}

// A row's residual carries one more fact in its sign bit.
GS_FUNCTION float signed_residual(float distance, bool is_inlier) {
  return float_of(int(unsigned(bits_of(distance)) & 0x7fffffffu | unsigned(!is_inlier) << 31));
}

GS_FUNCTION float residual_of_dropped_row() { return signed_residual(float_of(0x7fc00000), false); }
