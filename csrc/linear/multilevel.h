// Between a level and the next coarser one, on which each group of nodes moves as one body.
//
// How a node follows its group's seed is read off the matrix: it takes the motion that strains its links
// towards the seed least. For poses that is the rigid motion, whatever the manifold and the residual.
// Parameters as in tile_matrix.h.
#include "linear/tile_matrix.h"

GS_RECORD Transfer {
  TileMatrix fine;
  const Real* one_sided;  // for each tile, the part of its row's diagonal tile that comes from the same links
  const double* scales;   // of the unknowns
  const int* rows;        // of each tile
  const int* groups;
  const int* distances;  // from the seed
  Segments by_group;     // the nodes
  Real* motions;         // a tile for each node: its unknowns as a function of its group's
  double* coarse_scales;
};

GS_KERNEL(64)
void find_motions(Block block, Transfer t, int distance) {
  // Where its links leave a node free, it copies its neighbour's step.
  constexpr double kPull = 64 * Limits<Real>::epsilon;
  const TileGraph& graph = t.fine.graph;
  block.for_each(graph.nodes * kTile, [&](Index task) {
    const Index node = task / kTile, c = task % kTile;
    if (t.distances[node] != distance) return;
    double stiffness[kTile][kTile] = {}, motion[kTile][1] = {};
    Index leader = -1;
    for (Index at = graph.starts[node]; distance > 0 && at < graph.starts[node + 1]; ++at) {
      const Index other = graph.columns[at];
      if (t.groups[other] != t.groups[node] || t.distances[other] >= distance) continue;
      leader = other;
      GS_UNROLL for (int m = 0; m < kTile; ++m) GS_UNROLL
        for (int r = 0; r < kTile; ++r) {
          stiffness[m][r] += t.one_sided[at * kTileSize + m * kTile + r];
          motion[r][0] -= double(t.fine.tiles[at * kTileSize + m * kTile + r]) *
                          t.motions[other * kTileSize + c * kTile + m];
        }
    }
    GS_UNROLL for (int r = 0; r < kTile; ++r) {
      const double scale = t.scales[node * kTile + r],
                   pull = stiffness[r][r] > 0 ? kPull * stiffness[r][r] : 1;
      stiffness[r][r] += pull;
      if (distance == 0)
        motion[r][0] = r == c;
      else if (scale > 0)
        motion[r][0] +=
            pull * t.scales[leader * kTile + r] / scale * t.motions[leader * kTileSize + c * kTile + r];
    }
    Root<double, kTile>::of([&](int r, int m) { return stiffness[m][r]; }).solve(motion);
    GS_UNROLL for (int r = 0; r < kTile; ++r)
      t.motions[node * kTileSize + c * kTile + r] = Real(motion[r][0]);
    if (distance == 0) t.coarse_scales[Index(t.groups[node]) * kTile + c] = t.scales[task];
  });
}

// The Galerkin product: each coarse tile is the sum of M_row^T tile M_column over its fine tiles.
GS_KERNEL(128)
void coarsen(Block block, Transfer t, int is_one_sided, Real* coarse, Segments sources, int is_first_pass) {
  const auto add = [&](Index, int c, Index at, double* sum) {
    const Index row = t.rows[at], column = is_one_sided ? row : t.fine.graph.columns[at];
    const Real* tile = (is_one_sided ? t.one_sided : t.fine.tiles) + at * kTileSize;
    double moved[kTile] = {};
    GS_UNROLL for (int m = 0; m < kTile; ++m) GS_LANES
      for (int r = 0; r < kTile; ++r)
        moved[r] += double(tile[m * kTile + r]) * t.motions[column * kTileSize + c * kTile + m];
    GS_UNROLL for (int r = 0; r < kTile; ++r) GS_UNROLL
      for (int m = 0; m < kTile; ++m) sum[r] += t.motions[row * kTileSize + r * kTile + m] * moved[m];
  };
  sum_segments<kTile, kTile>(block, sources, is_first_pass, add, [&](Index tile, int c, const double* sum) {
    GS_UNROLL for (int r = 0; r < kTile; ++r)
      coarse[tile * kTileSize + c * kTile + r] = Real(sum[r]);
  });
}

// coarse = M^T fine
GS_KERNEL(128)
void carry_down(Block block, Transfer t, const Real* fine, Real* coarse) {
  block.for_each(t.by_group.count * kTile, [&](Index task) {
    const Index group = task / kTile, c = task % kTile;
    Real sum = 0;
    GS_UNROLL_SOME for (Index at = t.by_group.starts[group]; at < t.by_group.starts[group + 1]; ++at) {
      const Index node = fetch(t.by_group.terms[at]);
      GS_UNROLL for (int r = 0; r < kTile; ++r)
        sum += fetch(t.motions[node * kTileSize + c * kTile + r]) * fetch(fine[node * kTile + r]);
    }
    coarse[task] = sum;
  });
}

// fine += weight M coarse
GS_KERNEL(128)
void carry_up(Block block, Transfer t, double weight, const Real* coarse, Real* fine) {
  for_each_strip(block, t.fine.graph.nodes, [&](Index node, int first_row, Real* sum) {
    const Index group = t.groups[node];
    if (group == t.by_group.count) return;
    add_tile_times(t.motions + node * kTileSize, first_row, coarse + group * kTile, sum);
    GS_LANES for (int k = 0; k < kStrip; ++k)
      fine[node * kTile + first_row + k] += Real(weight) * sum[k];
  });
}

// The coarsest level as a dense matrix, which is zero on entry. Its diagonal is raised as in invert_diagonal.
GS_KERNEL(128)
void densify(Block block, TileMatrix a, double* dense) {
  const Index size = a.graph.nodes * kTile;
  block.for_each(size, [&](Index i) {
    for (Index at = a.graph.starts[i / kTile]; at < a.graph.starts[i / kTile + 1]; ++at)
      for (Index c = 0, j = Index(a.graph.columns[at]) * kTile; c < kTile; ++c, ++j)
        dense[j * size + i] = a.tiles[at * kTileSize + c * kTile + i % kTile] *
                              (i == j ? 1 + double(kTile * Limits<Real>::epsilon) : 1);
  });
}

// y = matrix x, for a symmetric matrix; a block takes a row.
GS_KERNEL(64)
void multiply_dense(Block block, const double* matrix, Index size, const Real* x, Real* y) {
  for (Index row : block.tiles(size)) {
    double sum = 0;
    GS_UNROLL_SOME for (Index i : block.threads(0, size))
      sum += fetch(matrix[row * size + i]) * fetch(x[i]);
    sum = block.reduce(sum, Sum());
    if (block.is_leader()) y[row] = Real(sum);
  }
}
