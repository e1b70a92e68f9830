// Place recognition: pairs of surfels that have the same shape in two scans vote for a pose between them.
// Parameters: Real; kDimension, which is 3.
#include "registration/many/pair_features.h"
#include "registration/search/tallies.h"
#include "registration/witnesses.h"

constexpr int kPairsPerScan = 4096, kMatchesPerPair = 16, kTallyBits = 17;

// A scan's witnesses in GS_SHARED memory, to be drawn the more often, the rarer their plane is.
struct Urn {
  static constexpr int kTickets = 4096;
  Columns<kMostWitnesses> points, normals;
  int starts[kMostWitnesses + 1];
  short owners[kTickets];

  GS_FUNCTION void fill(Block block, const Surface& surface, double per_unit) {
    const Witnesses witnesses(surface.tree.top->count);
    for (Index i : block.threads(0, kMostWitnesses + 1)) {
      starts[i] = 0;
      if (i >= witnesses.count) continue;
      const Surfel surfel = fetch(surface.surfels[witnesses.surfel(int(i))]);
      const auto scaled = [&](double x) { return float(clamp(x * per_unit, -1e9, 1e9)); };
      points.set(i, {scaled(surfel.point.x), scaled(surfel.point.y), scaled(surfel.point.z)});
      normals.set(i, {float(surfel.normal.x), float(surfel.normal.y), float(surfel.normal.z)});
      starts[i] = 1 + int(1024 * surfel.flatness * worth_of(surfel, surface.crowds[i].certain, 1));
    }
    block.sync();
    block.exclusive_sums(starts);
    const auto first_ticket = [&](Index i) { return Index(starts[i]) * kTickets / starts[kMostWitnesses]; };
    for (Index i : block.threads(0, witnesses.count))
      for (Index ticket = first_ticket(i), last = first_ticket(i + 1); ticket < last; ++ticket)
        owners[ticket] = short(i);
    block.sync();
  }

  GS_FUNCTION bool is_empty() const { return starts[kMostWitnesses] == 0; }

  GS_FUNCTION SurfelPair draw(unsigned number) const {
    const unsigned luck = scrambled(number);
    const int i = owners[luck % kTickets], j = owners[luck / kTickets % kTickets];
    return SurfelPair::of(points[i], normals[i], points[j], normals[j]);
  }
};

// One block for each scan. The pairs of an empty one belong to no scan, and sort first.
GS_KERNEL(256)
void draw_pairs(Block block, const Surface* surfaces, double per_unit, Index* keys, PairFrame* frames) {
  GS_SHARED Urn urn;
  urn.fill(block, surfaces[block.item], per_unit);
  for (Index at : block.threads(block.item * kPairsPerScan, (block.item + 1) * kPairsPerScan)) {
    if (urn.is_empty()) {
      keys[at] = -1, frames[at] = {{}, {}, {}, -1};
      continue;
    }
    // Of two draws, the shorter is likelier to lie wholly in another scan.
    const SurfelPair a = urn.draw(unsigned(2 * at)), b = urn.draw(unsigned(2 * at + 1));
    const SurfelPair pair = b.is_coplanar() || (!a.is_coplanar() && a.length() < b.length()) ? a : b;
    keys[at] = pair.key(), frames[at] = pair.frame(int(block.item));
  }
}

// Calls visit(scan, hash) for the pairs about `rank` in the sorted order. The hash is of that scan and of the
// pose that lays the one pair on the other: the cells in which it puts this scan's centre and x axis.
template <class Visit>
GS_FUNCTION void for_each_vote(const PairFrame* sorted, Index count, Index rank, Visit visit) {
  constexpr float kCellsPerUnit = 2, kCellsPerRadian = 2.5f;
  const PairFrame own = fetch(sorted[rank]);
  const Float3 centre = own.to_pair(own.origin()) * -1.f, x_axis = own.to_pair({1, 0, 0});
  const PairFrame* window = sorted + clamp<Index>(rank - kMatchesPerPair / 2, 0, count - kMatchesPerPair);
  unsigned hashes[kMatchesPerPair];
  GS_INDEPENDENT for (int i = 0; i < kMatchesPerPair; ++i) {
    const PairFrame& other = window[i];
    const auto cell = [](Float3 v) {
      return unsigned(int(v.x + 64.5f) << 16 | int(v.y + 64.5f) << 8 | int(v.z + 64.5f));
    };
    const unsigned place = cell((other.origin() + other.to_scan(centre)) * kCellsPerUnit);
    hashes[i] =
        scrambled(scrambled(scrambled(place) + cell(other.to_scan(x_axis) * kCellsPerRadian)) + other.scan);
  }
  int repeats[kMatchesPerPair] = {};
  GS_UNROLL for (int j = 0; j < kMatchesPerPair; ++j) GS_LANES
    for (int i = 0; i < kMatchesPerPair; ++i) repeats[i] |= (hashes[i] == hashes[j]) & (i > j);
  for (int i = 0; i < kMatchesPerPair; ++i)
    if (!repeats[i] && least(window[i].scan, own.scan) >= 0) visit(window[i].scan, hashes[i]);
}

// For one scan in each item: minus the most votes for any one pose, against each of `scans`.
// `ranks` says where the items' pairs are in `sorted`. `tallies` is scratch.
GS_KERNEL(512)
void count_votes(Block block, const PairFrame* sorted, Index scans, const Index* ranks, int* tallies,
                 int* costs) {
  ranks += block.item * kPairsPerScan, tallies += block.item << kTallyBits, costs += block.item * scans;
  for (Index i : block.threads(0, 1 << kTallyBits)) tallies[i] = 0;
  for (Index i : block.threads(0, scans)) costs[i] = 0;
  const auto for_all_votes = [&](auto visit) {
    block.sync();
    for (Index i : block.threads(0, kPairsPerScan))
      for_each_vote(sorted, scans * kPairsPerScan, ranks[i], [&](int scan, unsigned hash) {
        visit(scan, tallies[hash >> (32 - kTallyBits)], tallies[hash % (1 << kTallyBits)]);
      });
  };
  // A count-min sketch (Cormode and Muthukrishnan, 2005): a stray vote seldom shares both of a peak's
  // tallies.
  for_all_votes([&](int, int& a, int& b) { block.increment(a), block.increment(b); });
  for_all_votes([&](int scan, int a, int b) { keep_least(costs[scan], -least(a, b)); });
}
