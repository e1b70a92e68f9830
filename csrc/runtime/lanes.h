// N numbers in registers. On the CPU they are explicit SIMD vectors, as few as will do: compilers make poor
// code of loops over three, six or nine.

template <class T, int N>
struct Lanes {
#ifdef __CUDA_ARCH__
  static constexpr int kHead = 1;
  using Head = T;
#else
  static constexpr int kHead = N >= 8 ? 8 : N >= 4 ? 4 : N >= 2 ? 2 : 1;
  typedef T Vector __attribute__((vector_size(kHead * sizeof(T)), aligned(sizeof(T))));
  template <int Size, class = void>
  struct Choice {
    typedef Vector Type;
  };
  template <class Unused>
  struct Choice<1, Unused> {
    typedef T Type;
  };
  typedef typename Choice<kHead>::Type Head;
#endif
  Head head;
  Lanes<T, N - kHead> rest;

  GS_FUNCTION void load(const T* from) { head = *(const Head*)from, rest.load(from + kHead); }
  GS_FUNCTION void store(T* to) const { *(Head*)to = head, rest.store(to + kHead); }
  GS_FUNCTION void add(const Lanes& x, T factor) { head += x.head * factor, rest.add(x.rest, factor); }
  GS_FUNCTION void subtract(const Lanes& x, T factor) {
    head -= x.head * factor, rest.subtract(x.rest, factor);
  }
  GS_FUNCTION void scale(T factor) { head *= factor, rest.scale(factor); }

  GS_FUNCTION static Lanes at(const T* from) {
    Lanes lanes;
    lanes.load(from);
    return lanes;
  }
};

template <class T>
struct Lanes<T, 0> {
  GS_FUNCTION void load(const T*) {}
  GS_FUNCTION void store(T*) const {}
  GS_FUNCTION void add(const Lanes&, T) {}
  GS_FUNCTION void subtract(const Lanes&, T) {}
  GS_FUNCTION void scale(T) {}
};
