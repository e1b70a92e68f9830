// What the kernels that register one surface to another share.
#include "registration/sums.h"
#include "registration/surface.h"

GS_RECORD IcpInput {
  Surface source;
  Surface target;
  double start_rotation[9];
  double start_translation[3];
  double max_distance;  // 0: from the data
  Index loss;
  double loss_scale;
  double loss_tuning;
};

// All that the host reads, in one piece.
GS_RECORD IcpReport {
  Outcome outcome;
  SurfaceSummary source;
  SurfaceSummary target;
};

// What the search found for one source point.
struct alignas(8) Link {
  int target;       // its nearest target surfel; -1 if none is within the gate
  float clearance;  // no other is nearer than this
};

constexpr int kLeastMatches = 6;  // one for each degree of freedom
