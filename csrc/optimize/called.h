// The stages of a fit whose function Python calls. CPU only.
#define EACH
#include "optimize/descent.h"
#include "optimize/differences.h"
#include "optimize/triangle.h"

constexpr int kMostDirect = 32;  // parameters; Python solves for more with LAPACK or a sparse solver
constexpr int kTriangleWords = 1100;

GS_RECORD CalledVectors {
  Index n;
  Index count;  // of residuals
  double* point;
  double* trial;
  double* largest;
  double* metric;
  double* step;
};

GS_RECORD Called {
  Progress progress;
  FitRules rules;
  Box box;
  CalledVectors vectors;
  Differences differences;  // `centre_values` holds the function at the trial point
  const double* observed;   // null for zeros
  const double* losses;     // null, or the three rows that the user's own loss gave
  double* kept_values;      // the function at the accepted point
  double* residuals;        // these three are for the trial point; see Weighted
  double* row_scales;
  double* sides;
  double* triangles;  // at the trial point, and at the accepted one; or null
  double* summary;    // without them: Python's squared column norms and gradient
  double* covariance;
  double curvature;  // without them: Python's |J step|^2
  double trial_cost;
  Index has_differences;
  Index is_rough;      // the steps come from forward differences
  double mismatch;     // between the last change of the residuals and the one that they foretold, relatively
  Index is_proven;     // they were good enough to end the fit
  Index wants_arrays;  // the caller needs the Jacobian at the very last point
  Index wants_jacobian;  // at the trial point
  Index is_accepted;
  Index is_revising;  // Python is to solve for the step
  Index rank;
};

// The model that Python holds.
struct Outside {
  const Called& fit;

  GS_FUNCTION double squared_norm(int i) const { return fit.summary[i]; }
  GS_FUNCTION double gradient(int i) const { return fit.summary[fit.vectors.n + i]; }
  GS_FUNCTION double curvature(const double*) const { return fit.curvature; }
};

struct Stages {
  using Direct = Triangle<kMostDirect>;
  static_assert(sizeof(Direct) <= 8 * kTriangleWords);

  Called& fit;
  Differences& differences = fit.differences;
  StepState& state = fit.progress.state;
  const Index n = fit.vectors.n, m = fit.vectors.count;
  const Descent<CalledVectors> descent{fit.vectors, fit.progress, fit.rules, fit.box, differences.epsilon};

  // Forward differences cannot resolve smaller gains.
  GS_FUNCTION double least_tolerance() const { return fit.is_rough ? 1e-11 : 0; }

  GS_FUNCTION Direct& fresh() const { return *(Direct*)fit.triangles; }
  GS_FUNCTION Direct& kept() const { return *(Direct*)(fit.triangles + kTriangleWords); }

  GS_FUNCTION void weigh(double boldness) const {
    const Loss<double> loss{int(fit.rules.loss), fit.rules.squared_scale};
    double sum = 0, lost = 0;  // compensated, so that the cost of many rows still resolves small steps
    for (Index r = 0; r < m; ++r) {
      const double gap = differences.centre_values[r] - (fit.observed ? fit.observed[r] : 0);
      const double residual = fit.residuals[r] = differences.weights ? differences.weights[r] * gap : gap;
      Weighted<double> row{square(residual), 1, residual};
      if (fit.losses)
        row = row.of(residual, fit.losses[r], fit.losses[m + r], fit.losses[2 * m + r], boldness);
      else if (loss.kind != kLinear)
        row = row.of(residual, loss, boldness);
      fit.row_scales[r] = row.scale, fit.sides[r] = row.side;
      const double total = sum + row.rho;
      lost += (sum - total) + row.rho + (residual - residual), sum = total;
    }
    fit.trial_cost = (sum + lost) / 2;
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
    const typename Direct::Spectrum spectrum(kept(), fit.vectors.largest);
    for (Index k = 0; k < n; ++k)
      if (!(square(kMargin * kMostError) * spectrum.squares[k] > spectrum.noises[k])) return false;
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

GS_KERNEL(1)
void begin(Block block, Called* fit) {
  const Stages stages{*fit};
  stages.descent.begin();
  fit->is_rough = fit->has_differences && !fit->differences.is_central && !fit->differences.relative_steps;
  fit->differences.magnitude = fit->is_proven = fit->is_accepted = 0, fit->mismatch = 1;
  for (Index i = 0; i < stages.n * fit->has_differences; ++i) fit->differences.probes[i] = {};
}

// After the function was evaluated at the trial point. Most rejected points need no Jacobian.
GS_KERNEL(1)
void weigh_trial(Block block, Called* fit) {
  const Stages stages{*fit};
  stages.weigh(fit->progress.boldness);
  StepState foreseen = stages.state;
  const bool is_accepted = stages.descent.judge_cost(foreseen, fit->trial_cost, stages.least_tolerance());
  fit->wants_jacobian = is_finite(fit->trial_cost) && (is_accepted || foreseen.is_venturing);
  if (!fit->wants_jacobian || !fit->has_differences) return;
  const bool is_forward = fit->is_rough && !fit->differences.is_central;
  if (is_forward && fit->is_accepted && fit->triangles && fit->rules.loss == kLinear) {
    stages.test_jacobian();
    fit->is_proven = foreseen.stop == kConverged && stages.are_differences_enough();
    if (fit->is_proven) return void(fit->wants_jacobian = false);
  }
  fit->differences.is_central |= fit->is_rough && foreseen.stop;
  Differencer{fit->differences}.begin();
}

GS_KERNEL(1)
void take_differences(Block block, Called* fit) { Differencer{fit->differences}.take(); }

// Once the fit has stopped: makes the accepted point the trial point, for its last Jacobian.
GS_KERNEL(1)
void return_to_point(Block block, Called* fit) {
  const Stages stages{*fit};
  stages.weigh(1);
  fit->is_rough &= !fit->is_proven;
  const bool is_precise = fit->differences.is_central || !fit->is_rough;
  fit->wants_jacobian = fit->is_proven ? fit->wants_arrays : !fit->is_accepted || !is_precise;
  fit->differences.is_central |= fit->is_rough;
  if (fit->wants_jacobian && fit->has_differences) Differencer{fit->differences}.begin();
}

GS_KERNEL(1)
void step_directly(Block block, Called* fit) {
  const Stages stages{*fit};
  if (fit->wants_jacobian) stages.factorise();
  stages.settle(stages.fresh());
  if (fit->is_accepted) stages.kept().copy(stages.fresh());
  if (!stages.state.stop) stages.descent.propose(stages.state.is_venturing ? stages.fresh() : stages.kept());
}

GS_KERNEL(1)
void conclude_directly(Block block, Called* fit) {
  const Stages stages{*fit};
  if (!fit->is_proven && (fit->wants_jacobian || fit->rules.loss != kLinear)) stages.factorise();
  auto& model = stages.kept();
  model.copy(stages.fresh());
  if (stages.reopen()) {
    stages.descent.propose(model);
    if (!stages.is_negligible()) return;
    stages.state.stop = kConverged;
  }
  const auto is_fixed = [&](int i) { return stages.descent.is_fixed(i); };
  fit->rank = model.invert(is_fixed, stages.descent.variance(), fit->covariance);
  stages.descent.review(model, fit->rank);
}

// The same two stages in parts, between which Python solves while `is_revising`.
GS_KERNEL(1)
void settle_outside(Block block, Called* fit) { Stages{*fit}.settle(Outside{*fit}); }

GS_KERNEL(1)
void reopen_outside(Block block, Called* fit) { Stages{*fit}.reopen(); }

GS_KERNEL(1)
void open_outside(Block block, Called* fit) { Stages{*fit}.descent.open(Outside{*fit}); }

GS_KERNEL(1)
void revise_outside(Block block, Called* fit) {
  fit->is_revising = Stages{*fit}.descent.revise(Outside{*fit});
}

GS_KERNEL(1)
void close_outside(Block block, Called* fit, int outcome, int was_reopened) {
  const Stages stages{*fit};
  stages.descent.close(Outside{*fit}, outcome);
  if (was_reopened && stages.is_negligible()) stages.state.stop = kConverged;
}

GS_KERNEL(1)
void review_outside(Block block, Called* fit) { Stages{*fit}.descent.review(Outside{*fit}, fit->rank); }

GS_KERNEL(1)
void invert_outside(Block block, Called* fit, const double* scales, const double* directions,
                    const double* squares, const double* noises, double* covariance) {
  const Stages stages{*fit};
  const struct {
    const double *scales, *directions, *squares, *noises;
    Index n;
    double direction(int k, int i) const { return directions[k * n + i]; }
  } spectrum{scales, directions, squares, noises, stages.n};
  const auto is_fixed = [&](int i) { return stages.descent.is_fixed(i); };
  fit->rank = store_covariance(spectrum, stages.n, is_fixed, stages.descent.variance(), covariance);
}
