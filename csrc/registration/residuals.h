// Each of the source's rows against the match of its voxel. Parameters: as in evidence.h.
#include "registration/evidence.h"
#include "registration/vectors.h"

GS_FUNCTION float unmatched(const IcpInput& in, Index row) {
  return in.source.surfel_of_row[row] < 0 ? residual_of_dropped_row()
                                          : signed_residual(infinity<float>(), false);
}

GS_FUNCTION void store_residuals(Block block, const IcpInput& in, const Frame& frame, const Aim& aim,
                                 const Gauge& gauge) {
  const HeldLinks held(in, aim);
  const Triple centre = Triple::load(frame.chart.source_centre);
  const auto residual = [&](Index row) {
    const int surfel = in.source.surfel_of_row[row];
    const int position = surfel < 0 ? -1 : held.of(surfel).nearest();
    if (position < 0) return unmatched(in, row);
    Match match = match_of(fetch(in.source.surfels[surfel]), fetch(in.target.surfels[position]));
    const bool is_inlier = gauge.is_inlier(gauge.contact_of(match));
    const Vector offset = aim.held.pose(rounded<Real>(row_vector(in.rows, row) - centre)) - match.target;
    const Real distance =
        Factor::kUsesNormals ? dot(offset, match.target_normal) : quick_sqrt(dot(offset, offset));
    return signed_residual(float(distance), is_inlier);
  };
  block.for_each(in.rows.count, [&](Index row) { in.residuals[row] = residual(row); });
}
