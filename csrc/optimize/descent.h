// One fit's way from its start to its minimum, around the step rule. A thread, a crew of threads and the host
// all run this: `begin`; then `settle` and `propose` in turn; then `review`.
#include "optimize/proposing.h"

struct Descent : Proposing {
  GS_FUNCTION void begin() const {
    progress = {};
    EACH for (int i = 0; i < v.n; ++i) v.point[i] = v.trial[i] = box.start[i], v.largest[i] = 0;
  }

  // Of one residual; infinite if the parameters leave no degree of freedom to estimate it from.
  GS_FUNCTION double variance() const {
    const double freedom = v.count - free_count();
    return rules.is_absolute ? 1 : freedom > 0 ? 2 * state.cost / freedom : infinity<double>();
  }

  // Notes what is suspect about the point where the fit stopped. A `rank` of n stands for an unknown one.
  template <class Model>
  GS_FUNCTION void review(const Model& model, int rank) const {
    constexpr double kSteep = 1e-6;
    int seen = 0;
    EACH for (int i = 0; i < v.n; ++i) {
      if (is_fixed(i)) continue;
      const double squared_norm = model.squared_norm(i), gradient = model.gradient(i);
      seen += squared_norm > 0;
      if (has_faded(i, squared_norm)) progress.doubts |= kHasFaded;
      const double gain = square(gradient) / greatest(v.largest[i], squared_norm);
      const bool is_steep = gain > kSteep * state.cost + 64 * square(epsilon) * progress.terms;
      if (state.needs_damping && is_steep && room_downhill(i, v.point[i], gradient) > 0)
        progress.doubts |= kStalled;
    }
    if (least(seen, rank) < free_count()) progress.doubts |= seen ? kLacksRank : kLacksRank | kSeesNothing;
    if (state.cost <= square(epsilon) * progress.terms || progress.reason) progress.doubts = 0;
  }
};
