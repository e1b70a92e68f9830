// For kernels that work in stages, each of which needs all of the last: the blocks of one launch as a
// Grid. Launch them with `Kernel.together`. Each loop of a Grid ends in a barrier, so all threads must
// run the same loops.

#ifdef __CUDA_ARCH__

// The threads that share one task: a warp on the GPU, and a single thread on the CPU.
struct Team {
  static constexpr int kSize = Block::kWarp;
  int index;  // within the block

  GS_FUNCTION static constexpr int in_block_of(int threads) { return threads / kSize; }
  GS_FUNCTION int lane() const { return threadIdx.x % kSize; }
  GS_FUNCTION Range lanes(Index first, Index last) const { return {first + lane(), last, kSize}; }
  GS_FUNCTION bool is_leader() const { return lane() == 0; }
  GS_FUNCTION void sync() const { __syncwarp(); }
  GS_FUNCTION bool any(bool is_true) const { return __any_sync(Block::kAllLanes, is_true); }

  template <class T>
  GS_FUNCTION T from_leader(T value) const {
    return __shfl_sync(Block::kAllLanes, value, 0);
  }

  template <class T>
  GS_FUNCTION T sum(T value) const {
    return from_leader(Block::reduce_warp(value, Sum()));
  }

  // Calls f(i, i < n) on all lanes alike, for each i below n and perhaps a few more.
  template <class F>
  GS_FUNCTION void for_each_in_step(int n, F f) const {
    for (int first = 0; first < n; first += kSize) f(first + lane(), first + lane() < n);
  }

  // Appends the value of each lane that `has_one` to a list with room to spare. Every lane must call it.
  template <class T>
  GS_FUNCTION void append(bool has_one, T value, T* list, int& size) const {
    const unsigned lanes = __ballot_sync(Block::kAllLanes, has_one);
    if (has_one) list[size + __popc(lanes & ((1u << lane()) - 1))] = value;
    size += __popc(lanes);
  }

  // Puts `value` in a slot of the team's GS_SHARED memory if that holds `empty`; returns what it held.
  GS_FUNCTION int claim(int& slot, int empty, int value) const { return atomicCAS(&slot, empty, value); }
};

struct Grid {
  Block block;
  Key* gate;  // zero before its first use

  GS_FUNCTION bool is_leader() const { return block.index == 0 && block.is_leader(); }

  // Consecutive warps' worth of tasks go to different multiprocessors, which matters when they are few.
  template <class F>
  GS_FUNCTION void for_each(Index n, F f) const {
    const Index first = (block.warp() * block.count + block.index) * Team::kSize + block.lane();
    _Pragma("unroll 1") for (Index i = first; i < n; i += block.count * block.size) f(i);
    sync();
  }

  template <class F>
  GS_FUNCTION void for_each_team(Index n, F f) const {
    const Index first = block.warp() * block.count + block.index;
    _Pragma("unroll 1") for (Index i = first; i < n; i += block.count * block.warps()) {
      f(i, Team{block.warp()});
      __syncwarp();
    }
    sync();
  }

  // The blocks add up to one period between them, whatever their number, and wait for it to end.
  GS_FUNCTION void sync() const {
    constexpr Key kPeriod = 1 << 20;
    block.sync();
    if (block.is_leader()) {
      const Key share = block.index == 0 ? kPeriod - (block.count - 1) : 1;
      Key before, now;
      asm volatile("atom.acq_rel.gpu.add.u64 %0, [%1], %2;"
                   : "=l"(before)
                   : "l"(gate), "l"(share)
                   : "memory");
      do asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(now) : "l"(gate) : "memory");
      while (now / kPeriod == before / kPeriod);
    }
    block.sync();
  }
};

// Integer counters that all threads may change. add_to returns the value before.
GS_FUNCTION int add_to(int& counter, int amount) { return atomicAdd(&counter, amount); }
GS_FUNCTION Index add_to(Index& counter, Index amount) { return atomicAdd((Key*)&counter, Key(amount)); }
GS_FUNCTION void raise_to(int& counter, int value) { atomicMax(&counter, value); }

#else

struct Team {
  static constexpr int kSize = 1, index = 0;

  GS_FUNCTION static constexpr int in_block_of(int) { return 1; }
  GS_FUNCTION Range lanes(Index first, Index last) const { return {first, last, 1}; }
  GS_FUNCTION bool is_leader() const { return true; }
  GS_FUNCTION void sync() const {}
  GS_FUNCTION bool any(bool is_true) const { return is_true; }

  template <class T>
  GS_FUNCTION T from_leader(T value) const {
    return value;
  }

  template <class T>
  GS_FUNCTION T sum(T value) const {
    return value;
  }

  template <class F>
  GS_FUNCTION void for_each_in_step(int n, F f) const {
    for (int i = 0; i < n; ++i) f(i, true);
  }

  template <class T>
  GS_FUNCTION void append(bool has_one, T value, T* list, int& size) const {
    list[size] = value, size += has_one;
  }

  GS_FUNCTION int claim(int& slot, int empty, int value) const {
    const int held = slot;
    slot = held == empty ? value : held;
    return held;
  }
};

struct Grid {
  Block block;
  Key* gate;

  GS_FUNCTION bool is_leader() const { return block.index == 0; }

  template <class F>
  GS_FUNCTION void for_each(Index n, F f) const {
    block.for_each(n, f);
    sync();
  }

  template <class F>
  GS_FUNCTION void for_each_team(Index n, F f) const {
    const Index chunk = 1 + n / (8 * block.count);
#pragma omp for schedule(dynamic, chunk)
    for (Index i = 0; i < n; ++i) f(i, Team{});
  }

  GS_FUNCTION void sync() const {
#pragma omp barrier
  }
};

template <class T>
GS_FUNCTION T add_to(T& counter, T amount) {
  return __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
}

GS_FUNCTION void raise_to(int& counter, int value) {
  int seen = __atomic_load_n(&counter, __ATOMIC_RELAXED);
  while (seen < value &&
         !__atomic_compare_exchange_n(&counter, &seen, value, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}

#endif
