// The recurrence of selected_inverse.h on panels, whose entries it replaces by those of the inverse Z.
#include "linear/panel_factor.h"

// Copies into `front`, a whole symmetric matrix as tall as the panel, Z for the rows that are not its own.
GS_FUNCTION void gather_front(const PanelFactor& f, const PanelAt& p, Real* front) {
  for (int column = p.width; column < p.height; column += kTile) {
    const int node = p.rows[column / kTile];
    const PanelAt from(f, f.order.panel_of[node]);
    for (int row = column, at = node - from.first_node; row < p.height; row += kTile) {
      while (from.rows[at] != p.rows[row / kTile]) ++at;
      const Real* tile = from.at(at * kTile, (node - from.first_node) * kTile);
      for (int c = 0; c < kTile; ++c) GS_UNROLL
        for (int r = 0; r < kTile; ++r)
          front[Index(column + c) * p.height + row + r] = front[Index(row + r) * p.height + column + c] =
              tile[Index(c) * from.height + r];
    }
  }
}

// Extends the front by the node at `column`.
GS_FUNCTION void invert_column(const TileRoot& root, const PanelAt& p, int column, Real* front) {
  const auto z = [&](int r, int c) -> Real& { return front[Index(c) * p.height + r]; };
  const int below = column + kTile, count = p.height - below;
  change_rows_below(p, column, [&](auto& x) { root.backward(x); });
  Real inverse[kTile][kTile] = {};
  for (int c = 0; c < kTile; ++c) inverse[c][c] = 1;
  root.solve(inverse);
  for (int c = column; c < below; ++c)
    for (int r = below; r < p.height; ++r) z(r, c) = 0;
  const Real* w = p.at(below, column);
  PanelProduct{&z(below, below), w, p.height, 1, p.height, count, count, kTile, false}.subtract_from(
      &z(below, column), p.height, InPlace());
  for (int r = below; r < p.height; ++r)
    for (int c = column; c < below; ++c) z(c, r) = z(r, c);
  PanelProduct{&z(column, below), w, p.height, 1, p.height, kTile, count, kTile, false}.subtract_from(
      inverse[0], kTile, InPlace());
  for (int c = 0; c < kTile; ++c) {
    for (int r = 0; r < kTile; ++r) z(column + r, column + c) = inverse[least(r, c)][greatest(r, c)];
    for (int r = column; r < p.height; ++r) *p.at(r, column + c) = z(r, column + c);
  }
}

// `front` has room for the square of the tallest panel.
GS_KERNEL(1)
void invert_panels(Block block, PanelFactor f, Real* front) {
  for (Index panel = f.order.tally->panels - 1; panel >= 0; --panel) {
    const PanelAt p(f, panel);
    gather_front(f, p, front);
    for (int column = p.width - kTile; column >= 0; column -= kTile)
      invert_column(f.roots[p.first_node + column / kTile], p, column, front);
  }
}

GS_KERNEL(256)
void copy_blocks(Block block, PanelFactor z, const double* scales, const Index* firsts, Index count,
                 Index size, Real* blocks) {
  copy_blocks_of(block, z, scales, firsts, count, size, blocks);
}
