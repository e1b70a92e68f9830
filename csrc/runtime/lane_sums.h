// Sums whose terms a CPU's compiler computes in SIMD lanes, from plain code without branches.

constexpr int kSumLanes = kHasWarps ? 1 : 16;

// N sums over a block's threads, in a fixed order. On the CPU each lane stands for a thread.
template <int N, class T = float, int Lanes = kSumLanes>
struct LaneSums {
  T sums[N][Lanes] = {};

  // Calls f(i, terms) from `first` on, for `count` elements rounded up to a multiple of Lanes. It may set the
  // terms, or add to them.
  template <class F>
  GS_FUNCTION void add(Block block, int first, int count, F f) {
    for (Index group : block.threads(0, ceil_divide(count, Lanes))) {
      GS_INDEPENDENT for (int lane = 0; lane < Lanes; ++lane) {
        T terms[N];
        GS_UNROLL for (int n = 0; n < N; ++n)
          terms[n] = T(-0.0);  // the compiler knows that adding to it changes nothing
        f(first + int(group) * Lanes + lane, terms);
        GS_UNROLL for (int n = 0; n < N; ++n)
          sums[n][lane] += terms[n];
      }
    }
  }

  GS_FUNCTION void store(Block block, double* totals) {
    T own[N];
    GS_UNROLL for (int n = 0; n < N; ++n) {
      GS_UNROLL for (int half = Lanes / 2; half > 0; half /= 2) GS_UNROLL
        for (int lane = 0; lane < half; ++lane) sums[n][lane] += sums[n][lane + half];
      own[n] = sums[n][0];
    }
    block.store_sums(own, totals);
  }
};
