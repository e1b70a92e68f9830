// What the searches of a PointSet share. Parameters: Real, kDimension, Metric, kKeyWords; and kSharesQueries,
// whether a warp takes each query, and not a thread.
#include "neighbors/collectors.h"
#include "neighbors/metrics.h"
#include "neighbors/search.h"
#include "neighbors/warp_walk.h"

constexpr int kSearchThreads = 64;  // in a block of each kernel that searches
constexpr int kMostLoose = 256;     // members that may wait outside the tree
constexpr int kMostRuns = 21;       // each is over twice the next

// A stack also holds a branch for each run of a set that has grown, and the loose leaves.
constexpr int kSetDepth = depth_for(kKeyWords) + kMostRuns + kMostLoose / kLeafSize;

#if kSharesQueries
using Team = Warp;
using SetWalk = WarpWalk<kSetDepth, kSearchThreads>;
#else
using Team = Solo;
using SetWalk = SoloWalk<kSetDepth>;
#endif

GS_RECORD Queries {
  const Point* points;  // the `row` of each is the number of members that it looks at
  Index count;
  const int* order;  // if not null, lists them so that neighbouring threads take neighbouring ones
  MetricSettings settings;
};

// Calls answer(row, end, search) for each query, on every thread of its team. search(collector) runs it.
template <class F>
GS_FUNCTION void for_each_query(Block block, const Tree& tree, const Queries& queries, F answer) {
  const TreeSearch<SetWalk> search(tree);
  block.for_each(queries.count * Team::kThreads, [&](Index thread) {
    const Index i = thread / Team::kThreads, row = queries.order ? queries.order[i] : i;
    const Point query = fetch(queries.points[row]);
    answer(row, query.row, [&](auto& collector) {
      search(metric_at(query, queries.settings), collector, query.row - search.top.count);
    });
  });
}
