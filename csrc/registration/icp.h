// One evaluation of iterative closest points: transform, search, weigh and sum.
// Parameters: Real, Factor, kScaled; kDimension, which is 3.
#include "registration/abreast.h"
#include "registration/links.h"

GS_FUNCTION bool links_by_warps(const IcpInput& in, const Pairs& pairs, const Linker& points) {
  return suits_warps(pairs.linking_threads, points.count(), in.target.tree.top->count);
}

// Does the searches of `evaluate` beforehand, where the GPU has threads to spare. The links are the same.
GS_KERNEL(128)
void link_by_warps(Block block, const IcpInput* inputs, Pairs pairs) {
#ifdef __CUDA_ARCH__
  GS_SHARED StagedAim staged;
  if (!staged.load(block, inputs, pairs)) return;
  if (block.index * block.warps() >= sample_count(staged.aim.count, staged.aim.trial.skip)) return;
  const Linker points(staged.in, staged.aim);
  const SpanSearcher together(staged.in.target.tree);
  if (!links_by_warps(staged.in, pairs, points)) return;
  deal_to_warps(block, points.count(), [&](int number, bool exists) {
    const Link link = points.renewed(points.former(number), [&](bool is_needed, Euclidean query, auto& own) {
      in_turn(exists && is_needed, [&](int lane) {
        NearestWithClearance found{Warp::from_lane(own.margin, lane),
                                   Warp::from_lane(own.squared_clearance, lane)};
        together(Warp::from_lane(query, lane), found);
        if (lane == Warp::lane()) own = found;
      });
    });
    if (exists) points.links[number] = link;
  });
#endif
}

// The searches come first and the sums after, so that a GPU thread never holds the state of both.
GS_KERNEL(128)
void evaluate(Block block, const IcpInput* inputs, Pairs pairs) {
  GS_SHARED StagedAim staged;
  if (!staged.load(block, inputs, pairs)) return;
  const Aim& aim = staged.aim;
  const Linker points(staged.in, aim);
  const Searcher search(staged.in.target.tree);
  const bool are_linked = links_by_warps(staged.in, pairs, points);

  AimAbreast abreast(aim);
  const auto source_of = [&](Index number) -> const Surfel& {
    return points.sources[points.surfel_of(number)];
  };
  const auto held_target = [&](Index number) { return points.held.of(points.surfel_of(number)).target; };
  const auto new_target = [&](Index number) { return points.links[number].target; };

  const auto sum_part = [&](int first, int last, double* totals) {
    for (Index number : block.threads(first, are_linked ? first : last))
      points.links[number] =
          points.renewed(points.former(number), [&](bool is_needed, Euclidean query, auto& found) {
            if (is_needed) search_alone(search, query, found);
          });
    Abreast comparable_cost = 0, sums[kSums] = {};
    for_each_match(block, first, last, source_of, held_target, points.targets,
                   [&](const MatchOf<Abreast>& match, Abreast) {
                     comparable_cost += comparable_cost_of(abreast, match);
                   });
    for_each_match(block, first, last, source_of, new_target, points.targets,
                   [&](const MatchOf<Abreast>& match, Abreast count) {
                     add_term(abreast, match, sums), sums[kMatches] += count;
                   });
    sums[kComparableCost] = comparable_cost;
    Real own[kSums];
    GS_UNROLL for (int i = 0; i < kSums; ++i)
      own[i] = total_of(sums[i]);
    block.store_sums(own, totals);
  };
  for_each_part<kSums>(block, staged.in.partials, points.count(), sum_part);
}
