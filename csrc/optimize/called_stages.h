// What a called fit does with the values and the Jacobian that Python has brought.
#define EACH
#include "optimize/called_state.h"
#include "optimize/descent.h"
#include "optimize/triangle.h"

// The model that Python holds.
struct Outside {
  const Called& fit;

  GS_FUNCTION double squared_norm(int i) const { return fit.summary[i]; }
  GS_FUNCTION double gradient(int i) const { return fit.summary[fit.vectors.n + i]; }
  GS_FUNCTION double curvature(const double*) const { return fit.curvature; }
};

// A compensated sum, so that the cost of many rows still resolves small steps.
struct Tally {
  double sum = 0, lost = 0;

  GS_FUNCTION void add(double term) {
    const double total = sum + term;
    lost += (sum - total) + term, sum = total;
  }
};

struct Stages {
  using Direct = Triangle<kMostDirect>;
  static_assert(sizeof(Direct) <= 8 * kTriangleWords);

  Called& fit;
  Differences& differences = fit.differences;
  StepState& state = fit.progress.state;
  const Index n = fit.vectors.n, m = fit.vectors.count;
  const Descent descent{fit.vectors, fit.progress,        fit.rules,
                        fit.box,     differences.epsilon, fit.rules.steps.max_iterations};

  // Forward differences cannot resolve smaller gains.
  GS_FUNCTION double least_tolerance() const { return fit.is_rough ? 1e-11 : 0; }

  GS_FUNCTION Direct& fresh() const { return *(Direct*)fit.triangles; }
  GS_FUNCTION Direct& kept() const { return *(Direct*)(fit.triangles + kTriangleWords); }

  GS_FUNCTION void weigh(double boldness) const {
    const Loss<double> loss{int(fit.rules.loss), fit.rules.squared_scale};
    constexpr int kLanes = 8, kRows = 16 * kLanes;
    const double *values = differences.centre_values, *observed = fit.observed,
                 *weights = differences.weights;
    double *residuals = fit.residuals, *scales = fit.row_scales, *sides = fit.sides;
    Tally tallies[kLanes], total;
    for (Index first = 0; first < m; first += kRows) {
      const Index last = least<Index>(first + kRows, m);
      double costs[kRows];
      const auto store = [&](Index r, Weighted<double> row) {
        scales[r] = row.scale, sides[r] = row.side,
        costs[r - first] = row.rho + (residuals[r] - residuals[r]);
      };
      for (Index r = first; r < last; ++r) residuals[r] = observed ? values[r] - observed[r] : values[r];
      for (Index r = first; r < last * bool(weights); ++r) residuals[r] *= weights[r];
      if (fit.losses)
        for (Index r = first; r < last; ++r)
          store(r, Weighted<double>::of(residuals[r], fit.losses[r], fit.losses[m + r], fit.losses[2 * m + r],
                                        boldness));
      else if (loss.kind != kLinear)
        for (Index r = first; r < last; ++r) store(r, Weighted<double>::of(residuals[r], loss, boldness));
      else
        GS_INDEPENDENT for (Index r = first; r < last; ++r) store(r, {square(residuals[r]), 1, residuals[r]});
      for (Index at = 0; at < last - first; at += kLanes)
        GS_INDEPENDENT for (int lane = 0; lane < kLanes; ++lane) tallies[lane].add(
            at + lane < last - first ? costs[at + lane] : 0);
    }
    for (const Tally& tally : tallies) total.add(tally.sum), total.lost += tally.lost;
    fit.trial_cost = (total.sum + total.lost) / 2;
  }

  GS_FUNCTION void factorise() const {
    constexpr int kRows = 128;
    constexpr double kLeastError = 4 * Limits<double>::epsilon;
    double rows[kMostDirect + 1][kRows];
    Direct& triangle = fresh();
    triangle.clear(n, fit.has_differences ? kLeastError : 4 * differences.epsilon);
    for (Index first = 0; first < m; first += kRows) {
      const int count = least<Index>(kRows, m - first);
      for (Index c = 0; c < n; ++c)
        for (int r = 0; r < count; ++r)
          rows[c][r] = fit.row_scales[first + r] * differences.jacobian[c * m + first + r];
      for (int r = 0; r < count; ++r) rows[n][r] = fit.sides[first + r];
      triangle.absorb(rows, count);
    }
    if (fit.has_differences)
      for (Index i = 0; i < n; ++i) triangle.errors[i] += differences.probes[i].error;
  }

  template <class Model>
  GS_FUNCTION void settle(const Model& model) const {
    fit.is_accepted = fit.wants_jacobian ? descent.settle(model, fit.trial_cost, least_tolerance())
                                         : descent.settle(fit.trial_cost, least_tolerance());
    for (Index r = 0; r < m * fit.is_accepted; ++r) fit.kept_values[r] = differences.centre_values[r];
  }

  // Each step tests the Jacobian that gave it, unless it is so short that rounding would decide.
  GS_FUNCTION void test_jacobian() const {
    constexpr double kClearOfRounding = 1e6;
    double* misses = differences.column;
    for (Index r = 0; r < m; ++r) misses[r] = differences.centre_values[r] - fit.kept_values[r];
    for (Index r = 0; r < m * bool(differences.weights); ++r) misses[r] *= differences.weights[r];
    const double change = Direct::dot(misses, misses, m);
    if (change < square(kClearOfRounding * differences.epsilon) * (fit.progress.terms + 2 * state.cost))
      return;
    for (Index c = 0; c < n; ++c) {
      const double step = fit.vectors.trial[c] - fit.vectors.point[c], *column = differences.jacobian + c * m;
      for (Index r = 0; r < m; ++r) misses[r] -= step * column[r];
    }
    fit.mismatch = sqrt(Direct::dot(misses, misses, m) / change);
  }

  // Whether the last forward differences can stand for central ones at the end: they passed that test, and
  // their errors are small against every singular value.
  GS_FUNCTION bool are_differences_enough() const {
    constexpr double kMostError = 5e-5;
    const bool is_creeping = !descent.is_closing_in(state) && !is_negligible();
    if (!(fit.mismatch < kMostError) || state.needs_damping || is_creeping) return false;
    return resolves(kMostError);
  }

  // Whether the errors of forward differences may be why the fit is slow.
  GS_FUNCTION bool is_held_back() const {
    constexpr Index kSpacing = 8, kPatience = 32;
    if (state.iterations % kSpacing != kSpacing - 1) return false;
    return fit.triangles ? !resolves(1e-3) : state.iterations >= kPatience;
  }

  // Whether the Jacobian's errors are below this share of every singular value.
  GS_FUNCTION bool resolves(double share) const {
    const Direct::Spectrum spectrum(kept(), fit.vectors.largest);
    for (Index k = 0; k < n; ++k)
      if (!(square(kMargin * share) * spectrum.squares[k] > spectrum.noises[k])) return false;
    return true;
  }

  // Whether a fit that forward differences ended should go on, by the central ones that followed.
  GS_FUNCTION bool reopen() const {
    const bool was_rough = fit.is_rough;
    fit.is_rough = false;
    const bool has_room = state.iterations < fit.rules.steps.max_iterations;
    if (!was_rough || state.stop == kStopped || !has_room || fit.progress.reason) return false;
    state.stop = kRunning, state.damping = fit.rules.steps.least_damping, state.last_gain = 0;
    state.needs_damping = state.is_venturing = state.is_walled_in = false;
    return true;
  }

  // Of the step under trial, with some leeway: another would cost a whole central Jacobian.
  GS_FUNCTION bool is_negligible() const {
    constexpr double kLeeway = 10;
    const double rounding = square(differences.epsilon) * fit.progress.terms;
    const double tolerance = kLeeway * fit.rules.steps.function_tolerance * state.stake + rounding;
    return state.outcome == kSolved && (state.unbounded <= tolerance || state.relative_size == 0);
  }
};
