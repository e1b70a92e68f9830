// The settings of a fit, and what is kept about its progress.
#include "solver/losses.h"
#include "solver/step_rule.h"

// SciPy's methods, which differ here only in what their tolerances measure.
constexpr int kReflective = 0, kDogbox = 1, kMinpack = 2;
// The values of SciPy's `status` for a success.
constexpr int kByGradient = 1, kByCost = 2, kByStep = 3, kByCostAndStep = 4;
// Reasons to look again at where a fit stopped; each is one bit.
constexpr int kNeedsCare = 1;    // J^T J has kept too few digits
constexpr int kLacksRank = 2;    // as at a saddle, where two terms of a sum are alike or a factor is zero
constexpr int kHasFaded = 4;     // a parameter has run off to where it no longer acts
constexpr int kSeesNothing = 8;  // every column is zero
constexpr int kStalled = 16;     // no step helps, yet the gradient is steep, as on a kink
constexpr int kHasFailed = 32;
constexpr int kUnresolved = 64;  // an iterative solver gave up before it reached the weakest directions

GS_RECORD FitRules {
  StepRules steps;
  double cost_tolerance;  // these three are SciPy's, and stop a fit early; 0 for none
  double step_tolerance;
  double gradient_tolerance;
  Index method;
  Index loss;
  double squared_scale;  // of the loss; infinite for the linear one
  double reach;          // of the first step, as a share of the point's scaled norm
  Index is_cautious;     // every step keeps to that reach
  Index is_absolute;     // the covariance is not scaled by the residuals' variance
};

// All zero before the first evaluation.
GS_RECORD Progress {
  StepState state;
  Index reason;         // kByGradient or the like, if one of SciPy's tolerances ended the fit
  Index doubts;         // see kNeedsCare
  Index rounds;         // of solving for the step under way
  Index is_short;       // that step was shortened, so SciPy's tolerances say nothing of it
  double boldness;      // from 0, where a robust loss only reweights, to 1, where its own curvature counts
  double terms;         // the sum of (parameter times the norm of its column)^2
  double step_norm;     // of the step under trial, as `step_tolerance` measures it
  double step_limit;    // below which that tolerance is met
  double earlier_cost;  // some iterations ago
  double forgotten_at;  // the cost when the columns' largest norms were last dropped
  Index staleness;      // 1 if a squared column norm is far below its largest, and 2 if by many orders
  Index has_faded;      // see kHasFaded
  Index has_valley;     // an undamped step has failed
  Index stands_for_undamped;  // the step under trial is damped only to keep it short
  double unbounded_slope;
};

// One value for each parameter, or null.
GS_RECORD Box {
  const double* start;
  const double* lower;  // with `upper`
  const double* upper;
  const double* units;  // SciPy's x_scale
};

// How one residual enters the linear problem: as the row `scale` * (its derivatives) and the side `side`.
template <class T>
struct Weighted {
  T rho, scale, side;

  // The gradient is exact for any boldness. Reweighting never overshoots, but it creeps where many
  // residuals are outliers; the loss's own curvature is fast, but only near the minimum.
  GS_FUNCTION static Weighted of(T residual, T rho, T slope, T curvature, T boldness) {
    const T least_weight = boldness < 1 ? (1 - boldness) * slope : T(Limits<double>::epsilon) * (slope > 0);
    const T scale = sqrt(greatest(curvature, least_weight));
    return {rho, scale, scale > 0 ? slope * residual / scale : 0};
  }

  GS_FUNCTION static Weighted of(T residual, const Loss<T>& loss, T boldness) {
    const auto value = loss(square(residual));
    return of(residual, value.rho, value.slope, loss.curvature(square(residual), value.slope), boldness);
  }
};
