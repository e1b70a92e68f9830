// Sums over the rows of one item of `align`. Parameters: Real, kScaled.
#include "registration/row_pairs.h"
#include "registration/sums.h"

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
GS_FUNCTION void sum_in_lanes(const AlignInput in, Index item, Centres centres, int first, int last,
                              double* totals, Add add) {
  constexpr int kLanes = 8, kRows = 4 * kLanes;
  T lanes[N][kLanes] = {};
  for (; first < last; first += kRows) {
    const int count = least(last - first, kRows), padded = int(ceil_divide(count, kLanes)) * kLanes;
    double at[10][kRows];
    const auto put = [&](int i, CentredRow row) {
      at[0][i] = row.source.x, at[1][i] = row.source.y, at[2][i] = row.source.z;
      at[3][i] = row.target.x, at[4][i] = row.target.y, at[5][i] = row.target.z;
      at[6][i] = row.weight, at[7][i] = row.presence, at[8][i] = row.lacks_source,
      at[9][i] = row.lacks_target;
    };
    for (int i = 0; i < count; ++i) put(i, centres(RowPair(in, item, first + i)));
    for (int i = count; i < padded; ++i) put(i, {});
    for (int start = 0; start < padded; start += kLanes) {
      GS_INDEPENDENT for (int lane = 0; lane < kLanes; ++lane) {
        const int i = start + lane;
        T terms[N];
        GS_UNROLL for (int k = 0; k < N; ++k)
          terms[k] = T(-0.0);  // the compiler knows that adding to it changes nothing
        add(first + i,
            {{at[0][i], at[1][i], at[2][i]},
             {at[3][i], at[4][i], at[5][i]},
             at[6][i],
             at[7][i],
             at[8][i],
             at[9][i]},
            terms);
        GS_UNROLL for (int k = 0; k < N; ++k)
          lanes[k][lane] += terms[k];
      }
    }
  }
  for (int k = 0; k < N; ++k) {
    const T* v = lanes[k];
    totals[k] = ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
  }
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
      sum_in_lanes<T, N>(in, block.item, centres, first, last, totals, add);
    });
}
