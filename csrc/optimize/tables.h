// The residuals of a traced function, and its Jacobian, written out. Parameters: those of samples.h.
#define EACH GS_UNROLL
#include "optimize/samples.h"

// `residuals` is (items, m). If not null, `columns` is (items, n + 1, m) and gets [J r] as the loss weights
// it.
GS_KERNEL(256)
void tabulate(Block block, FitRules rules, Samples samples, Index items, const double* x, double* residuals,
              double* columns) {
  const Index m = samples.count * Residual::kSize;
  block.for_each(items * samples.count, [&](Index task) {
    const Index item = task / samples.count;
    Rows(samples, item, x + item * N, rules, 1)
        .of_sample(task % samples.count, [&](Index position, const Row& row) {
          residuals[item * m + position] = row.residual;
          if (columns)
            EACH for (int c = 0; c <= N; ++c) columns[(item * (N + 1) + c) * m + position] = row.entries[c];
        });
  });
}
