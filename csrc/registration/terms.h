// The normal equations of a rigid fit, summed match by match. Parameters: Real, Factor.
#include "registration/factors.h"
#include "registration/sums.h"
#include "solver/losses.h"

// A source point and the target point that it is matched to, each in its own cloud's centred frame.
struct Match {
  Vector3<Real> source, source_normal, target, target_normal;
  Real weight;  // the caller's
  Real trust;   // the factor's
};

// Adds the terms of matches to one thread's sums, at the trial pose.
struct Terms {
  RigidTransform<Real> trial, held;
  Loss<Real> loss, held_loss;
  Real gate, squared_width;
  bool has_held;

  GS_FUNCTION Terms(const Iterate& iterate, const Pairs& pairs, Index item) {
    const StepState& state = iterate.states[item];
    const Frame& frame = pairs.frames[item];
    const Fit *fits = pairs.fits + 2 * item, scales = next_scales(frame, state, fits);
    has_held = state.accepted > 0;
    trial = RigidTransform<Real>::load(iterate.trial + 7 * item);
    held = has_held ? RigidTransform<Real>::load(iterate.point + 7 * item) : trial;
    loss = {int(frame.loss), square(Real(scales.loss_scale))};
    held_loss = {int(frame.loss), has_held ? square(Real(fits[held_slot(state)].loss_scale)) : 1};
    gate = Real(scales.gate), squared_width = square(Real(kWidthPerDeviation * scales.noise));
  }

  // A match of the last accepted pose, measured as it was there.
  GS_FUNCTION void add_comparable(const Match& match, Real (&sums)[kSums]) const {
    Vector3<Real> d = trial(match.source) - match.target;
    if (Factor::kTurn > 0) d = d + (held.rotate(trial.rotate_back(d)) - d) * Factor::kTurn;
    const Information m = Factor::of(held.rotate(match.source_normal), match.target_normal);
    sums[kComparableCost] += match.weight * match.trust * held_loss(m.squared_residual(d)).rho;
  }

  // Works in the source's axes, where a twist (v, w) moves the point p by v + w x p.
  GS_FUNCTION void add(const Match& match, Real (&sums)[kSums]) const {
    const Vector3<Real> d = trial.rotate_back(trial(match.source) - match.target);
    const Information m = Factor::of(match.source_normal, trial.rotate_back(match.target_normal));
    const Real squared = m.squared_residual(d);
    const auto robust = loss(squared);
    const Real trusted = match.weight * match.trust, weight = trusted * robust.slope;
    sums[kCost] += trusted * robust.rho;
    sums[kMatches] += 1, sums[kWeight] += match.weight, sums[kTrustedWeight] += trusted,
        sums[kRobustWeight] += weight;
    sums[kNoiseShare] +=
        trusted * quick_divide(squared, greatest(squared + squared_width, Limits<Real>::smallest));
    sums[kSquaredDistance] += match.weight * dot(d, d);

    const Vector3<Real> lever = match.source - d * Factor::kTurn;
    add_wrench(sums + kGradient, lever, m.times(d) * weight);
    add_curvature(sums, lever, m.column(0) * weight, m.column(1) * weight, m.column(2) * weight);
  }
};
