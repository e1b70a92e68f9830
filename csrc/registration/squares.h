// Matrices over twists or unknowns, which a block holds in GS_SHARED memory and works on together.
#include "registration/chart.h"

struct Square {
  double at[kFreedom][kFreedom];

  template <class Entry>
  GS_FUNCTION void fill(Block block, Entry entry) {
    for (Index i : block.threads(0, kFreedom * kFreedom)) {
      const int row = int(i) / kFreedom, column = int(i) % kFreedom;
      at[row][column] = entry(row, column);
    }
    block.sync();
  }

  GS_FUNCTION double operator()(int row, int column) const { return at[row][column]; }
};

GS_FUNCTION double product(const Square& a, const Square& b, int row, int column) {
  double sum = 0;
  GS_UNROLL for (int i = 0; i < kFreedom; ++i)
    sum += a(row, i) * b(i, column);
  return sum;
}

// An entry of outer^T inner outer. Both are functions of a row and a column.
template <class Outer, class Inner>
GS_FUNCTION double congruent(const Outer& outer, const Inner& inner, int row, int column) {
  double sum = 0;
  GS_UNROLL for (int i = 0; i < kFreedom; ++i) {
    double product = 0;
    GS_UNROLL for (int j = 0; j < kFreedom; ++j)
      product += inner(i, j) * outer(j, column);
    sum += outer(i, row) == 0 ? 0 : outer(i, row) * product;
  }
  return sum;
}

// The twist that each unknown makes, in its column.
struct Freedom : Square {
  GS_FUNCTION void fill(Block block, const Motion& motion) {
    const Sweep sweep = Sweep::of(motion.turn());
    Square::fill(block, [&](int row, int column) { return motion.twist_per_unknown(sweep, row, column); });
  }

  GS_FUNCTION bool is_idle(int unknown) const {
    bool idle = true;
    GS_UNROLL for (int row = 0; row < kFreedom; ++row)
      idle &= at[row][unknown] == 0;
    return idle;
  }

  // A quadratic form in the twist, as one in the unknowns. Idle ones get a unit diagonal.
  template <class Form>
  GS_FUNCTION double restricted(const Form& form, int row, int column) const {
    return row == column && is_idle(row) ? 1 : congruent(*this, form, row, column);
  }
};
