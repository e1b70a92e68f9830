// One fit of a traced function: its state, and what it does with the sums at each trial point.
// Parameters: those of samples.h and sums.h, kUnknowns and kHasBounds.
#if kUnknowns <= 16
#define EACH GS_UNROLL
#else
#define EACH  // the sums no longer fit in registers
#endif
#include "optimize/sums.h"

struct Vectors {
  static constexpr int n = N;
  double count, point[N], trial[N], largest[N], metric[N], step[N];
};

#include "optimize/descent.h"

GS_RECORD Batch {
  Index items;
  FitRules rules;
  Source start;  // these five are FP64, as in gpusolve.optimize.settings.Box
  Source lower;
  Source upper;
  Source units;
  Source allowance;
  double* x;  // the rest are as in gpusolve.optimize.outcome.Outcome
  double* cost;
  double* covariance;
  int* stop;
  int* doubts;
  int* iterations;
  int* rank;
  int* reason;
};

// Of a variance by the other columns. J^T J then leaves it five digits in FP64, and two in FP32.
constexpr double kMostInflation = sizeof(Real) == 8 ? 1e10 : 1e5;

struct Fit {
  Vectors vectors;
  Progress progress;
  decltype(Sums::model) kept;  // at the accepted point
  bool is_finishing, is_done;

  GS_FUNCTION Descent descent(const Batch& batch, Index item) {
    const auto row = [&](const Source& source) {
      return (const double*)source.data + item * source.item_stride;
    };
    const Box box{row(batch.start), kHasBounds ? row(batch.lower) : nullptr, row(batch.upper),
                  row(batch.units)};
    const Index allowance =
        batch.allowance.data ? Index(*row(batch.allowance)) : batch.rules.steps.max_iterations;
    return {vectors, progress, batch.rules, box, Limits<Real>::epsilon, allowance};
  }

  GS_FUNCTION void begin(const Batch& batch, Index item) {
    descent(batch, item).begin(), is_finishing = is_done = false;
  }

  GS_FUNCTION Rows rows(const Batch& batch, const Samples& samples, Index item) const {
    return {samples, item, vectors.trial, batch.rules, progress.boldness};
  }

  // Takes the sums at the trial point, and chooses the next one. False once there is none.
  GS_FUNCTION bool advance(const Batch& batch, Index item, Sums& fresh) {
    if (kIsRobust && is_finishing) return kept = fresh.model, false;
    const auto steps = descent(batch, item);
    StepState& state = progress.state;
    vectors.count = fresh.count;
    if (steps.settle(fresh.model, fresh.cost))
      kept = fresh.model;
    else if (!state.is_venturing)
      fresh.model = kept;
    // Steps along directions that J^T J barely resolves would creep for ever.
    constexpr int kPatience = 32;
    const bool is_creeping = state.iterations >= kPatience && state.curvature > 0 &&
                             state.curvature + state.damping < 1 / kMostInflation;
    if (!kIsCareful && !state.stop && is_creeping) state.stop = kMaxIterations, progress.doubts |= kNeedsCare;
    if (!state.stop) return steps.propose(fresh.model), true;
    if (!kIsRobust) return false;
    // The covariance takes the loss's own curvature.
    EACH for (int i = 0; i < N; ++i) vectors.trial[i] = vectors.point[i];
    progress.boldness = 1;
    return is_finishing = true;
  }

  GS_FUNCTION void store(const Batch& batch, const Samples& samples, Index item) {
    const auto steps = descent(batch, item);
    const auto is_fixed = [&](int i) { return steps.is_fixed(i); };
    const StepState& state = progress.state;
    double* covariance = batch.covariance + item * N * N;
    const bool lacks_samples =
        vectors.count < least<double>(steps.free_count(), samples.count * Residual::kSize);
#if kIsCareful
    const int rank = kept.invert(is_fixed, steps.variance(), covariance);
    steps.review(kept, rank);
#else
    // The squares may also have underflowed.
    constexpr double kLeastCost =
        double(Limits<Real>::smallest) / Limits<Real>::epsilon / Limits<Real>::epsilon;
    const bool is_sound = kept.invert(is_fixed, steps.variance(), covariance) < kMostInflation;
    const int rank = steps.free_count();
    steps.review(kept, rank);
    if (!is_sound || state.stop == kNumericalFailure || state.cost + progress.terms < kLeastCost)
      progress.doubts |= kNeedsCare;
#endif
    const bool has_begun = !lacks_samples && is_finite(state.cost);
    EACH for (int i = 0; i < N; ++i) batch.x[item * N + i] =
        has_begun ? vectors.point[i] : steps.box.start[i];
    batch.cost[item] = has_begun ? state.cost : infinity<double>() - infinity<double>();
    batch.stop[item] = lacks_samples ? kDegenerate : state.stop;
    batch.doubts[item] =
        lacks_samples ? kHasFailed : progress.doubts | (state.stop == kConverged ? 0 : kHasFailed);
    batch.iterations[item] = state.iterations, batch.rank[item] = has_begun ? rank : 0,
    batch.reason[item] = progress.reason;
  }
};
