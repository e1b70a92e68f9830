// The damped normal equations of a block-sparse Jacobian J, with its columns scaled by S and the eliminated
// nodes taken out: (S J^T P J S + damping) y = -S J^T P r on the kept nodes, where P = I - Je V^-1 Je^T and
// V is the damped Je^T Je. An unknown whose scale is zero is held, and has the equation y = 0.
//
// Parameters: kTile and kEliminated, the widths of the nodes; kHasEliminated; kRows, the size of all
// residual blocks, or 0 if they differ.
#include "linear/jacobian.h"
#include "linear/segments.h"
#include "linear/small.h"

// A tile is kTile x kTile, by columns. One thread takes a strip of its columns or rows.
constexpr int kStrip = kHasWarps ? 1 : kTile, kStrips = kTile / kStrip, kTileSize = kTile * kTile;

using EliminatedRoot = Root<double, kEliminated>;

GS_RECORD Normal {
  Jacobian jacobian;
  const double* damping;
  double* gradient;  // this and `scales` cover the kept nodes and then the eliminated ones
  double* scales;
  double* largest;  // squared norm that each column has had; zero at first
  double* right_side;
  EliminatedRoot* roots;  // of V; the undamped V itself between gather_eliminated and factor_eliminated
  double* pulls;          // V^-1 Je^T times some rows
};

GS_FUNCTION int rows_of(const Use& use) { return kRows ? kRows : use.size; }

GS_FUNCTION const double* kept_row(const Jacobian& j, const Use& use, int row) {
  return j.kept + Index(use.jacobian_row + row) * kTile;
}

GS_FUNCTION const double* eliminated_row(const Jacobian& j, const Use& use, int row) {
  return j.eliminated + Index(use.row + row) * kEliminated;
}

GS_FUNCTION bool has_partner(const Jacobian& j, const Use& use) {
  return kHasEliminated && use.partner < j.eliminated_nodes;
}

GS_FUNCTION double damping_at(const Normal& normal, Index unknown) {
  return normal.scales[unknown] > 0 ? *normal.damping : 1;
}
