// For the CPU: finds the neighbours of several consecutive surfels by one search. They lie close together, so
// they share most of its work, and each has a lane of a vector. Parameters: Real; kDimension, which is 3.
#include "neighbors/search.h"
#include "registration/scatter.h"

#ifndef __CUDA_ARCH__
constexpr int kPacket = 8;

// It is both the search's metric and its collector.
struct Packet {
  typedef Real Reals __attribute__((vector_size(kPacket * sizeof(Real))));
  using Wholes = decltype(Reals{} < Reals{});

  Reals queries[3], squared[kNeighbors];  // ascending
  Wholes positions[kNeighbors];
  const Point* points;

  GS_FUNCTION Packet(const Searcher& search, int first) : points(search.points) {
    for (int lane = 0; lane < kPacket; ++lane) {
      const int own = least(first + lane, search.top.count - 1);
      for (int axis = 0; axis < 3; ++axis) queries[axis][lane] = points[own].x[axis];
      positions[0][lane] = own;
    }
    for (int rank = 0; rank < kNeighbors; ++rank)
      squared[rank] = Reals{} + Limits<Real>::largest, positions[rank] = positions[0];
  }

  // The lanes whose list would take a point at these squared distances.
  GS_FUNCTION unsigned gaining(const Reals& distances) const {
    const Reals margins = distances < squared[kNeighbors - 1] ? Reals{} : Reals{} + 1;
    return lanes_within(reinterpret_cast<const Real(&)[kPacket]>(margins), Real(0));
  }

  // That of some query which could gain from the box; infinite if none could.
  GS_FUNCTION Real squared_gap(const Real* low, const Real* high, Real) const {
    Reals gaps{};
    GS_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Reals below = queries[axis] < high[axis] ? queries[axis] : Reals{} + high[axis];
      const Reals offset = (below < low[axis] ? Reals{} + low[axis] : below) - queries[axis];
      gaps += offset * offset;
    }
    const unsigned lanes = gaining(gaps);
    return lanes ? gaps[highest_bit(lanes)] : infinity<Real>();
  }

  // No one distance holds for all the queries, so every point of a leaf is offered.
  GS_FUNCTION Real squared_distance(const Real*) const { return 0; }
  GS_FUNCTION Real bound() const { return Limits<Real>::largest; }
  GS_FUNCTION bool skips(Real, int) const { return false; }

  GS_FUNCTION void offer(Real, int position) {
    Reals distances{};
    GS_UNROLL for (int axis = 0; axis < 3; ++axis) {
      const Reals offset = queries[axis] - points[position].x[axis];
      distances += offset * offset;
    }
    if (!gaining(distances)) return;
    Wholes carried = Wholes{} + position;
    GS_UNROLL for (int rank = 0; rank < kNeighbors; ++rank) {
      const Reals held = squared[rank];
      const Wholes holders = positions[rank], is_nearer = distances < held;
      squared[rank] = is_nearer ? distances : held, distances = is_nearer ? held : distances;
      positions[rank] = is_nearer ? carried : holders, carried = is_nearer ? holders : carried;
    }
  }
};

// Calls visit(surfel, scatter of its neighbours) for every surfel.
template <class Visit>
GS_FUNCTION void for_each_scatter(Block block, const Searcher& search, Visit visit) {
  block.for_each(ceil_divide(search.top.count, kPacket), [&](Index number) {
    const int first = int(number) * kPacket;
    Packet packet(search, first);
    search(packet, packet);
    for (int lane = 0; lane < least(kPacket, search.top.count - first); ++lane) {
      const auto point = [&](Index position) { return Vector3<Real>::load(search.points[position].x); };
      Vector3<Real> offsets[kNeighbors];
      for (int rank = 0; rank < kNeighbors; ++rank)
        offsets[rank] = point(packet.positions[rank][lane]) - point(first + lane);
      visit(first + lane, Scatter(offsets));
    }
  });
}
#endif
