// The evidence of one solve, added up. Parameters: as in evidence.h.
#include "registration/covariance.h"
#include "registration/evidence.h"

// As a share of the squared motion. Normals lean alike along the rims of two shapes that can slide, and
// resist by less than this.
constexpr double kLeastResistance = 1e-3;

// It is GS_SHARED. Its forms are functions of a row and a column of the twist.
struct Findings {
  double totals[kEvidenceSums];
  Square corrected;

  GS_FUNCTION double tally(int which) const { return totals[3 * kTriangle + which]; }
  GS_FUNCTION double weight() const { return tally(kMoments); }

  GS_FUNCTION double summed(int triangle, int i, int j) const {
    return packed_entry<kMostFreedom>(totals + triangle, i, j);
  }

  // Clouds that consist of the same points hold every motion that moves them, with or without a surface.
  GS_FUNCTION bool are_landmarks() const {
    return !Factor::kUsesNormals && tally(kCoincidentCount) > tally(kNearbyCount) / 2;
  }

  // The sum of the squared distances by which a twist moves the nearby matches.
  GS_FUNCTION double displacement(int i, int j) const {
    const int row = least(i, j), column = greatest(i, j);
    const Triple first{tally(kMoments + 1), tally(kMoments + 2), tally(kMoments + 3)};
    const auto second = [&](int a, int b) { return tally(kMoments + 4 + packed_place<3>(a, b)); };
    if (column < 3) return (row == column) * weight();
    if (row < 3) return dot(along_axis(row), column == 6 ? first : cross(along_axis(column - 3), first));
    return (row == column) * (second(0, 0) + second(1, 1) + second(2, 2)) -
           (column < 6 ? second(row - 3, column - 3) : 0);
  }

  GS_FUNCTION double support(int i, int j) const {
    return are_landmarks() ? displacement(i, j) : summed(kSupport, i, j);
  }

  GS_FUNCTION double resistance(int i, int j) const {
    const double rounding = (i == j && i >= 3) * 4 * Limits<Real>::epsilon * displacement(6, 6),
                 moved = displacement(i, j);
    return (are_landmarks() ? moved : summed(kResistance, i, j)) + kLeastResistance * moved + rounding;
  }

  // From 0 for normals that have nothing to do with each other, as in clouds that fill a volume, to 1.
  GS_FUNCTION double alignment(bool is_planar) const {
    const double by_chance = is_planar ? 1.0 / 2 : 1.0 / 3;
    return are_landmarks() ? 1 : (tally(kAlignment) / weight() - by_chance) / (1 - by_chance);
  }

  // Points that slide on a surface find new partners. So they resist only across it, which the solver's
  // curvature does not know if it measures whole offsets.
  GS_FUNCTION const double* true_hessian(Block block, const Motion& motion, const Freedom& freedom,
                                         const Fit& fit, const double* hessian) {
    if (Factor::kUsesNormals || are_landmarks()) return hessian;
    GS_SHARED PriorTerm prior;
    prior.fill(block, motion);
    const auto across = [&](int i, int j) {
      return tally(kSlope) / weight() * resistance(i, j) + fit.prior_weight * prior.curvature(i, j);
    };
    corrected.fill(block, [&](int i, int j) { return freedom.restricted(across, i, j); });
    return corrected.at[0];
  }

  // The measured scatter has few degrees of freedom in a small cloud, so it is mixed with the one that
  // independent residuals would give, and widened. A robust loss is flatter than its weights suggest.
  GS_FUNCTION void estimate_covariance(Block block, const Motion& motion, const Freedom& freedom,
                                       const Fit& fit, const double* hessian, double clusters, double grain,
                                       double* covariance) {
    const double measured_share = clusters / (clusters + 2 * kFreedom);
    const double softening = tally(kSlope) / greatest(tally(kCurvature), tally(kSlope) / 4);
    const double gain = square(softening) * (1 + 3 * kFreedom / (clusters + kFreedom));
    const auto scatter = [&](int i, int j) {
      return gain * measured_share * summed(kScatter, i, j) * square(grain);
    };
    store_covariance(block, motion, freedom, true_hessian(block, motion, freedom, fit, hessian), fit, scatter,
                     gain * (1 - measured_share) * fit.prior_weight, covariance);
  }
};
