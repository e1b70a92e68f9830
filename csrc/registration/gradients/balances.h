// What one match adds to the sums that fix a solve's result, with its slopes. Parameters: as in matches.h.
#include "registration/gradients/dual.h"
#include "registration/gradients/ends.h"

// The sums begin with the wrench. The directions begin with the twist, and end with the noise's logarithm.
constexpr int kNoise = 7, kTotalRobustWeight = 8, kBalances = 9;
static_assert(kNoise == kMostFreedom && kNoise + 1 == kDirections);

// The loss scale at which the schedule ends, once the pose has stopped.
GS_FUNCTION double resting_scale(const Frame& frame, double noise) {
  StepState state{};
  Fit fits[2] = {};
  state.accepted = 1, fits[held_slot(state)].noise = noise;
  return next_scales(frame, state, StepRules{}, fits).loss_scale;
}

GS_FUNCTION bool scale_follows_noise(const Rest& rest) {
  return rest.frame.loss.kind != kLinear &&
         resting_scale(rest.frame, rest.fit.noise * (1 + 1e-9)) > resting_scale(rest.frame, rest.fit.noise);
}

// It is GS_SHARED. With a `rate` of 1 it varies along the directions, and with 0 it is constant.
struct DualStance {
  Similarity<Dual> pose;
  Loss<Dual> loss;
  Dual squared_width;
  bool trims_noise;

  GS_FUNCTION void fill(Block block, const Rest& rest, Real rate) {
    if (block.is_leader()) {
      const Chart chart = chart_of(rest);
      const Placement placed = Motion(chart, rest.unknowns).placement();
      const Quaternion<Dual> turn{1, varying({}, 3, rate / 2)};
      pose.rigid =
          RigidTransform<Dual>::from(turn * Quaternion<Dual>::load(placed.rotation), Vector3<Dual>{});
      pose.scale = Dual(1, 6, kScaled * rate) * Real(placed.scale);
      pose.pivot = varying(Vector::load(placed.pivot), 0, rate);
      pose.rigid.translation = pose.pivot - pose(Vector3<Dual>::load(chart.centroid));

      const Dual scale =
          Dual(1, kNoise, rate * scale_follows_noise(rest)) * Real(resting_scale(rest.frame, rest.fit.noise));
      loss = {int(rest.frame.loss.kind), square(scale)};
      trims_noise = rest.frame.is_staged;
      squared_width = square(Dual(1, kNoise, rate) * Real(kWidthPerDeviation * rest.fit.noise));
    }
    block.sync();
  }
};

struct DualSurfel {
  Vector3<Dual> point;
  Dual weight;
  Vector3<Dual> normal;
  Dual flatness;

  GS_FUNCTION DualSurfel(const Surfel& at, Real rate)
      : point(varying(at.point, 0, rate)),
        weight(at.weight, 3, rate),
        normal(varying(at.normal, 4, rate)),
        flatness(at.flatness, 7, rate) {}
};

// Calls add(sum, term) for each of the sums. The rates say which end varies.
template <class Add>
GS_FUNCTION void balance(const Ends& ends, Real source_rate, Real target_rate, const DualStance& stance,
                         Add add) {
  const MatchOf<Dual> match =
      match_of(DualSurfel(ends.source, source_rate), DualSurfel(ends.target, target_rate));
  const TermOf<Dual> term(match, stance);
  const Wrench<Dual> wrench = term.gradient();
  GS_UNROLL for (int i = 0; i < kFreedom; ++i)
    add(i, wrench.values[i]);
  add(kNoise, match.weight * match.trust * term.noise_weight(stance.squared_width, stance.trims_noise) *
                  (term.noise_share(stance.squared_width) - Real(0.5)));
  add(kTotalRobustWeight, term.weight);
}
