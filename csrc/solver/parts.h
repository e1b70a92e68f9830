// The partial sums through which a Problem's kernels report to the step rule. Each covers kPart blocks.

constexpr int kPart = 64;

// Of residual blocks: those of an Evaluation, and |J step|^2 at the point before.
constexpr int kCostPart = 0, kStakePart = 1, kDecreasePart = 2, kCurvaturePart = 3, kResidualParts = 4;

// Of parameter blocks: the sums of a Proposal, and then two maxima, of each component's step over its size
// and over the largest size that it has had.
constexpr int kSlopePart = 0, kNormPart = 1, kTermsPart = 2, kStepSums = 3, kStepMaxima = 2, kStepParts = 5;

GS_FUNCTION Range part_of(Block block, Index part, Index count) {
  return block.threads(part * kPart, least((part + 1) * kPart, count));
}

GS_RECORD Stopwatch {
  Index started;  // in nanoseconds
  Index total;
};
