// Queries whose results have any length. Parameters: Real, kDimension. `order` is as in nearest.h.
#include "neighbors/collectors.h"

GS_KERNEL(128)
void count_within(Block block, Tree tree, Rows queries, const int* order, double radius, Index* counts) {
  const Searcher search(tree);
  block.for_each(queries.count, [&](Index i) {
    const Index row = order ? order[i] : i;
    CountWithin found{Real(radius)};
    search(metric_at(queries, row), found);
    counts[row] = found.count;
  });
}

// Fills each query's span of the results, from offsets[row] to offsets[row + 1], with its nearest members.
// There must be that many within `radius`.
GS_KERNEL(128)
void list_nearest(Block block, Tree tree, Rows queries, const int* order, double radius, const Index* offsets,
                  Real* distances, Index* indices) {
  const Searcher search(tree);
  block.for_each(queries.count, [&](Index i) {
    const Index row = order ? order[i] : i, first = offsets[row], length = offsets[row + 1] - first;
    if (length == 0) return;
    NearestRows<Heap<Real>> found{search.points, {distances + first, indices + first, length, Real(radius)}};
    search(metric_at(queries, row), found);
    found.list.sort();
  });
}

// One item per query.
GS_KERNEL(256)
void all_distances(Block block, const Real* members, Index count, Rows queries, Real* distances) {
  const Euclidean metric = metric_at(queries, block.item);
  block.for_each_lane(count, [&](Index i) {
    distances[block.item * count + i] = sqrt(metric.squared_distance(members + i * kDimension));
  });
}
