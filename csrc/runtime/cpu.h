// The CPU schedule: a block is one thread, OpenMP runs the blocks, and loops fill the SIMD lanes.
// No standard header is included, since parsing them would take longer than the kernels do.

#define GS_SHARED
#define GS_UNROLL _Pragma("GCC unroll 64")
#define GS_UNROLL_SOME  // where a GPU thread should have several loads in flight
#define GS_UNROLL_FEW   // the same, for a long loop body
#define GS_UNROLL_NONE _Pragma("GCC unroll 1")
#define GS_LANES _Pragma("omp simd")
#define GS_INDEPENDENT \
  _Pragma("GCC ivdep") _Pragma("GCC unroll 1")                  // for a long loop body, in lanes if it can be
#define GS_SUM_IN_LANES _Pragma("omp simd reduction(+ : sum)")  // for a loop that adds to `sum`

#include "runtime/cpu_math.h"

// a * b + c, rounded the same way wherever it is used.
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
GS_FUNCTION float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
GS_FUNCTION double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
#else
template <class T>
GS_FUNCTION T multiply_add(T a, T b, T c) {
  return a * b + c;
}
#endif

template <class T>
GS_FUNCTION T infinity() {
  return T(__builtin_inf());
}

// The number of bits up to and including the highest one that is set.
GS_FUNCTION int bit_width(Key x) { return x ? 64 - __builtin_clzll(x) : 0; }

// The bits of a float, which for non-negative ones sort as the floats do; and the way back.
GS_FUNCTION int bits_of(float x) { return __builtin_bit_cast(int, x); }
GS_FUNCTION float float_of(int bits) { return __builtin_bit_cast(float, bits); }

GS_FUNCTION int highest_bit(unsigned mask) { return 31 - __builtin_clz(mask); }

// values[lane], for a lane that is not a constant.
template <class T>
GS_FUNCTION T pick(const T (&values)[8], int lane) {
  return values[lane];
}

// A mask of the lanes whose value is at most `bound`.
template <class T, int N>
GS_FUNCTION unsigned lanes_within(const T (&values)[N], T bound) {
  unsigned mask = 0;
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4 && N % 16 == 0) {
    typedef float Sixteen __attribute__((vector_size(64), aligned(4)));
    constexpr int kAtMost = 18, kUsualRounding = 4;
    GS_UNROLL for (int first = 0; first < N; first += 16)
      mask |= unsigned(__builtin_ia32_cmpps512_mask(*(const Sixteen*)(values + first), Sixteen{} + bound,
                                                    kAtMost, -1, kUsualRounding))
              << first;
    return mask;
  }
#endif
#ifdef __AVX__
  if constexpr (sizeof(T) == 4) {
    typedef float Eight __attribute__((vector_size(32), aligned(4)));
    GS_UNROLL for (int first = 0; first < N; first += 8)
      mask |= unsigned(__builtin_ia32_movmskps256((Eight)(*(const Eight*)(values + first) <= bound)))
              << first;
    return mask;
  }
#endif
  for (int lane = 0; lane < N; ++lane) mask |= unsigned(values[lane] <= bound) << lane;
  return mask;
}

// Tells the compiler where a pointer that was read from a record points.
template <class T>
GS_FUNCTION T* in_device_memory(T* pointer) {
  return pointer;
}

// A value that this kernel does not write. The GPU loads it early, and in the widest pieces.
template <class T>
GS_FUNCTION const T& fetch(const T& value) {
  return value;
}

// Swaps a value with another block, which then also sees what this one wrote before.
GS_FUNCTION int hand_over(int* place, int value) {
  return __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL);
}

// Within a few units in the last place, for weights and thresholds.
template <class T>
GS_FUNCTION T quick_sqrt(T x) {
  return sqrt(x);
}

template <class T>
GS_FUNCTION T quick_divide(T a, T b) {
  return a / b;
}

template <class T>
GS_FUNCTION T inverse_sqrt(T x) {
  return 1 / sqrt(x);
}

// The clock that kernels time each other by.
extern "C" int timespec_get(long* seconds_and_nanoseconds, int base);
GS_FUNCTION Index nanoseconds() {
  long time[2];
  timespec_get(time, 1);
  return time[0] * Index(1000000000) + time[1];
}

// Whether neighbouring threads run in step, so that a small task is best spread over several of them.
constexpr bool kHasWarps = false;

struct Block {
  Index index, count;  // this block, among those that work on one item
  Index item;          // the item of the batch

  // This block's share of `n` tiles.
  GS_FUNCTION Range tiles(Index n) const { return {n * index / count, n * (index + 1) / count, 1}; }

  // This thread's share of the indices from `first` up to `last`, within the block.
  GS_FUNCTION Range threads(Index first, Index last) const { return {first, last, 1}; }

  // Calls f(i) for every i below `n`, shared among all the item's blocks.
  template <class F>
  GS_FUNCTION void for_each(Index n, F f) const {
    const Range share = tiles(n);
    for (Index i = share.first; i < share.last; ++i) f(i);
  }

  // The same, for a short f whose calls may run side by side in SIMD lanes.
  template <class F>
  GS_FUNCTION void for_each_lane(Index n, F f) const {
    const Range share = tiles(n);
    _Pragma("GCC ivdep") for (Index i = share.first; i < share.last; ++i) f(i);
  }

  GS_FUNCTION bool is_leader() const { return true; }
  GS_FUNCTION bool is_deputy() const { return true; }  // a thread that can work beside the leader, if any can
  GS_FUNCTION void sync() const {}

  // Combines one value from each thread in a fixed order, and gives every thread the result.
  template <class T, class Combine>
  GS_FUNCTION T reduce(T value, Combine) const {
    return value;
  }

  // Sums each thread's `values` in a fixed order, and stores the N totals.
  template <int N, class T>
  GS_FUNCTION void store_sums(const T (&values)[N], double* totals) const {
    for (int i = 0; i < N; ++i) totals[i] = values[i];
  }

  // The same, with another way to combine them.
  template <int N, class T, class Combine>
  GS_FUNCTION void store_reduced(const T (&values)[N], double* totals, Combine) const {
    store_sums(values, totals);
  }

  // Copies a struct of whole words, with all threads. Others see it after the next `sync`.
  template <class T>
  GS_FUNCTION void copy(T& to, const T& from) const {
    __builtin_memcpy(&to, &from, sizeof(T));
  }

  // The same into GS_SHARED memory, where several copies may be under way until `await_staged`.
  template <class T>
  GS_FUNCTION void stage(T& to, const T& from) const {
    copy(to, from);
  }

  GS_FUNCTION void await_staged() const {}

  // Adds one to a GS_SHARED counter.
  GS_FUNCTION void increment(int& counter) const { ++counter; }

  // Calls place(i, position) in order for each i in [first, last) that keep(i) selects; positions
  // count up from `position`.
  template <class Keep, class Place>
  GS_FUNCTION void compact(Index first, Index last, Index position, Keep keep, Place place) const {
    constexpr int kAtOnce = 64;  // tested in lanes, without a branch for each
    for (; first < last; first += kAtOnce) {
      Key kept = 0;
      for (Key at = 0; at < Key(least<Index>(kAtOnce, last - first)); ++at)
        kept |= Key(bool(keep(first + Index(at)))) << at;
      for (; kept; kept &= kept - 1) place(first + __builtin_ctzll(kept), position++);
    }
  }

  // A stable counting sort: calls place(read(i), position) for each i in [first, last). An element has a
  // member `bin`, and the positions of each bin count up from its entry in the GS_SHARED array `next`.
  template <int Bins, class Read, class Place>
  GS_FUNCTION void distribute(Index first, Index last, int (&next)[Bins], Read read, Place place) const {
    for (Index i = first; i < last; ++i) {
      const auto element = read(i);
      place(element, next[element.bin]++);
    }
  }

  // Replaces each entry of a GS_SHARED array by the sum of those before it.
  template <int N>
  GS_FUNCTION void exclusive_sums(int (&values)[N]) const {
    for (int i = 0, total = 0; i < N; ++i) {
      const int value = values[i];
      values[i] = total;
      total += value;
    }
  }
};

// Runs a kernel on up to `most_blocks` blocks for each of `items`.
template <class F>
inline void run_blocks(Index most_blocks, Index items, int threads, F kernel) {
  constexpr int kBlocksPerThread = 4;  // enough to even out unequal blocks
  const Index blocks = least(most_blocks, ceil_divide(threads * kBlocksPerThread, items));
  const Index total = blocks * items, chunk = 1 + total / (16 * threads);
  if (threads == 1 || total == 1) {
    for (Index i = 0; i < total; ++i) kernel(Block{i % blocks, blocks, i / blocks});
    return;
  }
#pragma omp parallel for schedule(dynamic, chunk) num_threads(threads)
  for (Index i = 0; i < total; ++i) kernel(Block{i % blocks, blocks, i / blocks});
}

// Runs a kernel with all its blocks under way at once, as a Grid needs.
#ifdef _OPENMP
extern "C" int omp_get_thread_num(), omp_get_num_threads();
template <class F>
inline void run_together(int threads, F kernel) {
#pragma omp parallel num_threads(threads)
  kernel(Block{omp_get_thread_num(), omp_get_num_threads(), 0});
}
#else
template <class F>
inline void run_together(int, F kernel) {
  kernel(Block{0, 1, 0});
}
#endif

// GCC 12 can take a kernel for one without effects, and drop its call, unless it may not look inside.
#ifdef __clang__
#define GS_OPAQUE __attribute__((noinline))
#else
#define GS_OPAQUE __attribute__((noipa))
#endif

#define GS_ENTRY(name, block_size, call)                                                              \
  GS_OPAQUE static void block_of_##name(Block block, const name##_arguments a) { call; }              \
  extern "C" void launch_##name(const name##_arguments* a, int threads, int is_together) {            \
    const auto kernel = [a](Block block) { block_of_##name(block, *a); };                             \
    is_together ? run_together(threads, kernel) : run_blocks(a->blocks_, a->items_, threads, kernel); \
  }
