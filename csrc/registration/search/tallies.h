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
