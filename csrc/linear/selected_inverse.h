// The entries of a matrix's inverse Z that lie in the pattern of its factor, by Takahashi's recurrence from
// the last round to the first. With W = L_ik L_kk^-1, Z_ik = -sum_j Z_ij W_jk. Parameters as in factor.h.
#include "linear/factor.h"

// The tail of `z` holds its inverse on entry. The tiles of `f` become W.
GS_KERNEL(256)
void invert_rounds(Block block, Factor f, Factor z, Index tiles) {
  const Grid grid{block, f.gate};
  const Elimination& e = f.order;
  grid.for_each(tiles * kTile, [&](Index task) {
    Real *row = f.tiles + task / kTile * kTileSize + task % kTile, x[kTile][1];
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      x[c][0] = row[c * kTile];
    f.roots[e.column_of[task / kTile]].backward(x);
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      row[c * kTile] = x[c][0];
  });
  for (Index round = e.round_count - 1; round >= 0; --round) {
    grid.for_each(e.rounds[round].tiles * kTile, [&](Index task) {
      const Index tile = e.rounds[round].first_tile + task / kTile, c = task % kTile,
                  column = e.column_of[tile];
      Real sum[kTile] = {};
      for (Index other = e.starts[column]; other < e.starts[column + 1]; ++other) {
        const SymmetricTile known(z, e.rows[tile], e.rows[other]);
        for (int m = 0; m < kTile; ++m) GS_UNROLL
          for (int r = 0; r < kTile; ++r) sum[r] -= known(r, m) * f.tiles[other * kTileSize + c * kTile + m];
      }
      GS_UNROLL for (int r = 0; r < kTile; ++r)
        z.tiles[tile * kTileSize + c * kTile + r] = sum[r];
    });
    grid.for_each(e.rounds[round].chosen * kTile, [&](Index task) {
      const Index column = e.rounds[round].first_node + task / kTile, c = task % kTile;
      Real x[kTile][1];
      GS_UNROLL for (int r = 0; r < kTile; ++r)
        x[r][0] = r == c;
      f.roots[column].solve(x);
      for (Index tile = e.starts[column]; tile < e.starts[column + 1]; ++tile)
        for (int m = 0; m < kTile; ++m) GS_UNROLL
          for (int r = 0; r < kTile; ++r)
            x[r][0] -= f.tiles[tile * kTileSize + r * kTile + m] * z.tiles[tile * kTileSize + c * kTile + m];
      GS_UNROLL for (int r = 0; r < kTile; ++r)
        z.diagonal[column * kTileSize + c * kTile + r] = x[r][0];
    });
  }
}

GS_KERNEL(256)
void copy_blocks(Block block, Factor z, const double* scales, const Index* firsts, Index count, Index size,
                 Real* blocks) {
  copy_blocks_of(block, z, scales, firsts, count, size, blocks);
}
