// Adds an item's rows up, into a Gram matrix or, if the parameter kIsCareful is set, into a Triangle.
#include "optimize/gram.h"
#include "optimize/samples.h"
#include "optimize/triangle.h"
#include "runtime/crew.h"

// Every member of a crew ends with the same bits.
struct Sums {
#if kIsCareful
  Triangle<N> model;

  GS_FUNCTION void clear() { model.clear(N, 4 * Limits<Real>::epsilon), cost = count = 0; }

  GS_FUNCTION void add(const Crew& crew, const Rows& rows, Index first, Index last) {
    constexpr int kHeld = kHasWarps ? 8 : 32;
    double held[N + 1][kHeld];
    int filled = 0;
    clear();
    for (Index sample = first + crew.member; sample < last; sample += crew.size)
      rows.of_sample(sample, [&](Index, const Row& row) {
        EACH for (int c = 0; c <= N; ++c) held[c][filled] = row.entries[c];
        cost += (kIsRobust ? row.rho : square(double(row.residual))) / 2, count += row.count;
        if (++filled == kHeld) model.absorb(held, filled), filled = 0;
      });
    model.absorb(held, filled);
    join(crew);
  }

  GS_FUNCTION void join(const Crew& crew) {
    for (int gap = 1; gap < crew.size; gap *= 2) {
      Triangle<N> other;
      GS_UNROLL_NONE for (int c = 0; c <= N; ++c) for (int r = 0; r < N; ++r) {
        other.columns[c][r] = crew.trade(model.columns[c][r], gap);
        if (crew.member & gap) exchange(other.columns[c][r], model.columns[c][r]);
      }
      model.merge(other);
      cost += crew.trade(cost, gap), count += crew.trade(count, gap);
    }
  }
#else
  Gram<N> model;
  static constexpr int kCost = Gram<N>::kEntries, kCount = kCost + 1;

  GS_FUNCTION void clear() { *this = {}; }

  GS_FUNCTION void add(const Crew& crew, const Rows& rows, Index first, Index last) {
    constexpr int kLanes = kHasWarps || Residual::kSize > 4 ? 1 : 8;
    Real sums[kCount + 1][kLanes] = {};
    const auto add_sample = [&](Index sample, int lane) __attribute__((always_inline)) {
      rows.of_sample(sample, [&](Index, const Row& row) __attribute__((always_inline)) {
        EACH for (int r = 0; r <= N; ++r) EACH for (int c = 0; c <= least(r, N - 1); ++c)
            sums[model.at(r, c)][lane] += row.entries[r] * row.entries[c];
        sums[kCost][lane] += row.rho, sums[kCount][lane] += row.count;
      });
    };
    Index sample = first + crew.member;
    if constexpr (kLanes > 1)
      for (; sample + kLanes <= last; sample += kLanes)
        GS_INDEPENDENT for (int lane = 0; lane < kLanes; ++lane) add_sample(sample + lane, lane);
    GS_UNROLL_NONE for (; sample < last; sample += crew.size) add_sample(sample, 0);

    EACH for (int i = 0; i <= kCount; ++i) for (int lane = 1; lane < kLanes; ++lane) sums[i][0] +=
        sums[i][lane];
    for (int gap = 1; gap < crew.size; gap *= 2)
      EACH for (int i = 0; i <= kCount; ++i) sums[i][0] += crew.trade(sums[i][0], gap);
    EACH for (int i = 0; i < kCost; ++i) model.entries[i] = sums[i][0];
    cost = sums[kCost][0] / 2, count = sums[kCount][0];
  }

  GS_FUNCTION void join(const Crew& crew) {
    for (int gap = 1; gap < crew.size; gap *= 2) {
      EACH for (int i = 0; i < kCost; ++i) model.entries[i] += crew.trade(model.entries[i], gap);
      cost += crew.trade(cost, gap), count += crew.trade(count, gap);
    }
  }
#endif
  double cost, count;

  GS_FUNCTION void merge(Sums other) { model.merge(other.model), cost += other.cost, count += other.count; }
};
