// Every distance, with one item for each query. Parameters: Real, kDimension, Metric.
#include "neighbors/metrics.h"

// Not a lambda: one this long would be called, and not spread over SIMD lanes.
struct RowOfDistances {
  Metric metric;
  const Point* members;
  Real* distances;

  GS_FUNCTION void operator()(Index i) const {
    distances[i] = sqrt(metric.squared_distance(fetch(members[i]).x));
  }
};

GS_KERNEL(256)
void all_distances(Block block, const Point* members, Index count, const Point* queries,
                   MetricSettings settings, Real* distances) {
  const Metric metric = metric_at(fetch(queries[block.item]), settings);
  block.for_each_lane(count, RowOfDistances{metric, members, distances + block.item * count});
}
