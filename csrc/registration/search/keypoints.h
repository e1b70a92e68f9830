// Picks the keypoints, and fits their normals at the scale of their spacing. An item is a cloud.
// Parameters: Real; kDimension, which is 3.
#include "registration/scatter.h"
#include "registration/search/spacing.h"
#include "runtime/lane_sums.h"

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
  for (Index i : block.threads(0, sample.count))
    if (sample.is_flat(i)) cells.offer(cell_of(place(i)), place(i), int(i));
  block.sync();

  GS_SHARED unsigned char is_picked[kMostSamples];
  int found = 0;
  for (Index i : block.threads(0, sample.count))
    found += is_picked[i] = sample.is_flat(i) & (cells.nearest(place(i)) == i);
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
  constexpr float kLeastRadius = 2.5f;  // it holds about ten samples of the sparser cloud
  const Sample& sample = space->samples[block.item];
  Keypoints& keypoints = space->keypoints[block.item ^ space->part];
  const float per_unit = 1 / space->spacing;
  const float radius = greatest(space->spacing, kLeastRadius);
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
