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

  // Replaces the worst.
  GS_FUNCTION void insert(Candidate<T> candidate) {
    if constexpr (!kHasWarps &&
                  Size >= 16) {  // too long for a CPU's registers, so moving few entries is quicker
      int hole = Size - 1;
      for (; hole > 0 && candidate < entries[hole - 1]; --hole) entries[hole] = entries[hole - 1];
      entries[hole] = candidate;
    } else {
      GS_UNROLL for (int i = Size - 1; i > 0; --i)
        entries[i] = least(entries[i], greatest(entries[i - 1], candidate));
      entries[0] = least(entries[0], candidate);
    }
  }

  GS_FUNCTION void store(int length, T* distances, Index* indices) const {
    GS_UNROLL for (int i = 0; i < Size; ++i) {
      const int rank = i - (Size - length);
      if (rank >= 0) distances[rank] = entries[i].distance(), indices[rank] = entries[i].index();
    }
  }
};
