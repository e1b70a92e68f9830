// Sorts rows along a Hilbert curve through the cells of a grid. Parameters: kDimension, kKeyWords.
//
// Any run of consecutive points on this curve is compact, so neighbouring threads take neighbouring points.
// Keys are as short as the set's extent allows. Cells beyond their range wrap around, so that a distant
// cluster keeps its own order, where clamping would give all its points one key.
#include "neighbors/job.h"

constexpr int kDigitBits = 8, kPassesPerWord = 8, kRowsPerPart = 2048;
constexpr int kBins = 1 << kDigitBits;

GS_FUNCTION int pass_count(Index key_bits) { return int(ceil_divide(key_bits, kDigitBits)); }

// Skilling, "Programming the Hilbert curve" (2004): walk down the levels, reflecting and exchanging the
// lower bits; the interleaved bits are then the Gray code of the position.
template <int Levels>
GS_FUNCTION Key hilbert_position(Key packed_cell) {
  unsigned x[kDimension];
  GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
    x[axis] = unsigned(packed_cell >> (axis * kWordLevels));
  Key position = 0;
  GS_UNROLL for (int level = Levels - 1; level >= 0; --level) {
    const unsigned lower = (1u << level) - 1;
    unsigned digit = 0;
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) {
      const unsigned bit = x[axis] >> level & 1, differing = (x[0] ^ x[axis]) & lower & (bit - 1);
      x[0] ^= differing | (lower & -bit);
      if (axis > 0) x[axis] ^= differing;
      digit = digit << 1 | bit;
    }
    position = position << kDimension | digit;
  }
  GS_UNROLL for (int power = 0; power < 6; ++power)
    position ^= position >> (1 << power);
  return position;
}

// A cell from where x falls among the sorted samples of its axis, for sets with detail at more scales
// than a key can span. Cells are still boxes, but as small as the points around them are dense.
GS_FUNCTION Index ranked_cell(const Survey& survey, const double* sorted_samples, double x, int axis) {
  const double* column = sorted_samples + axis * kSamples;
  int rank = 0;
  for (int step = kSamples; step > 0; step /= 2)
    if (rank + step <= survey.ranked_samples && column[rank + step - 1] <= x) rank += step;
  const double from = rank > 0 ? column[rank - 1] : survey.low[axis];
  const double to = rank < survey.ranked_samples ? column[rank] : survey.high[axis];
  const double within = to > from ? least((x - from) / (to - from), 1.0) : 0;
  return Index((rank + within) * (double(Index(1) << kLevels) / (kSamples + 2)));
}

GS_KERNEL(256)
void make_keys(Block block, OrderingJobs jobs) {
  const OrderingJob job = job_of(jobs, block.item);
  Survey* survey = job.survey;
  const Grid grid(*survey);
  Index first[kDimension];
  const bool is_ranked = survey->ranked_samples > 0;
  int needed = is_ranked ? kLevels : 1;
  GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) {
    const auto outermost = [&](const double* own, const double* other) {
      return grid.cell(own[axis], own[Grid::after(axis)], other[Grid::before(axis)], axis);
    };
    first[axis] = outermost(survey->low, survey->high);
    needed = greatest(needed, bit_width(outermost(survey->high, survey->low) - first[axis]));
  }
  const int levels = least(needed, kLevels), full_words = (levels - 1) / kWordLevels;
  const int key_bits = 64 * full_words + (levels - full_words * kWordLevels) * kDimension;
  if (block.index == 0 && block.is_leader()) survey->key_bits = key_bits, survey->wraps = needed > kLevels;

  const Index count = survey->count, half = pass_count(key_bits) % 2 * job.capacity;
  CurveKey* keys = in_device_memory(job.keys) + half;
  block.for_each(count, [&](Index i) {
    const int row = job.rows[half + i] = job.listed[i];
    double x[kDimension];
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      x[axis] = entry(job.source.points, row, axis);
    CurveKey cell{};
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis) {
      const Index along = is_ranked ? ranked_cell(*survey, job.sorted_samples, x[axis], axis)
                                    : grid.cell(x, axis) - first[axis];
      GS_UNROLL for (int word = 0; word < kKeyWords; ++word)
        cell.words[word] |= (Key(along) >> (word * kWordLevels)) % (Key(1) << kWordLevels)
                            << (axis * kWordLevels);
    }
    keys[i] = cell;
  });
  constexpr int kFewLevels = kWordLevels * 3 / 5;
  if (needed <= kFewLevels)
    block.for_each_lane(count,
                        [&](Index i) { keys[i].words[0] = hilbert_position<kFewLevels>(keys[i].words[0]); });
  else
    block.for_each_lane(count, [&](Index i) {
      GS_UNROLL for (int word = 0; word < kKeyWords; ++word)
        keys[i].words[word] = hilbert_position<kWordLevels>(keys[i].words[word]);
    });
}

// One pass of a least-significant-digit radix sort. Parts are runs of the input that are counted and moved
// independently.
struct Pass {
  CurveKey* keys;
  int *rows, *histograms;
  Index count, parts, remaining, from, to;
  int shift;

  GS_FUNCTION Pass(const OrderingJob& job, Index most_parts, Index number)
      : keys(in_device_memory(job.keys)),
        rows(in_device_memory(job.rows)),
        histograms(in_device_memory(job.histograms)),
        count(job.survey->count),
        parts(least(most_parts, ceil_divide(job.capacity, kRowsPerPart))),
        remaining(pass_count(job.survey->key_bits) - number),
        from((remaining & 1) * job.capacity),
        to(job.capacity - from),
        shift(int(number) * kDigitBits) {}

  GS_FUNCTION Index start(Index part) const { return count * part / parts; }
  GS_FUNCTION int digit(CurveKey key) const { return int(key.from_bit(shift)) & (kBins - 1); }
};

GS_KERNEL(512)
void count_digits(Block block, OrderingJobs jobs, Index most_parts, Index number) {
  GS_SHARED int histogram[kBins];
  const Pass pass(job_of(jobs, block.item), most_parts, number);
  if (pass.remaining <= 0) return;
  for (Index part : block.tiles(pass.parts)) {
    for (Index bin : block.threads(0, kBins)) histogram[bin] = 0;
    block.sync();
    for (Index i : block.threads(pass.start(part), pass.start(part + 1)))
      block.increment(histogram[pass.digit(pass.keys[pass.from + i])]);
    block.sync();
    for (Index bin : block.threads(0, kBins)) pass.histograms[part * kBins + bin] = histogram[bin];
  }
}

struct Entry {
  CurveKey key;
  int row, bin;
};

GS_KERNEL(512)
void move_by_digit(Block block, OrderingJobs jobs, Index most_parts, Index number) {
  constexpr int kSlices = 2;  // so that every thread reads histograms
  GS_SHARED int next[kBins], in_all_parts[kSlices][kBins], in_earlier_parts[kSlices][kBins];
  const Pass pass(job_of(jobs, block.item), most_parts, number);
  if (pass.remaining <= 0) return;
  for (Index part : block.tiles(pass.parts)) {
    for (Index task : block.threads(0, kSlices * kBins)) {
      const int slice = int(task) / kBins, bin = int(task) % kBins;
      int total = 0, earlier = 0;
      GS_UNROLL_SOME for (int other = slice; other < int(pass.parts); other += kSlices) {
        const int found = fetch(pass.histograms[other * kBins + bin]);
        total += found;
        earlier += other < part ? found : 0;
      }
      in_all_parts[slice][bin] = total, in_earlier_parts[slice][bin] = earlier;
    }
    block.sync();
    for (Index bin : block.threads(0, kBins)) next[bin] = in_all_parts[0][bin] + in_all_parts[1][bin];
    block.exclusive_sums(next);
    for (Index bin : block.threads(0, kBins))
      next[bin] += in_earlier_parts[0][bin] + in_earlier_parts[1][bin];
    const auto read = [&](Index i) {
      const CurveKey key = CurveKey::fetched(pass.keys[pass.from + i]);
      return Entry{key, fetch(pass.rows[pass.from + i]), pass.digit(key)};
    };
    block.distribute(pass.start(part), pass.start(part + 1), next, read,
                     [&](const Entry& entry, int position) {
                       pass.keys[pass.to + position] = entry.key, pass.rows[pass.to + position] = entry.row;
                     });
  }
}
