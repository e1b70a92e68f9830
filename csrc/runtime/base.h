// What both targets share. Every module starts with this file, then cpu.h or cuda.h.
//
// A kernel is a function of one Block and of arguments that Python can pack:
//
//   GS_KERNEL(256)
//   void scale(Block block, Real* x, Index count, double factor) {
//     block.for_each(count, [&](Index i) { x[i] *= Real(factor); });
//   }
//
// The number is the elements that a block takes at a time: on the GPU, its threads. A CPU block is
// one thread. A kernel must give the same result for any number of blocks.

using Index = long long;
using Key = unsigned long long;

// Python reads the declarations that these two macros mark, and so packs what C++ unpacks.
// Their members are pointers, Index, Key, int, double, other records, or arrays of those.
#define GS_KERNEL(threads) GS_FUNCTION
#define GS_RECORD struct

// The indices from `first` up to `last` in steps of `step`, for range-based loops.
struct Range {
  Index first, last, step;

  struct Cursor {
    Index at, step;
    GS_FUNCTION Index operator*() const { return at; }
    GS_FUNCTION void operator++() { at += step; }
    GS_FUNCTION bool operator!=(Index last) const { return at < last; }
  };
  GS_FUNCTION bool is_empty() const { return first >= last; }
  GS_FUNCTION Cursor begin() const { return {first, step}; }
  GS_FUNCTION Index end() const { return last; }
};

template <class T>
GS_FUNCTION T least(T a, T b) {
  return b < a ? b : a;
}

template <class T>
GS_FUNCTION T greatest(T a, T b) {
  return a < b ? b : a;
}

// For code that also runs on SIMD lanes, which have their own.
template <class T>
GS_FUNCTION T choose(bool is_first, T a, T b) {
  return is_first ? a : b;
}

template <class T>
GS_FUNCTION T clamp(T x, T low, T high) {
  return least(greatest(x, low), high);
}

template <class T>
GS_FUNCTION T square(T x) {
  return x * x;
}

template <class T>
GS_FUNCTION void exchange(T& a, T& b) {
  const T held = a;
  a = b;
  b = held;
}

// Ways to combine values in Block::reduce.
struct Sum {
  template <class T>
  GS_FUNCTION T operator()(T a, T b) const {
    return a + b;
  }
};

struct Least {
  template <class T>
  GS_FUNCTION T operator()(T a, T b) const {
    return least(a, b);
  }
};

struct Greatest {
  template <class T>
  GS_FUNCTION T operator()(T a, T b) const {
    return greatest(a, b);
  }
};

// The first position in [first, last) of ascending `values` that holds at least `value`; else `last`.
template <class T>
GS_FUNCTION Index first_at_least(const T* values, Index first, Index last, T value) {
  while (first < last) {
    const Index middle = (first + last) >> 1;
    values[middle] < value ? first = middle + 1 : last = middle;
  }
  return first;
}

GS_FUNCTION Index ceil_divide(Index a, Index b) { return (a + b - 1) / b; }

template <class T>
GS_FUNCTION bool is_finite(T x) {
  return x - x == T(0);
}

template <class T>
struct Limits;

template <>
struct Limits<float> {
  static constexpr float epsilon = 0x1p-23f, smallest = 0x1p-126f, largest = 0x1.fffffep127f;
};

template <>
struct Limits<double> {
  static constexpr double epsilon = 0x1p-52, smallest = 0x1p-1022, largest = 0x1.fffffffffffffp1023;
};
