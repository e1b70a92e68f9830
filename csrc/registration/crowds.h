// Finds, for each witness, the share of all that lie in a plane with it. Parameters: Real; kDimension, which
// is 3.
#include "registration/surface_job.h"
#include "registration/witnesses.h"

// The witnesses' planes, in grains and in GS_SHARED memory.
struct Planes {
  float points[3][kMostWitnesses], normals[3][kMostWitnesses];
  float flatness[kMostWitnesses], squared_wobble[kMostWitnesses];

  GS_FUNCTION void set(int i, const Surfel& surfel, Real per_grain) {
    constexpr float kWobble = 0.05f;  // radians: the noise in a normal whose flatness is a half
    const Vector point = surfel.point * per_grain;
    points[0][i] = float(point.x), points[1][i] = float(point.y), points[2][i] = float(point.z);
    normals[0][i] = float(surfel.normal.x), normals[1][i] = float(surfel.normal.y),
    normals[2][i] = float(surfel.normal.z);
    flatness[i] = float(surfel.flatness), squared_wobble[i] = square(kWobble) * (1 / flatness[i] - 1);
  }

  // The flatness of those planes that pass through witness i. Its own normal need only be roughly theirs, so
  // that a point on the edge of two walls shares the crowd of one. Every Step-th plane is tried.
  template <int Step>
  GS_FUNCTION Crowd through(int i, int first, int last) const {
    constexpr float kLeastCosine = 0.5f;
    const float x = points[0][i], y = points[1][i], z = points[2][i], u = normals[0][i], v = normals[1][i],
                w = normals[2][i];
    const auto sum_within = [&](bool wobbling) {
      float sum = 0;
      GS_SUM_IN_LANES for (int j = first; j < last; j += Step) {
        const float dx = x - points[0][j], dy = y - points[1][j], dz = z - points[2][j];
        const float height = normals[0][j] * dx + normals[1][j] * dy + normals[2][j] * dz;
        const float leeway = wobbling ? 1 + squared_wobble[j] * (dx * dx + dy * dy + dz * dz) : 1;
        const bool is_alike = fabs(normals[0][j] * u + normals[1][j] * v + normals[2][j] * w) > kLeastCosine;
        sum += flatness[j] * float(is_alike & (square(height) < leeway));
      }
      return sum;
    };
    return {sum_within(false), sum_within(true)};
  }
};

GS_KERNEL(256)
void count_crowds(Block block, const SurfaceJob* jobs) {
  constexpr int kAtOnce = 8, kSlices = kHasWarps ? 32 : 1;
  GS_SHARED Planes planes;
  GS_SHARED Crowd sums[kSlices][kAtOnce];
  const Surface surface = jobs[block.item].surface;
  const Witnesses witnesses(surface.tree.top->count);
  const Range tiles = block.tiles(ceil_divide(witnesses.count, kAtOnce));
  if (tiles.is_empty()) return;
  const Real per_grain = Real(1 / grain_of(surface, surface, 1));
  float total = 0;
  for (Index i : block.threads(0, witnesses.count)) {
    planes.set(int(i), fetch(surface.surfels[witnesses.surfel(int(i))]), per_grain);
    total += planes.flatness[i];
  }
  total = block.reduce(total, Sum());
  for (Index tile : tiles) {
    for (Index task : block.threads(0, kSlices * kAtOnce)) {
      const int slice = int(task) / kAtOnce, place = int(task) % kAtOnce;
      sums[slice][place] = planes.through<kSlices>(least(int(tile) * kAtOnce + place, witnesses.count - 1),
                                                   slice, witnesses.count);
    }
    block.sync();
    for (Index place : block.threads(0, least<Index>(kAtOnce, witnesses.count - tile * kAtOnce))) {
      Crowd sum{};
      for (int slice = 0; slice < kSlices; ++slice)
        sum.certain += sums[slice][place].certain, sum.possible += sums[slice][place].possible;
      surface.crowds[tile * kAtOnce + place] = {greatest(sum.certain, 1.0f) / witnesses.count,
                                                greatest(sum.possible / total, 1.0f / witnesses.count)};
    }
    block.sync();
  }
}
