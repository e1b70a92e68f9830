// A hashed grid of unit cells, each of which remembers the point nearest to its centre. Distant cells can
// share an entry, so a reader checks the distance.
#include "neighbors/sampling.h"
#include "registration/search/space.h"
#include "registration/search/tallies.h"

GS_FUNCTION Float3 cell_of(Float3 p) { return {rint(p.x), rint(p.y), rint(p.z)}; }

GS_FUNCTION int hash_of(Float3 cell, int bits) {
  const auto whole = [](float x) { return unsigned(int(clamp(x, -1e9f, 1e9f))); };
  const unsigned sum =
      whole(cell.x) * 0x8da6b343u + whole(cell.y) * 0xd8163841u + whole(cell.z) * 0xcb1ab31fu;
  return int((sum ^ sum >> 15) * 0x9e3779b1u >> (32 - bits));
}

struct Cells {
  int* entries;

  GS_FUNCTION void clear(Block block) const {
    for (Index i : block.threads(0, kCells)) entries[i] = kEmpty;
    block.sync();
  }

  GS_FUNCTION void offer(Float3 cell, Float3 point, int index) const {
    const int distance = int(1024 * least(dot(point - cell, point - cell), 16.f));
    keep_least(entries[hash_of(cell, kCellBits)], distance * kMostSamples + index);
  }

  GS_FUNCTION static int entry_of(Float3 point) { return hash_of(cell_of(point), kCellBits); }
  GS_FUNCTION static int index_in(int entry) { return entry & (kMostSamples - 1); }  // 0 if it is empty
  GS_FUNCTION int nearest(Float3 point) const { return index_in(entries[entry_of(point)]); }
};
