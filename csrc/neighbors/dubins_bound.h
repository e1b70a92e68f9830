// A lower bound on the Dubins length from a pose to any pose in a box, in radii. Parameter: Real.
//
// The straight distance and the change of heading bound little when the set is dense against the radius:
// most near poses then take a whole loop to reach. So this bounds each word in turn, by the ranges that its
// arcs have over the box. As the box shrinks, the bound approaches the length.
#include "neighbors/dubins.h"

// Covers the rounding of angles, here and in the paths.
constexpr Real kAngleMargin = 64 * kEpsilon;

// The centre lines to all the poses of a box.
struct CentreLines {
  Real shortest, longest;
  Real bearing, spread;  // the middle one's angle from the start's heading, and how far others are from it
};

// The swing of a middle arc, between circles this far apart.
GS_FUNCTION Real swing_at(Real apart) {
  return direction_of(apart, quick_sqrt(greatest((4 - apart) * (4 + apart), Real(0))));
}

struct JourneysToBox {
  Journey middle;
  Real half_x, half_y;  // of the box in which the goal's circles are centred
  Real half_turn;       // of the range of its heading

  GS_FUNCTION JourneysToBox(const Pose& start, const Pose& low, const Pose& high, Real curvature) {
    // Measured from the start, since the middle of a small box far from the origin may not be a Real.
    const Real x = ((low.x - start.x) + (high.x - start.x)) / 2,
               y = ((low.y - start.y) + (high.y - start.y)) / 2;
    middle = {{0, 0, start.heading, start.cosine, start.sine, start.slack},
              {x, y, (low.heading + high.heading) / 2, (low.cosine + high.cosine) / 2,
               (low.sine + high.sine) / 2, high.slack},
              curvature};
    half_x = ((high.x - low.x) * fabs(curvature) + (high.sine - low.sine)) / 2;
    half_y = ((high.y - low.y) * fabs(curvature) + (high.cosine - low.cosine)) / 2;
    half_turn = (high.heading - low.heading) / 2 + kAngleMargin;
  }

  GS_FUNCTION CentreLines centre_lines(int first, int last) const {
    const CentreLine line = middle.centre_line(first, last);
    // A path ends less than three tolerances from its goal. The rest covers rounding.
    const Real margin = 3 * line.tolerance + kAngleMargin * (line.length + half_x + half_y);
    const Real x = fabs(line.x), y = fabs(line.y),
               per_length = quick_divide(Real(1), greatest(line.length, kEpsilon));
    const Real along = (x * half_x + y * half_y) * per_length + margin;
    const Real across = (x * half_y + y * half_x) * per_length + margin;
    const Real shortest = line.length - along;
    const Real spread = shortest > 0 ? least(quick_divide(across, shortest), kPi / 2) + kAngleMargin : kPi;
    return {greatest(shortest, Real(0)), quick_sqrt(square(x + half_x) + square(y + half_y)) + margin,
            middle.bearing(line, first), spread};
  }

  // The least sum of a first and a last arc to the same side, if each is longer than it would be beside a
  // straight by `extra`, less up to `leeway`. An arc is at least its angle less the whole turns of its
  // greatest angle. The bearing cancels in the sum, which is thus known but for whole turns, and is not
  // negative.
  GS_FUNCTION Real outer_arcs(const CentreLines& lines, int side, Real extra, Real leeway) const {
    const Real first = within_a_turn(lines.bearing + lines.spread + extra);
    const Real last = within_a_turn(middle.turn(side) + half_turn - lines.bearing + lines.spread + extra);
    const Real most = first + last - 2 * lines.spread;
    return greatest((most < 0 ? within_a_turn(most) : most) - 2 * (half_turn + leeway), Real(0));
  }

  GS_FUNCTION Real with_three_arcs(const CentreLines& lines, int side) const {
    if (lines.shortest > 4) return infinity<Real>();
    const Real most = swing_at(lines.shortest), fewest = swing_at(lines.longest);
    return kPi + 2 * fewest + outer_arcs(lines, side, kPi / 2 + most, most - fewest);
  }

  // The arcs are longest where the circles are closest, but their sum with the straight is least there.
  GS_FUNCTION Real with_crossing(int side) const {
    const CentreLines lines = centre_lines(side, -side);
    if (lines.longest < 2) return infinity<Real>();
    const Real straight = quick_sqrt(greatest((lines.shortest - 2) * (lines.shortest + 2), Real(0)));
    const Real first = lines.bearing + lines.spread + direction_of(straight, 2);
    const Real most = within_a_turn(first) + within_a_turn(first - middle.turn(side) + half_turn);
    return straight + greatest(most - 4 * lines.spread - 2 * half_turn, Real(0));
  }

  // Three arcs are longer than pi, so they need no closer look if less than that is `enough`.
  GS_FUNCTION Real least_length(Real enough) const {
    Real length = infinity<Real>();
    GS_UNROLL for (int side = kRight; side <= kLeft; side += 2) {
      const CentreLines lines = centre_lines(side, side);
      length = least(length, least(lines.shortest + outer_arcs(lines, side, 0, 0), with_crossing(side)));
      if (length > kPi) length = enough < 3 ? kPi : least(length, with_three_arcs(lines, side));
    }
    return greatest(length - 2 * kAngleMargin, Real(0));
  }
};
