// A few points that stand for each scan. Parameters: Real; kDimension, which is 3.
#include "neighbors/sampling.h"
#include "registration/many/tie.h"

constexpr int kMarkers = 64;

// Spread evenly, and relative to the scan's centroid. A scan with fewer surfels repeats them.
GS_KERNEL(64)
void pick_markers(Block block, const Surface* scans, Index count, double* markers) {
  block.for_each(count * kMarkers, [&](Index i) {
    const Surface& scan = scans[i / kMarkers];
    const int surfels = scan.tree.top->count;
    const Vector point = scan.surfels[sample_position(i % kMarkers, kMarkers, surfels) % surfels].point;
    (Triple{point.x, point.y, point.z} - centroid_within(scan)).store(markers + 3 * i);
  });
}
