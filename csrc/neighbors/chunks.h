// Selecting elements in order takes two kernels: one counts them in each chunk, and the next lists
// them, starting each chunk where the earlier ones end.

constexpr int kMostChunks = 1024, kLeastChunkSize = 512;

struct Chunks {
  Index elements, size, count;

  GS_FUNCTION explicit Chunks(Index n)
      : elements(n),
        size(greatest<Index>(kLeastChunkSize, ceil_divide(n, kMostChunks))),
        count(greatest<Index>(ceil_divide(n, size), 1)) {}  // an empty one still reports its total

  GS_FUNCTION Index first(Index chunk) const { return chunk * size; }
  GS_FUNCTION Index last(Index chunk) const { return least(elements, (chunk + 1) * size); }
};

// How many elements the chunks before `chunk` hold.
GS_FUNCTION int selected_before(Block block, const int* counts, Index chunk) {
  int sum = 0;
  for (Index i : block.threads(0, chunk)) sum += counts[i];
  return block.reduce(sum, Sum());
}
