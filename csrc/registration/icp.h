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

// The link of a point at the trial pose, given the one at the held pose and how far its target now is.
GS_FUNCTION Link renewed(Link link, Real distance, Vector moved, Real motion, const Aim& aim,
                         const Searcher& search) {
  // A point that has moved less than its clearance allows keeps its match without a search. Once the
  // motion is small, searches look a little further in order to earn that.
  link = {link.nearest(), link.clearance - float(motion)};
  const Real radius = least(distance, aim.sight);
  if (!(radius < link.clearance + kSlack * least(aim.pitch, aim.gate))) {
    const Real margin = motion < aim.pitch / 4 ? aim.pitch / 8 : 0;
    NearestWithClearance found{margin, least(square(radius + margin) * Real(1.00001), Limits<Real>::largest)};
    search(Euclidean{{moved.x, moved.y, moved.z}}, found);
    link = {found.nearest, float(quick_sqrt(found.squared_clearance))};
    distance = quick_sqrt(found.squared_nearest);
  }
  if (distance > aim.sight) return {-1, least(link.clearance, float(distance))};
  return distance > aim.gate ? Link::past_gate(link.target, link.clearance) : link;
}

// The searches come first and the sums after, so that a GPU thread never holds the state of both.
GS_KERNEL(128)
void evaluate(Block block, const IcpInput* inputs, Pairs pairs) {
  GS_SHARED Aim aim;
  if (!pairs.aims[block.item].is_running) return;
  block.copy(aim, pairs.aims[block.item]);
  const IcpInput& in = inputs[block.item];
  const Searcher search(in.target.tree);
  const Surfel *sources = in_device_memory(in.source.surfels), *targets = in_device_memory(in.target.surfels);
  // Matched to its twin in the other cloud, on so long a lever, one stray would hold the rotation still.
  const Real stray_distance = Real(kStrayDistanceInRadii * in.source.survey->radius);
  block.sync();
  const HeldLinks held_links(in, aim);
  Link* links = in_device_memory(in.links) + (1 - aim.held_slot) * in.room;
  const auto length = [](Vector v) { return quick_sqrt(dot(v, v)); };
  const auto surfel_of = [&](Index number) {
    return aim.trial.skip ? sampled(int(number), aim.trial.skip) : int(number);
  };

  const auto sum_part = [&](int first, int last, double* totals) {
    Real comparable_cost = 0;
    for (Index number : block.threads(first, last)) {
      const Surfel source = fetch(sources[surfel_of(number)]);
      const Link link = held_links.of(surfel_of(number));
      const Vector moved = aim.trial.pose(source.point);
      const Real motion = aim.has_held ? length(moved - aim.held.pose(source.point)) : aim.pitch;
      Real distance = infinity<Real>();
      if (link.nearest() >= 0) {
        const Match held = match_of(source, fetch(targets[link.nearest()]));
        if (link.target >= 0) comparable_cost += comparable_cost_of(aim, held);
        distance = length(moved - held.target);
      }
      links[number] = length(source.point) <= stray_distance
                          ? renewed(link, distance, moved, motion, aim, search)
                          : Link{-1, 0};
    }
    Real sums[kSums] = {};
    for (Index number : block.threads(first, last))
      if (const int target = links[number].target; target >= 0)
        add_term(aim, match_of(fetch(sources[surfel_of(number)]), fetch(targets[target])), sums);
    sums[kComparableCost] = comparable_cost;
    block.store_sums(sums, totals);
  };
  for_each_part<kSums>(block, in.partials, sample_count(aim.count, aim.trial.skip), sum_part);
}
