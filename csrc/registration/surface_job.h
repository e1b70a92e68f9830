// What the preparation of one cloud reads and writes. A launch has one cloud for each item.
// Parameters: Real; kDimension, which is 3.
#include "neighbors/job.h"
#include "registration/surface.h"

struct WeightedPoint;
struct Total;

GS_RECORD ThinningSpace {
  unsigned char* usable;    // null if the cloud has neither normals nor weights
  WeightedPoint* points;    // in sorted order
  Vector* normals;          // likewise, if the cloud has them
  unsigned char* is_first;  // of its voxel
  int* counts;              // of the voxels that start in each chunk
  double* chunk_sums;       // of the points that are not strays, and then their number
  int* starts;              // of each voxel, and then the number of points
  Total* group_sums;
};

GS_RECORD SurfaceJob {
  OrderingJob ordering;  // first, so that the survey and the sort can take the job's address
  Rows normals;
  Rows weights;
  double voxel_size;  // negative: from the data
  Index is_planar;
  ThinningSpace space;
  Surface surface;
};

// The sort leaves the second half of the keys free.
GS_FUNCTION CurveKey* voxel_keys(const SurfaceJob& job) { return job.ordering.keys + job.ordering.capacity; }
