// Element-wise kernels for the linear solvers. `Real` is the type of the array that is written.

#include "runtime/streaming.h"

template <class T>
struct OtherPrecision {
  using Type = double;
};

template <>
struct OtherPrecision<double> {
  using Type = float;
};

using Other = OtherPrecision<Real>::Type;

GS_KERNEL(256)
void convert(Block block, Index count, Real* out, const Other* x) {
  stream(block, count, out, [](Other x) { return Real(x); }, x);
}

GS_KERNEL(256)
void set_zero(Block block, Index count, Real* x) {
  stream(block, count, x, [] { return Real(0); });
}

GS_KERNEL(256)
void dsxpy(Block block, Index count, Real* x, const float* y) {
  stream(block, count, x, [](Real x, float y) { return x + y; }, x, y);
}

GS_KERNEL(256)
void dtdxpy(Block block, Index count, Real* y, const Real* d, const Real* x) {
  stream(block, count, y, [](Real y, Real d, Real x) { return multiply_add(d * d, x, y); }, y, d, x);
}
