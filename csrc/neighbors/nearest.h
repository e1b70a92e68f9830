// The k nearest members of each query, for k up to kListSize. Parameters: Real, kDimension, kListSize.
// `order`, if not null, lists the queries so that neighbouring threads take neighbouring ones.
#include "neighbors/collectors.h"

GS_KERNEL(128)
void nearest(Block block, Tree tree, Rows queries, const int* order, int k, Real* distances, Index* indices) {
  const Searcher search(tree);
  block.for_each(queries.count, [&](Index i) {
    const Index row = order ? order[i] : i;
    NearestRows<Shortlist<Real, kListSize>> found{search.points, {k, Limits<Real>::largest}};
    search(metric_at(queries, row), found);
    GS_UNROLL for (int j = 0; j < kListSize; ++j) {
      const int rank = j - (kListSize - k);
      if (rank < 0) continue;
      distances[row * k + rank] = found.list.entries[j].distance();
      indices[row * k + rank] = found.list.entries[j].index();
    }
  });
}
