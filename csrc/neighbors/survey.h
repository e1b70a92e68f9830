// Lists the usable rows of a point set, and measures its place, size and density.
// Parameters: kDimension, kKeyWords.
#include "neighbors/chunks.h"
#include "neighbors/job.h"
#include "neighbors/sampling.h"

constexpr int kColumns = kDimension + 1;  // a sample's coordinates, then the distance to the nearest other

GS_FUNCTION bool is_usable(const PointSource& source, Index row) {
  bool usable = !source.usable || source.usable[row];
  GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
    usable &= is_finite(entry(source.points, row, axis));
  return usable;
}

GS_KERNEL(256)
void count_rows(Block block, OrderingJobs jobs) {
  const OrderingJob job = job_of(jobs, block.item);
  const PointSource& source = job.source;
  const Chunks chunks(source.points.count);
  for (Index chunk : block.tiles(chunks.count)) {
    int count = 0;
    double lowest[2 * kDimension];
    for (double& bound : lowest) bound = infinity<double>();
    for (Index row : block.threads(chunks.first(chunk), chunks.last(chunk))) {
      if (!is_usable(source, row)) continue;
      ++count;
      GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) {
        const double x = entry(source.points, row, axis);
        lowest[axis] = least(lowest[axis], x);
        lowest[kDimension + axis] = least(lowest[kDimension + axis], -x);
      }
    }
    count = block.reduce(count, Sum());
    if (block.is_leader()) job.counts[chunk] = count;
    block.store_reduced(lowest, job.bounds + chunk * 2 * kDimension, Least());
  }
}

GS_KERNEL(256)
void list_rows(Block block, OrderingJobs jobs) {
  const OrderingJob job = job_of(jobs, block.item);
  const PointSource& source = job.source;
  const int* counts = job.counts;
  const Chunks chunks(source.points.count);
  for (Index chunk : block.tiles(chunks.count)) {
    const Index first = chunks.first(chunk), last = chunks.last(chunk),
                before = selected_before(block, counts, chunk);
    const auto place = [&](Index row, Index position) { job.listed[position] = int(row); };
    if (counts[chunk] == last - first)
      for (Index row : block.threads(first, last)) place(row, before + row - first);
    else
      block.compact(first, last, before, [&](Index row) { return is_usable(source, row); }, place);
    if (chunk == chunks.count - 1 && block.is_leader()) job.survey->count = before + counts[chunk];
  }
}

// For each sample i, calls store(i, total) with term(i, j) combined over all the samples j. That is exact in
// any order, so a set with many blocks gives a block to each sample, and one of many sets a thread.
template <class Combine, class Term, class Store>
GS_FUNCTION void combine_pairs(Block block, int count, int initial, Combine combine, Term term, Store store) {
  if (block.count == 1) {
    for (Index i : block.threads(0, count)) {
      int total = initial;
      GS_UNROLL_SOME for (int j = 0; j < count; ++j)
        total = combine(total, term(int(i), j));
      store(int(i), total);
    }
    return;
  }
  for (Index i : block.tiles(count)) {
    int total = initial;
    for (Index j : block.threads(0, count)) total = combine(total, term(int(i), int(j)));
    total = block.reduce(total, combine);
    if (block.is_leader()) store(int(i), total);
  }
}

// A sample that repeats an earlier one is infinite throughout.
GS_KERNEL(512)
void draw_samples(Block block, OrderingJobs jobs) {
  GS_SHARED double points[kDimension][kSamples];
  const OrderingJob job = job_of(jobs, block.item);
  const int count = int(least<Index>(job.survey->count, kSamples)), none = bits_of(Limits<float>::largest);
  for (Index i : block.threads(0, count)) {
    const int row = job.listed[sample_position(i, kSamples, job.survey->count)];
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      points[axis][i] = entry(job.source.points, row, axis);
  }
  block.sync();
  const auto squared_distance = [&](int i, int j) {
    double squared = 0;
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) {
      const double difference = points[axis][i] - points[axis][j];
      squared = multiply_add(difference, difference, squared);
    }
    const int bits = bits_of(float(squared));
    return (bits == 0) & (j >= i) ? none : bits;
  };
  combine_pairs(block, count, none, Least(), squared_distance, [&](int i, int nearest) {
    GS_UNROLL for (int column = 0; column < kColumns; ++column) {
      const double value = column < kDimension ? points[column][i] : sqrt(double(float_of(nearest)));
      job.samples[column * kSamples + i] = nearest == 0 ? infinity<double>() : value;
    }
  });
}

// Sorts a column by counting the entries before each. A set has an item for each column.
GS_KERNEL(128)
void sort_samples(Block block, OrderingJobs jobs) {
  GS_SHARED double column[kSamples];
  const OrderingJob job = job_of(jobs, block.item / kColumns);
  const int count = int(least<Index>(job.survey->count, kSamples)), first = block.item % kColumns * kSamples;
  for (Index i : block.threads(0, count)) column[i] = job.samples[first + i];
  block.sync();
  const auto precedes = [&](int i, int j) -> int {
    return (column[j] < column[i]) | ((column[j] == column[i]) & (j < i));
  };
  combine_pairs(block, count, 0, Sum(), precedes,
                [&](int i, int rank) { job.sorted_samples[first + rank] = column[i]; });
}

GS_KERNEL(256)
void summarize(Block block, OrderingJobs jobs) {
  const OrderingJob job = job_of(jobs, block.item);
  const double *bounds = job.bounds, *sorted = job.sorted_samples;
  GS_SHARED double extremes[2 * kDimension];
  double lowest[2 * kDimension];
  for (double& bound : lowest) bound = infinity<double>();
  for (Index chunk : block.threads(0, Chunks(job.source.points.count).count)) GS_UNROLL
    for (int i = 0; i < 2 * kDimension; ++i) lowest[i] = least(lowest[i], bounds[chunk * 2 * kDimension + i]);
  block.store_reduced(lowest, extremes, Least());

  const Index count = job.survey->count, drawn = least<Index>(count, kSamples);
  int distinct = 0;
  for (Index i : block.threads(0, drawn)) distinct += is_finite(sorted[i]);
  distinct = block.reduce(distinct, Sum());
  if (!block.is_leader()) return;

  const auto quantile = [&](int column, double share) {
    return count ? sorted[column * kSamples + int(share * distinct)] : 0.0;
  };
  Survey found{count};
  const int strays = least(2, distinct / 8);  // at each end of each axis
  double bulk = 0, diagonal = 0, radius = 0;
  GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) {
    found.low[axis] = count ? extremes[axis] : 0;
    found.high[axis] = count ? -extremes[kDimension + axis] : 0;
    found.centre[axis] = quantile(axis, 0.5);
    bulk += square(quantile(axis, 0.9) - quantile(axis, 0.1));
    const double* column = sorted + axis * kSamples;
    if (count)
      radius += square(
          greatest(found.centre[axis] - column[strays], column[distinct - 1 - strays] - found.centre[axis]));
    diagonal += square(found.high[axis] - found.low[axis]);
  }
  bulk = sqrt(bulk > 0 ? bulk : diagonal);
  found.radius = greatest(sqrt(radius), bulk / 2);
  found.spread = bulk / 2.563;  // the 10% to 90% range of a normal distribution, in standard deviations
  found.distinct_count = count ? double(count) * distinct / drawn : 0;

  // Among random points on a surface, the median distance to the nearest is sqrt(ln 2 / (pi density)).
  // A dense clump that holds most of the points must not speak for the rest.
  const double median_gap =
      distinct > 1 ? greatest(quantile(kDimension, 0.5), quantile(kDimension, 0.95) / 10) : bulk;
  const double small_gap = distinct > 1 ? quantile(kDimension, 0.02) : bulk;
  found.area = distinct * square(median_gap) / 0.2206;

  // On a curve, 1 - exp(-2) of random points are within one mean spacing of their nearest, so that quantile
  // is the spacing of random and of even points alike. Clutter raises it, but not the median, which for
  // random points is ln 2 / 2 spacings.
  const double spacing = distinct > 1 ? greatest(quantile(kDimension, 0.8647), median_gap) : bulk;
  found.length = distinct * least(spacing, median_gap / 0.3466);

  // Cells that tell apart the points of the densest parts, but not so small that the bulk of the set,
  // or of one of several distant clusters, overruns the keys. Samples along a line span the most median
  // gaps: about three each.
  const double dense_gap = small_gap * sqrt(distinct / greatest(found.distinct_count, 1.0));
  const double cluster = least(2 * bulk, 8 * kSamples * median_gap);
  found.cell = greatest(greatest(dense_gap, cluster / (Index(1) << kLevels)), Limits<double>::smallest);
  found.ranked_samples = found.cell > 4 * dense_gap ? distinct : 0;
  *job.survey = found;
}
