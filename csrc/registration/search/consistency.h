// Finds the groups of matches that agree on a pose. Two wrong matches must agree in six dimensions, which
// few do by chance, so a handful of right ones stand out among thousands.
#include "registration/search/leaders.h"
#include "registration/search/matches.h"
#include "runtime/lane_sums.h"

struct Agreement {
  KeypointMatch own;
  RigidTransform<float> turn;

  GS_FUNCTION explicit Agreement(const KeypointMatch& match)
      : own(match),
        turn(RigidTransform<float>::from(match.weight > 0 ? match.turn : Quaternion<float>{1}, {})) {}

  // A match is off by about a spacing, and its rotation by about a bin of the features.
  GS_FUNCTION bool operator()(const KeypointMatch& other) const {
    constexpr float kLeastCosine = 0.976f;  // of half of 25 degrees
    constexpr float kSlack = 2, kSlackPerLever = 0.25f;
    const Float3 lever = other.from - own.from, miss = turn.rotate(lever) - (other.to - own.to);
    return (fabs(dot(own.turn, other.turn)) > kLeastCosine) &
           (dot(miss, miss) < square(kSlack) + square(kSlackPerLever) * dot(lever, lever));
  }
};

GS_KERNEL(64)
void sum_support(Block block, const Matches* matches, float* support) {
  for (Index i : block.tiles(kMatches)) {
    const Agreement agrees((*matches)[i]);
    float sum = 0;
    if (agrees.own.weight > 0) {
      LaneSums<1> sums;
      sums.add(block, 0, kMatches, [&](int j, float (&terms)[1]) {
        const KeypointMatch other = (*matches)[j];
        terms[0] = agrees(other) ? other.weight : 0;
      });
      GS_SHARED double total;
      sums.store(block, &total);
      sum = float(total);
    }
    if (block.is_leader()) support[i] = sum;
  }
}

// The matches that lead the groups, and then -1. It runs on one block.
GS_KERNEL(512)
void pick_leaders(Block block, const Matches* matches, const float* support, int* leaders) {
  const auto score = [&](Index i) { return support[i]; };
  const int count = take_leaders<kMatches>(block, kHypotheses, score, [&](int group, int i) {
    if (block.is_leader()) leaders[group] = i;
    return [agrees = Agreement((*matches)[i]), matches](Index j) { return agrees((*matches)[j]); };
  });
  for (Index group : block.threads(count, kHypotheses)) leaders[group] = -1;
}

// The mean pose of each group.
GS_KERNEL(128)
void average_groups(Block block, const Matches* matches, const int* leaders, Hypothesis* hypotheses) {
  for (Index group : block.tiles(kHypotheses)) {
    if (leaders[group] < 0) {
      if (block.is_leader()) hypotheses[group] = {};
      continue;
    }
    const Agreement agrees((*matches)[leaders[group]]);
    LaneSums<11> sums;
    sums.add(block, 0, kMatches, [&](int j, float (&terms)[11]) {
      const KeypointMatch other = (*matches)[j];
      const float weight = agrees(other) ? other.weight : 0,
                  signed_weight = dot(agrees.own.turn, other.turn) < 0 ? -weight : weight;
      terms[0] = weight, (other.from * weight).store(terms + 1), (other.to * weight).store(terms + 4);
      terms[7] = other.turn.w * signed_weight, (other.turn.v * signed_weight).store(terms + 8);
    });
    GS_SHARED double totals[11];
    sums.store(block, totals);
    if (!block.is_leader()) continue;
    const auto turn = Quaternion<double>::load(totals + 7);
    const auto from = Vector3<double>::load(totals + 1), to = Vector3<double>::load(totals + 4);
    Hypothesis& hypothesis = hypotheses[group];
    ((to - RigidTransform<double>::from(turn, {}).rotate(from)) * (1 / totals[0])).store(hypothesis.pose);
    turn.store(hypothesis.pose + 3), hypothesis.score = totals[0];
  }
}
