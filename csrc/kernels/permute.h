// Reorders the axes of an array whose elements have kElementBytes.
//
// The array is covered by equal boxes, the tiles. A tile is read in the input's order into shared
// memory, and written from there in the output's order, so both sides move long runs of bytes. The
// last tile of an axis steps back to overlap the one before it. All tiles are therefore full, and a
// thread works out its offsets within a tile only once.

#include "runtime/streaming.h"

constexpr int kAxes = 4;
constexpr int kTileBytes = 16384;
constexpr int kMostSlots = 4096;  // each costs its thread four registers

GS_RECORD TileAxis {
  Index size;
  Index read_stride;   // bytes
  Index write_stride;  // bytes
  int extent;          // of a tile
  int staged_stride;   // elements
  int tiles;
};

// The same axes in three orders, fastest first.
GS_RECORD Tiling {
  TileAxis read_order[4];
  TileAxis write_order[4];
  TileAxis tile_order[4];
  Index tiles;
  int volume;  // elements of a tile
};

template <int Bytes>
struct Bits {
  Key low, high;
};
template <>
struct Bits<8> {
  Key value;
};
template <>
struct Bits<4> {
  unsigned value;
};
template <>
struct Bits<2> {
  unsigned short value;
};
template <>
struct Bits<1> {
  unsigned char value;
};

using Element = Bits<kElementBytes>;

// Where an element lies in the input, in the output and in shared memory.
template <class Offset>
struct Place {
  Offset read = 0, write = 0;
  unsigned staged = 0;

  GS_FUNCTION void advance(const TileAxis& axis, Offset steps) {
    read += steps * Offset(axis.read_stride);
    write += steps * Offset(axis.write_stride);
    staged += steps * axis.staged_stride;
  }
};

// a / b as a multiplication, which is exact while a * b < 2^31.
GS_FUNCTION unsigned small_quotient(unsigned a, unsigned b) {
  return Key(2 * a) * (0x7fffffffu / b + 1) >> 32;
}

template <class Offset>
GS_FUNCTION Place<Offset> place_in_tile(const TileAxis (&order)[kAxes], unsigned element) {
  Place<Offset> place;
  GS_UNROLL for (int i = 0; i < kAxes; ++i) {
    const unsigned rest = i + 1 < kAxes ? small_quotient(element, order[i].extent) : 0;
    place.advance(order[i], element - rest * order[i].extent);
    element = rest;
  }
  return place;
}

GS_FUNCTION Place<Index> corner_of_tile(const TileAxis (&order)[kAxes], unsigned tile) {
  Place<Index> corner;
  GS_UNROLL for (int i = 0; i < kAxes; ++i) {
    const unsigned rest = i + 1 < kAxes ? tile / order[i].tiles : 0;
    const Index start = Index(tile - rest * order[i].tiles) * order[i].extent;
    corner.advance(order[i], least(start, order[i].size - order[i].extent));
    tile = rest;
  }
  return corner;
}

// A slot is Lanes elements that are neighbours in the input, when read, or the output, when written.
template <int Lanes, class Offset>
GS_FUNCTION void permute_tiles(Block block, const Tiling& tiling, const char* in, char* out) {
  using Slot = Pack<Element, Lanes>;
  constexpr int kSlots = kTileBytes / sizeof(Slot) < kMostSlots ? kTileBytes / sizeof(Slot) : kMostSlots;
  constexpr int kMine = kSlots / kBlockThreads;
  const int slots = tiling.volume / Lanes;

  Offset reads[kMine], writes[kMine];
  Shorts<Lanes> sources[kMine];  // bytes into `staged`
  for_slots<kSlots>(slots, [&](int slot, int mine) {
    const int first = least(slot, slots - 1) * Lanes;  // spare slots repeat the last
    reads[mine] = place_in_tile<Offset>(tiling.read_order, first).read;
    writes[mine] = place_in_tile<Offset>(tiling.write_order, first).write;
    GS_UNROLL for (int lane = 0; lane < Lanes; ++lane) {
      const unsigned source = place_in_tile<Offset>(tiling.write_order, first + lane).staged;
      sources[mine].set(lane, (swizzled<Slot>(source / Lanes) * Lanes + source % Lanes) * sizeof(Element));
    }
  });

  GS_SHARED Slot staged[kSlots];
  const char* staged_bytes = reinterpret_cast<const char*>(staged);
  const Range tiles = block.tiles(tiling.tiles);
  Slot held[kMine];
  const auto load_tile = [&](Index tile) {
    const Place<Index> corner = corner_of_tile(tiling.tile_order, tile);
    for_slots<kSlots>(slots, [&](int, int mine) { held[mine] = Slot::load(in + corner.read + reads[mine]); });
    return corner;
  };
  if (tiles.is_empty()) return;
  // The next tile arrives while this one leaves, unless gathering narrow elements needs the registers.
  constexpr bool kLoadsAhead = Lanes <= 4;
  Place<Index> next = kLoadsAhead ? load_tile(tiles.first) : Place<Index>{};
  for (Index tile : tiles) {
    const Place<Index> corner = kLoadsAhead ? next : load_tile(tile);
    for_slots<kSlots>(slots, [&](int slot, int mine) { staged[swizzled<Slot>(slot)] = held[mine]; });
    block.sync();
    if (kLoadsAhead && tile + tiles.step < tiles.last) next = load_tile(tile + tiles.step);
    for_slots<kSlots>(slots, [&](int, int mine) {
      Slot gathered;
      GS_UNROLL for (int lane = 0; lane < Lanes; ++lane)
        gathered.lanes[lane] = Pack<Element, 1>::load(staged_bytes + sources[mine].get(lane)).lanes[0];
      gathered.store(out + corner.write + writes[mine]);
    });
    block.sync();
  }
}

// For tiles whose runs, on both sides, start and end on multiples of kWidestAccess.
GS_KERNEL(256)
void permute_aligned(Block block, Tiling tiling, const char* in, char* out) {
  permute_tiles<kWidestAccess / kElementBytes, Index>(block, tiling, in, out);
}

// For other tiles that span less than 4 GiB.
GS_KERNEL(256)
void permute_near(Block block, Tiling tiling, const char* in, char* out) {
  permute_tiles<1, unsigned>(block, tiling, in, out);
}

GS_KERNEL(256)
void permute_far(Block block, Tiling tiling, const char* in, char* out) {
  permute_tiles<1, Index>(block, tiling, in, out);
}
