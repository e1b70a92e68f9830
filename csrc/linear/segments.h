// Sums over consecutive runs of terms, of any lengths, in a fixed order and without atomics.
//
// The terms are cut into chunks at every multiple of 2^shift. The first pass sums, for each chunk, the
// terms that continue a segment from before it. The second sums the head of each segment, and adds those.

GS_RECORD Segments {
  Index count;
  Index chunks;
  Index shift;
  const Index* starts;  // count + 1 of them; terms past the last belong to no segment
  const Index* terms;   // what each position stands for
  const Index* order;   // in which a CPU takes the chunks; null for as they lie
  double* partials;
};

// Each segment has Shares sums of N values. Calls add(segment, share, term, sum) for each of its terms, and
// in the second pass finish(segment, share, sum).
template <int N, int Shares = 1, class Add, class Finish>
GS_FUNCTION void sum_segments(Block block, const Segments& s, bool is_first_pass, Add add, Finish finish) {
  block.for_each((is_first_pass ? s.chunks : s.count) * Shares, [&](Index task) {
    const Index own = !kHasWarps && is_first_pass && s.order ? s.order[task / Shares] : task / Shares;
    const int share = int(task % Shares);
    const Index first = is_first_pass ? own << s.shift : s.starts[own];
    const Index segment = is_first_pass ? first_at_least(s.starts, 0, s.count + 1, first + 1) - 1 : own;
    if (is_first_pass && (segment == s.count || s.starts[segment] == first)) return;
    const Index end = s.starts[segment + 1], next_chunk = (first >> s.shift) + 1;
    double sum[N] = {};
    GS_UNROLL_FEW for (Index at = first, last = least(end, next_chunk << s.shift); at < last; ++at)
        add(segment, share, fetch(s.terms[at]), sum);
    if (is_first_pass) {
      GS_UNROLL for (int i = 0; i < N; ++i)
        s.partials[(own * Shares + share) * N + i] = sum[i];
      return;
    }
    GS_UNROLL_SOME for (Index chunk = next_chunk; chunk <= (end - 1) >> s.shift; ++chunk)
      GS_LANES
      for (int i = 0; i < N; ++i) sum[i] += fetch(s.partials[(chunk * Shares + share) * N + i]);
    finish(segment, share, sum);
  });
}
