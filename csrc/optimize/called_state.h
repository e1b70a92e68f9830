// The memory of a fit whose function Python calls.
#include "optimize/differences.h"
#include "optimize/rules.h"

constexpr int kMostDirect = 32;  // parameters; Python solves for more with LAPACK or a sparse solver
constexpr int kTriangleWords = 1100;

GS_RECORD Vectors {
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
  Vectors vectors;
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
