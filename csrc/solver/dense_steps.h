// The stages of a Levenberg-Marquardt iteration on a dense J^T J, one block for each item.
// Parameters: MANIFOLD, the source of the struct Manifold; kSmallSize, the tangent size if the whole
// iteration runs in one kernel, or else 0.
#include "linear/small.h"
#include "solver/iterate.h"

MANIFOLD

// (matrix + diag(damping)^2) solution = right_side, in variables that give the matrix a unit diagonal.
GS_RECORD ScaledSystem {
  double* matrix;
  double* damping;
  double* right_side;
  double* scales;
  double* solution;
};

struct Item {
  Block block;
  const Iterate& all;
  Index n = kSmallSize ? kSmallSize : all.tangent_size, stored = n / Manifold::kTangent * Manifold::kStored;
  StepState& state = all.states[block.item];

  GS_FUNCTION double* own(double* array, Index size) const { return array + block.item * size; }

  GS_FUNCTION ScaledSystem own(const ScaledSystem& s) const {
    return {own(s.matrix, n * n), own(s.damping, n), own(s.right_side, n), own(s.scales, n),
            own(s.solution, n)};
  }

  GS_FUNCTION void copy(double* to, double* from, Index size) const {
    for (Index i : block.threads(0, size)) own(to, size)[i] = own(from, size)[i];
  }

  // Judges the trial point, and keeps it if it is accepted. False once the item has stopped.
  GS_FUNCTION bool settle() const {
    GS_SHARED bool is_accepted, is_running;
    if (block.is_leader()) {
      StepState next = state;
      is_accepted = !next.stop && judge(next, all.evaluations[block.item], *all.rules);
      is_running = !next.stop;
      state = next;
    }
    block.sync();
    if (is_accepted) {
      copy(all.point, all.trial, stored);
      copy(all.gradient, all.trial_gradient, n);
      copy(all.hessian, all.trial_hessian, n * n);
    }
    block.sync();
    return is_running;
  }

  // Jacobi scaling makes the damping, and so every step, independent of the parameters' units.
  GS_FUNCTION void scale(const ScaledSystem& system) const {
    const double *hessian = own(all.hessian, n * n), damping = sqrt(state.damping);
    for (Index i : block.threads(0, n)) {
      const double diagonal = hessian[i * n + i], scale = diagonal > 0 ? inverse_sqrt(diagonal) : 1;
      system.right_side[i] = -scale * own(all.gradient, n)[i];
      system.scales[i] = scale, system.damping[i] = damping;
    }
    block.sync();
    for (Index i : block.threads(0, n * n))
      system.matrix[i] = hessian[i] * system.scales[i / n] * system.scales[i % n];
    block.sync();
  }

  // Moves the trial point by the solution, and notes what the quadratic model expects of that.
  GS_FUNCTION void propose(const ScaledSystem& system, int outcome) const {
    enum { kSlope, kCurvature, kScaledNorm, kStepNorm, kPointNorm, kTermNorm, kCount };
    GS_SHARED double totals[kCount];
    double sums[kCount] = {};
    const double stretch = state.stretch;
    const double *point = own(all.point, stored), *y = system.solution;
    for (Index i : block.threads(0, n)) {
      for (Index j = 0; j < n; ++j) sums[kCurvature] += y[i] * system.matrix[j * n + i] * y[j];
      sums[kSlope] += y[i] * system.right_side[i];
      sums[kScaledNorm] += square(y[i]);
      sums[kStepNorm] += square(y[i] * system.scales[i]);
      if (Manifold::kStored == Manifold::kTangent)
        sums[kTermNorm] += square(point[i]) * own(all.hessian, n * n)[i * n + i];
    }
    for (Index i : block.threads(0, stored)) sums[kPointNorm] += square(point[i]);
    block.store_sums(sums, totals);

    const Proposal proposal{outcome,
                            totals[kSlope],
                            totals[kCurvature],
                            totals[kScaledNorm],
                            sqrt(totals[kStepNorm] / totals[kPointNorm]),
                            totals[kTermNorm]};
    for (Index b : block.threads(0, n / Manifold::kTangent)) {
      double step[Manifold::kTangent];
      GS_UNROLL for (int k = 0; k < Manifold::kTangent; ++k) {
        const Index i = b * Manifold::kTangent + k;
        step[k] = proposal.is_descent() ? stretch * y[i] * system.scales[i] : 0;
      }
      Manifold::plus(point + b * Manifold::kStored, step, own(all.trial, stored) + b * Manifold::kStored);
    }
    if (block.is_leader()) proposal.note(state);
  }
};

// The stages before the linear solver. A stopped item gets a system whose solution is zero.
GS_KERNEL(256)
void before_solve(Block block, Iterate iterate, ScaledSystem systems) {
  const Item item{block, iterate};
  const ScaledSystem system = item.own(systems);
  if (item.settle()) return item.scale(system);
  for (Index i : block.threads(0, item.n * item.n)) system.matrix[i] = 0;
  for (Index i : block.threads(0, item.n)) system.damping[i] = 1, system.right_side[i] = 0;
}

GS_KERNEL(256)
void after_solve(Block block, Iterate iterate, ScaledSystem systems, const int* outcomes) {
  const Item item{block, iterate};
  if (!item.state.stop) item.propose(item.own(systems), outcomes[block.item]);
}

// All the stages, around a Cholesky solve in registers. At this size FP32 would save nothing.
GS_KERNEL(32)
void iterate_small(Block block, Iterate iterate) {
  constexpr int n = kSmallSize ? kSmallSize : 1;
  GS_SHARED double matrix[n * n], damping[n], right_side[n], scales[n], solution[n];
  GS_SHARED int outcome;
  const ScaledSystem system{matrix, damping, right_side, scales, solution};
  const Item item{block, iterate};
  if (!item.settle()) return;
  item.scale(system);
  if (block.is_leader()) {
    const auto root = Root<double, n>::of(
        [&](int r, int c) { return matrix[c * n + r] + (r == c ? square(damping[r]) : 0); });
    double x[n][1];
    GS_UNROLL for (int i = 0; i < n; ++i)
      x[i][0] = right_side[i];
    root.solve(x);
    outcome = root.is_definite() ? kSolved : kFailed;
    GS_UNROLL for (int i = 0; i < n; ++i)
      solution[i] = x[i][0];
  }
  block.sync();
  item.propose(system, outcome);
}
