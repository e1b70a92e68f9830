// Short fits, each of which runs from start to end in one crew. Parameters: those of fit.h.
#include "optimize/fit.h"

GS_KERNEL(128)
void fit_whole(Block block, Batch batch, Samples samples, int crew_size) {
  Crew::share(block, batch.items, crew_size, [&](const Crew& crew, Index item) {
    Fit fit;
    Sums fresh;
    fit.begin(batch, item);
    do fresh.add(crew, fit.rows(batch, samples, item), 0, samples.count);
    while (fit.advance(batch, item, fresh));
    if (crew.is_leader()) fit.store(batch, samples, item);
  });
}
