// The dense product that a supernodal factorisation spends its time in, for one CPU thread. Parameter: Real.

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64, kMostVectors = 3;
#elif defined(__AVX__)
constexpr int kVectorBytes = 32, kMostVectors = 2;
#else
constexpr int kVectorBytes = 16, kMostVectors = 2;
#endif

// A patch of the product, some vectors tall and kPatchWidth wide, fills the registers.
constexpr int kVector = kVectorBytes / sizeof(Real), kPatchHeight = kMostVectors * kVector, kPatchWidth = 6;
typedef Real Vector __attribute__((vector_size(kVectorBytes), aligned(sizeof(Real)), may_alias));

// Columns are read in whole vectors, so their memory needs this many entries to spare at its end.
constexpr int kSpare = 16;

// The product of `left`, which lies by columns, and `right`, whose entry (k, c) is at k * down + c * across.
struct PanelProduct {
  const Real *left, *right;
  Index left_stride, down, across;
  int height, depth, width;
  bool is_lower;  // entries above the diagonal may be left out

  template <int Vectors>
  GS_FUNCTION void multiply(int row, int column, Vector (&patch)[kPatchWidth][kMostVectors]) const {
    Vector sums[kPatchWidth][Vectors] = {};
    const Real *from = left + row, *factors[kPatchWidth];
    GS_UNROLL for (int c = 0; c < kPatchWidth; ++c)
      factors[c] = right + least(column + c, width - 1) * across;
    for (Index k = 0, at = 0; k < depth; ++k, at += down, from += left_stride) {
      __builtin_prefetch(from + kPatchHeight + column / kPatchWidth % (kMostVectors + 1) * kVector);
      Vector x[Vectors];
      GS_UNROLL for (int v = 0; v < Vectors; ++v)
        x[v] = *(const Vector*)(from + v * kVector);
      GS_UNROLL for (int c = 0; c < kPatchWidth; ++c) GS_UNROLL
        for (int v = 0; v < Vectors; ++v) sums[c][v] += x[v] * factors[c][at];
    }
    GS_UNROLL for (int c = 0; c < kPatchWidth; ++c) GS_UNROLL
      for (int v = 0; v < Vectors; ++v) patch[c][v] = sums[c][v];
  }

  // Subtracts entry (r, c) from to[place(c) * stride + place(r)]. Places ascend.
  template <class Place>
  GS_OPAQUE void subtract_from(Real* to, Index stride, Place place) const {
    for (int row = 0; row < height; row += kPatchHeight) {
      const int rows = least(height - row, kPatchHeight),
                columns = is_lower ? least(width, row + rows) : width;
      int places[kPatchHeight];
      for (int r = 0; r < rows; ++r) places[r] = place(row + r);
      for (int column = 0; column < columns; column += kPatchWidth) {
        Vector patch[kPatchWidth][kMostVectors];
        if (rows > (kMostVectors - 1) * kVector)
          multiply<kMostVectors>(row, column, patch);
        else if (rows > kVector)
          multiply<2>(row, column, patch);
        else
          multiply<1>(row, column, patch);
        const int count = least(columns - column, kPatchWidth);
        Real* targets[kPatchWidth];
        for (int c = 0; c < count; ++c) targets[c] = to + place(column + c) * stride;
        for (int r = 0, v = 0; r < rows; r += kVector, ++v) {
          if (r + kVector <= rows && places[r + kVector - 1] - places[r] == kVector - 1) {
            GS_UNROLL for (int c = 0; c < kPatchWidth; ++c)
              if (c < count) *(Vector*)(targets[c] + places[r]) -= patch[c][v];
            continue;
          }
          for (int lane = r; lane < least(r + kVector, rows); ++lane) GS_UNROLL
            for (int c = 0; c < kPatchWidth; ++c)
              if (c < count) targets[c][places[lane]] -= ((const Real*)patch[c])[lane];
        }
      }
    }
  }
};

struct InPlace {
  GS_FUNCTION int operator()(int at) const { return at; }
};
