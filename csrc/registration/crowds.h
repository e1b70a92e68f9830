// Finds, for each witness, the share of all that lie in a plane with it. Parameters: Real; kDimension, which
// is 3.
#include "registration/surface_job.h"
#include "registration/witnesses.h"

// It is each other witness's own plane that must pass through the point. So a point on the edge of two walls
// shares the crowd of at least one, whatever its normal.
GS_KERNEL(128)
void count_crowds(Block block, const SurfaceJob* jobs) {
  constexpr int kAtOnce = 32, kSlices = 4;
  constexpr float kLeastCosine = 0.5f;
  GS_SHARED float x[kMostWitnesses], y[kMostWitnesses], z[kMostWitnesses], offsets[kMostWitnesses],
      flatness[kMostWitnesses];
  GS_SHARED float sums[kSlices][kAtOnce];
  const Surface surface = jobs[block.item].surface;
  const Witnesses witnesses(surface.tree.top->count);
  const Range tiles = block.tiles(ceil_divide(witnesses.count, kAtOnce));
  if (tiles.is_empty()) return;
  const Real per_grain = Real(1 / grain_of(surface, surface, 1));
  for (Index i : block.threads(0, witnesses.count)) {
    const Surfel surfel = fetch(surface.surfels[witnesses.surfel(int(i))]);
    x[i] = float(surfel.normal.x), y[i] = float(surfel.normal.y), z[i] = float(surfel.normal.z);
    offsets[i] = float(dot(surfel.normal, surfel.point) * per_grain), flatness[i] = float(surfel.flatness);
  }
  block.sync();
  for (Index tile : tiles) {
    for (Index task : block.threads(0, kSlices * kAtOnce)) {
      const int slice = int(task) / kAtOnce, place = int(task) % kAtOnce;
      const int i = least(int(tile) * kAtOnce + place, witnesses.count - 1);
      const Vector scaled = fetch(surface.surfels[witnesses.surfel(i)]).point * per_grain;
      const Vector3<float> point{float(scaled.x), float(scaled.y), float(scaled.z)}, normal{x[i], y[i], z[i]};
      const int first = witnesses.count * slice / kSlices, last = witnesses.count * (slice + 1) / kSlices;
      float sum = 0;
      GS_SUM_IN_LANES for (int j = first; j < last; ++j) {
        const Vector3<float> other{x[j], y[j], z[j]};
        const float weight = flatness[j];
        sum += (fabs(dot(other, point) - offsets[j]) < 1) & (fabs(dot(other, normal)) > kLeastCosine) ? weight
                                                                                                      : 0;
      }
      sums[slice][place] = sum;
    }
    block.sync();
    for (Index place : block.threads(0, least<Index>(kAtOnce, witnesses.count - tile * kAtOnce))) {
      float sum = 0;
      for (int slice = 0; slice < kSlices; ++slice) sum += sums[slice][place];
      surface.crowds[tile * kAtOnce + place] = greatest(sum, 1.0f) / witnesses.count;
    }
    block.sync();
  }
}
