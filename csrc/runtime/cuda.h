// The GPU schedule. cpu.h says what each member of Block does.

#define GS_SHARED __shared__
#define GS_UNROLL _Pragma("unroll")
#define GS_UNROLL_SOME _Pragma("unroll 8")
#define GS_UNROLL_FEW _Pragma("unroll 4")
#define GS_UNROLL_NONE _Pragma("unroll 1")
#define GS_LANES _Pragma("unroll")
#define GS_INDEPENDENT
#define GS_SUM_IN_LANES

GS_FUNCTION float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
GS_FUNCTION double multiply_add(double a, double b, double c) { return fma(a, b, c); }

// One instruction each, where the comparison and the choice would be two.
GS_FUNCTION float least(float a, float b) { return fminf(a, b); }
GS_FUNCTION float greatest(float a, float b) { return fmaxf(a, b); }

template <class T>
GS_FUNCTION T infinity() {
  return T(__int_as_float(0x7f800000));
}

GS_FUNCTION int bit_width(Key x) { return 64 - __clzll(x); }

GS_FUNCTION int bits_of(float x) { return __float_as_int(x); }
GS_FUNCTION float float_of(int bits) { return __int_as_float(bits); }

GS_FUNCTION int highest_bit(unsigned mask) { return 31 - __clz(mask); }

// Indexing would move the values out of their registers.
template <class T>
GS_FUNCTION T pick(const T (&values)[8], int lane) {
  const bool odd = lane & 1;
  const T a = odd ? values[1] : values[0], b = odd ? values[3] : values[2];
  const T c = odd ? values[5] : values[4], d = odd ? values[7] : values[6];
  return lane & 4 ? (lane & 2 ? d : c) : (lane & 2 ? b : a);
}

template <class T>
GS_FUNCTION unsigned lanes_within(const T (&values)[8], T bound) {
  unsigned mask = 0;
  GS_UNROLL for (int lane = 0; lane < 8; ++lane)
    mask |= unsigned(values[lane] <= bound) << lane;
  return mask;
}

template <class T>
GS_FUNCTION T* in_device_memory(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

template <class T>
GS_FUNCTION T fetch(const T& value) {
  if constexpr (alignof(T) < sizeof(int4)) {
    return __ldg(&value);
  } else {
    constexpr int kParts = sizeof(T) / sizeof(int4);
    union {
      T whole;
      int4 parts[kParts];
    } copy;
    GS_UNROLL for (int i = 0; i < kParts; ++i)
      copy.parts[i] = __ldg(reinterpret_cast<const int4*>(&value) + i);
    return copy.whole;
  }
}

GS_FUNCTION int hand_over(int* place, int value) {
  asm volatile("atom.acq_rel.gpu.exch.b32 %0, [%1], %0;" : "+r"(value) : "l"(place) : "memory");
  return value;
}

GS_FUNCTION float quick_sqrt(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

GS_FUNCTION float quick_divide(float a, float b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

GS_FUNCTION double quick_sqrt(double x) { return sqrt(x); }
GS_FUNCTION double quick_divide(double a, double b) { return a / b; }

GS_FUNCTION float inverse_sqrt(float x) { return 1 / sqrtf(x); }
GS_FUNCTION double inverse_sqrt(double x) { return rsqrt(x); }

GS_FUNCTION Index nanoseconds() {
  Index time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

constexpr bool kHasWarps = true;

struct Block {
  Index index, count, item;
  int size;  // threads; a constant once the kernel is inlined

  static constexpr int kWarp = 32, kMostWarps = 16;
  static constexpr unsigned kAllLanes = 0xffffffffu;

  GS_FUNCTION Range tiles(Index n) const { return {index, n, count}; }
  GS_FUNCTION Range threads(Index first, Index last) const { return {first + threadIdx.x, last, size}; }

  template <class F>
  GS_FUNCTION void for_each(Index n, F f) const {
    _Pragma("unroll 1") for (Index i = index * size + threadIdx.x; i < n; i += count * size) f(i);
  }

  template <class F>
  GS_FUNCTION void for_each_lane(Index n, F f) const {
    for_each(n, f);
  }

  GS_FUNCTION bool is_leader() const { return threadIdx.x == 0; }
  GS_FUNCTION bool is_deputy() const { return threadIdx.x == size - kWarp; }
  GS_FUNCTION void sync() const { __syncthreads(); }

  template <class T, class Combine>
  GS_FUNCTION T reduce(T value, Combine combine) const {
    __shared__ T of_warp[kMostWarps];
    value = reduce_warp(value, combine);
    if (lane() == 0) of_warp[warp()] = value;
    sync();
    value = of_warp[0];
    for (int w = 1; w < warps(); ++w) value = combine(value, of_warp[w]);
    sync();
    return value;
  }

  template <int N, class T>
  GS_FUNCTION void store_sums(const T (&values)[N], double* totals) const {
    store_reduced(values, totals, Sum());
  }

  template <int N, class T, class Combine>
  GS_FUNCTION void store_reduced(const T (&values)[N], double* totals, Combine combine) const {
    __shared__ T of_warp[kMostWarps][N];
    constexpr int kAtOnce = N / kWarp * kWarp;
    GS_UNROLL for (int i = 0; i < kAtOnce; i += kWarp)
      of_warp[warp()][i + lane()] = reduce_one_per_lane(values + i, combine);
    GS_UNROLL for (int i = kAtOnce; i < N; ++i) {
      const T sum = reduce_warp(values[i], combine);
      if (lane() == 0) of_warp[warp()][i] = sum;
    }
    sync();
    for (Index i : threads(0, N)) {
      double total = of_warp[0][i];
      for (int w = 1; w < warps(); ++w) total = combine(total, double(of_warp[w][i]));
      totals[i] = total;
    }
    sync();
  }

  template <class T>
  GS_FUNCTION void copy(T& to, const T& from) const {
    static_assert(sizeof(T) % sizeof(int) == 0);
    for_each_word<sizeof(T) / sizeof(int)>(
        [&](int i) { reinterpret_cast<int*>(&to)[i] = reinterpret_cast<const int*>(&from)[i]; });
  }

#if __CUDA_ARCH__ >= 800
  template <class T>
  GS_FUNCTION void stage(T& to, const T& from) const {
    static_assert(alignof(T) % 8 == 0);
    for_each_word<sizeof(T) / 8>([&](int i) {
      asm volatile(
          "cp.async.ca.shared.global [%0], [%1], 8;" ::"r"(unsigned(__cvta_generic_to_shared(&to)) + 8 * i),
          "l"(__cvta_generic_to_global(&from) + 8 * i)
          : "memory");
    });
  }

  GS_FUNCTION void await_staged() const {
    asm volatile("cp.async.wait_all;" ::: "memory");
    sync();
  }
#else
  template <class T>
  GS_FUNCTION void stage(T& to, const T& from) const {
    copy(to, from);
  }

  GS_FUNCTION void await_staged() const { sync(); }
#endif

  GS_FUNCTION void increment(int& counter) const { atomicAdd(&counter, 1); }

  template <class Keep, class Place>
  GS_FUNCTION void compact(Index first, Index last, Index position, Keep keep, Place place) const {
    for (; first < last; first += size) {
      const Index i = first + threadIdx.x;
      const bool kept = i < last && keep(i);
      int total;
      const int before = exclusive_sum(kept, total);
      if (kept) place(i, position + before);
      position += total;
    }
  }

  // Each warp ranks a run of consecutive elements against counters of its own; the warps' counters
  // are then stacked in order, which keeps the sort stable.
  template <int Bins, class Read, class Place>
  GS_FUNCTION void distribute(Index first, Index last, int (&next)[Bins], Read read, Place place) const {
    constexpr int kRounds = 4;
    __shared__ int counts[kMostWarps][Bins];
    for (; first < last; first += size * kRounds) {
      const Index mine = first + warp() * kWarp * kRounds + lane();
      int bins[kRounds], ranks[kRounds];
      decltype(read(mine)) elements[kRounds];
      GS_UNROLL for (int r = 0; r < kRounds; ++r)
        elements[r] = read(least(mine + r * kWarp, last - 1));
      GS_UNROLL for (int r = 0; r < kRounds; ++r)
        bins[r] = mine + r * kWarp < last ? elements[r].bin : -1;
      for (int b = lane(); b < Bins; b += kWarp) counts[warp()][b] = 0;
      __syncwarp();
      GS_UNROLL for (int r = 0; r < kRounds; ++r) {
        const unsigned peers = lanes_with_same<Bins>(bins[r]);
        const int earlier = __popc(peers & ((1u << lane()) - 1));
        if (bins[r] >= 0) ranks[r] = counts[warp()][bins[r]] + earlier;
        __syncwarp();
        if (bins[r] >= 0 && earlier == 0) counts[warp()][bins[r]] += __popc(peers);
        __syncwarp();
      }
      sync();
      for (Index b : threads(0, Bins))
        for (int w = 0; w < warps(); ++w) {
          const int taken = counts[w][b];
          counts[w][b] = next[b];
          next[b] += taken;
        }
      sync();
      GS_UNROLL for (int r = 0; r < kRounds; ++r)
        if (bins[r] >= 0) place(elements[r], counts[warp()][bins[r]] + ranks[r]);
      sync();
    }
  }

  template <int N>
  GS_FUNCTION void exclusive_sums(int (&values)[N]) const {
    for (int first = 0, carried = 0; first < N; first += size) {
      const int i = first + threadIdx.x;
      int total;
      const int before = exclusive_sum(i < N ? values[i] : 0, total);
      if (i < N) values[i] = carried + before;
      carried += total;
    }
    sync();
  }

  // A loop whose rounds are known when compiling, and mostly one.
  template <int N, class F>
  GS_FUNCTION void for_each_word(F f) const {
    GS_UNROLL for (int first = 0; first < N; first += size)
      if (const int i = first + threadIdx.x; i < N) f(i);
  }

  GS_FUNCTION int lane() const { return threadIdx.x % kWarp; }
  GS_FUNCTION int warp() const { return threadIdx.x / kWarp; }
  GS_FUNCTION int warps() const { return size / kWarp; }

  template <class T, class Combine>
  GS_FUNCTION static T reduce_warp(T value, Combine combine) {
    GS_UNROLL for (int gap = kWarp / 2; gap > 0; gap /= 2)
      value = combine(value, __shfl_down_sync(kAllLanes, value, gap));
    return value;
  }

  // Reduces kWarp values across the warp, and gives lane i the result for value i. At each stage a lane
  // keeps half of its values and trades the rest, so there are 31 shuffles in all, not 160.
  template <class T, class Combine>
  GS_FUNCTION T reduce_one_per_lane(const T* values, Combine combine) const {
    T held[kWarp];
    GS_UNROLL for (int i = 0; i < kWarp; ++i)
      held[i] = values[i];
    GS_UNROLL for (int gap = kWarp / 2; gap > 0; gap /= 2) GS_UNROLL
      for (int i = 0; i < kWarp / 2; ++i) {
        if (i >= gap) break;
        const T lower = held[i], upper = held[i + gap];
        const bool keeps_upper = lane() & gap;
        held[i] = combine(keeps_upper ? upper : lower,
                          __shfl_xor_sync(kAllLanes, keeps_upper ? lower : upper, gap));
      }
    return held[0];
  }

  // The lanes whose bin equals this one's; a negative bin equals none. One vote per bit is faster
  // than the match instruction when the bins differ.
  template <int Bins>
  GS_FUNCTION static unsigned lanes_with_same(int bin) {
    unsigned peers = __ballot_sync(kAllLanes, bin >= 0);
    GS_UNROLL for (int bit = 1; bit < Bins; bit *= 2) {
      const unsigned set = __ballot_sync(kAllLanes, bin & bit);
      peers &= bin & bit ? set : ~set;
    }
    return peers;
  }

  // The sum of `value` over the threads before this one; `total` is the sum over all.
  GS_FUNCTION int exclusive_sum(int value, int& total) const {
    __shared__ int of_warp[kMostWarps];
    int sum = value;
    GS_UNROLL for (int gap = 1; gap < kWarp; gap *= 2) {
      const int before = __shfl_up_sync(kAllLanes, sum, gap);
      if (lane() >= gap) sum += before;
    }
    if (lane() == kWarp - 1) of_warp[warp()] = sum;
    sync();
    total = 0;
    for (int w = 0; w < warps(); ++w) {
      total += of_warp[w];
      if (w < warp()) sum += of_warp[w];
    }
    sync();
    return sum - value;
  }
};

// A module's parameter kBlocksAtOnce limits its registers, so that so many blocks fit on a multiprocessor.
#ifdef kBlocksAtOnce
#define GS_BOUNDS(block_size) __launch_bounds__(block_size, kBlocksAtOnce)
#else
#define GS_BOUNDS(block_size) __launch_bounds__(block_size)
#endif

// A kernel of a graph may be launched while the one before it still runs (see Target.bundle). It waits here.
GS_FUNCTION void take_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

#define GS_ENTRY(name, block_size, call)                                                           \
  static_assert(block_size % Block::kWarp == 0 && block_size <= Block::kWarp * Block::kMostWarps); \
  extern "C" __global__ void GS_BOUNDS(block_size) launch_##name(const name##_arguments a) {       \
    take_turn();                                                                                   \
    const unsigned blocks = a.blocks_, item = a.items_ > 1 ? blockIdx.x / blocks : 0;              \
    const Block block{blockIdx.x - item * blocks, blocks, item, block_size};                       \
    call;                                                                                          \
  }
