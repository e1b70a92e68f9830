// Sums over the rows of one item of `align`. Parameters: Real, kScaled.
#include "registration/row_pairs.h"
#include "registration/sums.h"
#include "runtime/lane_sums.h"

// A row about the two centres. One that is not used is zeros, so that sums need no branch.
struct CentredRow {
  Triple source, target;
  double weight;
  double presence, lacks_source, lacks_target;  // each 0 or 1
};

struct Centres {
  Triple source, target;

  GS_FUNCTION static Centres of(const Chart& chart) {
    return {Triple::load(chart.source_centre), Triple::load(chart.target_centre)};
  }

  GS_FUNCTION CentredRow operator()(const RowPair& pair) const {
    if (!pair.is_used) return {{}, {}, 0, 0, double(!pair.has_source), double(!pair.has_target)};
    return {pair.source - source, pair.target - target, pair.weight, 1};
  }
};

// On a CPU, a few rows at a time are laid out by column, and then summed side by side.
template <class T, int N, class Add>
GS_FUNCTION void sum_in_lanes(Block block, const AlignInput in, Centres centres, int first, int last,
                              double* totals, Add add) {
  constexpr int kLanes = 8, kRows = 4 * kLanes;
  LaneSums<N, T, kLanes> sums;
  for (; first < last; first += kRows) {
    const int count = least(last - first, kRows), padded = int(ceil_divide(count, kLanes)) * kLanes;
    double at[10][kRows];
    const auto put = [&](int i, CentredRow row) {
      at[0][i] = row.source.x, at[1][i] = row.source.y, at[2][i] = row.source.z;
      at[3][i] = row.target.x, at[4][i] = row.target.y, at[5][i] = row.target.z;
      at[6][i] = row.weight, at[7][i] = row.presence, at[8][i] = row.lacks_source,
      at[9][i] = row.lacks_target;
    };
    for (int i = 0; i < count; ++i) put(i, centres(RowPair(in, block.item, first + i)));
    for (int i = count; i < padded; ++i) put(i, {});
    sums.add(block, 0, count, [&](int i, T(&terms)[N]) {
      Triple source{at[0][i], at[1][i], at[2][i]}, target{at[3][i], at[4][i], at[5][i]};
      add(first + i, {source, target, at[6][i], at[7][i], at[8][i], at[9][i]}, terms);
    });
  }
  sums.store(block, totals);
}

// Calls add(index, row, sums) for each row, and perhaps for unused ones past the last. Stores the partial
// sums.
template <class T, int N, class Add>
GS_FUNCTION void sum_rows(Block block, const AlignInput& in, Centres centres, Add add) {
  double* partials = partials_of(in, block.item);
  if constexpr (kHasWarps)
    sum_in_parts<T, N>(block, partials, int(in.source.count),
                       [&](int i, T(&sums)[N]) { add(i, centres(RowPair(in, block.item, i)), sums); });
  else
    for_each_part<N>(block, partials, int(in.source.count), [&](int first, int last, double* totals) {
      sum_in_lanes<T, N>(block, in, centres, first, last, totals, add);
    });
}
