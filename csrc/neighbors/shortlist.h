// Lists that keep the nearest of the candidates offered to them, with ties going to the lower index.

template <class T>
struct Candidate {
  T distance_;
  int index_;

  GS_FUNCTION static Candidate of(T distance, int index) { return {distance, index}; }
  GS_FUNCTION T distance() const { return distance_; }
  GS_FUNCTION int index() const { return index_; }
  GS_FUNCTION bool operator<(Candidate b) const {
    return distance_ < b.distance_ || (distance_ == b.distance_ && index_ < b.index_);
  }
};

// In FP32 the pair is one integer, and compares in one step.
template <>
struct Candidate<float> {
  Index packed;

  GS_FUNCTION static Candidate of(float distance, int index) {
    return {Index(Key(bits_of(distance)) << 32 | unsigned(index))};
  }
  GS_FUNCTION float distance() const { return float_of(int(packed >> 32)); }
  GS_FUNCTION int index() const { return int(packed); }
  GS_FUNCTION bool operator<(Candidate b) const { return packed < b.packed; }
};

constexpr int kNoIndex = 0x7fffffff;

// Up to `Size` candidates, in ascending order, in registers. A shorter list is the end of the array.
template <class T, int Size>
struct Shortlist {
  Candidate<T> entries[Size];

  GS_FUNCTION Shortlist(int length, T limit) {
    GS_UNROLL for (int i = 0; i < Size; ++i)
      entries[i] = Candidate<T>::of(i < Size - length ? T(-1) : limit, kNoIndex);
  }

  GS_FUNCTION Candidate<T> worst() const { return entries[Size - 1]; }

  GS_FUNCTION void insert(Candidate<T> candidate) {
    GS_UNROLL for (int i = Size - 1; i > 0; --i)
      entries[i] = least(entries[i], greatest(entries[i - 1], candidate));
    entries[0] = least(entries[0], candidate);
  }
};

// Any number of candidates, as a max-heap in the arrays that will hold the result.
template <class T>
struct Heap {
  T* distances;
  Index* indices;
  Index length;

  GS_FUNCTION Heap(T* distances, Index* indices, Index length, T limit)
      : distances(distances), indices(indices), length(length) {
    for (Index i = 0; i < length; ++i) put(i, Candidate<T>::of(limit, kNoIndex));
  }

  GS_FUNCTION Candidate<T> at(Index i) const { return Candidate<T>::of(distances[i], int(indices[i])); }
  GS_FUNCTION void put(Index i, Candidate<T> entry) {
    distances[i] = entry.distance(), indices[i] = entry.index();
  }
  GS_FUNCTION Candidate<T> worst() const { return at(0); }

  // Replaces the worst.
  GS_FUNCTION void insert(Candidate<T> candidate) {
    Index hole = 0;
    for (Index child = 1; child < length; hole = child, child = 2 * child + 1) {
      if (child + 1 < length && at(child) < at(child + 1)) ++child;
      if (!(candidate < at(child))) break;
      put(hole, at(child));
    }
    put(hole, candidate);
  }

  GS_FUNCTION void sort() {
    while (--length > 0) {
      const Candidate<T> last = at(length);
      put(length, worst());
      insert(last);
    }
  }
};
