// Products with a block-sparse matrix and with the inverse of its diagonal. Parameters as in tile_matrix.h.
#include "linear/tile_matrix.h"

GS_KERNEL(128)
void assemble(Block block, Normal normal, Real* tiles, int is_one_sided, Pattern pattern, int is_first_pass) {
  assemble_tiles(block, normal, pattern, is_first_pass, is_one_sided, [&](Index tile, Index, Index) {
    return [=](int r, int c, double value) { tiles[tile * kTileSize + c * kTile + r] = Real(value); };
  });
}

GS_KERNEL(64)
void invert_diagonal(Block block, TileMatrix a) {
  block.for_each(a.graph.nodes, [&](Index node) {
    const Index at =
        first_at_least(a.graph.columns, a.graph.starts[node], a.graph.starts[node + 1], int(node));
    const Real* tile = a.tiles + at * kTileSize;
    // A preconditioner need not be exact, but it must outlast the rounding of a singular tile.
    const auto root = Root<double, kTile>::of([&](int r, int c) {
      return tile[c * kTile + r] * (r == c ? 1 + double(kTile * Limits<Real>::epsilon) : 1);
    });
    GS_UNROLL_NONE for (int c = 0; c < kTile; ++c) {
      double column[kTile][1];
      GS_UNROLL for (int r = 0; r < kTile; ++r)
        column[r][0] = r == c;
      root.solve(column);
      GS_UNROLL for (int r = 0; r < kTile; ++r)
        a.inverses[node * kTileSize + c * kTile + r] = Real(column[r][0]);
    }
  });
}

// y = A x; or b - A x, if `b` is not null.
GS_KERNEL(128)
void multiply(Block block, TileMatrix a, const Real* x, const Real* b, Real* y) {
  for_each_strip(block, a.graph.nodes, [&](Index node, int first_row, Real* sum) {
    GS_UNROLL_FEW for (Index at = a.graph.starts[node], last = a.graph.starts[node + 1]; at < last; ++at)
        add_tile_times(a.tiles + at * kTileSize, first_row, x + Index(fetch(a.graph.columns[at])) * kTile,
                       sum);
    const Index first = node * kTile + first_row;
    GS_LANES for (int k = 0; k < kStrip; ++k)
      y[first + k] = b ? b[first + k] - sum[k] : sum[k];
  });
}

// x = weight D^-1 r, or if `is_added` x += that.
GS_KERNEL(128)
void relax(Block block, TileMatrix a, double weight, int is_added, const Real* r, Real* x) {
  for_each_strip(block, a.graph.nodes, [&](Index node, int first_row, Real* sum) {
    add_tile_times(a.inverses + node * kTileSize, first_row, r + node * kTile, sum);
    Real* own = x + node * kTile + first_row;
    GS_LANES for (int k = 0; k < kStrip; ++k)
      own[k] = (is_added ? own[k] : 0) + Real(weight) * sum[k];
  });
}
