// One evaluation of iterative closest points: transform, search, weigh and sum, in one kernel.
// Parameters: Real, Factor, kScaled; kDimension, which is 3.
#include "neighbors/search.h"
#include "registration/matches.h"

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

GS_KERNEL(128)
void evaluate(Block block, const IcpInput* inputs, Pairs pairs) {
  if (!pairs.aims[block.item].is_running) return;
  const Aim aim = fetch(pairs.aims[block.item]);
  const int count = sample_count(aim.count, aim.trial.skip);
  if (block.tiles(partial_count(count)).is_empty()) return;
  const IcpInput& in = inputs[block.item];
  const Searcher search(in.target.tree);
  const Surfel *sources = in_device_memory(in.source.surfels), *targets = in_device_memory(in.target.surfels);
  const HeldLinks held_links(in, aim);
  Link* trial_links = in_device_memory(in.links) + (1 - aim.held_slot) * in.room;
  const Real pitch = aim.pitch;
  // Matched to its twin in the other cloud, on so long a lever, one stray would hold the rotation still.
  const Real stray_distance = Real(kStrayDistanceInRadii * in.source.survey->radius);
  const auto length = [](Vector v) { return quick_sqrt(dot(v, v)); };

  sum_in_parts<Real, kSums>(block, in.partials, count, [&](int number, Real(&sums)[kSums]) {
    const int i = aim.trial.skip ? sampled(number, aim.trial.skip) : number;
    const Surfel source = fetch(sources[i]);
    if (!(length(source.point) <= stray_distance)) return void(trial_links[number] = {-1, 0});
    const Vector moved = aim.trial.pose(source.point);
    const Real motion = aim.has_held ? length(moved - aim.held.pose(source.point)) : pitch;
    Link link = held_links.of(i);
    Real distance = infinity<Real>();
    if (link.target >= 0) {
      const Match held = match_of(source, fetch(targets[link.target]));
      add_comparable(aim, held, sums);
      distance = length(moved - held.target);
    }

    // A point that has moved less than its clearance allows keeps its match without a search. Once the
    // motion is small, searches look a little further in order to earn that.
    link.clearance -= float(motion);
    const Real radius = least(distance, aim.gate);
    if (!(radius < link.clearance + kSlack * least(pitch, aim.gate))) {
      const Real margin = motion < pitch / 4 ? pitch / 8 : 0;
      NearestWithClearance found{margin,
                                 least(square(radius + margin) * Real(1.00001), Limits<Real>::largest)};
      search(Euclidean{{moved.x, moved.y, moved.z}}, found);
      link = {found.nearest, float(quick_sqrt(found.squared_clearance))};
      distance = quick_sqrt(found.squared_nearest);
    }
    if (distance > aim.gate) link = {-1, least(link.clearance, float(distance))};
    trial_links[number] = link;
    if (link.target >= 0) add_term(aim, match_of(source, fetch(targets[link.target])), sums);
  });
}
