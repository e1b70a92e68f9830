// One evaluation of iterative closest points: transform, search, weigh and sum, in one kernel.
// Parameters: Real, Factor; kDimension, which is 3.
#include "neighbors/search.h"
#include "registration/pair.h"
#include "registration/rotation.h"
#include "registration/terms.h"

// A scanner's code for "no return" lies at the same far place in both clouds. Matched to itself, on so
// long a lever, that one point would hold the rotation still.
constexpr double kStrayRadii = 10;

GS_KERNEL(32)
void begin(Block block, const IcpInput* input, Iterate iterate, Pairs pairs, IcpReport* report) {
  if (!block.is_leader()) return;
  const IcpInput& in = *input;
  report->source = summary_of(in.source), report->target = summary_of(in.target);
  const Survey &source = *in.source.survey, &target = *in.target.survey;
  const auto source_centre = Vector3<double>::load(source.centre),
             target_centre = Vector3<double>::load(target.centre);

  // The centre goes where the caller's matrix sends it: far from the origin, even a rounded rotation's
  // difference from the nearest true one would move it by metres.
  RigidTransform<double> start{{}, Vector3<double>::load(in.start_translation)};
  GS_UNROLL for (int row = 0; row < 3; ++row)
    start.rows[row] = Vector3<double>::load(in.start_rotation + 3 * row);
  const Vector3<double> offset = start(source_centre) - target_centre;
  offset.store(iterate.trial);
  BestRotation(in.start_rotation).quaternion.store(iterate.trial + 3);

  Frame frame;
  frame.source_pitch = report->source.pitch, frame.target_pitch = report->target.pitch;
  const double pitch = greatest(frame.source_pitch, frame.target_pitch);
  source_centre.store(frame.source_centre), target_centre.store(frame.target_centre);
  frame.count = in.source.tree.top->count, frame.least_matches = kLeastMatches;
  const double reach = least(source.spread, target.spread) / 2;
  frame.least_gate =
      in.max_distance > 0 ? least(in.max_distance, sqrt(double(Limits<Real>::largest)) / 2) : 2 * pitch;
  const double farthest = source.radius + target.radius + sqrt(dot(offset, offset));
  frame.first_reach =
      in.max_distance > 0 ? least(in.max_distance, farthest) : greatest(reach, frame.least_gate);
  frame.resolution = Limits<Real>::epsilon * greatest(source.radius, target.radius) / 2;
  frame.least_noise = greatest(pitch / 1000, frame.resolution);
  frame.loss = in.loss, frame.loss_scale = in.loss_scale, frame.loss_tuning = in.loss_tuning;
  *pairs.frames = frame;
}

// The nearest point, and how far away the others are, as far as `margin` beyond it.
struct NearestWithClearance {
  Real margin, squared_clearance, squared_nearest = infinity<Real>();
  int nearest = -1;

  GS_FUNCTION Real bound() const { return squared_clearance; }
  GS_FUNCTION bool skips(Real, int) const { return false; }

  GS_FUNCTION void offer(Real squared, int position) {
    const Real padded = square(quick_sqrt(squared) + margin);
    squared_clearance = least(squared_clearance, least(padded, greatest(squared, squared_nearest)));
    nearest = squared < squared_nearest ? position : nearest;
    squared_nearest = least(squared, squared_nearest);
  }
};

// A match may stay although another point has come nearer, by up to this many pitches. That spares the
// last iterations any search, and keeps a point midway between two others from swapping for ever.
constexpr Real kSlack = Real(1) / 64;

// `links` has two halves of `capacity`: for the accepted pose and for the trial.
GS_KERNEL(128)
void evaluate(Block block, const IcpInput* input, Iterate iterate, Pairs pairs, Link* links, Index capacity) {
  const StepState& state = *iterate.states;
  const Index count = pairs.frames->count;
  if (state.stop || block.tiles(partial_count(count)).is_empty()) return;
  const Terms terms(iterate, pairs, 0);
  const Searcher search(input->target.tree);
  const Surfel *sources = in_device_memory(input->source.surfels),
               *targets = in_device_memory(input->target.surfels);
  const Link* held_links = links + held_slot(state) * capacity;
  Link* trial_links = links + trial_slot(state) * capacity;
  const Real pitch = Real(pairs.frames->target_pitch);
  const Real stray_distance = Real(kStrayRadii * input->source.survey->radius);
  const auto length = [](Vector v) { return quick_sqrt(dot(v, v)); };

  sum_in_parts<Real, kSums>(block, pairs, count, [&](Index i, Real(&sums)[kSums]) {
    const Surfel source = fetch(sources[i]);
    if (!(length(source.point) <= stray_distance)) return void(trial_links[i] = {-1, 0});
    const auto match = [&](int position) {
      const Surfel target = fetch(targets[position]);
      return Match{source.point,
                   source.normal,
                   target.point,
                   target.normal,
                   source.weight * target.weight,
                   Factor::trust(source.flatness, target.flatness)};
    };
    const Vector moved = terms.trial(source.point);
    const Real motion = terms.has_held ? length(moved - terms.held(source.point)) : pitch;
    Link link = terms.has_held ? held_links[i] : Link{-1, 0};
    Real distance = infinity<Real>();
    if (link.target >= 0) {
      const Match held = match(link.target);
      terms.add_comparable(held, sums);
      distance = length(moved - held.target);
    }

    // A point that has moved less than its clearance allows keeps its match without a search. Once the
    // motion is small, searches look a little further in order to earn that.
    link.clearance -= float(motion);
    const Real radius = least(distance, terms.gate);
    if (!(radius < link.clearance + kSlack * least(pitch, terms.gate))) {
      const Real margin = motion < pitch / 4 ? pitch / 8 : 0;
      NearestWithClearance found{margin,
                                 least(square(radius + margin) * Real(1.00001), Limits<Real>::largest)};
      search(Euclidean{{moved.x, moved.y, moved.z}}, found);
      link = {found.nearest, float(quick_sqrt(found.squared_clearance))};
      distance = quick_sqrt(found.squared_nearest);
    }
    if (distance > terms.gate) link = {-1, least(link.clearance, float(distance))};
    trial_links[i] = link;
    if (link.target >= 0) terms.add(match(link.target), sums);
  });
}
