// The tiles of the matrix of normal.h, summed in FP64 from the pairs of uses that meet in each.
#include "linear/normal.h"

GS_RECORD Pattern {
  const Index* keys;  // row * nodes + column of each tile, ascending
  Segments pairs;
};

// sum += a strip of the columns of Ja^T P Jb.
GS_FUNCTION void add_pair(const Normal& normal, const Use& a, const Use& b, int first_column, double* sum) {
  const Jacobian& j = normal.jacobian;
  using Strip = Lanes<double, kStrip>;
  using Column = Lanes<double, kTile>;
  const bool is_reduced = has_partner(j, a);
  double pull[kEliminated][kStrip] = {};
  if (is_reduced) {
    GS_UNROLL for (int e = 0; e < kEliminated; ++e) {
      Strip total = {};
      for (int r = 0; r < rows_of(b); ++r)
        total.add(Strip::at(kept_row(j, b, r) + first_column), eliminated_row(j, b, r)[e]);
      total.store(pull[e]);
    }
    normal.roots[a.partner].solve(pull);
  }
  for (int r = 0; r < rows_of(a); ++r) {
    Strip projected = {};
    if (!kHasEliminated || a.row == b.row) projected.load(kept_row(j, b, r) + first_column);
    if (is_reduced) GS_UNROLL
      for (int e = 0; e < kEliminated; ++e)
        projected.subtract(Strip::at(pull[e]), eliminated_row(j, a, r)[e]);
    double factors[kStrip];
    projected.store(factors);
    const Column row = Column::at(kept_row(j, a, r));
    GS_UNROLL for (int k = 0; k < kStrip; ++k) {
      Column column = Column::at(sum + k * kTile);
      column.add(row, factors[k]), column.store(sum + k * kTile);
    }
  }
}

// Calls place(tile, row, column), which returns a function store(r, c, value) for the tile's entries.
// With `is_one_sided`, a pair adds Ja^T Ja instead: what the row's node feels of that link alone.
template <class Place>
GS_FUNCTION void assemble_tiles(Block block, const Normal& normal, const Pattern& pattern, bool is_first_pass,
                                bool is_one_sided, Place place) {
  const Jacobian& j = normal.jacobian;
  const auto add = [&](Index, int strip, Index pair, double* sum) {
    if (pair < 0) return;
    Index a = pair >> 32, b = is_one_sided ? a : pair & 0xffffffff;
    // Two uses of one node are listed once, and meet in both orders.
    const int orders = 1 + (a != b && fetch(j.node_of_use[a]) == fetch(j.node_of_use[b]));
    GS_UNROLL_NONE for (int order = 0; order < orders; ++order, exchange(a, b))
        add_pair(normal, fetch(j.uses[a]), fetch(j.uses[b]), strip * kStrip, sum);
  };
  const auto finish = [&](Index tile, int strip, const double* sum) {
    const Index row = pattern.keys[tile] / j.nodes, column = pattern.keys[tile] - row * j.nodes;
    const auto store = place(tile, row, column);
    GS_UNROLL for (int k = 0; k < kStrip; ++k) {
      const int c = strip * kStrip + k;
      const Index unknown = (is_one_sided ? row : column) * kTile + c;
      const double scale = normal.scales[unknown], damping = row == column ? damping_at(normal, unknown) : 0;
      GS_LANES for (int r = 0; r < kTile; ++r)
        store(r, c, sum[k * kTile + r] * normal.scales[row * kTile + r] * scale + (r == c ? damping : 0));
    }
  };
  sum_segments<kStrip * kTile, kStrips>(block, pattern.pairs, is_first_pass, add, finish);
}
