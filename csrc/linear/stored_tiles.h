// What both layouts of a Cholesky factor share. Each provides rank_of(factor, node), and locate(factor, i, j)
// for the tile in the lower triangle that belongs to two ranks. Parameters: Real, and those of normal.h.
#include "linear/assembly.h"

using TileRoot = Root<Real, kTile>;

struct TileAt {
  Real* entries;
  Index stride;  // between columns
};

// The tile of two ranks, in either triangle.
struct SymmetricTile {
  Real* entries;
  Index down, across;

  template <class Layout>
  GS_FUNCTION SymmetricTile(const Layout& f, int row, int column) {
    const TileAt at = locate(f, row, column);
    entries = at.entries, down = row < column ? at.stride : 1, across = row < column ? 1 : at.stride;
  }

  GS_FUNCTION Real& operator()(int r, int c) const { return entries[r * down + c * across]; }
};

// The factor's memory is zero on entry.
template <class Layout>
GS_FUNCTION void assemble_into(Block block, const Normal& normal, const Layout& f, const Pattern& pattern,
                               bool is_first_pass) {
  assemble_tiles(block, normal, pattern, is_first_pass, false, [&](Index, Index row, Index column) {
    const SymmetricTile to(f, rank_of(f, row), rank_of(f, column));
    return [=](int r, int c, double value) { to(r, c) = Real(value); };
  });
}

// Square blocks on the diagonal, each within one parameter block. Held unknowns get zeros.
template <class Layout>
GS_FUNCTION void copy_blocks_of(Block block, const Layout& z, const double* scales, const Index* firsts,
                                Index count, Index size, Real* blocks) {
  block.for_each(count * size * size, [&](Index task) {
    const Index first = firsts[task / (size * size)], i = first + task / size % size, j = first + task % size;
    const bool is_free = scales[i] > 0 && scales[j] > 0;
    blocks[task] =
        is_free ? SymmetricTile(z, rank_of(z, i / kTile), rank_of(z, j / kTile))(i % kTile, j % kTile) : 0;
  });
}
