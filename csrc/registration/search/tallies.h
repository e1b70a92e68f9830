// Integer updates that the threads of one block may make at the same time. Their order does not matter.

GS_FUNCTION void keep_least(int& place, int value) {
#ifdef __CUDA_ARCH__
  atomicMin(&place, value);
#else
  place = least(place, value);
#endif
}

// Counters that must stay below 256. The GPU adds to, and clears, four at a time.
template <int N>
struct alignas(64) ByteCounters {
  union {
    unsigned char counts[N];
    unsigned words[N / 4];
  };

  GS_FUNCTION void clear(Block block) {
    for (Index i : block.threads(0, N / 4)) words[i] = 0;
    block.sync();
  }

  GS_FUNCTION void increment(unsigned i) {
#ifdef __CUDA_ARCH__
    atomicAdd(words + i / 4, 1u << i % 4 * 8);
#else
    ++counts[i];
#endif
  }
};

constexpr int kSumLanes = kHasWarps ? 1 : 16;

// N sums over a block's threads, in a fixed order. On the CPU each SIMD lane stands for a thread.
template <int N>
struct LaneSums {
  float sums[N][kSumLanes] = {};

  // Calls f(i, terms) from `first` on, for `count` elements rounded up to a multiple of kSumLanes.
  template <class F>
  GS_FUNCTION void add(Block block, int first, int count, F f) {
    for (Index group : block.threads(0, ceil_divide(count, kSumLanes))) {
      GS_INDEPENDENT for (int lane = 0; lane < kSumLanes; ++lane) {
        float terms[N];
        f(first + int(group) * kSumLanes + lane, terms);
        GS_UNROLL for (int n = 0; n < N; ++n)
          sums[n][lane] += terms[n];
      }
    }
  }

  // To a GS_SHARED array.
  GS_FUNCTION void store(Block block, double* totals) {
    float own[N];
    GS_UNROLL for (int n = 0; n < N; ++n) {
      GS_UNROLL for (int half = kSumLanes / 2; half > 0; half /= 2) GS_UNROLL
        for (int lane = 0; lane < half; ++lane) sums[n][lane] += sums[n][lane + half];
      own[n] = sums[n][0];
    }
    block.store_sums(own, totals);
  }
};
