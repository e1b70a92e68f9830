// Any number of candidates, as a max-heap in two arrays whose entries are `Stride` apart.
#include "neighbors/shortlist.h"

// As a < b, with no branch, for where either answer is as likely.
template <class T>
GS_FUNCTION int precedes(Candidate<T> a, Candidate<T> b) {
  if constexpr (sizeof(T) == 4) return a < b;
  return (a.distance() < b.distance()) | ((a.distance() == b.distance()) & (a.index() < b.index()));
}

template <class T, class Row = Index, int Stride = 1>
struct CandidateArrays {
  T* distances;
  Row* indices;

  GS_FUNCTION Candidate<T> at(int i) const {
    return Candidate<T>::of(distances[i * Stride], int(indices[i * Stride]));
  }
  GS_FUNCTION void put(int i, Candidate<T> entry) const {
    distances[i * Stride] = entry.distance(), indices[i * Stride] = entry.index();
  }
};

template <class T, class Row = Index, int Stride = 1>
struct Heap : CandidateArrays<T, Row, Stride> {
  using Arrays = CandidateArrays<T, Row, Stride>;
  using Arrays::at, Arrays::put;
  int length;

  GS_FUNCTION Heap(T* distances, Row* indices, int length, T limit)
      : Arrays{distances, indices}, length(length) {
    for (int i = 0; i < length; ++i) put(i, Candidate<T>::of(limit, kNoIndex));
  }

  GS_FUNCTION Candidate<T> worst() const { return at(0); }

  // Replaces the worst.
  GS_FUNCTION void insert(Candidate<T> candidate) { sink(candidate, 0); }

  // Replaces the entry at `hole`, which must not be less than the candidate.
  GS_FUNCTION void sink(Candidate<T> candidate, int hole) {
    for (int child = 2 * hole + 1; child < length; hole = child, child = 2 * child + 1) {
      if (child + 1 < length) child += precedes(at(child), at(child + 1));
      if (!(candidate < at(child))) break;
      put(hole, at(child));
    }
    put(hole, candidate);
  }

  // Leaves the arrays in ascending order.
  GS_FUNCTION void sort() {
    while (--length > 0) {
      const Candidate<T> last = at(length);
      put(length, worst());
      insert(last);
    }
  }
};
