// Estimates each surfel's normal from its nearest neighbours. Parameters: Real; kDimension, which is 3.
#include "neighbors/search.h"
#include "neighbors/shortlist.h"
#include "registration/packets.h"
#include "registration/surface_job.h"

struct NearestPositions {
  Shortlist<Real, kNeighbors> list{kNeighbors, Limits<Real>::largest};

  GS_FUNCTION Real bound() const { return list.worst().distance(); }
  GS_FUNCTION bool skips(Real gap, int) const { return gap == bound(); }
  GS_FUNCTION void offer(Real squared, int position) { list.insert(Candidate<Real>::of(squared, position)); }
};

// Of the neighbours of surfel i, relative to it. Calls visit(rank, surfel) for each of them.
template <class Visit>
GS_FUNCTION Scatter scatter_around(const Searcher& search, int i, Vector centre, Visit visit) {
  NearestPositions found;
  search(Euclidean{{centre.x, centre.y, centre.z}}, found);
  Vector offsets[kNeighbors];
  GS_UNROLL for (int rank = 0; rank < kNeighbors; ++rank) {
    const int position = found.list.entries[rank].index(), surfel = position == kNoIndex ? i : position;
    offsets[rank] = Vector::load(fetch(search.points[surfel]).x) - centre;
    visit(rank, surfel);
  }
  return Scatter(offsets);
}

#ifdef __CUDA_ARCH__
template <class Visit>
GS_FUNCTION void for_each_scatter(Block block, const Searcher& search, Visit visit) {
  block.for_each(search.top.count, [&](Index i) {
    visit(i, scatter_around(search, int(i), Vector::load(fetch(search.points[i]).x), [](int, int) {}));
  });
}
#endif

GS_KERNEL(64)
void estimate_normals(Block block, const SurfaceJob* jobs) {
  const Surface surface = jobs[block.item].surface;
  const bool is_planar = surface.traits->is_planar;
  const Searcher search(surface.tree);
  const auto store = [&](Index i, const Scatter& scatter) {
    const Plane<Real> plane = plane_of(scatter.sums, is_planar);
    surface.surfels[i].normal = plane.normal, surface.surfels[i].flatness = plane.flatness;
  };
  for_each_scatter(block, search, store);
}
