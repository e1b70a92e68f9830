// The squared gaps from one query to kSpan boxes or points, which are taken nearest first. On the GPU each
// thread of a warp holds one, and all make the same calls. On the CPU they fill the SIMD lanes.
#include "neighbors/spans.h"
#include "neighbors/teams.h"

// Orders the gaps about as they are, and holds the place in its lowest bits.
GS_FUNCTION int key_of_gap(Real gap, int at) { return (bits_of(float(gap)) & -kSpan) | at; }
constexpr int kNoKey = 0x7fffffff;

#ifdef __CUDA_ARCH__
struct SpanGaps {
  static_assert(kSpan == Warp::kThreads);
  Real own = infinity<Real>(), taken;

  template <class Gap>
  GS_FUNCTION void measure(int count, Gap gap) {
    own = Warp::lane() < count ? gap(Warp::lane()) : infinity<Real>();
  }

  // The place of about the least gap that is within the bound and not yet taken; or -1.
  GS_FUNCTION int take(Real bound) {
    const int key = Warp::least_of_all(own <= bound ? key_of_gap(own, Warp::lane()) : kNoKey);
    if (key == kNoKey) return -1;
    taken = own, own = Warp::lane() == key % kSpan ? infinity<Real>() : own;
    return key % kSpan;
  }

  // The gap that was last taken.
  GS_FUNCTION Real operator[](int at) const { return Warp::from_lane(taken, at); }
};
#else
struct SpanGaps {
  alignas(64) Real gaps[kSpan];
  unsigned left = 0;

  template <class Gap>
  GS_FUNCTION void measure(int count, Gap gap) {
    GS_LANES for (int at = 0; at < kSpan; ++at)
      gaps[at] = gap(at);
    left = count < kSpan ? (1u << count) - 1 : ~0u;
  }

  GS_FUNCTION int take(Real bound) {
    if (!left || !(left &= lanes_within(gaps, bound))) return -1;
    int key = kNoKey;
    for (unsigned rest = left; rest; rest &= rest - 1) {
      const int at = __builtin_ctz(rest);
      key = least(key, key_of_gap(gaps[at], at));
    }
    left ^= 1u << (key & (kSpan - 1));
    return key & (kSpan - 1);
  }

  GS_FUNCTION Real operator[](int at) const { return gaps[at]; }
};
#endif
