// Sums over the points of a pair. Tiles of points are dealt to partial sums by the count alone, so the
// order of addition is the same on any grid and any number of threads.
#include "kernels/geometry.h"
#include "registration/schedule.h"

// The upper triangle of the 6 x 6 matrix comes first.
constexpr int kGradient = 21, kCost = 27, kComparableCost = 28, kMatches = 29, kWeight = 30;
constexpr int kRobustWeight = 31, kNoiseShare = 32, kSquaredDistance = 33, kTrustedWeight = 34, kSums = 35;

GS_FUNCTION constexpr int hessian_entry(int row, int column) { return row * (11 - row) / 2 + column; }

// Adds J^T force, from one column on. J = [I, -[lever]x] is how a twist moves the point at `lever`.
template <class T>
GS_FUNCTION void add_wrench(T* sums, Vector3<T> lever, Vector3<T> force, int from_column = 0) {
  const Vector3<T> torque = cross(lever, force);
  const T wrench[6] = {force.x, force.y, force.z, torque.x, torque.y, torque.z};
  GS_UNROLL for (int column = 0; column < 6; ++column)
    if (column >= from_column) sums[column] += wrench[column];
}

// Adds J^T M J, for the symmetric M with columns x, y and z.
template <class T>
GS_FUNCTION void add_curvature(T* sums, Vector3<T> lever, Vector3<T> x, Vector3<T> y, Vector3<T> z) {
  const Vector3<T> forces[6] = {
      x, y, z, z * lever.y - y * lever.z, x * lever.z - z * lever.x, y * lever.x - x * lever.y};
  GS_UNROLL for (int row = 0; row < 6; ++row)
    add_wrench(sums + hessian_entry(row, 0), lever, forces[row], row);
}

constexpr int kTile = 128, kMostPartials = 2048;

GS_RECORD Pairs {
  Frame* frames;
  Fit* fits;
  double* partials;
  Index partial_capacity;  // for each item
};

GS_FUNCTION Index partial_count(Index points) {
  return least<Index>(ceil_divide(points, kTile), kMostPartials);
}

// Calls add(i, sums) for each point, and stores the partial sums.
template <class T, int N, class Add>
GS_FUNCTION void sum_in_parts(Block block, const Pairs& pairs, Index points, Add add) {
  const Index parts = partial_count(points),
              size = ceil_divide(points, greatest<Index>(parts, 1) * kTile) * kTile;
  for (Index part : block.tiles(parts)) {
    T sums[N] = {};
    for (Index i : block.threads(part * size, least(points, (part + 1) * size))) add(i, sums);
    block.store_sums(sums, pairs.partials + (block.item * pairs.partial_capacity + part) * kSums);
  }
}

// Adds up the item's partial sums into a GS_SHARED array.
template <int N>
GS_FUNCTION void add_parts(Block block, const Pairs& pairs, Index points, double (&totals)[N]) {
  constexpr int kSlices = 7;
  GS_SHARED double slices[kSlices][N];
  const double* partials = pairs.partials + block.item * pairs.partial_capacity * kSums;
  const int parts = int(partial_count(points));
  for (Index task : block.threads(0, kSlices * N)) {
    const int slice = int(task) / N, column = int(task) % N;
    double sum = 0;
    GS_UNROLL_SOME for (int part = slice; part < parts; part += kSlices)
      sum += partials[part * kSums + column];
    slices[slice][column] = sum;
  }
  block.sync();
  for (Index column : block.threads(0, N)) {
    totals[column] = 0;
    for (int slice = 0; slice < kSlices; ++slice) totals[column] += slices[slice][column];
  }
  block.sync();
}
