// Steps on an array of parameter blocks. Parameters: MANIFOLD, the source of the struct Manifold; FLAT, for
// each tangent component the stored one that it is simply added to, or -1. Only those can have bounds.
#include "solver/parts.h"
#include "solver/step_state.h"

MANIFOLD

constexpr int kStored = Manifold::kStored, kTangent = Manifold::kTangent;

GS_RECORD ParameterBlocks {
  Index count;
  const int* places;    // the number of each block among the free ones, or -1; null if all are free
  Index stride;         // unknowns from one free block to the next
  double* trial;        // before `advance`, the current point
  double* point;        // after it, likewise
  double* reach;        // the largest size that each component has had
  const double* lower;  // null if there are no bounds
  const double* upper;
  int* pins;       // -1 or 1 for a component that the step takes to its lower or upper bound, else 0
  double* scales;  // these four start at the first block's unknowns
  const double* gradient;
  double* right_side;  // null for eliminated blocks
  double* solution;
};

GS_FUNCTION Index first_unknown(const ParameterBlocks& all, Index i) {
  return (all.places ? all.places[i] : i) * all.stride;
}

// Calls f(unknown, position among the stored values, pin) for each component that can have bounds.
template <class F>
GS_FUNCTION void for_each_flat(Block block, const ParameterBlocks& all, F f) {
  constexpr int kFlat[] = {FLAT};
  block.for_each(all.count, [&](Index i) {
    const Index first = first_unknown(all, i);
    GS_UNROLL for (int k = 0; k < kTangent; ++k)
      if (kFlat[k] >= 0 && first >= 0) f(first + k, i * kStored + kFlat[k], all.pins[i * kTangent + k]);
  });
}

GS_FUNCTION double bound_at(const ParameterBlocks& all, Index at, int pin) {
  return pin < 0 ? all.lower[at] : all.upper[at];
}

// Takes the pinned components out of the system. At first they are those that the gradient presses against a
// bound.
GS_KERNEL(64)
void hold_pinned(Block block, ParameterBlocks all, int is_first) {
  for_each_flat(block, all, [&](Index unknown, Index at, int& pin) {
    const double x = all.trial[at], gradient = all.gradient[unknown];
    if (is_first) pin = x <= all.lower[at] && gradient >= 0 ? -1 : x >= all.upper[at] && gradient <= 0;
    if (!pin) return;
    all.scales[unknown] = 0;
    if (all.right_side) all.right_side[unknown] = 0;
  });
}

// Pins the components that the solution takes past a bound, and notes their scaled moves to it.
GS_KERNEL(64)
void pin_trespassers(Block block, ParameterBlocks all, double* moves, int* has_any) {
  for_each_flat(block, all, [&](Index unknown, Index at, int& pin) {
    const double scale = all.scales[unknown], x = all.trial[at], moved = x + scale * all.solution[unknown];
    if (!(scale > 0 && (moved < all.lower[at] || moved > all.upper[at]))) return;
    pin = moved < all.lower[at] ? -1 : 1;
    moves[unknown] = (bound_at(all, at, pin) - x) / scale, *has_any = true;
  });
}

// Moves the trial point by the solution, and pinned components to their bounds.
GS_KERNEL(64)
void advance(Block block, ParameterBlocks all, const StepState* state, Stopwatch* stopwatch, double* parts) {
  constexpr int kFlat[] = {FLAT};
  if (block.index == 0 && block.is_leader()) stopwatch->started = nanoseconds();
  for (Index part : block.tiles(ceil_divide(all.count, kPart))) {
    double sums[kStepSums] = {}, maxima[kStepMaxima] = {};
    for (Index i : part_of(block, part, all.count)) {
      const Index first = first_unknown(all, i);
      double x[kStored], step[kTangent], moved[kStored], block_size = 0;
      GS_UNROLL for (int k = 0; k < kStored; ++k) {
        x[k] = all.trial[i * kStored + k];
        if (!state->is_venturing) all.point[i * kStored + k] = x[k];
        block_size = greatest(block_size, fabs(x[k]));
      }
      if (first < 0) continue;
      GS_UNROLL for (int k = 0; k < kTangent; ++k) {
        const double scale = all.scales[first + k], right_side = -scale * all.gradient[first + k];
        const double size = kFlat[k] < 0 ? block_size : fabs(x[greatest(kFlat[k], 0)]);
        double y = all.solution[first + k], &reach = all.reach[i * kTangent + k];
        if (const int pin = all.lower && kFlat[k] >= 0 ? all.pins[i * kTangent + k] : 0) {
          const double bound = bound_at(all, i * kStored + kFlat[k], pin);
          double& own = x[greatest(kFlat[k], 0)];
          y = all.solution[first + k] = scale > 0 ? (bound - own) / scale : 0;
          own = bound, step[k] = 0;
        } else {
          step[k] = scale > 0 ? state->stretch * scale * y : 0;
        }
        reach = state->iterations ? greatest(reach, size) : size;
        if (!(scale > 0)) continue;
        if (step[k] != 0) {
          maxima[0] = greatest(maxima[0], fabs(step[k]) / size);
          maxima[1] = greatest(maxima[1], fabs(step[k]) / reach);
        }
        sums[kSlopePart] += right_side * y, sums[kNormPart] += square(y),
            sums[kTermsPart] += square(size / scale);
      }
      Manifold::plus(x, step, moved);
      GS_UNROLL for (int k = 0; k < kStored; ++k) {
        const Index at = i * kStored + k;
        all.trial[at] = all.lower ? clamp(moved[k], all.lower[at], all.upper[at]) : moved[k];
      }
    }
    block.store_sums(sums, parts + part * kStepParts);
    block.store_reduced(maxima, parts + part * kStepParts + kStepSums, Greatest());
  }
}
