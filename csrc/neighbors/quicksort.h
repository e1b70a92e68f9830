// Sorts candidates that lie in two arrays. For a CPU: its partitions have no branch to mispredict.
#include "neighbors/shortlist.h"

template <class T>
GS_FUNCTION void quicksort(T* distances, Index* indices, int length) {
  constexpr int kFew = 12;
  const auto at = [=](int i) { return Candidate<T>::of(distances[i], int(indices[i])); };
  const auto put = [=](int i, Candidate<T> entry) {
    distances[i] = entry.distance(), indices[i] = entry.index();
  };
  const auto swap = [=](int i, int j) {
    exchange(distances[i], distances[j]), exchange(indices[i], indices[j]);
  };
  struct {
    int first, last;
  } pending[32] = {{0, length}};  // the shorter part goes first, so few wait
  unsigned random = 1;
  for (int count = 1; count > 0;) {
    auto [first, last] = pending[--count];
    while (last - first > kFew) {
      random = random * 1664525 + 1013904223;
      swap(first + int(Key(random) * (last - first) >> 32), last - 1);
      const Candidate<T> pivot = at(last - 1);
      int middle = first;
      for (int i = first; i < last - 1; ++i) {
        const Candidate<T> entry = at(i);
        swap(i, middle);
        middle += (entry.distance() < pivot.distance()) |
                  ((entry.distance() == pivot.distance()) & (entry.index() < pivot.index()));
      }
      swap(middle, last - 1);
      if (middle - first < last - middle)
        pending[count++] = {middle + 1, last}, last = middle;
      else
        pending[count++] = {first, middle}, first = middle + 1;
    }
    for (int i = first + 1; i < last; ++i) {
      const Candidate<T> entry = at(i);
      int hole = i;
      for (; hole > first && entry < at(hole - 1); --hole) put(hole, at(hole - 1));
      put(hole, entry);
    }
  }
}
