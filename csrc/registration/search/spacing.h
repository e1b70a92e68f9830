// Samples both surfaces, and chooses one spacing for their keypoints from how many cells they occupy.
// Parameters: Real; kDimension, which is 3.
#include "registration/search/cells.h"
#include "registration/surface.h"

// The source, then the target. Their lengths times `factors` are in the samples' unit: the finest spacing
// that both can bear.
GS_RECORD SearchInput {
  Surface surfaces[2];
  double factors[2];

  Index is_planar;
  Key seed;
};

GS_FUNCTION const Surfel& sampled(const Surface& surface, Index sample) {
  return surface.surfels[sample_position(sample, kMostSamples, surface.tree.top->count)];
}

// Each cloud has its own grid, so that a cloud does not prefer its own copy to a symmetric rival.
GS_FUNCTION Float3 grid_offset(const SearchInput& in, Index cloud) {
  const auto share = [&](int axis) {
    return float(scrambled(scrambled(unsigned(in.seed)) + 3 * unsigned(cloud) + axis) >> 8) * 0x1p-24f;
  };
  return {share(0), share(1), in.is_planar ? 0 : share(2)};
}

// This kernel and those below have one item for each cloud, unless they say otherwise.
GS_KERNEL(128)
void draw_sample(Block block, const SearchInput* input, SearchSpace* space) {
  const Surface surface = input->surfaces[block.item];
  const double factor = input->factors[block.item];
  Sample& sample = space->samples[block.item];
  const int count = least(surface.tree.top->count, kMostSamples);
  if (block.index == 0 && block.is_leader()) sample.count = count;
  block.for_each(ceil_divide(count, kRunLength) * kRunLength, [&](Index i) {
    const Surfel surfel = fetch(sampled(surface, least<Index>(i, count - 1)));
    const Vector p = surfel.point;
    sample.flatness[i] = float(surfel.flatness);
    const auto scaled = [&](double x) { return float(clamp(x * factor, -1e9, 1e9)); };  // squares stay finite
    sample.points.set(i, {scaled(p.x), scaled(p.y), scaled(p.z)});
  });
}

GS_KERNEL(64)
void bound_runs(Block block, SearchSpace* space) {
  Sample& sample = space->samples[block.item];
  block.for_each(ceil_divide(sample.count, kRunLength), [&](Index run) {
    Float3 low = sample.points[run * kRunLength], high = low;
    GS_UNROLL_SOME for (int i = 1; i < kRunLength; ++i) {
      const Float3 p = sample.points[run * kRunLength + i];
      low = {least(low.x, p.x), least(low.y, p.y), least(low.z, p.z)};
      high = {greatest(high.x, p.x), greatest(high.y, p.y), greatest(high.z, p.z)};
    }
    sample.lows.set(run, low), sample.highs.set(run, high);
  });
}

// Points strewn through a volume occupy far more cells than a surface does, and would take most of the
// keypoints. They are much less flat than the rest. It runs on one block for each cloud.
GS_KERNEL(512)
void set_least_flatness(Block block, SearchSpace* space) {
  constexpr float kShareOfMean = 0.7f;
  Sample& sample = space->samples[block.item];
  float sum = 0;
  for (Index i : block.threads(0, sample.count)) sum += sample.flatness[i];
  sum = block.reduce(sum, Sum());
  if (block.is_leader()) sample.least_flatness = kShareOfMean * sum / sample.count;
}

// Estimates the occupied cells from the hash values that none of them takes. Each rung doubles their size.
GS_KERNEL(512)
void count_cells(Block block, const SearchInput* input, SearchSpace* space) {
  constexpr int kBits = 13, kValues = 1 << kBits, kBatch = 2048;
  GS_SHARED int is_free[kValues], hashes[kBatch];
  Sample& sample = space->samples[block.item];
  const Float3 offset = grid_offset(*input, block.item);
  for (Index rung : block.tiles(kRungs)) {
    const float cells_per_unit = 1.f / (1 << rung);
    for (Index i : block.threads(0, kValues)) is_free[i] = 1;
    block.sync();
    for (int first = 0; first < sample.count; first += kBatch) {
      const Range batch = block.threads(0, least(kBatch, sample.count - first));
      for (Index i : batch)
        hashes[i] = hash_of(cell_of(sample.points[first + i] * cells_per_unit + offset), kBits);
      for (Index i : batch) keep_least(is_free[hashes[i]], !sample.is_flat(first + i));
    }
    block.sync();
    int free = 0;
    for (Index i : block.threads(0, kValues)) free += is_free[i];
    free = block.reduce(free, Sum());
    if (block.is_leader()) sample.occupied[rung] = kValues * log(kValues / greatest(float(free), 1.f));
  }
}

// The finest spacing at which the keypoints fit: as many in each of two like clouds, and up to four times
// that in a scene that is much larger than the part. It runs on one block.
GS_KERNEL(32)
void choose_spacing(Block block, const SearchInput* input, SearchSpace* space) {
  if (!block.is_leader()) return;
  const SearchInput& in = *input;
  const auto occupied = [&](int cloud, float rung) {
    const float* counts = space->samples[cloud].occupied + int(rung);
    return counts[0] * pow(counts[1] / counts[0], rung - floor(rung));
  };
  const float usual = in.is_planar ? kPartners : 0.95f * kAnchors;  // a curve's features are far apart
  float fine = 0, coarse = kRungs - 1.01f;
  for (int halving = 0; halving < 12; ++halving) {
    const float middle = (fine + coarse) / 2, a = occupied(0, middle), b = occupied(1, middle);
    const bool fits =
        least(a, b) <= usual && a * b <= 1.5f * square(usual) && greatest(a, b) <= 0.95f * kMostKeypoints;
    (fits ? coarse : fine) = middle;
  }
  space->spacing = pow(2.f, coarse), space->part = occupied(1, coarse) < occupied(0, coarse);
  space->is_planar = int(in.is_planar), space->seed = scrambled(unsigned(in.seed));
}
