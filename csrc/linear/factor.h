// A block-sparse Cholesky factor: columns of tiles in the rounds of ordering.h, and then a dense tail.
// Nodes are numbered by their rank in that order. Parameters: Real, and those of normal.h.
#include "linear/assembly.h"
#include "linear/rounds.h"
#include "runtime/grid.h"

using TileRoot = Root<Real, kTile>;

GS_RECORD Elimination {
  Index eliminated;
  Index round_count;
  const Round* rounds;
  const int* rank;      // of each node; null if there are no rounds
  const Index* starts;  // of each column's tiles below the diagonal
  const int* rows;      // this and column_of: of each such tile
  const int* column_of;
  const Visit* visits;
};

GS_RECORD Factor {
  Index nodes;
  Elimination order;
  Real* diagonal;
  Real* tiles;
  Real* tail;  // the lower triangle, by columns
  TileRoot* roots;
  Real* work;  // the vector under solution
  Key* gate;
};

struct TileAt {
  Real* entries;
  Index stride;  // between columns
};

GS_FUNCTION Index rank_of(const Factor& f, Index node) { return f.order.rank ? f.order.rank[node] : node; }

// `from` is a position in the column at or before the tile's, and is moved past it.
GS_FUNCTION TileAt locate(const Factor& f, int row, int column, Index& from) {
  const Elimination& e = f.order;
  if (column >= e.eliminated) {
    const Index size = (f.nodes - e.eliminated) * kTile;
    return {f.tail + ((column - e.eliminated) * size + row - e.eliminated) * kTile, size};
  }
  if (row == column) return {f.diagonal + Index(column) * kTileSize, kTile};
  from = greatest(from, fetch(e.starts[column]));
  if (e.rows[from] != row) from = first_at_least(e.rows, from + 1, e.starts[column + 1], row);
  return {f.tiles + from++ * kTileSize, kTile};
}
