// Estimates each surfel's normal from its nearest neighbours. Parameters: Real; kDimension, which is 3.
#include "neighbors/search.h"
#include "neighbors/shortlist.h"
#include "registration/scatter.h"
#include "registration/surface_job.h"

struct NearestPositions {
  Shortlist<Real, kNeighbors> list{kNeighbors, Limits<Real>::largest};

  GS_FUNCTION Real bound() const { return list.worst().distance(); }
  GS_FUNCTION bool skips(Real gap, int) const { return gap == bound(); }
  GS_FUNCTION void offer(Real squared, int position) { list.insert(Candidate<Real>::of(squared, position)); }
};

GS_KERNEL(64)
void estimate_normals(Block block, const SurfaceJob* jobs) {
  const Surface surface = jobs[block.item].surface;
  const bool is_planar = surface.traits->is_planar;
  const Searcher search(surface.tree);
  block.for_each(search.top.count, [&](Index i) {
    const Vector centre = surface.surfels[i].point;
    NearestPositions found;
    search(Euclidean{{centre.x, centre.y, centre.z}}, found);

    Vector offsets[kNeighbors];
    GS_UNROLL for (int j = 0; j < kNeighbors; ++j) {
      const int position = found.list.entries[j].index();
      offsets[j] = Vector::load(fetch(search.points[position == kNoIndex ? i : position]).x) - centre;
    }
    const Plane plane = plane_through(offsets, is_planar);
    surface.surfels[i].normal = plane.normal, surface.surfels[i].flatness = plane.flatness;
  });
}
