// Long fits, whose samples are summed in parts. The host repeats `sum_parts` and `step_in_parts`.
// Parameters: those of fit.h; kRoom, the bytes that hold a Fit or a Sums.
#include "optimize/fit.h"

static_assert(sizeof(Fit) <= kRoom && sizeof(Sums) <= kRoom);

template <class T>
GS_FUNCTION T& in_room(void* memory, Index at) {
  return *(T*)((char*)memory + at * kRoom);
}

GS_KERNEL(128)
void begin_in_parts(Block block, Batch batch, void* fits) {
  block.for_each(batch.items, [&](Index item) { in_room<Fit>(fits, item).begin(batch, item); });
}

GS_KERNEL(128)
void sum_parts(Block block, Batch batch, Samples samples, void* fits, void* sums, Index parts,
               int crew_size) {
  Crew::share(block, batch.items * parts, crew_size, [&](const Crew& crew, Index task) {
    const Index item = task / parts, part = task % parts,
                length = 32 * ceil_divide(samples.count, 32 * parts);
    const Fit& fit = in_room<Fit>(fits, item);
    if (fit.is_done) return;
    Sums fresh;
    fresh.add(crew, fit.rows(batch, samples, item), part * length,
              least(part * length + length, samples.count));
    if (crew.is_leader()) in_room<Sums>(sums, task) = fresh;
  });
}

// Sets `is_running` if any fit goes on.
GS_KERNEL(32)
void step_in_parts(Block block, Batch batch, Samples samples, void* fits, void* sums, Index parts,
                   int crew_size, int* is_running) {
  Crew::share(block, batch.items, crew_size, [&](const Crew& crew, Index item) {
    Fit& fit = in_room<Fit>(fits, item);
    if (fit.is_done) return;
    Sums fresh;
    fresh.clear();
    for (Index part = crew.member; part < parts; part += crew.size)
      fresh.merge(in_room<Sums>(sums, item * parts + part));
    fresh.join(crew);
    crew.sync();
    if (!crew.is_leader()) return;
    fit.is_done = !fit.advance(batch, item, fresh);
    fit.is_done ? fit.store(batch, samples, item) : void(*is_running = true);
  });
}
