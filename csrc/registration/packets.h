// For the CPU: finds the neighbours of several consecutive surfels by one search. They lie close together, so
// they share most of its work, and each has a lane of a vector. Parameters: Real; kDimension, which is 3.
#include "neighbors/search.h"
#include "registration/scatter.h"
#include "runtime/wide.h"

#ifndef __CUDA_ARCH__
// It is both the search's metric and its collector.
struct Packet {
  Vector3<Wide> queries;
  Wide squared[kNeighbors];  // ascending
  Wide::Wholes positions[kNeighbors];
  const Point* points;
  Window window;

  GS_FUNCTION Packet(const Searcher& search, int first)
      : points(search.points),
        window(Window::about(first + kWide / 2, kWide + kNeighbors + 2, search.top.count)) {
    for (int lane = 0; lane < kWide; ++lane) positions[0][lane] = least(first + lane, search.top.count - 1);
    queries = points_at(positions[0]);
    for (int rank = 0; rank < kNeighbors; ++rank)
      squared[rank] = Limits<Real>::largest, positions[rank] = positions[0];
    for (int at = window.first; at < window.first + window.size; ++at) insert(distances_to(at), at);
  }

  GS_FUNCTION Vector3<Wide> points_at(Wide::Wholes at) const {
    const auto along = [&](int axis) { return Wide::of([&](int lane) { return points[at[lane]].x[axis]; }); };
    return {along(0), along(1), along(2)};
  }

  GS_FUNCTION Wide distances_to(int position) const {
    const Vector3<Wide> offset = queries - Vector3<Wide>::load(points[position].x);
    return dot(offset, offset);
  }

  // The lanes whose list would take a point at these squared distances.
  GS_FUNCTION unsigned gaining(Wide distances) const {
    return choose(distances < squared[kNeighbors - 1], Wide(0), Wide(1)).within(0);
  }

  GS_FUNCTION void insert(Wide distances, int position) {
    Wide::Wholes is_nearer = distances < squared[kNeighbors - 1];
    GS_UNROLL for (int rank = kNeighbors - 1; rank > 0; --rank) {
      const Wide::Wholes shifts = distances < squared[rank - 1];
      positions[rank] = shifts ? positions[rank - 1] : is_nearer ? position : positions[rank];
      squared[rank] = least(squared[rank], greatest(squared[rank - 1], distances));
      is_nearer = shifts;
    }
    positions[0] = is_nearer ? position : positions[0], squared[0] = least(squared[0], distances);
  }

  // That of some query which could gain from the box; infinite if none could.
  GS_FUNCTION Real squared_gap(const Real* low, const Real* high, Real) const {
    const auto along = [&](Wide x, int axis) {
      return square(greatest(least(x, high[axis]), low[axis]) - x);
    };
    const Wide gaps = along(queries.x, 0) + along(queries.y, 1) + along(queries.z, 2);
    const unsigned lanes = gaining(gaps);
    return lanes ? gaps.lanes[highest_bit(lanes)] : infinity<Real>();
  }

  // No one distance holds for all the queries, so every point of a leaf is offered.
  GS_FUNCTION Real squared_distance(const Real*) const { return 0; }
  GS_FUNCTION Real bound() const { return Limits<Real>::largest; }
  GS_FUNCTION bool skips(Real, int) const { return false; }

  GS_FUNCTION void offer(Real, int position) {
    if (window.holds(position)) return;
    if (const Wide distances = distances_to(position); gaining(distances)) insert(distances, position);
  }
};

// Calls visit(surfel, the plane of its neighbours) for every surfel.
template <class Visit>
GS_FUNCTION void for_each_plane(Block block, const Tree& tree, bool is_planar, Visit visit) {
  const Searcher search(tree);
  block.for_each(ceil_divide(search.top.count, kWide), [&](Index number) {
    const int first = int(number) * kWide;
    Packet packet(search, first);
    search(packet, packet);
    Vector3<Wide> offsets[kNeighbors];
    for (int rank = 0; rank < kNeighbors; ++rank)
      offsets[rank] = packet.points_at(packet.positions[rank]) - packet.queries;
    const auto [normal, flatness] = plane_of(ScatterOf<Wide>(offsets).sums, is_planar);
    for (int lane = 0; lane < least(kWide, search.top.count - first); ++lane)
      visit(first + lane,
            {{normal.x.lanes[lane], normal.y.lanes[lane], normal.z.lanes[lane]}, flatness.lanes[lane]});
  });
}
#endif
