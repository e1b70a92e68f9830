// Keeps each source point linked to its nearest target point. Parameters: as in matches.h.
#include "neighbors/span_walk.h"
#include "registration/matches.h"

// The nearest point, and how far away the others are, as far as `margin` beyond it. The order of the offers
// does not matter.
struct NearestWithClearance {
  Real margin, squared_clearance, squared_nearest = infinity<Real>();
  int nearest = -1;

  GS_FUNCTION Real bound() const { return squared_clearance; }
  GS_FUNCTION bool skips(Real, int) const { return false; }
  GS_FUNCTION bool has(int) const { return false; }

  GS_FUNCTION void offer(Real squared, int position) {
    const Real padded = greatest(square(quick_sqrt(squared) + margin), squared);
    squared_clearance = least(squared_clearance, least(padded, greatest(squared, squared_nearest)));
    nearest = (squared < squared_nearest) | ((squared == squared_nearest) & (position < nearest)) ? position
                                                                                                  : nearest;
    squared_nearest = least(squared, squared_nearest);
  }
};

// A match may stay although another point has come nearer, by up to this many pitches. That spares the
// last iterations any search, and keeps a point midway between two others from swapping for ever.
constexpr Real kSlack = Real(1) / 64;

// The points of one evaluation, by their numbers in its sample.
struct Linker {
  const Aim& aim;
  const Surfel *sources, *targets;
  HeldLinks held;
  Link* links;  // at the trial pose
  Real stray_distance;

  GS_FUNCTION Linker(const IcpInput& in, const Aim& aim)
      : aim(aim),
        sources(in_device_memory(in.source.surfels)),
        targets(in_device_memory(in.target.surfels)),
        held(in, aim),
        links(in_device_memory(in.links) + (1 - aim.held_slot) * in.room),
        stray_distance(Real(kStrayDistanceInRadii * in.source.survey->radius)) {}

  GS_FUNCTION int count() const { return sample_count(aim.count, aim.trial.skip); }
  GS_FUNCTION int surfel_of(Index number) const {
    return aim.trial.skip ? sampled(int(number), aim.trial.skip) : int(number);
  }

  // A point, and its link at the held pose.
  struct Former {
    Vector source, target;
    Link link;
  };

  GS_FUNCTION Former former(Index number) const {
    const Link link = held.of(surfel_of(number));
    const Vector target = link.nearest() < 0 ? Vector{} : fetch(targets[link.nearest()]).point;
    return {fetch(sources[surfel_of(number)]).point, target, link};
  }

  // Its link at the trial pose. search(is_needed, metric, collector) is called in any case.
  template <class Search>
  GS_FUNCTION Link renewed(const Former& former, Search search) const {
    const auto length = [](Vector v) { return quick_sqrt(dot(v, v)); };
    const Vector moved = aim.trial.pose(former.source);
    const Real motion = aim.has_held ? length(moved - aim.held.pose(former.source)) : aim.pitch;
    Real distance = former.link.nearest() >= 0 ? length(moved - former.target) : infinity<Real>();

    // A point that has moved less than its clearance allows keeps its match without a search. Once the
    // motion is small, searches look a little further in order to earn that.
    Link link{former.link.nearest(), former.link.clearance - float(motion)};
    const Real radius = least(distance, aim.sight), margin = motion < aim.pitch / 4 ? aim.pitch / 8 : 0;
    // Matched to its twin in the other cloud, on so long a lever, one stray would hold the rotation still.
    const bool is_stray = !(length(former.source) <= stray_distance);
    const bool must_search = !is_stray && !(radius < link.clearance + kSlack * least(aim.pitch, aim.gate));
    NearestWithClearance found{margin, least(square(radius + margin) * Real(1.00001), Limits<Real>::largest)};
    search(must_search, Euclidean{{moved.x, moved.y, moved.z}}, found);
    if (is_stray) return {-1, 0};
    if (must_search) {
      link = {found.nearest, float(quick_sqrt(found.squared_clearance))};
      distance = quick_sqrt(found.squared_nearest);
    }
    if (distance > aim.sight) return {-1, least(link.clearance, float(distance))};
    return distance > aim.gate ? Link::past_gate(link.target, link.clearance) : link;
  }
};
