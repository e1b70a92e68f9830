// Finite differences that choose their own steps. No fixed step serves a parameter of size 1e-9, one that
// passes through zero, and a time stamp of 1e9 that acts over a few seconds.
//
// Forward differences serve while a fit is under way, with steps that lift each change clear of rounding.
// Central ones end it. Their second difference shows the step's error, so they can search for a better step.
#include "optimize/probes.h"

struct Differencer : Prober {
  // Plans the points for a new Jacobian.
  GS_FUNCTION void begin(bool is_accepted) const {
    double squares = 0;
    for (Index r = 0; r < d.rows; ++r) squares += square(weight(r) * d.centre_values[r]);
    d.level = sqrt(squares);
    if (is_accepted) d.magnitude = greatest(d.magnitude, d.level);
    restart();
  }

  // Takes in the values at the planned points, and plans more for the columns that need them.
  GS_FUNCTION void take() const {
    bool needs_central = false;
    for (Index i = 0; i < d.unknowns; ++i) {
      Probe& probe = d.probes[i];
      if (!probe.is_pending) continue;
      ++probe.tries;
      probe.is_pending = (d.is_central ? take_central(i) : take_forward(i)) && probe.tries < kMostTries;
      needs_central |= !d.is_central && !d.relative_steps && is_too_wide(i);
      // No step gave a slope: the parameter is on a jump, on a kink or at a stationary point.
      const bool has_no_slope = d.is_central && is_finite(probe.best_flaw) && probe.best_flaw > 0.5;
      if (!probe.is_pending && has_no_slope && !d.relative_steps) store_zeros(i);
    }
    plan();
    // The rounding was estimated from the last Jacobian. If that was far larger, columns were taken for
    // noise.
    const bool was_misled = d.count == 0 && d.terms > kStaleness * (terms() + square(d.level));
    if (!needs_central && !was_misled) return;
    d.is_central |= needs_central;
    for (Index i = 0; i < d.unknowns; ++i) d.probes[i] = {};
    restart();
  }

 private:
  static constexpr int kMostTries = 10;
  static constexpr double kShortestStride = 8, kLongestStride = 1e3, kStaleness = 1e6;
  static constexpr double kWorstError = 1e-4;  // a worse column is still the best guide that there is

  GS_FUNCTION double terms() const {
    double sum = 0;
    for (Index i = 0; i < d.unknowns; ++i) {
      const Probe& probe = d.probes[i];
      sum += square(probe.norm * (probe.range > 0 ? least(probe.range, fabs(d.centre[i])) : d.centre[i]));
    }
    return sum;
  }

  GS_FUNCTION void restart() const {
    d.terms = terms();
    for (Index i = 0; i < d.unknowns; ++i) {
      Probe& probe = d.probes[i];
      probe.tries = probe.side = probe.is_widening = 0;
      const bool knows_step = d.is_central && probe.best_step > 0 && probe.norm > 0;
      probe.step = knows_step ? least(probe.best_step, widest(i)) : suited_step(i);
      if (d.relative_steps && d.centre[i] != 0) probe.step = fabs(d.relative_steps[i] * d.centre[i]);
      probe.is_pending = true, probe.best_flaw = infinity<double>();
    }
    plan();
  }

  // Each of these stores a column, and says whether to try again with the probe's new step.
  GS_FUNCTION bool take_forward(Index i) const {
    Probe& probe = d.probes[i];
    const double *ahead = d.values + d.slots[group(i)] * d.rows, inverse = 1 / probe.offsets[0];
    double *column = d.jacobian + first(i), squares = 0, levels = 0;
    for_each_entry(i, [&](Index k, Index r) {
      squares += square(column[k] = weight(r) * (ahead[r] - d.centre_values[r]) * inverse);
      levels += column[k] != 0 ? square(weight(r) * ahead[r]) : 0;
    });
    if (!is_finite(squares)) {
      probe.norm = 0, probe.side = probe.offsets[0] > 0 ? -1 : 1;
      return probe.tries == 1;
    }
    probe.norm = sqrt(squares), probe.levels = levels;
    probe.error = least(ideal() + noise(i) / (probe.norm * probe.step), kWorstError);
    const double suited = suited_step(i), ratio = suited / probe.step;
    probe.step = suited;
    return !d.relative_steps && (ratio > 100 || ratio < 0.01);
  }

  GS_FUNCTION bool take_central(Index i) const {
    Probe& probe = d.probes[i];
    const double *near = d.values + d.slots[group(i)] * d.rows, *far = near + d.rows;
    const double a = probe.offsets[0], b = probe.offsets[1], inverses[] = {1 / a, 1 / b}, share = b / (b - a);
    double squares = 0, bends = 0, levels = 0, near_squares = 0;
    for_each_entry(i, [&](Index k, Index r) {
      const double to_near = weight(r) * (near[r] - d.centre_values[r]) * inverses[0];
      const double to_far = weight(r) * (far[r] - d.centre_values[r]) * inverses[1];
      d.column[k] = to_far + share * (to_near - to_far);
      squares += square(d.column[k]), bends += square(to_near - to_far), near_squares += square(to_near);
      levels += to_near != 0 || to_far != 0 ? square(weight(r) * d.centre_values[r]) : 0;
    });
    const bool is_straight = sqrt(bends) * probe.step <= kSpare * d.epsilon * sqrt(levels + d.terms);
    if (probe.step > wide(i) && !is_straight && !d.relative_steps)
      return probe.step = wide(i), probe.tries == 1;
    if (!is_finite(bends)) {
      if (probe.tries == 1) for_each_entry(i, [&](Index k, Index) { d.jacobian[first(i) + k] = bends; });
      probe.step /= probe.side ? kLongestStride : 1;
      if (!probe.side) probe.side = (a > 0) == is_finite(near_squares) ? 1 : -1;
      return true;
    }
    probe.levels = levels;
    const double change = sqrt(squares) * probe.step, second = sqrt(bends) * probe.step, rounding = noise(i);
    const double flaw = change > 0 ? greatest(second / 2, rounding) / change : infinity<double>();
    const bool is_better = !is_finite(probe.best_flaw) || flaw < probe.best_flaw / 2,
               is_good = flaw <= 16 * ideal();
    const bool is_noise = second <= kSpare * rounding;
    if (is_better) {
      for_each_entry(i, [&](Index k, Index) { d.jacobian[first(i) + k] = d.column[k]; });
      probe.norm = sqrt(squares), probe.best_step = probe.step, probe.best_flaw = flaw;
      probe.range = is_noise ? infinity<double>() : probe.step / flaw;
      probe.error = least(is_good ? least(rounding, second) / change + square(flaw) : flaw, kWorstError);
      if (change <= rounding) store_zeros(i);
    }
    // A function that is straight so far allows a wider step next time, which rounds less.
    if (is_better && is_good && is_noise) probe.best_step = least(kSpare * probe.step, widest(i));
    return !d.relative_steps && !is_good && search_on(i, is_better, is_noise, second);
  }

  // Curvature calls for a shorter step and noise for a longer one. A function can be noisier than its type
  // shows; then the shorter step is no better, and the search turns.
  GS_FUNCTION bool search_on(Index i, bool is_better, bool is_noise, double second) const {
    Probe& probe = d.probes[i];
    const double stride = clamp(probe.best_flaw / ideal(), kShortestStride, kLongestStride),
                 tried = probe.step;
    if (second > kWidest * d.magnitude && !probe.is_widening) {  // it stepped over a whole feature
      probe.step /= kLongestStride;
    } else if (probe.norm == 0) {
      probe.step = is_noise ? suited_step(i) : tried;  // or else the parameter is at a stationary point
    } else if (!is_better && probe.is_widening) {
      return false;
    } else {
      probe.is_widening |= is_noise || !is_better;
      const double factor = !probe.is_widening      ? 1 / stride
                            : is_noise && is_better ? stride
                                                    : kShortestStride;
      probe.step = least(factor * probe.best_step, widest(i));
    }
    return probe.step < tried || probe.step >= 2 * tried;
  }
};
