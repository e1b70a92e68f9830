// Schedules for kernels that memory bandwidth bounds. A GPU reaches its bandwidth only if each thread
// has several wide loads in flight before it uses any; a CPU needs only plain loops.
// Kernels that use them are declared GS_KERNEL(256).

constexpr int kWidestAccess = 16;  // bytes
constexpr int kStreamedPerThread = 8;

#ifndef __CUDA_ARCH__

constexpr int kBlockThreads = 1;

// Neighbouring elements that one instruction moves. On the GPU their address must be a multiple of
// the pack's size.
template <class T, int Lanes>
struct Pack {
  T lanes[Lanes];

  GS_FUNCTION static Pack load(const void* from) {
    Pack pack;
    __builtin_memcpy(&pack, from, sizeof(Pack));
    return pack;
  }
  GS_FUNCTION void store(void* to) const { __builtin_memcpy(to, this, sizeof(Pack)); }
};

// out[i] = f(in[i]...) for every i below `count`. Launch one thread for kStreamedPerThread elements.
template <class Out, class F, class... In>
GS_FUNCTION void stream(Block block, Index count, Out* out, F f, const In*... in) {
  block.for_each_lane(count, [=](Index i) { out[i] = f(in[i]...); });
}

// Shares a tile's slots among the block's threads, and calls f(slot, mine) for the first `count`; the
// GPU, to save the tests, for all. `mine` indexes a thread's own array of Slots / kBlockThreads entries,
// which stays in registers.
template <int Slots, class F>
GS_FUNCTION void for_slots(int count, F f) {
  for (int slot = 0; slot < count; ++slot) f(slot, slot);
}

// Where a GS_SHARED array keeps its entry `index`, so that strided reads spread over the banks.
template <class T>
GS_FUNCTION unsigned swizzled(unsigned index) {
  return index;
}

// Numbers below 2^16 that a thread keeps for long. Each is set once, in ascending order of `i`.
template <int Count>
struct Shorts {
  unsigned short values[Count];

  GS_FUNCTION void set(int i, unsigned value) { values[i] = value; }
  GS_FUNCTION unsigned get(int i) const { return values[i]; }
};

// A GS_SHARED window on up to Size elements of an array, which threads may then use in any pattern.
// A CPU's cache is such a window already.
template <class T, int Size>
struct Window {
  // The elements at `from`, for any thread to read.
  GS_FUNCTION const T* read(Block, const T* from, int) { return from; }

  // Where to put the elements that `flush` sends to `to`. Each may replace the one that was read.
  GS_FUNCTION T* results(T* to) { return to; }
  GS_FUNCTION void flush(Block, T*, int) {}
};

// An array is cut into segments of `length`. For `count` elements from `first` on, at most Slots, calls
// f(prepare(segment), slot, index within the segment), and prepares as seldom as it can.
template <int Slots, class Prepare, class F>
GS_FUNCTION void for_segment_slots(Index first, int count, Index length, Prepare prepare, F f) {
  Index segment = first / length, start = segment * length - first;
  for (; start < count; start += length, ++segment) {
    const auto prepared = prepare(segment);
    const Index last = least<Index>(start + length, count);
    _Pragma("GCC ivdep") for (Index slot = greatest<Index>(start, 0); slot < last; ++slot)
        f(prepared, slot, slot - start);
  }
}

#else  // The GPU's versions of the above.

constexpr int kBlockThreads = 256;

template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes) Pack {
  T lanes[Lanes];

  GS_FUNCTION static Pack load(const void* from) { return *static_cast<const Pack*>(from); }
  GS_FUNCTION void store(void* to) const { *static_cast<Pack*>(to) = *this; }
  GS_FUNCTION static bool fits(const T* address) {
    return reinterpret_cast<Key>(address) % sizeof(Pack) == 0;
  }
};

template <int Slots, class F>
GS_FUNCTION void for_slots(int, F f) {
  const int thread = threadIdx.x % kBlockThreads;  // a range that the compiler can see
  GS_UNROLL for (int mine = 0; mine < Slots / kBlockThreads; ++mine)
    f(mine * kBlockThreads + thread, mine);
}

// Calls f(i) for each i below `count`, in a loop that needs few registers.
template <class F>
GS_FUNCTION void for_each_in_turn(int count, F f) {
  _Pragma("unroll 1") for (int i = threadIdx.x; i < count; i += kBlockThreads) f(i);
}

template <int Lanes, class Out, class F, class... In>
GS_FUNCTION Pack<Out, Lanes> map_lanes(F f, Pack<In, Lanes>... in) {
  Pack<Out, Lanes> out;
  GS_UNROLL for (int lane = 0; lane < Lanes; ++lane)
    out.lanes[lane] = f(in.lanes[lane]...);
  return out;
}

// `out` may be one of the inputs, so the loads overlap only if they all precede the first store.
template <int Size, int Lanes, class Out, class F, class... In>
GS_FUNCTION void map_packs(Out* out, F f, const In*... in) {
  constexpr int kSlots = Size / Lanes;
  Pack<Out, Lanes> results[kSlots / kBlockThreads];
  for_slots<kSlots>(kSlots, [&](int slot, int mine) {
    results[mine] = map_lanes<Lanes, Out>(f, Pack<In, Lanes>::load(in + slot * Lanes)...);
  });
  for_slots<kSlots>(kSlots, [&](int slot, int mine) { results[mine].store(out + slot * Lanes); });
}

template <class... T>
GS_FUNCTION constexpr int largest_size() {
  int largest = 0;
  ((largest = largest < sizeof(T) ? sizeof(T) : largest), ...);
  return largest;
}

// out[i] = f(in[i]...) for the first `count` elements of a tile of Size.
template <int Size, class Out, class F, class... In>
GS_FUNCTION void map_tile(int count, Out* out, F f, const In*... in) {
  constexpr int kLanes = kWidestAccess / largest_size<Out, In...>();
  if (count < Size)
    for_each_in_turn(count, [&](int i) { out[i] = f(in[i]...); });
  else if ((Pack<Out, kLanes>::fits(out) && ... && Pack<In, kLanes>::fits(in)))
    map_packs<Size, kLanes>(out, f, in...);
  else
    map_packs<Size, 1>(out, f, in...);
}

template <class Out, class F, class... In>
GS_FUNCTION void stream(Block block, Index count, Out* out, F f, const In*... in) {
  constexpr int kSize = kBlockThreads * kStreamedPerThread;
  _Pragma("unroll 1") for (Index first = block.index * kSize; first < count; first += block.count * kSize)
      map_tile<kSize>(least<Index>(count - first, kSize), out + first, f, (in + first)...);
}

// Permutes each row of 32 four-byte banks by a hash of the row's number.
template <class T>
GS_FUNCTION unsigned swizzled(unsigned index) {
  constexpr unsigned kInWord = sizeof(T) < 4 ? 4 / sizeof(T) : 1, kInRow = 128 / sizeof(T);
  constexpr unsigned kPlaces = kInRow / kInWord;
  const unsigned row = index / kInRow;
  return index ^ ((row ^ (row / kPlaces) ^ (row / kPlaces / kPlaces)) % kPlaces * kInWord);
}

template <int Count>
struct Shorts {
  static constexpr int kInWord = Count > 4 ? 2 : 1;
  unsigned words[Count / kInWord];

  GS_FUNCTION void set(int i, unsigned value) {
    words[i / kInWord] = i % kInWord ? words[i / kInWord] | value << 16 : value;
  }

  GS_FUNCTION unsigned get(int i) const {
    unsigned word = words[i / kInWord];
    if (kInWord == 1) return word;
    asm volatile("" : "+r"(word));  // or the compiler unpacks ahead of time, into a register each
    return i % 2 ? word >> 16 : word & 0xffff;
  }
};

template <class T, int Size>
struct alignas(kWidestAccess) Window {
  T staged[Size];

  GS_FUNCTION const T* read(Block block, const T* from, int count) {
    copy(block, staged, from, count);
    return staged;
  }

  GS_FUNCTION T* results(T*) { return staged; }

  GS_FUNCTION void flush(Block block, T* to, int count) {
    block.sync();
    copy(block, to, staged, count);
  }

  GS_FUNCTION static void copy(Block block, T* to, const T* from, int count) {
    map_tile<Size>(count, to, [](T x) { return x; }, from);
    block.sync();
  }
};

// Only the tile's start needs a 64-bit division: no segment matters for more than Slots elements.
template <int Slots, class Prepare, class F>
GS_FUNCTION void for_segment_slots(Index first, int count, Index length, Prepare prepare, F f) {
  const Index segment = first / length, skipped = first - segment * length;
  const unsigned period = least<Index>(length, Slots), lead = period - least<Index>(length - skipped, Slots);
  decltype(prepare(segment)) prepared;
  unsigned held = Slots;
  for_each_in_turn(count, [&](int slot) {
    const unsigned passed = (lead + slot) / period;
    if (passed != held) prepared = prepare(segment + (held = passed));
    f(prepared, slot, skipped + slot - passed * length);
  });
}

#endif
