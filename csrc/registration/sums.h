// Sums over the points of a pair. Tiles of points are dealt to partial sums by the count alone, so the
// order of addition is the same on any grid, in any batch and on any number of threads.
// Parameters: Real, kScaled.
#include "linear/packed.h"
#include "registration/schedule.h"

// J^T J comes first.
enum {
  kGradient = kFreedom * (kFreedom + 1) / 2,
  kCost = kGradient + kFreedom,
  kComparableCost,
  kMatches,
  kWeight,
  kRobustWeight,
  kNoiseShare,
  kSquaredDistance,
  kNoiseWeight,
  kSums
};
constexpr int kMostSums = 43;
static_assert(kSums <= kMostSums);

// J^T force, where J is how a twist moves the point at `lever`: by shift + turn x lever + growth lever.
template <class T>
struct Wrench {
  T values[kMostFreedom];

  GS_FUNCTION static Wrench of(Vector3<T> lever, Vector3<T> force) {
    const Vector3<T> torque = cross(lever, force);
    return {{force.x, force.y, force.z, torque.x, torque.y, torque.z, dot(lever, force)}};
  }

  GS_FUNCTION void add_to(T* sums, int from_column = 0) const {
    GS_UNROLL for (int column = 0; column < kFreedom; ++column)
      if (column >= from_column) sums[column] += values[column];
  }
};

// Adds J^T M J, for the symmetric M with columns x, y and z.
template <class T>
GS_FUNCTION void add_curvature(T* sums, Vector3<T> lever, Vector3<T> x, Vector3<T> y, Vector3<T> z) {
  const Vector3<T> forces[kMostFreedom] = {x,
                                           y,
                                           z,
                                           z * lever.y - y * lever.z,
                                           x * lever.z - z * lever.x,
                                           y * lever.x - x * lever.y,
                                           x * lever.x + y * lever.y + z * lever.z};
  GS_UNROLL for (int row = 0; row < kFreedom; ++row)
    Wrench<T>::of(lever, forces[row]).add_to(sums + packed_place<kFreedom>(row, 0), row);
}

// One evaluation's pose and scales, rounded for the points' kernels.
struct Stance {
  Similarity<Real> pose;
  Loss<Real> loss;
  int skip;
};

// All that those kernels need to know of the solve, so that they do no FP64 work of their own.
struct alignas(16) Aim {
  Stance trial, held;  // the second is the last accepted one
  Real gate, sight, squared_width, pitch;
  int count, held_slot;
  bool has_held, is_running, trims_noise;
};
constexpr int kAimSize = 48;
static_assert(sizeof(Aim) <= kAimSize * sizeof(Real), "gpusolve/registration/rigid_fit.py allocates these");

constexpr int kTile = 128, kMostPartials = 2048;

// The last entry has the latest of any further steps.
GS_RECORD History {
  double errors[256];
};

GS_RECORD Pairs {
  Frame* frames;
  Fit* fits;
  Aim* aims;
  History* histories;     // or null
  Index linking_threads;  // for each item, if `link_by_warps` is launched
};

GS_FUNCTION int sample_count(int points, int skip) { return points >> skip; }
GS_FUNCTION int partial_count(int points) { return least((points + kTile - 1) / kTile, kMostPartials); }

// Calls sum(first, last, totals) for each of this block's runs of points. It stores N totals.
template <int N, class SumRun>
GS_FUNCTION void for_each_part(Block block, double* partials, int points, SumRun sum) {
  const int parts = partial_count(points);
  const int size = parts < kMostPartials ? kTile : int(ceil_divide(points, kMostPartials * kTile)) * kTile;
  for (Index part : block.tiles(parts))
    sum(int(part) * size, least(points, int(part + 1) * size), partials + part * N);
}

// Calls add(i, sums) for each point, and stores the partial sums.
template <class T, int N, class Add>
GS_FUNCTION void sum_in_parts(Block block, double* partials, int points, Add add) {
  for_each_part<N>(block, partials, points, [&](int first, int last, double* totals) {
    T sums[N] = {};
    for (Index i : block.threads(first, last)) add(int(i), sums);
    block.store_sums(sums, totals);
  });
}

// Adds up the partial sums into a GS_SHARED array.
template <int N>
GS_FUNCTION void add_parts(Block block, const double* partials, int points, double (&totals)[N]) {
  constexpr int kSlices = N < 64 ? 7 : 4;
  GS_SHARED double slices[kSlices][N];
  const int parts = partial_count(points);
  for (Index task : block.threads(0, kSlices * N)) {
    const int slice = int(task) / N, column = int(task) % N;
    double sum = 0;
    GS_UNROLL_SOME for (int part = slice; part < parts; part += kSlices)
      sum += partials[part * N + column];
    slices[slice][column] = sum;
  }
  block.sync();
  for (Index column : block.threads(0, N)) {
    totals[column] = 0;
    for (int slice = 0; slice < kSlices; ++slice) totals[column] += slices[slice][column];
  }
  block.sync();
}
