// Sorts candidates that lie in two arrays. For a CPU: it has few branches to mispredict.
#include "neighbors/heap.h"

template <class T>
struct CandidateList : CandidateArrays<T> {
  using Arrays = CandidateArrays<T>;
  using Arrays::distances, Arrays::indices, Arrays::at, Arrays::put;
  static constexpr int kFew = 12;
  static constexpr int kMostAtOnce = 2048;  // whose copies fit on the stack, and in the nearest cache

  GS_FUNCTION void swap(int i, int j) const {
    exchange(distances[i], distances[j]), exchange(indices[i], indices[j]);
  }

  // Quicksort, down to parts of `longest` entries, which are left to finish(first, last).
  template <class Finish>
  GS_FUNCTION void partition(int begin, int end, int longest, Finish finish) const {
    struct {
      int first, last;
    } pending[32] = {{begin, end}};  // the shorter part goes first, so few wait
    unsigned random = 1;
    for (int count = 1; count > 0;) {
      auto [first, last] = pending[--count];
      while (last - first > longest) {
        random = random * 1664525 + 1013904223;
        swap(first + int(Key(random) * (last - first) >> 32), last - 1);
        const Candidate<T> pivot = at(last - 1);
        int middle = first;
        for (int i = first; i < last - 1; ++i) {
          const Candidate<T> entry = at(i);
          swap(i, middle);
          middle += precedes(entry, pivot);
        }
        swap(middle, last - 1);
        if (middle - first < last - middle)
          pending[count++] = {middle + 1, last}, last = middle;
        else
          pending[count++] = {first, middle}, first = middle + 1;
      }
      finish(first, last);
    }
  }

  // Deals the entries into bins of equal width, which leaves each within a few places of its own.
  GS_FUNCTION void distribute(int first, int last) const {
    const int length = last - first, bin_count = 2 * length;
    T low = distances[first], high = low;
    for (int i = first; i < last; ++i) low = least(low, distances[i]), high = greatest(high, distances[i]);
    const T top = T(bin_count - 1), scale = top / (high - low);
    Candidate<T> copies[kMostAtOnce];
    int bins[kMostAtOnce], next[2 * kMostAtOnce];
    for (int i = 0; i < length; ++i)  // equal distances give NaN, and so the top bin
      copies[i] = at(first + i), bins[i] = int(least(top, (distances[first + i] - low) * scale));
    for (int bin = 0; bin < bin_count; ++bin) next[bin] = 0;
    int fullest = 0;
    for (int i = 0; i < length; ++i) fullest = greatest(fullest, ++next[bins[i]]);
    for (int bin = 0, start = first; bin < bin_count; ++bin)
      start += next[bin], next[bin] = start - next[bin];
    for (int i = 0; i < length; ++i) put(next[bins[i]]++, copies[i]);
    if (fullest <= kFew) return;
    for (int bin = 0, start = first; bin < bin_count; start = next[bin++])
      if (next[bin] - start > kFew) partition(start, next[bin], kFew, [](int, int) {});
  }

  GS_FUNCTION void sort(int length) const {
    partition(0, length, kMostAtOnce, [&](int first, int last) {
      if (last - first > kFew) distribute(first, last);
      for (int i = first + 1; i < last; ++i) {
        const Candidate<T> entry = at(i);
        int hole = i;
        for (; hole > first && entry < at(hole - 1); --hole) put(hole, at(hole - 1));
        put(hole, entry);
      }
    });
  }
};
