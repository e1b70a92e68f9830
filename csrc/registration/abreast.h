// The terms of several matches at once. A GPU thread takes one, and a CPU thread one in each SIMD lane.
// Parameters: as in matches.h.
#include "registration/matches.h"
#include "runtime/wide.h"

#ifdef __CUDA_ARCH__
using Abreast = Real;
using AimAbreast = const Aim&;

GS_FUNCTION Real total_of(Real sum) { return sum; }

// Calls add(match, how many it holds) for the numbers in [first, last) whose target_of is a position.
template <class SourceOf, class TargetOf, class Add>
GS_FUNCTION void for_each_match(Block block, int first, int last, SourceOf source_of, TargetOf target_of,
                                const Surfel* targets, Add add) {
  for (Index number : block.threads(first, last))
    if (const int target = target_of(number); target >= 0)
      add(match_of(fetch(source_of(number)), fetch(targets[target])), 1);
}
#else
using Abreast = Wide;

GS_FUNCTION Real total_of(Wide sums) { return sums.sum(); }

struct WideStance {
  Similarity<Wide> pose;
  Loss<Real> of_one;

  GS_FUNCTION WideStance(const Stance& stance) : of_one(stance.loss) {
    const auto widened = [](Vector v) { return Vector3<Wide>{v.x, v.y, v.z}; };
    for (int row = 0; row < 3; ++row) pose.rigid.rows[row] = widened(stance.pose.rigid.rows[row]);
    pose.rigid.translation = widened(stance.pose.rigid.translation);
    pose.scale = stance.pose.scale, pose.pivot = widened(stance.pose.pivot);
  }

  // The default loss gets a loop of its own, which has no branch and so fills the lanes.
  GS_FUNCTION Loss<Wide>::Value loss(Wide squared) const {
    Loss<Real>::Value values[kWide];
    const auto fill = [&](Loss<Real> loss) {
      GS_INDEPENDENT for (int lane = 0; lane < kWide; ++lane) values[lane] = loss(squared.lanes[lane]);
    };
    of_one.kind == kGemanMcClure ? fill({kGemanMcClure, of_one.squared_scale}) : fill(of_one);
    return {Wide::of([&](int lane) { return values[lane].rho; }),
            Wide::of([&](int lane) { return values[lane].slope; })};
  }
};

struct AimAbreast {
  WideStance trial, held;
  Real squared_width;
  bool trims_noise;

  GS_FUNCTION AimAbreast(const Aim& aim)
      : trial(aim.trial), held(aim.held), squared_width(aim.squared_width), trims_noise(aim.trims_noise) {}
};

struct WideSurfel {
  Vector3<Wide> point;
  Wide weight;
  Vector3<Wide> normal;
  Wide flatness;

  GS_FUNCTION static WideSurfel of(const Surfel* surfels) {
    constexpr int kNumbers = sizeof(Surfel) / sizeof(Real);
    Real rows[kWide * kNumbers], columns[kNumbers][kWide];
    __builtin_memcpy(rows, surfels, sizeof rows);
    GS_LANES for (int lane = 0; lane < kWide; ++lane) GS_UNROLL
      for (int i = 0; i < kNumbers; ++i) columns[i][lane] = rows[lane * kNumbers + i];
    return __builtin_bit_cast(WideSurfel, columns);
  }
};

template <class SourceOf, class TargetOf, class Add>
GS_FUNCTION void for_each_match(Block, int first, int last, SourceOf source_of, TargetOf target_of,
                                const Surfel* targets, Add add) {
  for (; first < last; first += kTile) {
    Surfel own[kTile + kWide], other[kTile + kWide];
    int count = 0;
    for (int number = first; number < least(first + kTile, last); ++number)
      if (const int target = target_of(number); target >= 0)
        own[count] = source_of(number), other[count++] = targets[target];
    for (int spare = count; spare % kWide; ++spare)
      own[spare] = own[0], other[spare] = other[0], own[spare].weight = 0;
    for (int at = 0; at < count; at += kWide)
      add(match_of(WideSurfel::of(own + at), WideSurfel::of(other + at)),
          Wide::of([&](int lane) { return Real(at + lane < count); }));
  }
}
#endif
