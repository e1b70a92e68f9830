// The equations that a converged solve satisfies, linearised in its unknowns and the logarithm of its noise:
//
//   freedom^T (wrench + prior_weight prior.gradient) = 0,    sum of weight (noise_share - 1/2) = 0.
//
// The first is not the gradient of a cost, since each match's M is taken as fixed. So the Jacobian is not
// symmetric. Parameters: as in matches.h.
#include "registration/gradients/balances.h"
#include "registration/prior.h"

constexpr int kSlopeSums = 81;  // for each balance, its slopes and then its value
static_assert(kSlopeSums == kBalances * (kDirections + 1));

GS_FUNCTION double* partials_of(const Solved& solved, Index item) {
  return solved.partials + (solved.firsts[item] / kTile + item) * kSlopeSums;
}

// The locks that the caller asked for, as against those that keep a 2D pose in its plane.
GS_FUNCTION Index own_locks(const Chart& chart, bool is_planar) {
  return chart.locked & ~(is_planar ? kOutOfPlane : 0);
}

// Solves by elimination in the given order, which no choice of units affects. The pose's part of the matrix
// comes first, and is nearly definite. False if a pivot vanishes.
template <class Entry>
GS_FUNCTION bool solve_in_order(Entry entry, double (&x)[kDirections]) {
  double a[kDirections][kDirections];
  for (int i = 0; i < square(kDirections); ++i)
    a[i / kDirections][i % kDirections] = entry(i / kDirections, i % kDirections);
  for (int pivot = 0; pivot < kDirections; ++pivot) {
    if (!is_finite(a[pivot][pivot] + 1 / a[pivot][pivot])) return false;
    for (int row = 0; row < kDirections; ++row) {
      const double factor = row == pivot ? 0 : a[row][pivot] / a[pivot][pivot];
      for (int column = pivot + 1; column < kDirections; ++column)
        a[row][column] -= factor * a[pivot][column];
      x[row] -= factor * x[pivot];
    }
  }
  for (int row = 0; row < kDirections; ++row) x[row] /= a[row][row];
  return true;
}

// It is GS_SHARED, and the whole block fills it from the partial sums.
struct Equations {
  double totals[kSlopeSums];
  Freedom freedom;
  PriorTerm prior;
  double prior_weight;
  double by_turn[3][kFreedom];  // how the chart and the prior change the first equation, at a fixed wrench
  double values[kDirections], jacobian[kDirections][kDirections];

  GS_FUNCTION double sum(int balance) const { return slope(balance, kDirections); }
  GS_FUNCTION double slope(int balance, int direction) const {
    return totals[balance * (kDirections + 1) + direction];
  }

  // The prior's weight is proportional to the robust weight and to the squared noise.
  GS_FUNCTION double slope_with_prior(int balance, int direction) const {
    if (balance == kNoise) return slope(balance, direction);
    const double growth =
        slope(kTotalRobustWeight, direction) / sum(kTotalRobustWeight) + 2 * (direction == kNoise);
    return slope(balance, direction) +
           prior_weight *
               (growth * prior.gradient[balance] + (direction < 3 ? prior.curvature(balance, direction) : 0));
  }

  // The freedom, with the noise as one more unknown.
  GS_FUNCTION double direction_per_unknown(int direction, int unknown) const {
    return direction < kFreedom && unknown < kFreedom ? freedom(direction, unknown)
                                                      : direction == kNoise && unknown == kNoise;
  }

  GS_FUNCTION double imbalance(int unknown) const {
    double total = 0;
    for (int i = 0; i < kFreedom; ++i)
      total += freedom(i, unknown) * (sum(i) + prior_weight * prior.gradient[i]);
    return total;
  }

  // Central differences, since these functions are smooth on the scale of a radian and hold no data. They are
  // good to ten digits. Without constraints the wrench is zero, and so is this.
  GS_FUNCTION void find_by_turn(Block block, const Motion& motion, bool is_constrained) {
    constexpr double kStep = 1e-5;
    for (Index i : block.threads(0, 3 * kFreedom)) by_turn[i / kFreedom][i % kFreedom] = 0;
    GS_UNROLL_NONE for (int probe = is_constrained ? 0 : 6; probe <= 6; ++probe) {
      const double step = probe == 6 ? 0 : probe % 2 ? kStep : -kStep;  // the last leaves them filled at rest
      Motion turned = motion;
      turned.values[3 + probe / 2] += step;
      freedom.fill(block, turned), prior.fill(block, turned);
      for (Index i : block.threads(0, step ? kFreedom : 0))
        by_turn[probe / 2][i] += imbalance(int(i)) / (2 * step);
      block.sync();
    }
  }

  GS_FUNCTION void fill(Block block, const Solved& solved, const Motion& motion) {
    const Rest& rest = solved.rests[block.item];
    const Chart& chart = motion.chart;
    add_parts(block, partials_of(solved, block.item), int(rest.frame.count), totals);
    if (block.is_leader())
      prior_weight =
          chart.prior ? rest.fit.prior_weight * sum(kTotalRobustWeight) / rest.fit.robust_weight : 0;
    find_by_turn(block, motion, chart.prior || own_locks(chart, solved.is_planar));

    const bool is_noise_free =
        (chart.prior || scale_follows_noise(rest)) && rest.fit.noise > rest.frame.least_noise;
    const auto is_idle = [&](int i) {
      return i == kNoise ? !is_noise_free : i >= kFreedom || freedom.is_idle(i);
    };
    const auto entry = [&](int row, int column) {
      double total = 0;
      for (int i = row == kNoise ? kNoise : 0; i < (row == kNoise ? kDirections : kFreedom); ++i)
        for (int j = 0; j < kDirections; ++j)
          if (const double share = direction_per_unknown(i, row) * direction_per_unknown(j, column))
            total += share * slope_with_prior(i, j);
      for (int axis = 0; axis < 3 && row < kFreedom && column < kFreedom; ++axis)
        total += by_turn[axis][row] * motion.basis(3 + axis, column);
      return total;
    };
    for (Index i : block.threads(0, square(kDirections))) {
      const int row = int(i) / kDirections, column = int(i) % kDirections;
      jacobian[row][column] = is_idle(row) || is_idle(column) ? row == column : entry(row, column);
      if (column == 0) values[row] = is_idle(row) ? 0 : row == kNoise ? sum(kNoise) : imbalance(row);
    }
    block.sync();
  }
};
