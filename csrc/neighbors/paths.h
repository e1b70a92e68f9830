// Dubins paths between pairs of encoded poses. Parameters: Real, kDimension; Metric, which is Dubins.
#include "neighbors/metrics.h"

GS_RECORD Journeys {
  const Point* starts;
  const Point* goals;
  Index count;
  MetricSettings settings;
};

GS_FUNCTION Journey journey_of(const Journeys& journeys, Index i) {
  return metric_at(fetch(journeys.starts[i]), journeys.settings).journey(fetch(journeys.goals[i]).x);
}

// Follows a path in FP64, so that far from the origin only the poses that are stored get rounded.
struct Car {
  double x, y, heading, radius;

  GS_FUNCTION static Car at_start(const Journeys& journeys, Index i) {
    const Pose start = Pose::load(journeys.starts[i].x);
    return {start.x, start.y, start.heading, journeys.settings.scale};
  }

  GS_FUNCTION void drive(int turn, double length) {
    const double half_angle = turn * length / (2 * radius);
    const double chord = turn ? 2 * radius * turn * sin(half_angle) : length;
    x += chord * cos(heading + half_angle), y += chord * sin(heading + half_angle);
    heading += 2 * half_angle;
  }

  // The point that lies a radius to one side, or the car's own place for side 0.
  GS_FUNCTION void store_beside(int side, Real* to) const {
    to[0] = Real(x - side * radius * sin(heading)), to[1] = Real(y + side * radius * cos(heading));
  }
};

GS_FUNCTION Real straight_line(const Journeys& journeys, Index i) {
  return sqrt(squared_separation<2>(journeys.goals[i].x, journeys.starts[i].x));
}

// The middle makes up what rounding has left a path short of the straight line, as its length does.
GS_FUNCTION void store_segments(Segments segments, Real radius, Real straight, Real* to) {
  const Real shortfall = greatest(multiply_add(-radius, segments.length(), straight), Real(0));
  to[0] = radius * segments.first, to[2] = radius * segments.last;
  to[1] = multiply_add(radius, segments.middle, shortfall);
}

GS_KERNEL(128)
void shortest_paths(Block block, Journeys journeys, Real* lengths, Index* words, Real* segments) {
  const Real radius = Real(journeys.settings.scale);
  block.for_each(journeys.count, [&](Index i) {
    const Journey journey = journey_of(journeys, i);
    const Shortest best = journey.shortest();
    const Real straight = straight_line(journeys, i);
    lengths[i] = greatest(radius * best.length, straight), words[i] = best.word;
    store_segments(journey.segments(best.word), radius, straight, segments + 3 * i);
  });
}

// For each journey and word: a length, three segments, three centres and two tangent points. Where there is
// no such path, the length is infinite and the rest is NaN, as is the centre of a straight.
GS_KERNEL(128)
void list_candidates(Block block, Journeys journeys, Real* lengths, Real* segments, Real* centres,
                     Real* tangents) {
  const Real radius = Real(journeys.settings.scale), missing = infinity<Real>() - infinity<Real>();
  block.for_each(journeys.count * kWords, [&](Index i) {
    const int word = int(i % kWords);
    const Segments found = journey_of(journeys, i / kWords).segments(word);
    const bool is_feasible = is_finite(found.middle);
    const Real straight = straight_line(journeys, i / kWords);
    lengths[i] = greatest(radius * found.length(), straight);
    store_segments(is_feasible ? found : Segments{missing, missing, missing}, radius, straight,
                   segments + 3 * i);
    Car car = Car::at_start(journeys, i / kWords);
    GS_UNROLL_NONE for (int part = 0; part < 3; ++part) {
      const int turn = turn_of(word, part);
      Real* centre = centres + 6 * i + 2 * part;
      car.store_beside(turn, centre);
      if (!turn || !is_feasible) centre[0] = centre[1] = missing;
      car.drive(turn, segments[3 * i + part]);
      if (part < 2) car.store_beside(0, tangents + 4 * i + 2 * part);
    }
  });
}

// `samples` poses for each journey, `step` apart, and at its end once they reach it.
GS_KERNEL(128)
void sample_paths(Block block, Journeys journeys, const Index* words, const Real* segments, double step,
                  Index samples, Real* poses) {
  block.for_each(journeys.count * samples, [&](Index i) {
    const Index path = i / samples, sample = i % samples;
    Car car = Car::at_start(journeys, path);
    double remaining = sample == samples - 1 ? infinity<double>() : sample * step;
    GS_UNROLL_NONE for (int part = 0; part < 3; ++part) {
      const double length = least<double>(remaining, segments[3 * path + part]);
      car.drive(turn_of(int(words[path]), part), length);
      remaining -= length;
    }
    poses[3 * i] = Real(car.x), poses[3 * i + 1] = Real(car.y), poses[3 * i + 2] = wrapped(car.heading);
  });
}
