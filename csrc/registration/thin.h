// Replaces the points of each voxel by their mean. After the sort they are a run of consecutive rows.
// Parameters: Real; kHasNormals, whether the caller gave them; kDimension, which is 3.
#include "neighbors/chunks.h"
#include "registration/surface_job.h"
#include "registration/vectors.h"

// Sums over whole groups let one thread cross a voxel that holds a pile of points.
constexpr int kGroup = 32;

struct alignas(16) WeightedPoint {
  Vector point;
  Real weight;
};

struct alignas(16) Total {
  Vector3<double> point;
  double weight;
  Vector3<double> normal;

  GS_FUNCTION void add(const Total& b) {
    point = point + b.point, weight += b.weight;
    if (kHasNormals) normal = dot(normal, b.normal) < 0 ? normal - b.normal : normal + b.normal;
  }
};
static_assert(sizeof(Total) == 8 * sizeof(double), "gpusolve/registration/surface_jobs.py allocates these");

// Adds term(i, read(i)) for each i in [first, last), reading a few at a time so that a GPU's loads overlap.
template <class Read, class Term>
GS_FUNCTION void add_run(Total& total, int first, int last, Read read, Term term) {
  constexpr int kAtOnce = kHasWarps ? 8 : 1;
  for (; first < last; first += kAtOnce) {
    decltype(read(first)) values[kAtOnce];
    GS_UNROLL for (int i = 0; i < kAtOnce; ++i)
      values[i] = read(least(first + i, last - 1));
    GS_UNROLL for (int i = 0; i < kAtOnce; ++i)
      if (first + i < last) total.add(term(first + i, values[i]));
  }
}

GS_FUNCTION void add_points(Total& total, const ThinningSpace& space, int first, int last) {
  add_run(
      total, first, last, [&](int i) { return fetch(space.points[i]); },
      [&](int i, WeightedPoint own) {
        const Vector p = own.point, n = kHasNormals ? space.normals[i] : Vector{};
        return Total{Vector3<double>{p.x, p.y, p.z} * own.weight, own.weight, {n.x, n.y, n.z}};
      });
}

GS_FUNCTION Vector unit(Vector3<double> v) { return rounded<Real>(v * (1 / sqrt(dot(v, v)))); }

GS_KERNEL(256)
void mark_usable(Block block, const SurfaceJob* jobs) {
  const SurfaceJob job = jobs[block.item];
  block.for_each(job.ordering.source.points.count, [&](Index row) {
    const Vector3<double> normal = job.normals.data ? row_vector(job.normals, row) : Vector3<double>{1};
    const double length = dot(normal, normal), weight = job.weights.data ? entry(job.weights, row, 0) : 1;
    job.space.usable[row] = length > 0 && is_finite(length) && weight > 0 && is_finite(weight);
  });
}

GS_KERNEL(32)
void choose_voxel(Block block, const SurfaceJob* jobs) {
  const SurfaceJob job = jobs[block.item];
  const Surface& surface = job.surface;
  Survey* survey = job.ordering.survey;
  if (!block.is_leader()) return;
  const double size = *surface.voxel_size =
      job.voxel_size < 0 ? natural_voxel_size(*survey, job.is_planar) : job.voxel_size;
  // Voxels far smaller than the gaps would merge nothing, and overrun the keys.
  if (size > survey->cell / 256) {
    survey->cell = size, survey->ranked_samples = 0;
    // Walls often follow the axes. A voxel's face that ran along one would split its noise into two unequal
    // layers, and bias the pose.
    survey->tilted_axes = job.is_planar ? 2 : 3;
  }
  surface.tree.top->count = 0;
  *surface.traits = {{}, job.is_planar};
}

// Gathers the points in sorted order, and marks those that start a voxel.
GS_KERNEL(512)
void mark_voxels(Block block, const SurfaceJob* jobs) {
  const SurfaceJob job = jobs[block.item];
  const Surface& surface = job.surface;
  const ThinningSpace& space = job.space;
  const Rows& points = job.ordering.source.points;
  const CurveKey* keys = job.ordering.keys;
  const Grid grid(*surface.survey);
  const Chunks chunks(surface.survey->count);
  const bool keeps_all = *surface.voxel_size != surface.survey->cell, wraps = surface.survey->wraps;
  const auto differ = [&](int a, int b) {
    bool differs = false;
    double x[3], y[3];
    row_vector(points, a).store(x), row_vector(points, b).store(y);
    GS_UNROLL for (int axis = 0; axis < 3; ++axis)
      differs |= keeps_all ? x[axis] != y[axis] : grid.cell(x, axis) != grid.cell(y, axis);
    return differs;
  };
  const double reach = square(kStrayDistanceInRadii * surface.survey->radius);
  if (chunks.elements < points.count)
    block.for_each(points.count, [&](Index row) { surface.surfel_of_row[row] = -1; });
  for (Index chunk : block.tiles(chunks.count)) {
    int count = 0;
    double sums[4] = {};
    for (Index i : block.threads(chunks.first(chunk), chunks.last(chunk))) {
      const int row = job.ordering.rows[i];
      const bool has_new_key = i == 0 || keys[i].words[0] != keys[i - 1].words[0];
      const auto point = row_vector(points, row) - Vector3<double>::load(grid.centre);
      if (dot(point, point) <= reach)
        sums[0] += point.x, sums[1] += point.y, sums[2] += point.z, sums[3] += 1;
      space.points[i] = {rounded<Real>(point), Real(job.weights.data ? entry(job.weights, row, 0) : 1)};
      if (kHasNormals) space.normals[i] = unit(row_vector(job.normals, row));
      count += space.is_first[i] =
          (keeps_all || wraps) && !has_new_key ? differ(row, job.ordering.rows[i - 1]) : has_new_key;
    }
    count = block.reduce(count, Sum());
    if (block.is_leader()) space.counts[chunk] = count;
    block.store_sums(sums, space.chunk_sums + 4 * chunk);
  }
}

GS_FUNCTION void find_centroid(Block block, const Surface& surface, const double* chunk_sums, Index chunks) {
  GS_SHARED double totals[4];
  double sums[4] = {};
  for (Index chunk : block.threads(0, chunks)) GS_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] += chunk_sums[4 * chunk + i];
  block.store_sums(sums, totals);
  for (Index axis : block.threads(0, 3))
    surface.traits->centroid[axis] = surface.survey->centre[axis] + totals[axis] / greatest(totals[3], 1.0);
}

// Numbers the voxels from `before` on, for the sorted points from `first` up to `last`.
GS_FUNCTION void number_voxels(Block block, const SurfaceJob& job, Index first, Index last, int before) {
  const ThinningSpace& space = job.space;
  constexpr int kAtOnce = 512;
  GS_SHARED int earlier[kAtOnce];
  for (; first < last; first += kAtOnce) {
    const Index count = least<Index>(kAtOnce, last - first);
    for (Index i : block.threads(0, kAtOnce)) earlier[i] = i < count ? space.is_first[first + i] : 0;
    block.exclusive_sums(earlier);
    for (Index i : block.threads(0, count)) {
      const int is_first = space.is_first[first + i], voxel = before + earlier[i] + is_first - 1;
      job.surface.surfel_of_row[job.ordering.rows[first + i]] = voxel;
      if (is_first) space.starts[voxel] = int(first + i);
    }
    before += earlier[count - 1] + space.is_first[first + count - 1];
    block.sync();
  }
}

GS_KERNEL(512)
void list_voxels(Block block, const SurfaceJob* jobs) {
  const SurfaceJob job = jobs[block.item];
  const Surface& surface = job.surface;
  const ThinningSpace& space = job.space;
  const Chunks chunks(surface.survey->count);
  for (Index chunk : block.tiles(chunks.count)) {
    const int before = selected_before(block, space.counts, chunk);
    number_voxels(block, job, chunks.first(chunk), chunks.last(chunk), before);
    if (chunk == chunks.count - 1 && block.is_leader())
      space.starts[surface.tree.top->count = before + space.counts[chunk]] = int(chunks.elements);
  }
  if (block.index == block.count - 1) find_centroid(block, surface, space.chunk_sums, chunks.count);
  block.for_each(chunks.elements / kGroup, [&](Index group) {
    const int first = int(group) * kGroup;
    if (job.ordering.keys[first].words[0] != job.ordering.keys[first + kGroup - 1].words[0]) return;
    Total total{};
    add_points(total, space, first, first + kGroup);
    space.group_sums[group] = total;
  });
}

GS_KERNEL(128)
void average_voxels(Block block, const SurfaceJob* jobs) {
  const SurfaceJob job = jobs[block.item];
  const Surface& surface = job.surface;
  const ThinningSpace& space = job.space;
  block.for_each(surface.tree.top->count, [&](Index voxel) {
    const int first = space.starts[voxel], last = space.starts[voxel + 1];
    const int first_group = int(ceil_divide(first, kGroup)),
              last_group = greatest(first_group, last / kGroup);
    Total total{};
    add_points(total, space, first, least(last, first_group * kGroup));
    add_run(
        total, first_group, last_group, [&](int group) { return fetch(space.group_sums[group]); },
        [](int, Total own) { return own; });
    add_points(total, space, last_group * kGroup, last);

    const Vector mean = rounded<Real>(total.point * (1 / total.weight));
    surface.surfels[voxel] = {mean, Real(total.weight) / Real(last - first),
                              kHasNormals ? unit(total.normal) : Vector{}, 1};
    surface.tree.points[voxel] = {{mean.x, mean.y, mean.z}, int(voxel)};
    voxel_keys(job)[voxel] = job.ordering.keys[first];
  });
}

GS_KERNEL(32)
void summarize(Block block, const SurfaceJob* jobs, SurfaceSummary* summaries) {
  if (block.is_leader()) summaries[block.item] = summary_of(jobs[block.item].surface);
}
