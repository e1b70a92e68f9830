// Lists with the members of a Shortlist, for where a GPU is quicker with another layout.
#include "neighbors/heap.h"
#include "neighbors/teams.h"

#ifdef __CUDA_ARCH__
// One list for a whole warp, with an entry in each thread.
template <class T>
struct WarpList {
  Candidate<T> own;
  int length;

  GS_FUNCTION WarpList(int length, T limit) : own(Candidate<T>::of(limit, kNoIndex)), length(length) {}

  // From one candidate of each thread, by Batcher's bitonic sort.
  GS_FUNCTION WarpList(int length, Candidate<T> first) : own(first), length(length) {
    GS_UNROLL for (int run = 2; run <= Warp::kThreads; run *= 2) GS_UNROLL
      for (int gap = run / 2; gap > 0; gap /= 2) {
        const Candidate<T> other = Warp::from_lane(own, Warp::lane() ^ gap);
        const bool keeps_less = !(Warp::lane() & gap) == !(Warp::lane() & run);
        own = (other < own) == keeps_less ? other : own;
      }
  }

  GS_FUNCTION Candidate<T> worst() const { return Warp::from_lane(own, length - 1); }

  GS_FUNCTION void insert(Candidate<T> candidate) {
    const Candidate<T> before = Warp::from_lane(own, greatest(Warp::lane() - 1, 0));
    own = least(own, Warp::is_leader() ? candidate : greatest(before, candidate));
  }

  GS_FUNCTION void store(int, T* distances, Index* indices) const {
    if (Warp::lane() < length) distances[Warp::lane()] = own.distance(), indices[Warp::lane()] = own.index();
  }
};

// A heap for each thread, in shared memory. An insertion takes log(Size) steps, where registers take Size.
template <class T, int Size, int BlockSize>
struct SharedHeap : Heap<T, int, BlockSize> {
  template <class U>
  GS_FUNCTION static U* column() {
    __shared__ U entries[Size * BlockSize];
    return entries + threadIdx.x;
  }

  GS_FUNCTION SharedHeap(int length, T limit)
      : Heap<T, int, BlockSize>(column<T>(), column<int>(), length, limit) {}

  GS_FUNCTION void store(int length, T* distances, Index* indices) {
    this->sort();
    for (int i = 0; i < length; ++i) distances[i] = this->at(i).distance(), indices[i] = this->at(i).index();
  }
};
#endif
