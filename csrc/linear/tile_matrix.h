// A symmetric block-sparse matrix, stored whole by rows of tiles. Parameters: Real, and those of normal.h.
#include "linear/assembly.h"
#include "linear/tile_graph.h"

GS_RECORD TileMatrix {
  TileGraph graph;
  Real* tiles;
  Real* inverses;  // of the diagonal tiles
};

// Calls f(node, first row, sums) for each strip of the rows of each node, with sums of zero.
template <class F>
GS_FUNCTION void for_each_strip(Block block, Index nodes, F f) {
  block.for_each(nodes * kStrips, [&](Index task) {
    Real sum[kStrip] = {};
    f(task / kStrips, int(task % kStrips) * kStrip, sum);
  });
}

// sum += a strip of the rows of tile * x.
GS_FUNCTION void add_tile_times(const Real* tile, int first_row, const Real* x, Real* sum) {
  using Strip = Lanes<Real, kStrip>;
  Strip total = Strip::at(sum);
  GS_UNROLL for (int c = 0; c < kTile; ++c)
    total.add(Strip::at(tile + c * kTile + first_row), fetch(x[c]));
  total.store(sum);
}
