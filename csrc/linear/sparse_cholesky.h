// Forms the factor of factor.h and solves with it, apart from the dense tail, which a library takes.
#include "linear/factor.h"
#include "linear/outcome.h"

GS_KERNEL(128)
void assemble(Block block, Normal normal, Factor f, Pattern pattern, int is_first_pass) {
  assemble_into(block, normal, f, pattern, is_first_pass);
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

// Subtracts the products that begin at `at`, if any do, from a strip of the rows of their target. Those on
// the diagonal also carry the forward substitution.
GS_FUNCTION void subtract_products(const Factor& f, Index at, Index end, int first_row, bool is_factored) {
  using Strip = Lanes<Real, kStrip>;
  const Elimination& e = f.order;
  Product product = fetch(e.products[at]);
  const bool is_diagonal = product.below == product.above;
  if (!product.is_first || (is_factored && !is_diagonal)) return;
  const TileAt to = tile_at(f, product.place);
  Real* work = f.work + (is_diagonal ? Index(fetch(e.rows[product.below])) * kTile + first_row : 0);
  Strip rest[kTile], vector = {};
  GS_UNROLL for (int c = 0; c < kTile; ++c)
    rest[c].load(to.entries + c * to.stride + first_row);
  if (is_diagonal) vector.load(work);
  do {
    const Real *below = f.tiles + Index(product.below) * kTileSize + first_row,
               *above = f.tiles + Index(product.above) * kTileSize;
    const Real* y = f.work + (is_diagonal ? Index(fetch(e.column_of[product.below])) * kTile : 0);
    if (++at < end) product = fetch(e.products[at]);
    GS_UNROLL for (int m = 0; m < kTile; ++m) {
      const Strip column = Strip::at(below + m * kTile);
      GS_UNROLL for (int c = 0; c < kTile; ++c)
        rest[c].subtract(column, above[m * kTile + c]);
      if (is_diagonal) vector.subtract(column, y[m]);
    }
  } while (at < end && !product.is_first);
  if (is_diagonal) vector.store(work);
  if (is_factored) return;
  GS_UNROLL for (int c = 0; c < kTile; ++c)
    rest[c].store(to.entries + c * to.stride + first_row);
}

// Factors the rounds, unless that is done, and substitutes forward on the way. `work` is left with L^-1 b
// for their nodes, and with the tail's right side.
GS_KERNEL(512)
void eliminate(Block block, Factor f, const Real* right_side, int is_factored) {
  const Grid grid{block, f.gate};
  grid.for_each(f.order.nodes * kTile,
                [&](Index i) { f.work[rank_of(f, i / kTile) * kTile + i % kTile] = right_side[i]; });
  for (Index number = 0; number < f.order.round_count; ++number) {
    const Round round = f.order.rounds[number];
    const Index tiles = is_factored ? 0 : round.tiles;
    grid.for_each(tiles * kStrips + round.chosen, [&](Index i) { divide_by_pivot(f, round, tiles, i); });
    grid.for_each(round.products * kStrips, [&](Index i) {
      subtract_products(f, round.first_product + i / kStrips, round.first_product + round.products,
                        i % kStrips * kStrip, is_factored);
    });
  }
}

// Takes from a column's right side what its rows in the tail account for; or else what the others do, and
// then solves for it.
GS_FUNCTION void substitute(const Factor& f, Team team, Index column, bool is_for_tail) {
  const Elimination& e = f.order;
  Real x[kTile][1], sum[kTile] = {};
  GS_UNROLL for (int r = 0; r < kTile; ++r)
    x[r][0] = f.work[column * kTile + r];
  for (Index tile : team.lanes(e.starts[column], e.starts[column + 1])) {
    const Index row = e.rows[tile];
    if (row >= e.eliminated && !is_for_tail) break;
    if (row < e.eliminated && is_for_tail) continue;
    GS_UNROLL for (int c = 0; c < kTile; ++c) GS_UNROLL
      for (int r = 0; r < kTile; ++r)
        sum[c] += f.tiles[tile * kTileSize + c * kTile + r] * f.work[row * kTile + r];
  }
  GS_UNROLL for (int c = 0; c < kTile; ++c)
    x[c][0] -= team.sum(sum[c]);
  if (!is_for_tail) f.roots[column].backward(x);
  team.sync();
  if (team.is_leader()) GS_UNROLL
    for (int r = 0; r < kTile; ++r) f.work[column * kTile + r] = x[r][0];
}

// `work` holds the tail's solution. A bad pivot in the rounds shows as a solution that is not finite.
GS_KERNEL(256)
void solve_backward(Block block, Factor f, const int* bad_tail_pivot, Real* solution, int* outcome) {
  const Grid grid{block, f.gate};
  const Elimination& e = f.order;
  if (grid.is_leader()) *outcome = *bad_tail_pivot ? kFailed : kSolved;
  grid.for_each_team(e.eliminated, [&](Index column, Team team) { substitute(f, team, column, true); });
  for (Index round = e.round_count - 1; round >= 0; --round) {
    const Index first = e.rounds[round].first_node;
    grid.for_each_team(e.rounds[round].chosen,
                       [&](Index i, Team team) { substitute(f, team, first + i, false); });
  }
  block.for_each(f.order.nodes * kTile,
                 [&](Index i) { solution[i] = f.work[rank_of(f, i / kTile) * kTile + i % kTile]; });
}
