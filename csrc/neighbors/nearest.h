// The k nearest members of each query, for k up to kListSize. Parameters: those of set_search.h, kListSize.
#include "neighbors/gpu_lists.h"
#include "neighbors/set_search.h"

#if kSharesQueries
using List = WarpList<Real>;
#elif defined(__CUDA_ARCH__) && kListSize > 8
using List = SharedHeap<Real, kListSize, kSearchThreads>;
#else
using List = Shortlist<Real, kListSize>;
#endif

GS_KERNEL(64)
void nearest(Block block, Tree tree, Queries queries, int k, Real* distances, Index* indices) {
  for_each_query(block, tree, queries, [&](Index row, int end, auto search) {
    NearestRows<List> found{in_device_memory(tree.points), end, {k, Limits<Real>::largest}};
    search(found);
    found.list.store(k, distances + row * k, indices + row * k);
  });
}
