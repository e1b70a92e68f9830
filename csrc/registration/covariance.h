// The covariance of a pose, as a twist: the scatter of the cost's gradient, between two inverses of its
// curvature (Huber, "The behavior of maximum likelihood estimates under nonstandard conditions", 1967).
#include "registration/prior.h"
#include "registration/schedule.h"

// The scatter is measured(row, column), in twists, plus `variance` times the points' own curvature, plus the
// prior's. Motions that are held have none. The whole block calls this.
template <class Measured>
GS_FUNCTION void store_covariance(Block block, const Motion& motion, const Freedom& freedom,
                                  const double* hessian, const Fit& fit, Measured measured, double variance,
                                  double* covariance) {
  GS_SHARED PriorTerm prior;
  GS_SHARED Square of_twists, scatter, half, inverse, of_unknowns;
  prior.fill(block, motion);
  const double prior_weight = motion.chart.prior ? fit.prior_weight : 0;
  const auto added = [&](int i, int j) {
    return measured(i, j) + (prior_weight - variance) * prior_weight * prior.curvature(i, j);
  };
  const auto root = Root<double, kFreedom>::of([&](int i, int j) { return hessian[i * kFreedom + j]; });
  for (Index column : block.threads(0, kFreedom)) {
    double x[kFreedom][1];
    GS_UNROLL for (int row = 0; row < kFreedom; ++row)
      x[row][0] = row == column;
    root.solve(x);
    GS_UNROLL for (int row = 0; row < kFreedom; ++row)
      inverse.at[row][column] = x[row][0];
  }
  of_twists.fill(block, added);
  scatter.fill(block, [&](int i, int j) { return congruent(freedom, of_twists, i, j); });
  half.fill(block, [&](int i, int j) { return product(inverse, scatter, i, j) + (i == j) * variance; });
  of_unknowns.fill(block, [&](int i, int j) { return product(half, inverse, i, j); });
  const auto transposed = [&](int i, int j) { return freedom(j, i); };
  for (Index i : block.threads(0, square(kFreedom))) {
    const int row = int(i) / kFreedom, column = int(i) % kFreedom;
    covariance[row * kMostFreedom + column] =
        congruent(transposed, of_unknowns, least(row, column), greatest(row, column));
  }
}
