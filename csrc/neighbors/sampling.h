// Choices that look random, and are the same in every run.

GS_FUNCTION unsigned scrambled(unsigned number) {
  unsigned hash = (number + 1) * 0x9e3779b1u;
  hash = (hash ^ (hash >> 15)) * 0x85ebca6bu;
  return hash ^ (hash >> 13);
}

// One position from each of `samples` equal runs. It is scattered within the run, because scanners order
// their points in lines that a fixed stride would fall into step with.
GS_FUNCTION Index sample_position(Index sample, Index samples, Index count) {
  if (count <= samples) return sample;
  const unsigned first = unsigned(sample * count / samples), last = unsigned((sample + 1) * count / samples);
  return first + scrambled(unsigned(sample)) % (last - first);
}
