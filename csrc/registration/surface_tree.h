// Builds each surface's tree, in the memory that thinning is done with.
// Parameters: Real; kDimension, which is 3.
#include "neighbors/build.h"
#include "neighbors/spans.h"
#include "registration/surface_job.h"

// The last blocks mostly have nothing else to do.
GS_FUNCTION Block reversed(Block block) { return block.index = block.count - 1 - block.index, block; }

GS_KERNEL(256)
void find_surface_splits(Block block, const SurfaceJob* jobs) {
  const SurfaceJob job = jobs[block.item];
  box_short_spans(reversed(block), job.surface.tree);
  find_splits(block, job.surface.tree, 0, voxel_keys(job), job.space.is_first, job.space.starts);
}

GS_KERNEL(128)
void join_surface_leaves(Block block, const SurfaceJob* jobs) {
  const SurfaceJob job = jobs[block.item];
  box_long_spans(reversed(block), job.surface.tree);
  join_leaves(block, job.surface.tree, 0, job.space.is_first, job.space.starts);
}
