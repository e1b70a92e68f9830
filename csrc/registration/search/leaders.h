// Takes the best of N candidates and strikes out those like it, again and again. So a pose that many of them
// share still leads only once. The whole block calls this.
//
// Candidates with no positive score(i) are left out. take(rank, i) returns a test of whether candidate j is
// like candidate i. Returns how many were taken.
template <int N, class Score, class Take>
GS_FUNCTION int take_leaders(Block block, int most, Score score, Take take) {
  GS_SHARED int ranks[N];  // the leading bits of the score, then the candidate
  int best = 0, count = 0;
  for (Index i : block.threads(0, N))
    best = greatest(best, ranks[i] = score(i) > 0 ? bits_of(score(i)) / N * N + int(i) : 0);
  for (; count < most && (best = block.reduce(best, Greatest())); ++count) {
    const auto is_alike = take(count, best % N);
    best = 0;
    for (Index j : block.threads(0, N)) best = greatest(best, ranks[j] = is_alike(j) ? 0 : ranks[j]);
  }
  return count;
}
