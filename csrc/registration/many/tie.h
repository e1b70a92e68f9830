// What is known of one pair of scans. In the graph, a scan's frame has its own axes and lies at its centroid,
// so that a twist is about the frame's origin.
#include "linear/small.h"
#include "registration/chart.h"
#include "registration/surface.h"

// An edge of a pose graph from the target to the source, as gpusolve/models/graph.py reads it.
GS_RECORD GraphEdge {
  double measurement[7];
  double information[36];
};

GS_RECORD Tie {
  Index target;
  Index source;
  Index stop;        // the verdict
  Index is_trusted;  // by the verdict, so that it may place a scan
  Index is_guided;   // the pair was not picked by its looks alone, nor its pose by a search
  Index standing;    // after the check of the cycles; see gpusolve/registration/many/graph.py
  double overlap;
  double noise;
  double facets;  // these two are as in Evidence
  double detail;
  GivenPose found;
  double surplus[36];  // these two are as in Firmness
  double resistance[36];
  Index weak_count;  // of motions; it and the rest follow from the above
  double firm[36];   // takes a twist to its part that the surfaces hold
  double grain;
  GraphEdge edge;
};

// A match resists every motion a little, and noise tilts the weak ones. So they get this share of what points
// that were pinned would give: enough to keep a scan from wandering, and too little to bend a loop.
constexpr double kFaintness = 4e-5;

// From the source's centred frame to the target's.
GS_FUNCTION Chart chart_between(const Surface& source, const Surface& target) {
  Chart chart{};
  Triple::load(source.survey->centre).store(chart.source_centre);
  Triple::load(target.survey->centre).store(chart.target_centre);
  (Triple::load(source.traits->centroid) - Triple::load(source.survey->centre)).store(chart.centroid);
  return chart;
}

GS_FUNCTION Triple centroid_within(const Surface& surface) {
  return Triple::load(surface.traits->centroid) - Triple::load(surface.survey->centre);
}

GS_FUNCTION bool is_out_of_plane(const Surface& surface, int motion) {
  return surface.traits->is_planar && kOutOfPlane >> motion & 1;
}

// About the squared distance by which a unit of this motion moves a scan's points.
GS_FUNCTION double squared_lever(const Surface& surface, int motion) {
  return motion < 3 ? 1 : square(surface.survey->spread) / 2;
}

// The edge whose cost is that of a quadratic in the twist from `placed`, less what that says of weak motions.
// `weight` is the sum of the matches' weights.
template <class Curvature>
GS_FUNCTION GraphEdge edge_of(const Surface& source, const Surface& target, const Placement& placed,
                              const double* firm, Curvature curvature, const double* gradient,
                              double weight) {
  double half[6][6] = {}, held[6][6] = {}, step[6][1] = {};
  for (int i = 0; i < 6; ++i)
    for (int j = 0; j < 6; ++j) {
      for (int k = 0; k < 6; ++k) half[i][j] += curvature(i, k) * firm[6 * k + j];
      step[i][0] -= firm[6 * j + i] * gradient[j];
    }
  for (int i = 0; i < 6; ++i) {
    for (int j = 0; j < 6; ++j)
      for (int k = 0; k < 6; ++k) held[i][j] += firm[6 * k + i] * half[k][j];
    held[i][i] += weight * (is_out_of_plane(source, i) ? 1 : kFaintness) * squared_lever(source, i);
  }
  Root<double, 6>::of([&](int i, int j) { return held[i][j]; }).solve(step);

  GraphEdge edge;
  const auto rotation = quaternion_of(Triple::load(step[3])) * Quaternion<double>::load(placed.rotation);
  (Triple::load(placed.pivot) - centroid_within(target) + Triple::load(step[0])).store(edge.measurement);
  rotation.store(edge.measurement + 3);
  // g2o's error is in the source's axes, and has half of the turn.
  const auto turned = RigidTransform<double>::from(rotation, Triple{});
  const auto twist_of = [&](int error) { return turned.rotate(along_axis(error % 3)) * (1 + error / 3); };
  for (int i = 0; i < 6; ++i)
    for (int j = 0; j <= i; ++j) {
      const auto row = [&](int k) { return dot(Triple::load(&held[i / 3 * 3 + k][j / 3 * 3]), twist_of(j)); };
      edge.information[6 * i + j] = edge.information[6 * j + i] = dot(twist_of(i), {row(0), row(1), row(2)});
    }
  return edge;
}
