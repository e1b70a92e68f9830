// Matches descriptors by voting. Every keypoint of the part is an anchor, whose features go into a table.
// Some keypoints of the scene are probes, each with both signs of its normal. A feature that a probe shares
// with an anchor votes for that anchor, and for the turn about the normal that aligns the two partners.
#include "neighbors/sampling.h"
#include "registration/search/features.h"
#include "registration/search/matches.h"
#include "registration/search/tallies.h"

static_assert(kMatches == 2 * kProbes, "a match for each sign of each probe");

// How much to exaggerate the relief of a nearly flat part, such as terrain, so that it fills the bins.
GS_KERNEL(256)
void measure_relief(Block block, SearchSpace* space) {
  constexpr float kUsualSine = 0.5f, kMostGain = 8;
  const Keypoints& part = space->keypoints[0];
  float sum = 0;
  for (Index i : block.threads(0, part.count))
    sum += 1 - square(dot(part.normals[i], part.normals[scrambled(unsigned(i)) % part.count]));
  const float sine = sqrt(greatest(block.reduce(sum, Sum()) / part.count, 1e-9f));
  if (block.is_leader()) space->relief_gain = clamp(kUsualSine / sine, 1.f, kMostGain);
}

GS_FUNCTION int probe_count(const SearchSpace& space) { return least(space.keypoints[1].count, kProbes); }

GS_FUNCTION Index keypoint_of_probe(const SearchSpace& space, Index probe) {
  return sample_position(probe, kProbes, space.keypoints[1].count);
}

// The first item is the anchors, and the second the probes.
GS_KERNEL(128)
void describe(Block block, SearchSpace* space) {
  GS_SHARED Partners partners;
  const Keypoints& keypoints = space->keypoints[block.item];
  const bool is_probe = block.item == 1;
  for (Index i : block.tiles(is_probe ? probe_count(*space) : keypoints.count)) {
    const Index own = is_probe ? keypoint_of_probe(*space, i) : i;
    const int count = partners.gather(block, keypoints, own);
    for (int side = 0; side <= is_probe; ++side)
      partners.describe(block, count, keypoints.normals[own] * (side ? -1 : 1), *space,
                        is_probe ? space->probes[2 * i + side] : space->anchors[i]);
  }
}

// A key has one slot for each group of anchors, which a random one of their features wins. So rare features
// are all kept, while those of a bare plane neither cost much nor outvote them.
constexpr int kBallots = kAngles * kAnchors;

GS_KERNEL(256)
void fill_slots(Block block, SearchSpace* space) {
  for (Index slot : block.tiles(kSlots)) {
    int* entries = space->slots[slot];
    for (Index key : block.threads(0, kKeys)) entries[key] = kEmpty;
    block.sync();
    for (int anchor = int(slot); anchor < space->keypoints[0].count; anchor += kSlots) {
      const Descriptor& descriptor = space->anchors[anchor];
      for (Index i : block.threads(0, descriptor.count)) {
        const unsigned feature = descriptor.features[i],
                       lot = scrambled(space->seed + anchor * kPartners + unsigned(i)) >> 18;
        keep_least(entries[feature / kAngles], lot * kBallots + feature % kAngles * kAnchors + anchor);
      }
    }
  }
}

GS_KERNEL(128)
void pack_buckets(Block block, SearchSpace* space) {
  block.for_each(kKeys, [&](Index key) {
    int size = 0;
    GS_UNROLL_SOME for (int slot = 0; slot < kSlots; ++slot) {
      const int entry = space->slots[slot][key];
      space->buckets[key][size] = entry & (kBallots - 1);
      size += entry != kEmpty;
    }
    space->bucket_sizes[key] = size;
  });
}

// The rotation from a keypoint's axes to the cloud's.
GS_FUNCTION Quaternion<float> turn_of(const Axes& axes) {
  const Float3 x = axes.first, y = axes.second, z = axes.normal;
  const Quaternion<float> multiples[4] = {{1 + x.x + y.y + z.z, {y.z - z.y, z.x - x.z, x.y - y.x}},
                                          {y.z - z.y, {1 + x.x - y.y - z.z, x.y + y.x, z.x + x.z}},
                                          {z.x - x.z, {x.y + y.x, 1 - x.x + y.y - z.z, y.z + z.y}},
                                          {x.y - y.x, {z.x + x.z, y.z + z.y, 1 - x.x - y.y + z.z}}};
  Quaternion<float> best = multiples[0];
  GS_UNROLL for (int i = 1; i < 4; ++i)
    if (multiples[i].squared_norm() > best.squared_norm()) best = multiples[i];
  const float shrink = inverse_sqrt(best.squared_norm());
  return {best.w * shrink, best.v * shrink};
}

// A partner votes at most once for an anchor, so a byte holds the votes of all its angles.
GS_KERNEL(256)
void vote(Block block, const SearchSpace* space, Matches* matches) {
  GS_SHARED ByteCounters<kBallots> votes;
  const Keypoints &part = space->keypoints[0], &scene = space->keypoints[1];
  const auto votes_for = [&](int anchor, int angle) {
    return votes.counts[angle % kAngles * kAnchors + anchor];
  };
  for (Index probe : block.tiles(kMatches)) {
    if (probe / 2 >= probe_count(*space)) {
      if (block.is_leader()) matches->set(probe, {});
      continue;
    }
    votes.clear(block);
    const Descriptor& descriptor = space->probes[probe];
    for (Index i : block.threads(0, descriptor.count)) {
      const unsigned feature = descriptor.features[i], key = feature / kAngles,
                     back = feature % kAngles * kAnchors;
      const unsigned short* bucket = space->buckets[key];
      const int size = space->bucket_sizes[key];
      GS_UNROLL_FEW for (int j = 0; j < size; ++j) votes.increment((bucket[j] - back) % kBallots);
    }
    block.sync();

    // Rounding spreads a true angle over two bins.
    int best = 0;
    if (space->is_planar) {
      for (Index anchor : block.threads(0, kAnchors))
        best = greatest(best, votes.counts[anchor] * kAnchors + int(anchor));
    } else {
      for (Index anchor : block.threads(0, kAnchors)) {
        unsigned char most = 0;
        GS_UNROLL for (int angle = 0; angle < kAngles; ++angle)
          most = greatest<unsigned char>(most, votes.counts[angle * kAnchors + anchor] +
                                                   votes.counts[(angle + 1) % kAngles * kAnchors + anchor]);
        best = greatest(best, most * kAnchors + int(anchor));
      }
    }
    best = block.reduce(best, Greatest());
    const int anchor = best % kAnchors, count = best / kAnchors;
    if (block.is_leader() && count == 0) matches->set(probe, {});
    if (block.is_leader() && count > 0) {
      float half_angle = 0;
      if (!space->is_planar) {
        int angle = 0;
        while (votes_for(anchor, angle) + votes_for(anchor, angle + 1) < count) ++angle;
        half_angle = -3.14159265f / kAngles * (angle + float(votes_for(anchor, angle + 1)) / count);
      }
      const Index own = keypoint_of_probe(*space, probe / 2);
      const Quaternion<float> from = turn_of(Axes::about(part.normals[anchor])),
                              to = turn_of(Axes::about(scene.normals[own] * (probe % 2 ? -1 : 1))),
                              spin{cos(half_angle), {0, 0, sin(half_angle)}};
      matches->set(probe, {part.points[anchor], scene.points[own],
                           to * spin * Quaternion<float>{from.w, from.v * -1}, float(count)});
    }
    block.sync();
  }
}
