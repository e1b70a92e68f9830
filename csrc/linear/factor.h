// A block-sparse Cholesky factor: columns of tiles in the rounds of ordering.h, and then a dense tail.
// Parameters: Real, and those of normal.h.
#include "linear/rounds.h"
#include "linear/stored_tiles.h"
#include "runtime/grid.h"

GS_RECORD Factor {
  Elimination order;
  Real* diagonal;
  Real* tiles;  // right after the diagonal ones
  Real* tail;   // the lower triangle, by columns
  TileRoot* roots;
  Real* work;  // the vector under solution
  Key* gate;
};

GS_FUNCTION Index rank_of(const Factor& f, Index node) { return f.order.rank ? f.order.rank[node] : node; }

GS_FUNCTION TileAt tile_at(const Factor& f, int place) {
  if (place >= 0) return {f.diagonal + Index(place) * kTileSize, kTile};
  const Index size = (f.order.nodes - f.order.eliminated) * kTile;
  return {f.tail + ((~place >> kTailBits) * size + (~place & ((1 << kTailBits) - 1))) * kTile, size};
}

GS_FUNCTION TileAt locate(const Factor& f, int i, int j) {
  return tile_at(f, place_of(f.order, greatest(i, j), least(i, j)));
}
