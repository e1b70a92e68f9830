// The threads that work on one query: one alone, or a whole warp in step.

struct Solo {
  static constexpr int kThreads = 1;

  GS_FUNCTION static bool is_leader() { return true; }

  template <class T>
  GS_FUNCTION static T from_lane(T value, int) {
    return value;
  }
};

#ifdef __CUDA_ARCH__
struct Warp {
  static constexpr int kThreads = Block::kWarp;

  GS_FUNCTION static int lane() { return threadIdx.x % kThreads; }
  GS_FUNCTION static bool is_leader() { return lane() == 0; }
  GS_FUNCTION static unsigned lanes_where(bool holds) { return __ballot_sync(Block::kAllLanes, holds); }

  GS_FUNCTION static int least_of_all(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_min_sync(Block::kAllLanes, value);
#else
    return from_lane(Block::reduce_warp(value, Least()), 0);
#endif
  }

  // The value that one thread holds, of any type that is a whole number of words.
  template <class T>
  GS_FUNCTION static T from_lane(T value, int source) {
    int words[sizeof(T) / sizeof(int)];
    memcpy(words, &value, sizeof(T));
    GS_UNROLL for (int& word : words)
      word = __shfl_sync(Block::kAllLanes, word, source);
    memcpy(&value, words, sizeof(T));
    return value;
  }
};
#endif
