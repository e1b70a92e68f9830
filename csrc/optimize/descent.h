// One fit's way from its start to its minimum, around the step rule: the scaling, the bounds and SciPy's
// tolerances. A thread, a crew of threads and the host all run this.
//
// `Vectors` has the size n, and point, trial, largest, metric and step. A `Model` is the problem linearised
// at a point, as in gram.h and triangle.h. EACH stands before a loop over the parameters.
#include "optimize/rules.h"

template <class Vectors>
struct Descent {
  Vectors& v;
  Progress& progress;
  const FitRules& rules;
  const Box box;
  const double epsilon;  // of the residuals' type
  const Index allowance = rules.steps.max_iterations;
  StepState& state = progress.state;

  GS_FUNCTION void begin() const {
    progress = {};
    EACH for (int i = 0; i < v.n; ++i) v.point[i] = v.trial[i] = box.start[i], v.largest[i] = 0;
  }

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
    if (is_futile && decrease <= 0) told = -Limits<double>::largest;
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
    if (is_first || state.is_venturing) return is_accepted;

    const double decrease = before - cost;
    constexpr double kSlightDamping = 1e-2, kFairGain = 0.25, kGoodGain = 0.75;
    // The rule ends only on an undamped step, so a damping that no longer acts just costs an iteration.
    if (is_accepted && decrease > kGoodGain * predicted && damping < kSlightDamping * state.curvature)
      state.damping = rules.steps.least_damping;
    if (rules.loss != kLinear) adapt_boldness(is_accepted ? decrease / predicted : 0);

    const bool by_cost =
        is_accepted && decrease < rules.cost_tolerance * before && decrease > kFairGain * predicted;
    const bool by_step = progress.step_norm < progress.step_limit && is_finite(cost);
    if ((by_cost || by_step) && !progress.is_short)
      succeed(by_cost ? (by_step ? kByCostAndStep : kByCost) : kByStep);
    return is_accepted;
  }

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

  // The next trial point, from a model at the accepted point or, on a venture, at the last trial.
  template <class Model>
  GS_FUNCTION void propose(const Model& model) const {
    open(model);
    int outcome;
    do outcome = model.solve(v.metric, state.damping, v.step);
    while (outcome != kFailed && revise(model));
    close(model, outcome);
  }

  // Chooses the damping's metric. Where that is zero, `step` is given and is not solved for.
  template <class Model>
  GS_FUNCTION void open(const Model& model) const {
    double terms = 0, stiffest = 0;
    EACH for (int i = 0; i < v.n; ++i) {
      const double x = v.trial[i] = state.is_venturing ? v.trial[i] : v.point[i];
      const double squared_norm = model.squared_norm(i);
      if (!state.is_venturing) v.largest[i] = greatest(v.largest[i], squared_norm);
      const bool is_free = squared_norm > 0 && room_downhill(i, x, model.gradient(i)) > 0;
      v.metric[i] = is_free ? greatest(v.largest[i], squared_norm) : 0, v.step[i] = 0;
      terms += squared_norm * square(x);
      if (box.units) stiffest = greatest(stiffest, v.metric[i] * square(box.units[i]));
    }
    if (box.units)
      EACH for (int i = 0; i < v.n; ++i) if (v.metric[i] > 0) v.metric[i] = stiffest / square(box.units[i]);
    progress.rounds = progress.is_short = 0, progress.unbounded_slope = 0;
    if (state.is_venturing) return;
    // A cost far above what the parameters contribute is no measure of what they can still gain.
    progress.terms = terms, state.stake = clamp(terms / 2, epsilon * state.cost, influential(state.cost));
  }

  // After a solve: whether the step has to be solved for again.
  template <class Model>
  GS_FUNCTION bool revise(const Model& model) const {
    constexpr int kMostRounds = 12;
    if (++progress.rounds >= kMostRounds) return false;
    if ((state.iterations == 0 || rules.is_cautious) && progress.unbounded_slope == 0 && shorten_step(model))
      return true;
    return box.lower && pin_trespassers(model);
  }

  // Moves the trial point, and tells the step rule what to expect there.
  template <class Model>
  GS_FUNCTION void close(const Model& model, int outcome) const {
    constexpr double kLeastShareOfStart = 1e-8;  // gives a size to a parameter whose minimum is at zero
    Proposal proposal{outcome};
    double step_norm = 0, point_norm = 0;
    bool is_tiny = true;
    EACH for (int i = 0; i < v.n; ++i) {
      const double from = v.trial[i], step = outcome == kFailed ? 0 : v.step[i];
      double to = from + step;
      if (fabs(to) <= 4 * Limits<double>::epsilon * fabs(from)) to = 0;  // all that is left is rounding
      if (box.lower)
        to = step <= box.lower[i] - from   ? box.lower[i]
             : step >= box.upper[i] - from ? box.upper[i]
                                           : clamp(to, box.lower[i], box.upper[i]);
      v.trial[i] = to, v.step[i] = box.lower ? clamp(step, box.lower[i] - from, box.upper[i] - from) : step;
      proposal.slope -= model.gradient(i) * v.step[i];
      proposal.squared_norm += v.metric[i] * square(v.step[i]);
      const double size = greatest(fabs(from), kLeastShareOfStart * fabs(box.start[i]));
      is_tiny &= fabs(v.step[i]) <= rules.steps.step_tolerance * size;
      const double weight = rules.method == kMinpack ? v.metric[i] : 1;
      step_norm += weight * square(to - v.point[i]), point_norm += weight * square(v.point[i]);
    }
    proposal.curvature = model.curvature(v.step), proposal.relative_size = !is_tiny;
    proposal.unbounded_slope = progress.unbounded_slope;
    proposal.note(state);
    if (!(rules.step_tolerance > 0)) return;
    const double floor = rules.method == kMinpack ? 0 : rules.step_tolerance;
    progress.step_norm = state.predicted > 0 ? sqrt(step_norm) : infinity<double>();
    progress.step_limit = rules.step_tolerance * (floor + sqrt(point_norm));
  }

  GS_FUNCTION bool is_fixed(int i) const { return box.lower && box.lower[i] == box.upper[i]; }

  GS_FUNCTION int free_count() const {
    int count = 0;
    EACH for (int i = 0; i < v.n; ++i) count += !is_fixed(i);
    return count;
  }

  // Of one residual; infinite if the parameters leave no degree of freedom to estimate it from.
  GS_FUNCTION double variance() const {
    const double freedom = v.count - free_count();
    return rules.is_absolute ? 1 : freedom > 0 ? 2 * state.cost / freedom : infinity<double>();
  }

  // Notes what is suspect about the point where the fit stopped. A `rank` of n stands for an unknown one.
  template <class Model>
  GS_FUNCTION void review(const Model& model, int rank) const {
    constexpr double kFaded = 1e-12, kSteep = 1e-6;
    int seen = 0;
    EACH for (int i = 0; i < v.n; ++i) {
      if (is_fixed(i)) continue;
      const double squared_norm = model.squared_norm(i), gradient = model.gradient(i);
      seen += squared_norm > 0;
      if (squared_norm < kFaded * v.largest[i]) progress.doubts |= kHasFaded;
      const double gain = square(gradient) / greatest(v.largest[i], squared_norm);
      const bool is_steep = gain > kSteep * state.cost + 64 * square(epsilon) * progress.terms;
      if (state.needs_damping && is_steep && room_downhill(i, v.point[i], gradient) > 0)
        progress.doubts |= kStalled;
    }
    if (least(seen, rank) < free_count()) progress.doubts |= seen ? kLacksRank : kLacksRank | kSeesNothing;
    if (state.cost <= square(epsilon) * progress.terms || progress.reason) progress.doubts = 0;
  }

 private:
  // An outlier adds to the cost, but pulls no harder than a residual at the loss's scale.
  GS_FUNCTION double influential(double cost) const { return least(cost, v.count * rules.squared_scale); }

  GS_FUNCTION void succeed(int reason) const { state.stop = kConverged, progress.reason = reason; }

  GS_FUNCTION double room_downhill(int i, double x, double gradient) const {
    if (!box.lower) return infinity<double>();
    return is_fixed(i)    ? 0
           : gradient > 0 ? x - box.lower[i]
           : gradient < 0 ? box.upper[i] - x
                          : infinity<double>();
  }

  GS_FUNCTION void adapt_boldness(double gain_ratio) const {
    constexpr double kLeastCaution = 1e-4;
    const double caution = 1 - progress.boldness;
    progress.boldness = 1 - clamp(caution * (gain_ratio > 1.02  ? 0.25
                                             : gain_ratio > 0.5 ? 1
                                                                : 16),
                                  kLeastCaution, 1.0);
  }

  // A step much longer than the point's own scaled norm tends to send a parameter to where it has no effect.
  // The first step is simply cut. A cautious one is damped more, and has to be solved for again.
  template <class Model>
  GS_FUNCTION bool shorten_step(const Model& model) const {
    constexpr double kSlack = 1.2, kLeastShare = 1e-4,
                     kMostDamping = 100;  // a start near zero must not hold it back
    double length = 0, reach = 0;
    EACH for (int i = 0; i < v.n; ++i) {
      length += v.metric[i] * square(v.step[i]);
      reach += v.metric[i] * square(rules.reach * v.point[i]);
    }
    if (!(length > kSlack * reach && reach > 0 && state.damping < kMostDamping)) return false;
    progress.is_short = true;
    const double share = greatest(sqrt(reach / length), kLeastShare);
    if (!rules.is_cautious) {
      EACH for (int i = 0; i < v.n; ++i) v.step[i] *= share;
      return false;
    }
    // The length is inversely proportional to the damping plus the curvature along the step.
    const double curvature = model.curvature(v.step) / length;
    state.damping = least((state.damping + curvature) / share - curvature, kMostDamping);
    return true;
  }

  // Cutting them alone would turn the step uphill wherever the parameters are correlated.
  template <class Model>
  GS_FUNCTION bool pin_trespassers(const Model& model) const {
    bool has_pinned = false;
    double slope = 0;
    EACH for (int i = 0; i < v.n; ++i) {
      slope -= model.gradient(i) * v.step[i];
      const double allowed = clamp(v.step[i], box.lower[i] - v.trial[i], box.upper[i] - v.trial[i]);
      if (v.metric[i] > 0 && allowed != v.step[i]) v.metric[i] = 0, v.step[i] = allowed, has_pinned = true;
    }
    if (has_pinned && progress.unbounded_slope == 0) progress.unbounded_slope = slope;
    return has_pinned;
  }
};
