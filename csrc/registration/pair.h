// What the kernels that register one surface to another share.
#include "registration/report.h"
#include "registration/witnesses.h"

// What the search found for one source point.
struct alignas(8) Link {
  int target;       // its nearest target surfel, if that is within the gate; otherwise negative
  float clearance;  // no other is nearer than this

  GS_FUNCTION static Link past_gate(int nearest, float clearance) { return {-2 - nearest, clearance}; }

  // Also if it is past the gate; -1 if none is in sight.
  GS_FUNCTION int nearest() const { return target < 0 ? -2 - target : target; }
};

// One solve. An item of a batch whose source has no surfels is idle.
GS_RECORD IcpInput {
  Surface source;
  Surface target;
  Rows rows;  // the source's
  Constraints constraints;
  GivenPose guess;      // where to begin, if `reach` is given; otherwise that is the start
  double reach;         // how far off the guess may be
  double max_distance;  // 0: from the data
  LossSettings loss;
  double settled;  // these four are as in Frame
  Index only_samples;
  Index most_steps;
  double most_travel;
  Link* links;  // two halves of `room`: for the accepted pose and for the trial
  Index room;
  double* partials;
  float* residuals;  // one for each row, or null
};

// An item's input and aim, in GS_SHARED memory.
struct StagedAim {
  Aim aim;
  IcpInput in;

  // Whether the item is still running.
  GS_FUNCTION bool load(Block block, const IcpInput* inputs, const Pairs& pairs) {
    block.stage(aim, pairs.aims[block.item]), block.stage(in, inputs[block.item]);
    return block.await_staged(), aim.is_running;
  }
};

constexpr int kLeastMatches = 6;  // one for each degree of freedom

// The links of the last accepted pose.
struct HeldLinks {
  const Link* links;
  int count, skip;

  GS_FUNCTION HeldLinks(const IcpInput& in, const Aim& aim)
      : links(in_device_memory(in.links) + aim.held_slot * in.room),
        count(aim.has_held ? sample_count(aim.count, aim.held.skip) : 0),
        skip(aim.has_held ? aim.held.skip : 0) {}

  GS_FUNCTION Link of(int surfel) const {
    const int number = surfel >> skip;
    return number < count && (skip == 0 || sampled(number, skip) == surfel) ? links[number] : Link{-1, 0};
  }
};
