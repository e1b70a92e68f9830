// Sets the scales of one registration from its two surfaces. Parameters: Real, kScaled; kDimension, which
// is 3.
#include "registration/pair.h"
#include "registration/staging.h"

constexpr double kAmpleMatches = 5e4;  // a step that gains 1e-5 of their cost is 0.7 standard deviations
constexpr int kMostSkip =
    5;  // of a solve that goes on to all points: beyond it the sample costs nothing anyway

GS_RECORD BothSummaries {
  SurfaceSummary source;
  SurfaceSummary target;
};

GS_FUNCTION void set_scales(Frame& frame, const IcpInput& in, const Placement& first) {
  const Survey &source = *in.source.survey, &target = *in.target.survey;
  const double scale = first.scale, pitch = greatest(frame.source_pitch * scale, frame.target_pitch);
  const double farthest = source.radius * scale + target.radius + length_of(Triple::load(first.pivot));
  const bool has_gate = in.max_distance > 0;
  frame.grain = grain_of(in.source, in.target, scale);
  // Where little is shared, the points just past the target's edge would pull a pose several degrees away.
  // A search's poses are often of that kind, and need no wide basin.
  const double resting_gate = in.reach > 0 ? pitch : 2 * pitch;
  frame.least_gate =
      has_gate ? least(in.max_distance, sqrt(double(Limits<Real>::largest)) / 2) : resting_gate;
  frame.least_sight = has_gate ? 0 : 2 * pitch;
  frame.widest_rest = has_gate ? least(in.max_distance, farthest)
                               : greatest(least(source.spread * scale, target.spread) / 2, frame.least_gate);
  frame.first_reach = in.reach > 0 ? least(greatest(in.reach, 2 * pitch), farthest) : frame.widest_rest;
  frame.resolution = Limits<Real>::epsilon * greatest(source.radius * scale, target.radius) / 2;
  frame.least_noise = greatest(pitch / 1000, frame.resolution);
}

GS_FUNCTION void set_out(StagedSolve& solve, const IcpInput& in, const SurfaceSummary& source,
                         const SurfaceSummary& target) {
  Frame& frame = solve.frame;
  Chart& chart = frame.chart;
  GS_UNROLL for (int axis = 0; axis < 3; ++axis) {
    chart.source_centre[axis] = source.survey.centre[axis];
    chart.target_centre[axis] = target.survey.centre[axis];
    chart.centroid[axis] = source.centroid[axis] - source.survey.centre[axis];
  }
  constrain(chart, in.constraints);
  const Placement first = in.reach > 0 ? placement_of(chart, in.guess) : chart.start;
  unknowns_near(chart, first, solve.trial);

  frame.partials = in.partials, frame.count = source.count, frame.least_matches = kLeastMatches;
  frame.spread = source.survey.spread, frame.source_pitch = source.pitch, frame.target_pitch = target.pitch;
  frame.loss = in.loss, frame.settled = in.settled, frame.only_samples = in.only_samples;
  frame.is_staged = !in.only_samples, frame.ample_matches = kAmpleMatches;
  frame.most_steps = in.most_steps, frame.most_travel = in.most_travel;
  const int skip = Witnesses(int(source.count)).skip;  // so many points give a pose to a tenth of the noise
  frame.first_skip = in.only_samples ? skip : least(skip, kMostSkip);
  set_scales(frame, in, first);
}

// `summaries` gets those of the first item's source and target.
GS_KERNEL(32)
void begin(Block block, const IcpInput* inputs, Iterate iterate, Pairs pairs, Report* reports,
           BothSummaries* summaries) {
  GS_SHARED StagedSolve solve;
  GS_SHARED IcpInput in;
  GS_SHARED BothSummaries both;
  block.stage(in, inputs[block.item]), solve.load(block, iterate, pairs);
  const bool is_idle = !in.source.surfels;
  for (Index side : block.threads(0, is_idle ? 0 : 2))
    (side ? both.target : both.source) = summary_of(side ? in.target : in.source);
  block.sync();
  if (block.is_leader()) {
    solve.state = {is_idle ? kStopped : kRunning};
    reports[block.item].outcome.stop = solve.state.stop;
    if (!is_idle) set_out(solve, in, both.source, both.target);
  }
  take_aim(solve.alone(block), solve.as_iterate(), solve.as_pairs(pairs, block.item));
  solve.store(block, iterate, pairs);
  block.copy(pairs.frames[block.item], solve.frame);
  if (block.item == 0) block.copy(*summaries, both);
}
