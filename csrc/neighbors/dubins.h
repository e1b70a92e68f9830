// The shortest forward paths with a least turning radius: Dubins, "On curves of minimal length with a
// constraint on average curvature" (1957). Lengths are in radii. Parameter: Real.
//
// The length jumps by up to a turn where the goal crosses a turning circle, or an arc shrinks past zero.
// Rounding must not decide that, so a path may end beside its goal by as much as rounding can have moved it.
#include "neighbors/angles.h"

constexpr int kLeft = 1, kRight = -1;

// LSL, LSR, RSL and RSR; LRL and RLR with a middle arc of more than half a turn; and those two with less.
// The last two are never the shortest.
constexpr int kWords = 8, kContenders = 6;

// Which way a word turns in each of its three parts.
GS_FUNCTION int turn_of(int word, int part) {
  const int first = (word < 4 ? word < 2 : word % 2 == 0) ? kLeft : kRight;
  if (word >= 4) return part == 1 ? -first : first;
  return part == 0 ? first : part == 1 ? 0 : word % 2 == 0 ? kLeft : kRight;
}

struct Pose {
  Real x, y, heading, cosine, sine;
  Real slack;  // how far rounding can have moved its turning circles

  GS_FUNCTION static Pose load(const Real* columns) {
    return {columns[0], columns[1], columns[2], columns[3], columns[4], columns[5]};
  }
};

struct Segments {
  Real first, middle, last;  // the middle is infinite if there is no such path

  GS_FUNCTION Real length() const { return first + middle + last; }
};

struct Shortest {
  Real length;
  int word;
};

// From the centre of a turning circle of the start to that of one of the goal's.
struct CentreLine {
  Real x, y, length;
  Real tolerance;  // how far rounding can have moved its end
};

// An angle that is short of a whole turn by its own rounding is zero.
GS_FUNCTION Real arc(Real angle) { return within_a_turn(angle, 2 * kEpsilon); }

// Whether an arc is so nearly a whole turn that swinging the centre line by the rest is within its tolerance.
GS_FUNCTION bool is_spurious(Real angle, const CentreLine& line) {
  return least(kTurn - angle, Real(1)) * line.length <= line.tolerance;
}

// Two arcs to the same side that add up to `total`, whole turns aside.
GS_FUNCTION Segments between_arcs(Real middle, Real first_angle, Real total, const CentreLine& line) {
  const Real first = is_spurious(arc(first_angle), line) ? 0 : arc(first_angle);
  const Real last = arc(total - first), whole = arc(total);
  const bool drops_last = is_spurious(last, line);
  return {drops_last ? whole : first, middle, drops_last ? 0 : last};
}

// Near the limits of a word, its arcs vary as the square root of the circles' distance, and so does their
// rounding. These two give what an arc lacks of a whole turn, if making that up moves the goal no further
// than `tolerance`; else 0. The first shortens the straight for it, and the second widens the middle arc.
GS_FUNCTION Real lack_beside_straight(Real angle, Real straight, Real tolerance) {
  const Real lack = kTurn - angle;
  return (lack * straight <= tolerance) & (2 * lack <= straight + tolerance) ? lack : 0;
}

GS_FUNCTION Real lack_beside_arc(Real angle, Real height, Real tolerance) {
  const Real lack = kTurn - angle;
  return lack * (height + 2 * lack) <= tolerance ? lack : 0;
}

// In these two, `bearing` and `turn` are angles from the start's heading, towards the side of the first arc:
// that of the centre line, and that of the goal's heading.

// LRL or RLR. The middle arc is half a turn and two swings, whose sign is that of `outwards`.
GS_FUNCTION Segments three_arcs(const CentreLine& line, Real bearing, Real turn, int outwards) {
  const Real shortfall = 4 - line.length;
  const bool is_in_a_row = shortfall <= line.tolerance;
  const Real height = sqrt(is_in_a_row ? 0 : shortfall * (4 + line.length));
  const Real tolerance = line.tolerance + (is_in_a_row ? shortfall : 0);
  Real swing = outwards * direction_of(line.length, height);
  swing += greatest(lack_beside_arc(arc(bearing + kPi / 2 + swing), height, tolerance),
                    lack_beside_arc(arc(turn - bearing + kPi / 2 + swing), height, tolerance));
  const Real middle = kPi + 2 * swing;
  return between_arcs(tolerance >= 0 ? middle : infinity<Real>(), bearing + kPi / 2 + swing, turn + middle,
                      line);
}

// LSR or RSL, whose straight crosses the centre line.
GS_FUNCTION Segments crossing(const CentreLine& line, Real bearing, Real turn) {
  const Real clearance = line.length - 2;
  const Real straight = sqrt(clearance > line.tolerance ? clearance * (line.length + 2) : 0);
  const Real first = arc(bearing + direction_of(straight, 2));
  const Real first_lack = lack_beside_straight(first, straight, line.tolerance);
  const Real last_lack = lack_beside_straight(arc(first - turn), straight, line.tolerance);
  const Real middle = greatest(straight - 2 * greatest(first_lack, last_lack), Real(0));
  const bool drops_last = last_lack > first_lack;
  const Real kept_first = first_lack > 0 ? 0 : first, whole = arc(turn), last = arc(kept_first - turn);
  return {drops_last ? whole : kept_first, clearance >= -line.tolerance ? middle : infinity<Real>(),
          drops_last ? 0 : last};
}

struct Journey {
  Pose start, goal;
  Real curvature;  // a negative one puts the goal on the far side of the start

  GS_FUNCTION CentreLine centre_line(int first, int last) const {
    const Real x = multiply_add(goal.x - start.x, curvature, first * start.sine - last * goal.sine);
    const Real y = multiply_add(goal.y - start.y, curvature, last * goal.cosine - first * start.cosine);
    const Real length = sqrt(multiply_add(x, x, y * y));
    return {x, y, length, multiply_add(length, 8 * kEpsilon, start.slack + goal.slack)};
  }

  GS_FUNCTION Real bearing(const CentreLine& line, int side) const {
    return side * (direction_of(line.x, line.y) - start.heading);
  }

  GS_FUNCTION Real turn(int side) const { return side * (goal.heading - start.heading); }

  GS_FUNCTION Segments segments(int word) const {
    const int side = turn_of(word, 0), last_side = turn_of(word, 2);
    const CentreLine line = centre_line(side, last_side);
    if (side != last_side) return crossing(line, bearing(line, side), turn(side));
    if (word < 4) return between_arcs(line.length, bearing(line, side), turn(side), line);
    return three_arcs(line, bearing(line, side), turn(side), word < kContenders ? 1 : -1);
  }

  // Of equally short words, the first.
  GS_FUNCTION Shortest shortest() const {
    Shortest best{infinity<Real>(), 0};
    GS_UNROLL for (int word = 0; word < kContenders; ++word) {
      const Real length = segments(word).length();
      best.word = length < best.length ? word : best.word;
      best.length = least(length, best.length);
    }
    return best;
  }
};
