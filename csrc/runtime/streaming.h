// Schedules for kernels that memory bandwidth bounds. A GPU reaches its bandwidth only if each thread
// has several wide loads in flight before it uses any; a CPU needs only plain loops.

constexpr int kStreamedPerThread = 8;

#ifdef __CUDA_ARCH__

constexpr int kWidestAccess = 16;  // bytes

// Neighbouring elements that one instruction moves.
template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes) Pack {
  T lanes[Lanes];

  GS_FUNCTION static Pack load(const T* from) { return *reinterpret_cast<const Pack*>(from); }
  GS_FUNCTION void store(T* to) const { *reinterpret_cast<Pack*>(to) = *this; }
  GS_FUNCTION static bool fits(const T* address) { return reinterpret_cast<Key>(address) % sizeof(Pack) == 0; }
};

// The elements of the largest of these types that fill one access.
template <class... T>
GS_FUNCTION constexpr int lanes_for() {
  int largest = 1;
  ((largest = largest < sizeof(T) ? sizeof(T) : largest), ...);
  return kWidestAccess / largest;
}

template <int Lanes, class Out, class F, class... In>
GS_FUNCTION Pack<Out, Lanes> map_lanes(F f, Pack<In, Lanes>... in) {
  Pack<Out, Lanes> out;
  GS_UNROLL for (int lane = 0; lane < Lanes; ++lane) out.lanes[lane] = f(in.lanes[lane]...);
  return out;
}

// `out` may be one of the inputs, so the loads overlap only if they all precede the first store.
template <int Lanes, class Out, class F, class... In>
GS_FUNCTION void stream_tile(Block block, Out* out, F f, const In*... in) {
  constexpr int kPacks = kStreamedPerThread / Lanes;
  const int first = threadIdx.x * Lanes, step = block.size * Lanes;
  Pack<Out, Lanes> results[kPacks];
  GS_UNROLL for (int p = 0; p < kPacks; ++p)
    results[p] = map_lanes<Lanes, Out>(f, Pack<In, Lanes>::load(in + first + p * step)...);
  GS_UNROLL for (int p = 0; p < kPacks; ++p) results[p].store(out + first + p * step);
}

// out[i] = f(in[i]...) for every i below `count`. Launch one thread for kStreamedPerThread elements.
template <class Out, class F, class... In>
GS_FUNCTION void stream(Block block, Index count, Out* out, F f, const In*... in) {
  constexpr int kLanes = lanes_for<Out, In...>();
  const int tile_size = block.size * kStreamedPerThread;
  const bool wide = (Pack<Out, kLanes>::fits(out) && ... && Pack<In, kLanes>::fits(in));
  _Pragma("unroll 1")
  for (Index first = block.index * tile_size; first < count; first += block.count * tile_size) {
    if (first + tile_size > count) {
      _Pragma("unroll 1")
      for (Index i : block.threads(first, count)) out[i] = f(in[i]...);
    } else if (wide) {
      stream_tile<kLanes>(block, out + first, f, (in + first)...);
    } else {
      stream_tile<1>(block, out + first, f, (in + first)...);
    }
  }
}

#else

template <class Out, class F, class... In>
GS_FUNCTION void stream(Block block, Index count, Out* out, F f, const In*... in) {
  block.for_each_lane(count, [=](Index i) { out[i] = f(in[i]...); });
}

#endif
