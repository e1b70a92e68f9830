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

// A scanner's code for "no return" lies far from the scan. Past this many survey radii from the survey's
// centre, a point is taken for such a stray.
constexpr double kStrayDistanceInRadii = 10;

GS_RECORD SurfaceTraits {
  double centroid[3];  // the plain mean of the usable rows but for strays, in the caller's coordinates
  Index is_planar;     // a 2D scan: z is 0, and normals lie in the plane
};

// The share of a cloud that lies in a plane with one of its points.
struct Crowd {
  float certain;   // by the normals as they are
  float possible;  // allowing for their noise, which would otherwise pass a rough wall off as detail
};

GS_RECORD Surface {
  Tree tree;
  Surfel* surfels;
  const Survey* survey;
  double* voxel_size;  // 0 if every distinct point is kept
  SurfaceTraits* traits;
  int* surfel_of_row;  // for each of the caller's rows; -1 if it was dropped
  Crowd* crowds;       // for each witness; see witnesses.h
};

// The voxel size that the data suggest. It keeps about 64 sqrt(n) of n points: more of a larger scan,
// which holds more detail, but a falling share, since averaging is the better use of its density.
//
// Along a curve, as many would be far closer than any scanner's noise. A planar scan keeps about 512, as in
// one sweep of a laser, and a large map some more. A normal's neighbours then reach as far along a wall
// as they do in a 3D scan of the same room.
GS_FUNCTION double natural_voxel_size(const Survey& survey, bool is_planar) {
  const double root = sqrt(greatest(survey.distinct_count, 1.0));
  return is_planar ? survey.length / (512 + root / 4) : sqrt(survey.area / (64 * root));
}

// The typical distance between neighbouring surfels.
GS_FUNCTION double pitch_of(const Surface& surface) {
  const Survey& survey = *surface.survey;
  const int count = greatest(surface.tree.top->count, 1);
  return greatest(*surface.voxel_size,
                  surface.traits->is_planar ? survey.length / count : sqrt(survey.area / count));
}

GS_RECORD SurfaceSummary {
  Survey survey;
  Index count;
  double voxel_size;
  double natural_voxel_size;
  double pitch;
  double centroid[3];
  Index is_planar;
};

GS_FUNCTION SurfaceSummary summary_of(const Surface& surface) {
  const Survey& survey = *surface.survey;
  const SurfaceTraits& traits = *surface.traits;
  return {survey,
          surface.tree.top->count,
          *surface.voxel_size,
          natural_voxel_size(survey, traits.is_planar),
          pitch_of(surface),
          {traits.centroid[0], traits.centroid[1], traits.centroid[2]},
          traits.is_planar};
}
