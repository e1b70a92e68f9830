// Matches between keypoints. Each comes with a rotation, and so is a whole pose.
#include "registration/search/space.h"

constexpr int kMatches = 2048, kMatchColumns = 11, kHypotheses = 256;

GS_FUNCTION float dot(Quaternion<float> a, Quaternion<float> b) { return a.w * b.w + dot(a.v, b.v); }

struct KeypointMatch {
  Float3 from, to;
  Quaternion<float> turn;
  float weight;  // 0 if there is no match
};

struct Matches {
  Columns<kMatches> from, to;
  float turn_w[kMatches];
  Columns<kMatches> turn_v;
  float weights[kMatches];

  GS_FUNCTION KeypointMatch operator[](Index i) const {
    return {from[i], to[i], {turn_w[i], turn_v[i]}, weights[i]};
  }

  GS_FUNCTION void set(Index i, const KeypointMatch& match) {
    from.set(i, match.from), to.set(i, match.to), weights[i] = match.weight;
    turn_w[i] = match.turn.w, turn_v.set(i, match.turn.v);
  }
};
static_assert(sizeof(Matches) == kMatchColumns * kMatches * sizeof(float), "Python allocates these");

GS_RECORD Hypothesis {
  double pose[7];  // x y z qw qx qy qz
  double score;    // 0 if there is no hypothesis
};
