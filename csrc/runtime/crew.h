// A few threads that share one small task and all hold its whole state: on the GPU a power of two of a
// warp's lanes, on the CPU one thread.

struct Crew {
  int size, member;
  unsigned mask;  // its lanes in the warp

  // Calls f(crew, task) for every task below `count`. The launch needs count * size elements.
  template <class F>
  GS_FUNCTION static void share(Block block, Index count, int size, F f) {
#ifdef __CUDA_ARCH__
    const int member = threadIdx.x & (size - 1), first = threadIdx.x % Block::kWarp - member;
    const Crew crew{size, member, Block::kAllLanes >> (Block::kWarp - size) << first};
    block.for_each(count * size, [&](Index i) { f(crew, i >> highest_bit(size)); });
#else
    block.for_each(count, [&](Index task) { f(Crew{1, 0, 1}, task); });
#endif
  }

  GS_FUNCTION bool is_leader() const { return member == 0; }

  // The value of the member whose number differs from this one's in the bit `gap`.
  template <class T>
  GS_FUNCTION T trade(T value, int gap) const {
#ifdef __CUDA_ARCH__
    value = __shfl_xor_sync(mask, value, gap);
#endif
    return value;
  }

  // Waits until all members have read what the leader is about to overwrite.
  GS_FUNCTION void sync() const {
#ifdef __CUDA_ARCH__
    __syncwarp(mask);
#endif
  }
};
