// Picks keypoints at one spacing on both surfaces, and fits their normals at that scale.
// Parameters: Real; kDimension, which is 3.
#include "registration/scatter.h"
#include "registration/search/cells.h"
#include "registration/surface.h"

// The source, then the target. Lengths times `factors` are in the samples' unit, as the other members are.
GS_RECORD SearchInput {
  Surface surfaces[2];
  double factors[2];
  double first_rungs[2];  // cell sizes; each further rung is twice the last
  double least_spacing;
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
    const Vector p = sampled(surface, least<Index>(i, count - 1)).point;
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

// Estimates the occupied cells from the hash values that none of them takes.
GS_KERNEL(512)
void count_cells(Block block, const SearchInput* input, SearchSpace* space) {
  constexpr int kBits = 13, kValues = 1 << kBits, kBatch = 2048;
  GS_SHARED int is_free[kValues], hashes[kBatch];
  Sample& sample = space->samples[block.item];
  const Float3 offset = grid_offset(*input, block.item);
  for (Index rung : block.tiles(kRungs)) {
    const float cells_per_unit = float(1 / (input->first_rungs[block.item] * (1 << rung)));
    for (Index i : block.threads(0, kValues)) is_free[i] = 1;
    block.sync();
    for (int first = 0; first < sample.count; first += kBatch) {
      const Range batch = block.threads(0, least(kBatch, sample.count - first));
      for (Index i : batch)
        hashes[i] = hash_of(cell_of(sample.points[first + i] * cells_per_unit + offset), kBits);
      for (Index i : batch) keep_least(is_free[hashes[i]], 0);
    }
    block.sync();
    int free = 0;
    for (Index i : block.threads(0, kValues)) free += is_free[i];
    free = block.reduce(free, Sum());
    if (block.is_leader()) sample.occupied[rung] = kValues * log(kValues / greatest(float(free), 1.f));
  }
}

// The finest spacing at which the keypoints fit. A part much smaller than its scene gets more than its share.
GS_KERNEL(32)
void choose_spacing(Block block, const SearchInput* input, SearchSpace* space) {
  if (!block.is_leader()) return;
  const SearchInput& in = *input;
  const auto occupied = [&](int cloud, float spacing) {
    const float rung = clamp(log2(spacing / float(in.first_rungs[cloud])), 0.f, kRungs - 1.001f);
    const float* counts = space->samples[cloud].occupied + int(rung);
    return counts[0] * pow(counts[1] / counts[0], rung - floor(rung));
  };
  const float usual = in.is_planar ? kAnchors / 4 : 0.95f * kAnchors;
  float fine = float(in.least_spacing), coarse = fine * 0x1p16f;
  for (int halving = 0; halving < 12; ++halving) {
    const float middle = sqrt(fine) * sqrt(coarse), a = occupied(0, middle), b = occupied(1, middle);
    const bool fits =
        least(a, b) <= usual && a * b <= 1.5f * square(usual) && greatest(a, b) <= 0.95f * kMostKeypoints;
    (fits ? coarse : fine) = middle;
  }
  space->spacing = coarse, space->part = occupied(1, coarse) < occupied(0, coarse);
  space->is_planar = int(in.is_planar), space->seed = scrambled(unsigned(in.seed));
}

// In each cell, the sample nearest to its centre. One block for each cloud.
GS_KERNEL(512)
void pick_keypoints(Block block, const SearchInput* input, SearchSpace* space) {
  const Index role = block.item ^ space->part;
  const Sample& sample = space->samples[block.item];
  Keypoints& keypoints = space->keypoints[role];
  const Float3 offset = grid_offset(*input, block.item);
  const float cells_per_unit = 1 / space->spacing;
  const auto place = [&](Index i) { return sample.points[i] * cells_per_unit + offset; };
  const Cells cells{space->cells[role]};
  cells.clear(block);
  for (Index i : block.threads(0, sample.count)) cells.offer(cell_of(place(i)), place(i), int(i));
  block.sync();

  GS_SHARED unsigned char is_picked[kMostSamples];
  int found = 0;
  for (Index i : block.threads(0, sample.count)) found += is_picked[i] = cells.nearest(place(i)) == i;
  found = block.reduce(found, Sum());
  const int kept = least(found, role == 0 ? kAnchors : kMostKeypoints);
  block.compact(
      0, sample.count, 0, [&](Index i) { return is_picked[i]; },
      [&](Index i, Index rank) {
        const int position = int(rank) * kept / found;
        if ((int(rank) + 1) * kept / found > position) keypoints.samples[position] = int(i);
      });
  if (block.is_leader()) keypoints.count = kept;
}

// Moves each keypoint onto the plane through the samples about it.
GS_KERNEL(32)
void fit_keypoints(Block block, const SearchInput* input, SearchSpace* space) {
  constexpr float kRadius = 1.3f;
  const Sample& sample = space->samples[block.item];
  Keypoints& keypoints = space->keypoints[block.item ^ space->part];
  const float per_unit = 1 / space->spacing;
  const float radius = greatest(kRadius * space->spacing, 2.5f * float(input->least_spacing));
  const float per_radius = 1 / radius;
  const int runs = int(ceil_divide(sample.count, kRunLength));
  for (Index k : block.tiles(keypoints.count)) {
    const Float3 centre = sample.points[keypoints.samples[k]];
    GS_SHARED int is_near[kMostSamples / kRunLength], near[kMostSamples / kRunLength];
    int near_count = 0;
    for (Index run : block.threads(0, runs)) {
      const Float3 low = sample.lows[run] - centre, high = centre - sample.highs[run];
      const auto gap = [](float a, float b) { return square(greatest(greatest(a, b), 0.f)); };
      near_count += is_near[run] =
          gap(low.x, high.x) + gap(low.y, high.y) + gap(low.z, high.z) < square(radius);
    }
    near_count = block.reduce(near_count, Sum());
    block.compact(
        0, runs, 0, [&](Index run) { return is_near[run]; },
        [&](Index run, Index at) { near[at] = int(run); });
    block.sync();

    LaneSums<10> sums;
    for (int at = 0; at < near_count; ++at)
      sums.add(block, near[at] * kRunLength, kRunLength, [&](int i, float (&terms)[10]) {
        const Float3 d = (sample.points[i] - centre) * per_radius;
        const float weight = i < sample.count ? greatest(1 - dot(d, d), 0.f) : 0;
        const Float3 w = d * weight;
        terms[0] = weight, w.store(terms + 1), (w * d.x).store(terms + 4);
        terms[7] = w.y * d.y, terms[8] = w.y * d.z, terms[9] = w.z * d.z;
      });
    GS_SHARED double totals[10];
    sums.store(block, totals);
    if (!block.is_leader()) continue;

    // The surfel's own normal decides where the samples are too few, or in line.
    constexpr Real kOwnWeight = Real(0.02);
    const Vector own = sampled(input->surfaces[block.item], keypoints.samples[k]).normal;
    const Vector mean = Vector::load(totals + 1) * Real(1 / totals[0]);
    const auto moment = [&](int i, Real product, Real across) {
      return Real(totals[i]) - Real(totals[0]) * product + kOwnWeight * across;
    };
    Symmetric scatter{
        moment(4, mean.x * mean.x, 1 - own.x * own.x), moment(5, mean.x * mean.y, -own.x * own.y),
        moment(6, mean.x * mean.z, -own.x * own.z),    moment(7, mean.y * mean.y, 1 - own.y * own.y),
        moment(8, mean.y * mean.z, -own.y * own.z),    moment(9, mean.z * mean.z, 1 - own.z * own.z)};
    if (space->is_planar) scatter.zz = scatter.xx + scatter.yy;
    const Vector normal = least_direction(scatter);
    const Float3 n{float(normal.x), float(normal.y), float(normal.z)};
    keypoints.normals.set(k, n);
    keypoints.points.set(k, (centre + n * (float(dot(mean, normal)) * radius)) * per_unit);
  }
}
