// The normal equations of a fit, summed match by match. Parameters: Real, Factor, kScaled.
#include "registration/factors.h"
#include "registration/sums.h"

// A source point and the target point that it is matched to, each in its own cloud's centred frame.
struct Match {
  Vector3<Real> source, source_normal, target, target_normal;
  Real weight;  // the caller's
  Real trust;   // the factor's
};

// A match as it stands at one pose, in the target's axes.
struct Term {
  Vector3<Real> offset, lever;
  Information information;
  Real squared;
  Loss<Real>::Value robust;
  Real weight;  // in the normal equations

  GS_FUNCTION Term(const Match& match, const Stance& stance)
      : offset(stance.pose(match.source) - match.target),
        lever(match.target - stance.pose.pivot + offset * (1 - Factor::kTurn)),
        information(Factor::of(stance.pose.rigid.rotate(match.source_normal), match.target_normal)),
        squared(information.squared_residual(offset)),
        robust(stance.loss(squared)),
        weight(match.weight * match.trust * robust.slope) {}

  GS_FUNCTION Wrench<Real> gradient() const {
    return Wrench<Real>::of(lever, information.times(offset) * weight);
  }
};

// A match of the last accepted pose at the trial pose, measured as it was before.
GS_FUNCTION void add_comparable(const Aim& aim, const Match& match, Real (&sums)[kSums]) {
  const RigidTransform<Real>&trial = aim.trial.pose.rigid, &held = aim.held.pose.rigid;
  Vector3<Real> d = aim.trial.pose(match.source) - match.target;
  if (Factor::kTurn > 0) {
    d = d + (held.rotate(trial.rotate_back(d)) - d) * Factor::kTurn;
    if (kScaled) d = d * (1 + (aim.held.pose.scale / aim.trial.pose.scale - 1) * Factor::kTurn);
  }
  const Information m = Factor::of(held.rotate(match.source_normal), match.target_normal);
  sums[kComparableCost] += match.weight * match.trust * aim.held.loss(m.squared_residual(d)).rho;
}

GS_FUNCTION void add_term(const Aim& aim, const Match& match, Real (&sums)[kSums]) {
  const Term term(match, aim.trial);
  const Real trusted = match.weight * match.trust;
  sums[kCost] += trusted * term.robust.rho;
  sums[kMatches] += 1, sums[kWeight] += match.weight;
  sums[kTrustedWeight] += trusted, sums[kRobustWeight] += term.weight;
  sums[kNoiseShare] += trusted * quick_divide(term.squared, greatest(term.squared + aim.squared_width,
                                                                     Limits<Real>::smallest));
  sums[kSquaredDistance] += match.weight * dot(term.offset, term.offset);

  const auto column = [&](int axis) { return term.information.column(axis) * term.weight; };
  term.gradient().add_to(sums + kGradient);
  add_curvature(sums, term.lever, column(0), column(1), column(2));
}
