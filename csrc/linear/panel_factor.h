// A Cholesky factor in the panels of supernodes.h. Parameters: Real, and those of normal.h.
#include "linear/panel_product.h"
#include "linear/stored_tiles.h"
#include "linear/supernodes.h"

GS_RECORD PanelFactor {
  Supernodes order;
  Real* entries;
  TileRoot* roots;  // in place of the diagonal tiles
  Real* work;       // the vector under solution, and then room for the rows of one panel
};

// A panel as a matrix of numbers.
struct PanelAt {
  Real* entries;
  const int* rows;  // of tiles
  int first_node, width, height;

  GS_FUNCTION PanelAt(const PanelFactor& f, Index panel) {
    const Panel& p = f.order.panels[panel];
    entries = f.entries + p.first_tile * kTileSize, rows = f.order.rows + p.first_row;
    first_node = p.first_node, width = p.width * kTile, height = p.height * kTile;
  }

  GS_FUNCTION Real* at(int row, int column) const { return entries + Index(column) * height + row; }
  GS_FUNCTION Index unknown(unsigned row) const { return Index(rows[row / kTile]) * kTile + row % kTile; }
};

GS_FUNCTION Index rank_of(const PanelFactor& f, Index node) { return f.order.rank[node]; }

GS_FUNCTION TileAt locate(const PanelFactor& f, int i, int j) {
  const PanelAt p(f, f.order.panel_of[least(i, j)]);
  const int row = first_at_least(p.rows, 0, p.height / kTile, greatest(i, j));
  return {p.at(row * kTile, (least(i, j) - p.first_node) * kTile), p.height};
}

// Calls f(x) on the rows below the diagonal tile at `column`, some at a time, as x[kTile][rows].
template <class F>
GS_FUNCTION void change_rows_below(const PanelAt& p, int column, F f) {
  const auto change = [&](int row, auto& x) {
    using Strip = Lanes<Real, sizeof(x[0]) / sizeof(Real)>;
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      Strip::at(p.at(row, column + c)).store(x[c]);
    f(x);
    GS_UNROLL for (int c = 0; c < kTile; ++c)
      Strip::at(x[c]).store(p.at(row, column + c));
  };
  constexpr int kWide = kVector < 8 ? kVector : 8;
  Real wide[kTile][kWide], narrow[kTile][1];
  int row = column + kTile;
  for (; row + kWide <= p.height; row += kWide) change(row, wide);
  GS_UNROLL_NONE for (; row < p.height; ++row) change(row, narrow);
}
