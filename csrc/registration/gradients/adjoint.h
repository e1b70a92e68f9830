// From the gradient by a pose to those by the ends of its matches, through the implicit function theorem.
// A gradient by a surfel is held as a Surfel.
// Parameters: as in matches.h; Matches, which is SurfelMatches or RowMatches.
#include "registration/gradients/equations.h"

// The gradient by what a result shows.
GS_RECORD Pull {
  double pose[12];
  double scale;
};

GS_KERNEL(128)
void sum_slopes(Block block, Solved solved) {
  GS_SHARED DualStance stance;
  const Rest& rest = solved.rests[block.item];
  const int count = int(rest.frame.count);
  if (block.tiles(partial_count(count)).is_empty()) return;
  stance.fill(block, rest, 1);
  const Matches matches(solved, block.item);
  sum_in_parts<Real, kSlopeSums>(
      block, partials_of(solved, block.item), count, [&](int i, Real(&sums)[kSlopeSums]) {
        const Ends ends = matches[i];
        if (ends.target_number < 0) return;
        balance(ends, 0, 0, stance, [&](int number, Dual term) {
          Real* own = sums + number * (kDirections + 1);
          Slopes total = Slopes::at(own);
          total.add(Slopes::at(term.slopes), 1), total.store(own), own[kDirections] += term.value;
        });
      });
}

// A Newton step, for a solve that stopped short of rounding. One that is not small cannot be trusted.
GS_KERNEL(64)
void polish(Block block, Solved solved) {
  constexpr double kMostNoiseChange = 0.5;
  GS_SHARED Equations equations;
  Rest& rest = solved.rests[block.item];
  const Chart chart = chart_of(rest);
  equations.fill(block, solved, Motion(chart, rest.unknowns));
  if (!block.is_leader()) return;
  double step[kDirections], work = 0;
  for (int i = 0; i < kDirections; ++i) step[i] = -equations.values[i];
  if (!solve_in_order([&](int row, int column) { return equations.jacobian[row][column]; }, step)) return;
  for (int i = 0; i < kFreedom; ++i) work += step[i] * equations.values[i];
  Fit& fit = rest.fit;
  if (!(fabs(work) <= fit.robust_weight * square(fit.noise) && fabs(step[kNoise]) <= kMostNoiseChange))
    return;
  for (int i = 0; i < kFreedom; ++i) rest.unknowns[i] += step[i];
  const double noise = greatest(fit.noise * exp(step[kNoise]), rest.frame.least_noise);
  fit.prior_weight *= square(noise / fit.noise), fit.noise = noise;
}

// The gradient by a twist. It turns about the centroid, so map coordinates cancel before they meet a lever.
GS_FUNCTION Wrench<double> by_twist(const Pull& pull, const Chart& chart, const Similarity<double>& pose) {
  const auto column = [&](int i) { return Triple{pull.pose[i], pull.pose[4 + i], pull.pose[8 + i]}; };
  Wrench<double> total = Wrench<double>::of({}, column(3));
  total.values[6] = pull.scale * pose.scale;
  for (int axis = 0; axis < 3; ++axis) {
    const Triple force = column(axis) - column(3) * (chart.source_centre[axis] + chart.centroid[axis]);
    Wrench<double>::of(pose.rigid.rotate(along_axis(axis)) * pose.scale, force).add_to(total.values, 3);
  }
  return total;
}

// Locks and priors are about the source's centroid. With the unknowns fixed, moving it shifts the pose as far
// as the start would send it elsewhere, moves the pivot, and changes the prior's miss.
GS_FUNCTION Triple by_centroid(const Equations& equations, const Motion& motion, Triple by_shift,
                               const double* multipliers) {
  const Chart& chart = motion.chart;
  const auto back = [&](const Placement& placed, Triple v) {
    return Similarity<double>::of(chart, placed).rigid.rotate_back(v) * placed.scale;
  };
  Triple by_miss{};
  for (int i = 0; i < kBalances; ++i) {
    by_shift = by_shift +
               Triple{equations.slope(i, 0), equations.slope(i, 1), equations.slope(i, 2)} * multipliers[i];
    if (i < kFreedom)
      by_miss =
          by_miss + Triple::load(equations.prior.curvature.at[i]) * (equations.prior_weight * multipliers[i]);
  }
  const Triple force{equations.sum(0), equations.sum(1), equations.sum(2)};
  const Triple by_lever = cross(force, Triple::load(multipliers + 3)) + force * multipliers[6];
  const Triple total = back(chart.start, by_shift + by_miss) - back(motion.placement(), by_shift + by_lever);
  return chart.prior ? total - back(chart.expected, by_miss) : total;
}

// Finds the gradient by each balance, and by the source's centroid. Both are zero if the equations are
// singular.
GS_KERNEL(64)
void find_multipliers(Block block, Solved solved, const Pull* pulls, double* all_multipliers,
                      Surfel* centroids) {
  GS_SHARED Equations equations;
  const Rest& rest = solved.rests[block.item];
  const Chart chart = chart_of(rest);
  const Motion motion(chart, rest.unknowns);
  equations.fill(block, solved, motion);
  if (!block.is_leader()) return;
  const Wrench<double> wanted =
      by_twist(pulls[block.item], chart, Similarity<double>::of(chart, motion.placement()));
  double adjoint[kDirections] = {}, *multipliers = all_multipliers + kBalances * block.item;
  for (int unknown = 0; unknown < kFreedom; ++unknown)
    for (int i = 0; i < kFreedom; ++i) adjoint[unknown] -= equations.freedom(i, unknown) * wanted.values[i];
  for (int i = 0; i < kBalances; ++i) multipliers[i] = 0;
  centroids[block.item] = {};
  if (!solve_in_order([&](int row, int column) { return equations.jacobian[column][row]; }, adjoint)) return;

  for (int i = 0; i < kDirections; ++i)
    for (int unknown = 0; unknown < kDirections; ++unknown)
      multipliers[i] += equations.direction_per_unknown(i, unknown) * adjoint[unknown];
  for (int i = 0; i < kFreedom; ++i)
    multipliers[kTotalRobustWeight] += multipliers[i] * equations.prior.gradient[i] * equations.prior_weight /
                                       equations.sum(kTotalRobustWeight);
  if (chart.prior || own_locks(chart, solved.is_planar) % 8)  // a lock on a shift
    centroids[block.item].point =
        rounded<Real>(by_centroid(equations, motion, Triple::load(wanted.values), multipliers));
}

// The gradient by one end of each match. If there are `keys`, they get the end's number among all the surfels
// of that side, where this solve's begin at its entry of `first_surfels`.
GS_KERNEL(128)
void pull_ends(Block block, Solved solved, const double* all_multipliers, int is_target, Surfel* slopes,
               const Index* first_surfels, int* keys) {
  GS_SHARED DualStance stance;
  const Rest& rest = solved.rests[block.item];
  stance.fill(block, rest, 0);
  const Matches matches(solved, block.item);
  Real multipliers[kBalances];
  GS_UNROLL for (int i = 0; i < kBalances; ++i)
    multipliers[i] = Real(all_multipliers[kBalances * block.item + i]);
  const Index first = solved.firsts[block.item];
  block.for_each(rest.frame.count, [&](Index i) {
    const Ends ends = matches[int(i)];
    const bool is_matched = ends.target_number >= 0;
    Slopes total{};
    if (is_matched)
      balance(ends, !is_target, is_target, stance,
              [&](int number, Dual term) { total.add(Slopes::at(term.slopes), multipliers[number]); });
    Real by[kDirections];
    total.store(by);
    slopes[first + i] = {Vector::load(by), by[3], Vector::load(by + 4), by[7]};
    if (keys)
      keys[first + i] =
          is_matched ? int(first_surfels[block.item] + (is_target ? ends.target_number : i)) : -1;
  });
}
