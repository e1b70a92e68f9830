// For the CPU: a Real in each SIMD lane, which templates take in place of one. Its functions are friends, so
// that they hide none of those for a Real. Parameters: Real.

#ifndef __CUDA_ARCH__
#ifdef __AVX512F__
constexpr int kWide = 64 / sizeof(Real);
#else
constexpr int kWide = 32 / sizeof(Real);
#endif

struct Wide {
  typedef Real Reals __attribute__((vector_size(kWide * sizeof(Real))));
  using Wholes = decltype(Reals{} < Reals{});  // as a mask: all ones or zero

  Reals lanes;

  Wide() = default;
  GS_FUNCTION Wide(Real value) : lanes(value - Reals{}) {}
  GS_FUNCTION Wide(Reals lanes) : lanes(lanes) {}

  template <class F>
  GS_FUNCTION static Wide of(F lane_value) {
    Real values[kWide];
    GS_LANES for (int lane = 0; lane < kWide; ++lane)
      values[lane] = lane_value(lane);
    return __builtin_bit_cast(Reals, values);
  }

  GS_FUNCTION friend Wide operator+(Wide a, Wide b) { return a.lanes + b.lanes; }
  GS_FUNCTION friend Wide operator-(Wide a, Wide b) { return a.lanes - b.lanes; }
  GS_FUNCTION friend Wide operator*(Wide a, Wide b) { return a.lanes * b.lanes; }
  GS_FUNCTION friend Wide operator/(Wide a, Wide b) { return a.lanes / b.lanes; }
  GS_FUNCTION void operator+=(Wide b) { lanes += b.lanes; }
  GS_FUNCTION friend Wholes operator<(Wide a, Wide b) { return a.lanes < b.lanes; }
  GS_FUNCTION friend Wholes operator>=(Wide a, Wide b) { return a.lanes >= b.lanes; }
  GS_FUNCTION friend Wide choose(Wholes mask, Wide a, Wide b) { return mask ? a.lanes : b.lanes; }
  GS_FUNCTION friend Wide least(Wide a, Wide b) { return choose(b < a, b, a); }
  GS_FUNCTION friend Wide greatest(Wide a, Wide b) { return choose(a < b, b, a); }
  GS_FUNCTION friend Wide fabs(Wide a) { return greatest(a, -a.lanes); }
  GS_FUNCTION friend Wide sqrt(Wide a) {
    return of([&](int lane) { return gs::sqrt(a.lanes[lane]); });
  }

  // A bit for each lane that is at most `bound`.
  GS_FUNCTION unsigned within(Real bound) const {
    return lanes_within(reinterpret_cast<const Real(&)[kWide]>(lanes), bound);
  }

  GS_FUNCTION Real sum() const {
    Real sum = 0;
    GS_SUM_IN_LANES for (int lane = 0; lane < kWide; ++lane) sum += lanes[lane];
    return sum;
  }
};
#endif
