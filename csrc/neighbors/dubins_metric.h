// The length of the shortest Dubins path, as a metric. Parameters: Real, kDimension.
#include "neighbors/dubins_bound.h"
#include "neighbors/euclidean.h"

// A pose must be known to this many binary places of a radius. With fewer, the slack that keeps rounding from
// adding a turn would drop turns that are needed.
constexpr int kLeastPlaces = 10;

// Columns: those of a Pose.
struct Dubins {
  Real query[6], radius, curvature;
  bool is_reversed;

  static constexpr int kWidth = 3;

  GS_FUNCTION static bool encode(const double* row, double epsilon, MetricSettings settings, Real* columns) {
    const Real heading = wrapped(row[2]);
    const double size = sqrt(multiply_add(row[0], row[0], row[1] * row[1])) / settings.scale + fabs(row[2]);
    columns[0] = Real(row[0]), columns[1] = Real(row[1]), columns[2] = heading;
    columns[3] = Real(cos(double(heading))), columns[4] = Real(sin(double(heading)));
    columns[5] = Real(epsilon * (size + 4));
    return epsilon * size * (1 << kLeastPlaces) <= 1;
  }

  GS_FUNCTION void configure(MetricSettings settings) {
    radius = Real(settings.scale), curvature = 1 / radius, is_reversed = settings.is_reversed;
  }

  GS_FUNCTION Journey journey(const Real* member) const {
    Real start[6], goal[6];
    GS_UNROLL for (int i = 0; i < 6; ++i) {
      const Real own = query[i], other = member[i];
      start[i] = is_reversed ? other : own, goal[i] = is_reversed ? own : other;
    }
    return {Pose::load(start), Pose::load(goal), curvature};
  }

  // Arcs round in proportion to the radius, which could leave a short path below the straight line.
  GS_FUNCTION Real squared_distance(const Real* member) const {
    return greatest(square(radius * journey(member).shortest().length), squared_separation<2>(member, query));
  }

  GS_FUNCTION Real squared_gap(const Real* low, const Real* high, Real enough) const {
    const Real straight = quick_sqrt(squared_separation<2>(low, high, query)) * curvature;
    const Real margin = 3 * (query[5] + high[5]) + kAngleMargin * (1 + straight);
    const Real plain = greatest(greatest(straight, heading_gap(query[2], low[2], high[2])) - margin, Real(0));
    if (square(radius * plain) > enough) return square(radius * plain);

    // Driven backwards and turned by half a turn, a path to the query is one from it.
    const JourneysToBox journeys(Pose::load(query), Pose::load(low), Pose::load(high),
                                 is_reversed ? -curvature : curvature);
    const Real gap = square(radius * greatest(plain, journeys.least_length(quick_sqrt(enough) * curvature)));

    // A bound with a margin could not pass over the copies of a repeated pose.
    bool is_one_pose = true;
    GS_UNROLL for (int i = 0; i < 6; ++i)
      is_one_pose &= low[i] == high[i];
    return is_one_pose && gap <= enough ? squared_distance(low) : gap;
  }
};
