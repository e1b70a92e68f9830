// A cloud as registration uses it: thinned, centred, in curve order, with a tree and normals.
// Parameters: Real; kDimension, which is 3.
#include "kernels/geometry.h"
#include "neighbors/grid.h"
#include "neighbors/tree.h"

using Vector = Vector3<Real>;

struct alignas(16) Surfel {
  Vector point;  // relative to the survey's centre, which is subtracted in FP64
  Real weight;
  Vector normal;  // of unit length, and of either sign
  Real flatness;  // 1 where the normal is well defined; near 0 on edges, lines and clutter
};
static_assert(sizeof(Surfel) == 8 * sizeof(Real), "gpusolve/registration/surface.py allocates these");

GS_RECORD Surface {
  Tree tree;
  Surfel* surfels;
  const Survey* survey;
  double* voxel_size;  // 0 if every distinct point is kept
};

// The voxel size that the data suggest. It keeps about 64 sqrt(n) of n points: more of a larger scan,
// which holds more detail, but a falling share, since averaging is the better use of its density.
GS_FUNCTION double natural_voxel_size(const Survey& survey) {
  return sqrt(survey.area / (64 * sqrt(greatest(survey.distinct_count, 1.0))));
}

// The typical distance between neighbouring surfels.
GS_FUNCTION double pitch_of(const Surface& surface) {
  return greatest(*surface.voxel_size,
                  sqrt(surface.survey->area / greatest<Index>(surface.tree.top->count, 1)));
}

GS_RECORD SurfaceSummary {
  Survey survey;
  Index count;
  double voxel_size;
  double natural_voxel_size;
  double pitch;
};

GS_FUNCTION SurfaceSummary summary_of(const Surface& surface) {
  const Survey& survey = *surface.survey;
  return {survey, surface.tree.top->count, *surface.voxel_size, natural_voxel_size(survey),
          pitch_of(surface)};
}
