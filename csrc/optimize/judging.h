// Whether a fit moves to its trial point, and whether it stops there: by the step rule, and by SciPy's
// tolerances.
#include "optimize/course.h"

struct Judging : Course {
  // Whether undamped steps shrink so fast that almost nothing is left to gain after the one under trial.
  GS_FUNCTION static bool is_closing_in(const StepState& judged) {
    constexpr double kLeastShrinking = 100;
    return judged.was_last_undamped && judged.last_gain > kLeastShrinking * judged.unbounded;
  }

  // Puts the trial point to the step rule, on `judged`, which may be a copy of the state.
  GS_FUNCTION bool judge_cost(StepState& judged, double cost, double least_tolerance = 0) const {
    constexpr double kCostUlps = 8, kStagnation = 0.99, kLeeway = 1e4;
    const double rounding = epsilon * sqrt(progress.terms);
    const double blur = kCostUlps * epsilon * judged.cost + rounding * sqrt(2 * influential(judged.cost));
    StepRules steps = rules.steps;
    steps.max_iterations = allowance;
    steps.function_tolerance =
        greatest(steps.function_tolerance * (is_closing_in(judged) ? kLeeway : 1), least_tolerance);
    // The gradient resolves steps that the cost cannot. They are worth taking while they shrink, unless an
    // undamped step has just shown that the model is poor here.
    const bool has_stagnated = judged.was_last_undamped && judged.unbounded >= kStagnation * judged.last_gain;
    const bool is_futile = judged.unbounded <= blur && (has_stagnated || judged.needs_damping);
    if (is_futile)
      steps.function_tolerance = greatest(steps.function_tolerance, 2 * judged.unbounded / judged.stake);
    const double decrease = judged.cost - cost;
    double told = fabs(decrease - judged.predicted) <= blur ? judged.predicted : decrease;
    constexpr double kMostBlur = 1e-3, kMostVenture = 1e12;  // no estimate of rounding excuses a real rise
    if ((is_futile && decrease <= 0) || -decrease > kMostBlur * judged.cost) told = -Limits<double>::largest;
    if (cost > kMostVenture * (judged.cost + square(rounding))) told = -infinity<double>();
    return judge(judged, {cost, cost, told, rounding}, steps);
  }

  // Judges the trial point, and moves there if it is accepted.
  template <class Model>
  GS_FUNCTION bool settle(const Model& model, double cost, double least_tolerance = 0) const {
    double total = 0;
    EACH for (int i = 0; i < v.n; ++i) total += model.squared_norm(i);
    const bool is_accepted = settle(is_finite(total) ? cost : infinity<double>(), least_tolerance);
    if (is_accepted) test_gradient(model);
    return is_accepted;
  }

  // The same, for a trial point whose cost alone rules it out.
  GS_FUNCTION bool settle(double cost, double least_tolerance) const {
    const bool is_first = state.accepted == 0;
    const double before = state.cost, predicted = state.predicted, damping = state.damping;
    const bool is_accepted = judge_cost(state, cost, least_tolerance);
    if (is_accepted) EACH for (int i = 0; i < v.n; ++i) v.point[i] = v.trial[i];
    state.needs_damping |= !is_accepted && progress.stands_for_undamped;
    watch_progress();
    if (is_first || state.is_venturing) return is_accepted;

    const double decrease = before - cost;
    constexpr double kSlightDamping = 1e-2, kFairGain = 0.25, kGoodGain = 0.75;
    // The rule ends only on an undamped step, so a damping that no longer acts just costs an iteration. In a
    // curved valley it only seems not to act, as a failed undamped step shows.
    progress.has_valley |= state.needs_damping;
    const bool is_slight = damping < kSlightDamping * state.curvature && !progress.has_valley;
    if (is_accepted && decrease > kGoodGain * predicted && is_slight)
      state.damping = rules.steps.least_damping;
    if (rules.loss != kLinear) adapt_boldness(is_accepted ? decrease / predicted : 0);

    const bool by_cost =
        is_accepted && decrease < rules.cost_tolerance * before && decrease > kFairGain * predicted;
    const bool by_step = progress.step_norm < progress.step_limit && is_finite(cost);
    if ((by_cost || by_step) && !progress.is_short)
      succeed(by_cost ? (by_step ? kByCostAndStep : kByCost) : kByStep);
    return is_accepted;
  }

 private:
  // SciPy's test of the gradient, at an accepted point.
  template <class Model>
  GS_FUNCTION void test_gradient(const Model& model) const {
    if (!(rules.gradient_tolerance > 0) || state.stop == kNumericalFailure) return;
    double largest = 0;
    EACH for (int i = 0; i < v.n; ++i) {
      const double gradient = model.gradient(i), room = room_downhill(i, v.point[i], gradient);
      double factor = room > 0;
      if (rules.method == kReflective && is_finite(room)) factor = room;
      if (rules.method == kMinpack && gradient != 0)
        factor = inverse_sqrt(2 * state.cost * model.squared_norm(i));
      largest = greatest(largest, fabs(gradient) * factor);
    }
    if (largest < rules.gradient_tolerance) succeed(kByGradient);
  }

  // At a minimum where J is singular, or no better than noise, the model promises a gain for ever and steps
  // deliver almost none. But damping by columns that have since shrunk by orders of magnitude can make any
  // point look like that, so those are forgotten first.
  GS_FUNCTION void watch_progress() const {
    constexpr Index kWindow = 32;
    const auto has_gained = [&](double earlier) { return earlier == 0 || state.cost < (1 - 1e-8) * earlier; };
    const bool is_due = state.iterations % kWindow == 0;
    if (is_due && !has_gained(progress.earlier_cost) && !state.stop && !state.is_walled_in)
      state.stop = kConverged, state.needs_damping = true;
    if (is_due) progress.earlier_cost = state.cost;

    const bool is_stuck = state.stop == kConverged && state.needs_damping && state.cost > 0;
    const bool forgets = is_stuck ? progress.staleness > 0 && has_gained(progress.forgotten_at)
                                  : progress.staleness > 1 && is_due && !state.stop;
    if (!forgets) return;
    progress.doubts |= progress.has_faded * kHasFaded;
    EACH for (int i = 0; i < v.n; ++i) v.largest[i] = 0;
    if (!is_stuck) return;
    progress.forgotten_at = state.cost, state.stop = state.iterations < allowance ? kRunning : kMaxIterations;
    state.needs_damping = state.is_venturing = false;
    state.damping = rules.steps.initial_damping, state.growth = 2;
  }

  GS_FUNCTION void succeed(int reason) const { state.stop = kConverged, progress.reason = reason; }

  GS_FUNCTION void adapt_boldness(double gain_ratio) const {
    constexpr double kLeastCaution = 1e-4;
    const double caution = 1 - progress.boldness;
    const bool fell_short = gain_ratio > 1.02, overshot = gain_ratio < 0.5;
    progress.boldness = 1 - clamp(caution * (fell_short ? 0.25 : overshot ? 16 : 1), kLeastCaution, 1.0);
  }
};
