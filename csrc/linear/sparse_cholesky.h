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

// to -= a b^T, for a strip of its rows.
GS_FUNCTION void subtract_product(Real* __restrict__ to, Index stride, const Real* __restrict__ a,
                                  const Real* __restrict__ b) {
  Lanes<Real, kStrip> rest[kTile];
  GS_UNROLL for (int c = 0; c < kTile; ++c)
    rest[c].load(to + c * stride);
  GS_UNROLL for (int m = 0; m < kTile; ++m) {
    const auto column = Lanes<Real, kStrip>::at(a + m * kTile);
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      rest[c].subtract(column, b[m * kTile + c]);
  }
  GS_UNROLL for (int c = 0; c < kTile; ++c)
    rest[c].store(to + c * stride);
}

// Task i of a round: a strip of one of its `tiles`, or after those a pivot. Each factors the pivot for
// itself, which is quicker than waiting for it.
GS_FUNCTION void divide_by_pivot(const Factor& f, const Round& round, Index tiles, Index i) {
  const Index tile = round.first_tile + i / kStrips;
  const bool is_pivot = i >= tiles * kStrips;
  const Index column = is_pivot ? round.first_node + i - tiles * kStrips : f.order.column_of[tile];
  const Real* pivot = f.diagonal + column * kTileSize;
  const auto root = TileRoot::of([&](int r, int c) { return pivot[c * kTile + r]; });
  const auto divide = [&](Real* entries, int stride, auto& x) {
    using Strip = Lanes<Real, sizeof(x[0]) / sizeof(Real)>;
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      Strip::at(entries + c * stride).store(x[c]);
    root.forward(x);
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      Strip::at(x[c]).store(entries + c * stride);
  };
  Real strip[kTile][kStrip], vector[kTile][1];
  if (!is_pivot) return divide(f.tiles + tile * kTileSize + i % kStrips * kStrip, kTile, strip);
  root.store(f.roots[column]);
  divide(f.work + column * kTile, 1, vector);
}

// On the GPU several teams share a long visit, each with a range of the rows that it adds to.
constexpr int kTilesPerShare = 64 / kTile;

// Makes one share of the visit that begins at a position, if one does.
GS_FUNCTION void visit(const Factor& f, Team team, const Round& round, Index position, int share, int shares,
                       bool is_factored) {
  constexpr int kNoRow = 0x7fffffff;
  const Elimination& e = f.order;
  const Visit head = fetch(e.visits[position]);
  if (position > round.first_tile && fetch(e.visits[position - 1]).row == head.row) return;
  const auto first_row_of = [&](int any_share) {
    const int tile = head.tile + any_share * kTilesPerShare;
    return any_share < shares && tile < head.end ? fetch(e.rows[tile]) : kNoRow;
  };
  const int low = first_row_of(share), high = first_row_of(share + 1);
  if (low == kNoRow) return;
  for (Index at = position; at < round.first_tile + round.tiles; ++at) {
    const Visit step = fetch(e.visits[at]);
    if (step.row != head.row) return;
    const Real* own = f.tiles + Index(step.tile) * kTileSize;
    if (share == 0)
      for (Index r : team.lanes(0, kTile)) {
        Real rest = f.work[Index(step.row) * kTile + r];
        GS_UNROLL for (int c = 0; c < kTile; ++c)
          rest -= own[c * kTile + r] * f.work[Index(step.column) * kTile + c];
        f.work[Index(step.row) * kTile + r] = rest;
      }
    if (is_factored) continue;
    const auto tile_at = [&](int row, int any_share) -> Index {
      if (any_share == 0 || row == kNoRow) return any_share ? step.end : step.tile;
      return at == position ? step.tile + any_share * kTilesPerShare
                            : first_at_least<int>(e.rows, step.tile, step.end, row);
    };
    Index from = 0;
    for (Index task : team.lanes(tile_at(low, share) * kStrips, tile_at(high, share + 1) * kStrips)) {
      const Index below = task / kStrips, first_row = task % kStrips * kStrip;
      const TileAt to = locate(f, fetch(e.rows[below]), step.row, from);
      subtract_product(to.entries + first_row, to.stride, f.tiles + below * kTileSize + first_row, own);
    }
    team.sync();
  }
}

// Factors the rounds, unless that is done, and substitutes forward on the way. `work` is left with L^-1 b
// for their nodes, and with the tail's right side.
GS_KERNEL(512)
void eliminate(Block block, Factor f, const Real* right_side, int is_factored) {
  const Grid grid{block, f.gate};
  grid.for_each(f.nodes * kTile,
                [&](Index i) { f.work[rank_of(f, i / kTile) * kTile + i % kTile] = right_side[i]; });
  for (Index number = 0; number < f.order.round_count; ++number) {
    const Round round = f.order.rounds[number];
    const Index tiles = is_factored ? 0 : round.tiles;
    const int shares = kHasWarps ? 1 + tiles / round.chosen / kTilesPerShare : 1;
    grid.for_each(tiles * kStrips + round.chosen, [&](Index i) { divide_by_pivot(f, round, tiles, i); });
    grid.for_each_team(round.tiles * shares, [&](Index i, Team team) {
      visit(f, team, round, round.first_tile + unsigned(i) / shares, unsigned(i) % shares, shares,
            is_factored);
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
      GS_UNROLL for (int r = 0; r < kTile; ++r)
        x[r][0] = f.work[column * kTile + r];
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
