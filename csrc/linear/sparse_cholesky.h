// Forms the factor of factor.h and solves with it, apart from the dense tail, which a library takes.
#include "linear/factor.h"
#include "linear/outcome.h"

// The factor's memory is zero on entry.
GS_KERNEL(128)
void assemble(Block block, Normal normal, Factor f, Pattern pattern, int is_first_pass) {
  assemble_tiles(block, normal, pattern, is_first_pass, false, [&](Index, Index row, Index column) {
    const int i = rank_of(f, row), j = rank_of(f, column);
    Index from = 0;
    const TileAt to = locate(f, greatest(i, j), least(i, j), from);
    const Index down = i < j ? to.stride : 1, across = i < j ? 1 : to.stride;
    return [=](int r, int c, double value) { to.entries[r * down + c * across] = Real(value); };
  });
}

// to -= a b^T
GS_FUNCTION void subtract_product(Real* __restrict__ to, Index stride, const Real* __restrict__ a,
                                  const Real* __restrict__ b) {
  GS_UNROLL for (int c = 0; c < kTile; ++c) {
    Real column[kTile];
    GS_LANES for (int r = 0; r < kTile; ++r)
      column[r] = to[c * stride + r];
    GS_UNROLL for (int m = 0; m < kTile; ++m) GS_LANES
      for (int r = 0; r < kTile; ++r) column[r] -= a[m * kTile + r] * b[m * kTile + c];
    GS_LANES for (int r = 0; r < kTile; ++r)
      to[c * stride + r] = column[r];
  }
}

// Calls f(tile) for each tile of the visit that begins at a position, if one does.
template <class F>
GS_FUNCTION void walk_visit(const Elimination& e, Index position, Index first, Index last, F f) {
  const Index visit = e.visits[position];
  if (position > first && e.visits[position - 1] == visit) return;
  do f(e.by_visit[position]);
  while (++position < last && e.visits[position] == visit);
}

GS_KERNEL(256)
void factor_rounds(Block block, Factor f) {
  const Grid grid{block, f.gate};
  const Elimination& e = f.order;
  for (Index round = 0; round < e.round_count; ++round) {
    const Index first = e.rounds[round].first_tile, tiles = e.rounds[round].tiles;
    // Each tile's thread factors the pivot for itself, which is quicker than waiting for it.
    grid.for_each(tiles + e.rounds[round].chosen, [&](Index i) {
      const Index column = i < tiles ? e.column_of[first + i] : e.rounds[round].first_node + i - tiles;
      const Real* pivot = f.diagonal + column * kTileSize;
      const auto root = TileRoot::of([&](int r, int c) { return pivot[c * kTile + r]; });
      if (i >= tiles) return root.store(f.roots[column]);
      Real *tile = f.tiles + (first + i) * kTileSize, x[kTile][kTile];
      GS_UNROLL for (int k = 0; k < kTileSize; ++k)
        x[k / kTile][k % kTile] = tile[k];
      root.forward(x);
      GS_UNROLL for (int k = 0; k < kTileSize; ++k)
        tile[k] = x[k / kTile][k % kTile];
    });
    grid.for_each_team(tiles, [&](Index i, Team team) {
      walk_visit(e, first + i, first, first + tiles, [&](Index tile) {
        Index from = 0;
        for (Index below : team.lanes(tile, e.starts[e.column_of[tile] + 1])) {
          const TileAt to = locate(f, e.rows[below], e.rows[tile], from);
          subtract_product(to.entries, to.stride, f.tiles + below * kTileSize, f.tiles + tile * kTileSize);
        }
        team.sync();
      });
    });
  }
}

GS_FUNCTION void solve_pivot(const Factor& f, Index column, Real (&y)[kTile][1]) {
  GS_UNROLL for (int r = 0; r < kTile; ++r)
    y[r][0] = f.work[column * kTile + r];
  f.roots[column].forward(y);
}

// Leaves in `work` the tail's right side, and for the other nodes their pivot's root times L^-1 b.
GS_KERNEL(256)
void solve_forward(Block block, Factor f, const Real* right_side) {
  const Grid grid{block, f.gate};
  const Elimination& e = f.order;
  grid.for_each(f.nodes * kTile,
                [&](Index i) { f.work[rank_of(f, i / kTile) * kTile + i % kTile] = right_side[i]; });
  for (Index round = 0; round < e.round_count; ++round) {
    const Index first = e.rounds[round].first_tile, tiles = e.rounds[round].tiles;
    grid.for_each(tiles, [&](Index i) {
      Real sum[kTile] = {};
      Index row = -1;
      walk_visit(e, first + i, first, first + tiles, [&](Index tile) {
        Real y[kTile][1];
        solve_pivot(f, e.column_of[tile], y);
        row = e.rows[tile];
        GS_UNROLL for (int c = 0; c < kTile; ++c)
          GS_LANES
          for (int r = 0; r < kTile; ++r) sum[r] += f.tiles[tile * kTileSize + c * kTile + r] * y[c][0];
      });
      if (row >= 0) GS_UNROLL
        for (int r = 0; r < kTile; ++r) f.work[row * kTile + r] -= sum[r];
    });
  }
}

// `work` holds the tail's solution. A bad pivot in the rounds shows as a solution that is not finite.
GS_KERNEL(256)
void solve_backward(Block block, Factor f, const int* bad_tail_pivot, Real* solution, int* outcome) {
  const Grid grid{block, f.gate};
  const Elimination& e = f.order;
  if (grid.is_leader()) *outcome = *bad_tail_pivot ? kFailed : kSolved;
  for (Index round = e.round_count - 1; round >= 0; --round) {
    grid.for_each_team(e.rounds[round].chosen, [&](Index i, Team team) {
      const Index column = e.rounds[round].first_node + i;
      Real x[kTile][1], sum[kTile] = {};
      solve_pivot(f, column, x);
      for (Index tile : team.lanes(e.starts[column], e.starts[column + 1]))
        GS_UNROLL
        for (int c = 0; c < kTile; ++c) GS_UNROLL
          for (int r = 0; r < kTile; ++r)
            sum[c] += f.tiles[tile * kTileSize + c * kTile + r] * f.work[Index(e.rows[tile]) * kTile + r];
      GS_UNROLL for (int c = 0; c < kTile; ++c)
        x[c][0] -= team.sum(sum[c]);
      f.roots[column].backward(x);
      if (team.is_leader()) GS_UNROLL
        for (int r = 0; r < kTile; ++r) f.work[column * kTile + r] = x[r][0];
    });
  }
  block.for_each(f.nodes * kTile,
                 [&](Index i) { solution[i] = f.work[rank_of(f, i / kTile) * kTile + i % kTile]; });
}
