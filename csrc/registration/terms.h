// The normal equations of a fit, summed match by match. Parameters: Real, Factor, kScaled.
#include "registration/factors.h"
#include "registration/sums.h"

// A source point and the target point that it is matched to, each in its own cloud's centred frame.
template <class T>
struct MatchOf {
  Vector3<T> source, source_normal, target, target_normal;
  T weight;  // the caller's
  T trust;   // the factor's
};
using Match = MatchOf<Real>;

// A match as it stands at one pose, in the target's axes.
template <class T>
struct TermOf {
  Vector3<T> offset, lever;
  Information<T> information;
  T squared;
  typename Loss<T>::Value robust;
  T weight;  // in the normal equations

  template <class AnyStance>
  GS_FUNCTION TermOf(const MatchOf<T>& match, const AnyStance& stance)
      : offset(stance.pose(match.source) - match.target),
        lever(match.target - stance.pose.pivot + offset * (1 - Factor::kTurn)),
        information(Factor::of(stance.pose.rigid.rotate(match.source_normal), match.target_normal)),
        squared(information.squared_residual(offset)),
        robust(stance.loss(squared)),
        weight(match.weight * match.trust * robust.slope) {}

  GS_FUNCTION Wrench<T> gradient(Real factor = 1) const {
    return Wrench<T>::of(lever, information.times(offset) * (weight * factor));
  }

  // What averages one half if the width is that of the noise.
  GS_FUNCTION T noise_share(T squared_width) const {
    return quick_divide(squared, greatest(squared + squared_width, T(Limits<Real>::smallest)));
  }

  // A part of the scene that has moved would inflate the noise, and so widen the loss until that part pulls.
  GS_FUNCTION T noise_weight(T squared_width, bool is_trimmed) const {
    constexpr Real kFarthest = 12;  // widths, which are seven standard deviations
    return is_trimmed
               ? quick_divide(T(1), 1 + square(quick_divide(squared, squared_width * square(kFarthest))))
               : T(1);
  }
};
using Term = TermOf<Real>;

// A match of the last accepted pose at the trial pose, measured as it was before.
template <class AnyAim, class T>
GS_FUNCTION T comparable_cost_of(const AnyAim& aim, const MatchOf<T>& match) {
  const RigidTransform<T>&trial = aim.trial.pose.rigid, &held = aim.held.pose.rigid;
  Vector3<T> d = aim.trial.pose(match.source) - match.target;
  if (Factor::kTurn > 0) {
    d = d + (held.rotate(trial.rotate_back(d)) - d) * Factor::kTurn;
    if (kScaled) d = d * (1 + (aim.held.pose.scale / aim.trial.pose.scale - 1) * Factor::kTurn);
  }
  const Information<T> m = Factor::of(held.rotate(match.source_normal), match.target_normal);
  return match.weight * match.trust * aim.held.loss(m.squared_residual(d)).rho;
}

// All of a match's sums but for its count.
template <class AnyAim, class T>
GS_FUNCTION void add_term(const AnyAim& aim, const MatchOf<T>& match, T (&sums)[kSums]) {
  const TermOf<T> term(match, aim.trial);
  const T trusted = match.weight * match.trust;
  sums[kCost] += trusted * term.robust.rho, sums[kWeight] += match.weight;
  const T noise_weight = trusted * term.noise_weight(aim.squared_width, aim.trims_noise);
  sums[kNoiseWeight] += noise_weight, sums[kRobustWeight] += term.weight;
  sums[kNoiseShare] += noise_weight * term.noise_share(aim.squared_width);
  sums[kSquaredDistance] += match.weight * dot(term.offset, term.offset);

  const auto column = [&](int axis) { return term.information.column(axis) * term.weight; };
  term.gradient().add_to(sums + kGradient);
  add_curvature(sums, term.lever, column(0), column(1), column(2));
}
