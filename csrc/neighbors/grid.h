// What is known of a point set before it is sorted, and the grid on which it is sorted.
// Parameters: kDimension, kKeyWords.
#include "neighbors/keys.h"
#include "neighbors/rows.h"

constexpr int kMostDimensions = 8, kSamples = 512;

GS_RECORD PointSource {
  Rows points;
  const unsigned char* usable;  // if not null, rows whose entry is 0 are left out
};

// All but the count and the bounds come from quantiles of a sample in which repeated points count
// once. So neither stray points nor a pile of invalid returns moves them.
GS_RECORD Survey {
  Index count;  // rows that are finite and usable
  double low[8];
  double high[8];
  double centre[8];
  double spread;          // about the root-mean-square distance from the centre
  double radius;          // of a ball about the centre that holds all but strays
  double area;            // of the surface that the points would cover at their median density
  double length;          // likewise, of the curve
  double distinct_count;  // an estimate of the rows that are not repeats
  double cell;            // the grid's pitch
  Index tilted_axes;      // of the grid, counted from the first
  Index ranked_samples;   // if not 0, no one pitch suits the set, and keys come from ranks among this many
  Index key_bits;         // the bits of the sort keys that can be set
  Index wraps;            // whether distant cells can share a key
};

// Bits for each axis, in a word of a key and in all of it.
constexpr int kWordLevels = kDimension < 3 ? 31 : 63 / kDimension, kLevels = kKeyWords * kWordLevels;

// Cells are counted from the centre, so the grid moves and scales with the data.
struct Grid {
  double centre[kDimension], cells_per_unit;
  int tilted_axes;

  GS_FUNCTION explicit Grid(const Survey& survey)
      : cells_per_unit(1 / survey.cell), tilted_axes(int(survey.tilted_axes)) {
    for (int axis = 0; axis < kDimension; ++axis) centre[axis] = survey.centre[axis];
  }

  GS_FUNCTION static constexpr int after(int axis) { return (axis + 1) % kDimension; }
  GS_FUNCTION static constexpr int before(int axis) { return (axis + kDimension - 1) % kDimension; }

  // Given a point's coordinates on this axis, the one after and the one before. It grows with the first two.
  GS_FUNCTION Index cell(double x, double x_after, double x_before, int axis) const {
    // The centre lies near the middle of its cell, but off any simple fraction of it: the points of a
    // lattice would otherwise fall on cell borders, where rounding decides.
    constexpr double kOffset = 0.4817, kTilt = 0.0917, kFarthest = 0x1p60;
    double along = x - centre[axis];
    if (axis < tilted_axes)
      along += kTilt * (x_after - centre[after(axis)]) - kTilt * (x_before - centre[before(axis)]);
    return Index(floor(clamp(along * cells_per_unit + kOffset, -kFarthest, kFarthest)));
  }

  GS_FUNCTION Index cell(const double (&point)[kDimension], int axis) const {
    return cell(point[axis], point[after(axis)], point[before(axis)], axis);
  }
};
