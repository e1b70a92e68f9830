// What every stage of a descent reads.
//
// The including module defines `Vectors`, with the size n, the count of residuals, and point, trial, largest,
// metric and step; and EACH, which stands before a loop over the parameters. A `Model` is the problem
// linearised at a point, as in gram.h and triangle.h.
#include "optimize/rules.h"

struct Course {
  Vectors& v;
  Progress& progress;
  const FitRules& rules;
  const Box box;
  const double epsilon;   // of the residuals' type
  const Index allowance;  // of iterations
  StepState& state = progress.state;

  GS_FUNCTION bool is_fixed(int i) const { return box.lower && box.lower[i] == box.upper[i]; }

  GS_FUNCTION int free_count() const {
    int count = 0;
    EACH for (int i = 0; i < v.n; ++i) count += !is_fixed(i);
    return count;
  }

  GS_FUNCTION double room_downhill(int i, double x, double gradient) const {
    if (!box.lower) return infinity<double>();
    return is_fixed(i)    ? 0
           : gradient > 0 ? x - box.lower[i]
           : gradient < 0 ? box.upper[i] - x
                          : infinity<double>();
  }

  // Whether a column has shrunk so far that even doubling its parameter would hardly change the residuals.
  GS_FUNCTION bool has_faded(int i, double squared_norm) const {
    constexpr double kShrunk = 1e-12, kUnfelt = 1e-3;
    return squared_norm < kShrunk * v.largest[i] && squared_norm * square(v.point[i]) < kUnfelt * state.cost;
  }

  // An outlier adds to the cost, but pulls no harder than a residual at the loss's scale.
  GS_FUNCTION double influential(double cost) const { return least(cost, v.count * rules.squared_scale); }
};
