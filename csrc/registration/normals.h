// Estimates each surfel's normal from its nearest neighbours. Parameters: Real; kDimension, which is 3.
#include "neighbors/gpu_lists.h"
#include "neighbors/span_walk.h"
#include "registration/packets.h"
#include "registration/surface_job.h"

// A surfel's row in the tree is its position. The list starts with those of a Window.
template <class List>
struct NearestPositions {
  Window window;
  List list;
  Candidate<Real> worst = list.worst();

  GS_FUNCTION Real bound() const { return worst.distance(); }
  GS_FUNCTION bool skips(Real gap, int lowest) const { return gap == bound() && lowest > worst.index(); }
  GS_FUNCTION bool has(int position) const { return window.holds(position); }
  GS_FUNCTION void offer(Real squared, int position) {
    if (!has(position)) list.insert(Candidate<Real>::of(squared, position)), worst = list.worst();
  }
};

GS_FUNCTION Candidate<Real> candidate_in(const Window& window, int at, const Point* points,
                                         const Euclidean& query) {
  const auto none = Candidate<Real>::of(Limits<Real>::largest, kNoIndex);
  if (at >= window.size) return none;
  const Real squared = query.squared_distance(fetch(points[window.first + at]).x);
  return squared < Limits<Real>::largest ? Candidate<Real>::of(squared, window.first + at)
                                         : none;  // it can overflow
}

// Of the neighbours of surfel i, relative to it. neighbor(rank) is a position, or kNoIndex in a tiny cloud.
// Calls visit(rank, surfel) for each of them.
template <class Neighbor, class Visit>
GS_FUNCTION Scatter scatter_of(const Point* points, int i, Vector centre, Neighbor neighbor, Visit visit) {
  Vector offsets[kNeighbors];
  GS_UNROLL for (int rank = 0; rank < kNeighbors; ++rank) {
    const int position = neighbor(rank), surfel = position == kNoIndex ? i : position;
    offsets[rank] = Vector::load(fetch(points[surfel]).x) - centre;
    visit(rank, surfel);
  }
  return Scatter(offsets);
}

template <class Visit>
GS_FUNCTION Scatter scatter_around(const Searcher& search, int i, Vector centre, Visit visit) {
  constexpr int kWindow = 16;
  const Euclidean query{{centre.x, centre.y, centre.z}};
  const Window window = Window::about(i, kWindow, search.top.count);
  Shortlist<Real, kNeighbors> first(kNeighbors, Limits<Real>::largest);
  GS_UNROLL_FEW for (int at = 0; at < kWindow; ++at)
      first.insert(candidate_in(window, at, search.points, query));
  NearestPositions<decltype(first)> found{window, first};
  search(query, found);
  return scatter_of(
      search.points, i, centre, [&](int rank) { return found.list.entries[rank].index(); }, visit);
}

#ifdef __CUDA_ARCH__
template <class Visit>
GS_FUNCTION void for_each_plane(Block block, const Tree& tree, bool is_planar, Visit store) {
  const auto visit = [&](Index i, const Scatter& scatter) { store(i, plane_of(scatter.sums, is_planar)); };
  const Searcher search(tree);
  const auto centre_of = [&](int i) { return Vector::load(fetch(search.points[i]).x); };
  const auto ignore = [](int, int) {};
  const int count = search.top.count;
  if (!suits_warps(block.count * block.size, count, count))
    return block.for_each(count,
                          [&](Index i) { visit(i, scatter_around(search, int(i), centre_of(i), ignore)); });

  const SpanSearcher together(tree);
  __shared__ int neighbors[kNeighbors][64 + 1];
  deal_to_warps(block, count, [&](int i, bool exists) {
    const Vector centre = centre_of(i);
    in_turn(exists, [&](int lane) {
      const Euclidean query = Warp::from_lane(Euclidean{{centre.x, centre.y, centre.z}}, lane);
      const Window window = Window::about(Warp::from_lane(i, lane), kSpan, count);
      NearestPositions<WarpList<Real>> found{
          window, {kNeighbors, candidate_in(window, Warp::lane(), search.points, query)}};
      together(query, found);
      if (Warp::lane() < kNeighbors)
        neighbors[Warp::lane()][block.warp() * kSpan + lane] = found.list.own.index();
    });
    __syncwarp();
    const auto neighbor = [&](int rank) { return neighbors[rank][threadIdx.x]; };
    if (exists) visit(i, scatter_of(search.points, i, centre, neighbor, ignore));
    __syncwarp();
  });
}
#endif

GS_KERNEL(64)
void estimate_normals(Block block, const SurfaceJob* jobs) {
  const Surface surface = jobs[block.item].surface;
  for_each_plane(block, surface.tree, surface.traits->is_planar, [&](Index i, const Plane<Real>& plane) {
    surface.surfels[i].normal = plane.normal, surface.surfels[i].flatness = plane.flatness;
  });
}
