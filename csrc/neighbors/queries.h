// Queries whose results have any length. Parameters: those of set_search.h.
#include "neighbors/heap.h"
#include "neighbors/list_sort.h"
#include "neighbors/set_search.h"

// A heap that only one thread of the team touches.
struct LeadersHeap {
  Heap<Real> heap;
  int vacant = heap.length;  // filled from the end, where entries have least far to sink

  GS_FUNCTION Candidate<Real> worst() const {
    return Team::from_lane(Team::is_leader() ? heap.worst() : Candidate<Real>{}, 0);
  }

  GS_FUNCTION void insert(Candidate<Real> candidate) {
    if (Team::is_leader()) heap.sink(candidate, vacant = greatest(vacant - 1, 0));
  }
};

// Everything within a radius, in the order that it is found.
struct Appended {
  Real radius;
  Real* distances;
  Index* indices;

  GS_FUNCTION Candidate<Real> worst() const { return Candidate<Real>::of(radius, kNoIndex); }

  GS_FUNCTION void insert(Candidate<Real> candidate) {
    if (Team::is_leader()) *distances++ = candidate.distance(), *indices++ = candidate.index();
  }
};

GS_KERNEL(64)
void count_within(Block block, Tree tree, Queries queries, double radius, Index* counts) {
  for_each_query(block, tree, queries, [&](Index row, int end, auto search) {
    CountWithin found{in_device_memory(tree.points), end, Real(radius)};
    search(found);
    if (Team::is_leader()) counts[row] = found.count;
  });
}

// Fills each query's span of the results, from offsets[row] to offsets[row + 1], with its nearest members.
// There must be that many within `radius`.
GS_KERNEL(64)
void list_nearest(Block block, Tree tree, Queries queries, double radius, const Index* offsets,
                  Real* distances, Index* indices) {
  for_each_query(block, tree, queries, [&](Index row, int end, auto search) {
    const Index first = offsets[row];
    const int length = int(offsets[row + 1] - first);
    if (length == 0) return;
    const Heap<Real> heap(distances + first, indices + first, Team::is_leader() ? length : 0, Real(radius));
    NearestRows<LeadersHeap> found{in_device_memory(tree.points), end, {heap}};
    search(found);
#ifdef __CUDA_ARCH__
    found.list.heap.sort();
#else
    CandidateList<Real>{distances + first, indices + first}.sort(length);
#endif
  });
}

// The same spans from the counts of `count_within`. A GPU leaves them unsorted, since one of its threads is
// slow to sort a long list.
GS_KERNEL(64)
void list_within(Block block, Tree tree, Queries queries, double radius, const Index* offsets,
                 Real* distances, Index* indices) {
  for_each_query(block, tree, queries, [&](Index row, int end, auto search) {
    const Appended list{Real(radius), distances + offsets[row], indices + offsets[row]};
    NearestRows<Appended> found{in_device_memory(tree.points), end, list};
    search(found);
#ifndef __CUDA_ARCH__
    CandidateList<Real>{list.distances, list.indices}.sort(int(offsets[row + 1] - offsets[row]));
#endif
  });
}
