// One item's whole solve in GS_SHARED memory. A step is a long chain of small reads and writes by one thread,
// each of which would otherwise wait for the GPU's main memory.
#include "registration/sums.h"

struct StagedSolve {
  using Twist = double[kFreedom];
  using Matrix = double[kFreedom * kFreedom];

  Aim aim;
  Frame frame;
  Fit fits[2];
  StepRules rules;
  StepState state;
  Evaluation evaluation;
  Twist point, gradient, trial, trial_gradient;
  Matrix hessian, trial_hessian;

  // Calls f(own, that of the item) for all that a step changes and a later kernel reads.
  template <class F>
  GS_FUNCTION void for_each_change(const Iterate& all, const Pairs& pairs, Index item, F f) {
    f(aim, pairs.aims[item]), f(state, all.states[item]);
    f(fits, reinterpret_cast<Fit(*)[2]>(pairs.fits)[item]);
    f(point, reinterpret_cast<Twist*>(all.point)[item]);
    f(trial, reinterpret_cast<Twist*>(all.trial)[item]);
    f(gradient, reinterpret_cast<Twist*>(all.gradient)[item]);
    f(hessian, reinterpret_cast<Matrix*>(all.hessian)[item]);
  }

  GS_FUNCTION void load(Block block, const Iterate& all, const Pairs& pairs) {
    block.stage(frame, pairs.frames[block.item]), block.stage(rules, *all.rules);
    for_each_change(all, pairs, block.item, [&](auto& own, const auto& other) { block.stage(own, other); });
    block.await_staged();
  }

  GS_FUNCTION void store(Block block, const Iterate& all, const Pairs& pairs) {
    block.sync();
    for_each_change(all, pairs, block.item, [&](const auto& own, auto& other) { block.copy(other, own); });
  }

  // These three make it a batch of one.
  GS_FUNCTION static Block alone(Block block) { return block.item = 0, block; }

  GS_FUNCTION Iterate as_iterate() {
    return {kFreedom, &rules,  &state, &evaluation,    point,
            gradient, hessian, trial,  trial_gradient, trial_hessian};
  }

  GS_FUNCTION Pairs as_pairs(const Pairs& pairs, Index item) {
    return {&frame, fits, &aim, pairs.histories ? pairs.histories + item : nullptr};
  }
};
