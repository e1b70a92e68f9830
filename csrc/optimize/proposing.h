// A fit's next step: its scaling, its length and its bounds.
#include "optimize/judging.h"

struct Proposing : Judging {
  // The next trial point, from a model at the accepted point or, on a venture, at the last trial.
  template <class Model>
  GS_FUNCTION void propose(const Model& model) const {
    open(model);
    int outcome;
    do outcome = model.solve(v.metric, state.damping, v.step);
    while (outcome != kFailed && revise(model));
    close(model, outcome);
  }

  // Chooses the damping's metric, which is each column's largest squared norm so far (More, 1978). Where that
  // is zero, `step` is given and is not solved for.
  template <class Model>
  GS_FUNCTION void open(const Model& model) const {
    double terms = 0, stiffest = 0;
    int staleness = 0;
    bool is_any_faded = false;
    EACH for (int i = 0; i < v.n; ++i) {
      const double x = v.trial[i] = state.is_venturing ? v.trial[i] : v.point[i];
      const double squared_norm = model.squared_norm(i);
      if (!state.is_venturing) v.largest[i] = greatest(v.largest[i], squared_norm);
      const bool is_free = squared_norm > 0 && room_downhill(i, x, model.gradient(i)) > 0;
      v.metric[i] = is_free ? greatest(v.largest[i], squared_norm) : 0, v.step[i] = 0;
      terms += squared_norm * square(x);
      if (is_free)
        staleness =
            greatest(staleness, (v.largest[i] > 1e4 * squared_norm) + (v.largest[i] > 1e12 * squared_norm));
      is_any_faded |= has_faded(i, squared_norm);
      if (box.units) stiffest = greatest(stiffest, is_free * squared_norm * square(box.units[i]));
    }
    // Even the least damping would hold a column that has shrunk far below its metric, and end the fit early.
    constexpr double kMostExcess = 100;
    const bool is_undamped = state.damping <= rules.steps.least_damping;
    EACH for (int i = 0; i < v.n; ++i) {
      if (box.units && v.metric[i] > 0) v.metric[i] = stiffest / square(box.units[i]);
      if (is_undamped) v.metric[i] = least(v.metric[i], kMostExcess * model.squared_norm(i));
    }
    progress.rounds = progress.is_short = progress.stands_for_undamped = 0, progress.unbounded_slope = 0;
    if (state.is_venturing) return;
    progress.staleness = staleness, progress.has_faded = is_any_faded;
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

 private:
  // A step much longer than the point's own scaled norm tends to send a parameter to where it has no effect.
  // The first step is simply cut. A cautious one is damped more, and has to be solved for again.
  template <class Model>
  GS_FUNCTION bool shorten_step(const Model& model) const {
    constexpr double kSlack = 1.2;
    constexpr double kLeastShare = 1e-4, kMostDamping = 100;  // a start near zero must not hold the fit back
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
    if (state.damping <= rules.steps.least_damping) progress.stands_for_undamped = true, state.growth = 2;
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
      if (!(v.metric[i] > 0) || allowed == v.step[i]) continue;
      // Models often degenerate on a bound, as at a width of zero. So it is reached only by the third step
      // that asks for it.
      constexpr double kApproach = 0.9, kNear = 0.02, kUnfelt = 1e-8;
      const bool is_near = fabs(allowed) <= kNear * fabs(v.trial[i] + allowed - box.start[i]) ||
                           v.metric[i] * square(allowed) <= kUnfelt * state.cost;
      v.metric[i] = 0, v.step[i] = is_near ? allowed : kApproach * allowed, has_pinned = true;
    }
    if (has_pinned && progress.unbounded_slope == 0) progress.unbounded_slope = slope;
    return has_pinned;
  }
};
