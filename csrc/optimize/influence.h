// The first and second derivative of each residual's cost under a robust loss.
#include "solver/losses.h"

GS_KERNEL(256)
void influence(Block block, int kind, double squared_scale, Index count, const double* residuals,
               double* pulls, double* curvatures) {
  const Loss<double> loss{kind, squared_scale};
  block.for_each(count, [&](Index i) {
    const double slope = loss(square(residuals[i])).slope;
    pulls[i] = slope * residuals[i], curvatures[i] = loss.curvature(square(residuals[i]), slope);
  });
}
