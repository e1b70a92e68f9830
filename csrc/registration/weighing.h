// How many facets speak for each of several poses of one pair, and how many against it.
// Parameters: Real; kDimension, which is 3.
#include "neighbors/span_walk.h"
#include "registration/contact.h"
#include "registration/turns.h"
#include "registration/vectors.h"
#include "registration/witnesses.h"

GS_RECORD Contender {
  double pose[16];  // in the caller's coordinates
  double scale;
  double noise;
};

GS_RECORD Facets {
  double matched;
  double contradicted;
  double covered;  // the plain share of witnesses that lie flush
};

struct NearestOne {
  Real squared_nearest;
  int nearest = -1;

  GS_FUNCTION Real bound() const { return squared_nearest; }
  GS_FUNCTION bool skips(Real, int) const { return false; }
  GS_FUNCTION bool has(int) const { return false; }
  GS_FUNCTION void offer(Real squared, int position) {
    if (squared < squared_nearest) squared_nearest = squared, nearest = position;
  }
};

constexpr int kWeighingParts = 8;

// A witness is contradicted if it hovers over the other cloud's surface. Beside that surface, it may merely
// be out of view. Each pose is two items, one for each cloud's witnesses, with kWeighingParts sums each.
GS_KERNEL(128)
void weigh(Block block, Surface source, Surface target, const Contender* candidates, Facets* facets) {
  constexpr Real kFarthest = 3, kLeastHover = Real(0.5), kHoverPerNoise = 5;  // in grains
  constexpr Real kLeastCosine = Real(0.6);
  const Contender& candidate = candidates[block.item / 2];
  const bool is_reversed = block.item % 2;
  const Surface &own = is_reversed ? target : source, &other = is_reversed ? source : target;

  // Into the other cloud's centred frame and unit.
  const auto forward = RigidTransform<double>::load_rows(candidate.pose);
  const Triple shift = forward(Triple::load(source.survey->centre)) - Triple::load(target.survey->centre);
  const double scale = is_reversed ? 1 / candidate.scale : candidate.scale;
  RigidTransform<Real> pose{{},
                            rounded<Real>(is_reversed ? forward.rotate_back(shift) * -square(scale) : shift)};
  GS_UNROLL for (int row = 0; row < 3; ++row)
    pose.rows[row] = rounded<Real>((is_reversed ? forward.rotate(along_axis(row)) : forward.rows[row]) *
                                   (1 / candidate.scale));
  const double common_grain = grain_of(source, target, candidate.scale);
  const Real grain = Real(common_grain * (is_reversed ? scale : 1));
  const Real hover =
      grain * clamp(kHoverPerNoise * Real(candidate.noise / common_grain), kLeastHover, Real(1));
  const Real beside = Real(greatest(pitch_of(own) * scale, pitch_of(other)));

  const Searcher search(other.tree);
  const Witnesses witnesses(own.tree.top->count);
  constexpr int kPartSize = kMostWitnesses / kWeighingParts;
  for (Index part : block.tiles(kWeighingParts)) {
    Real sums[3] = {};
    for (Index i : block.threads(part * kPartSize, least<Index>((part + 1) * kPartSize, witnesses.count))) {
      const Surfel witness = fetch(own.surfels[witnesses.surfel(int(i))]);
      const Vector moved = pose(witness.point * Real(scale));
      NearestOne found{square(kFarthest * grain)};
      search_alone(search, Euclidean{{moved.x, moved.y, moved.z}}, found);
      if (found.nearest < 0) continue;
      const Surfel partner = fetch(other.surfels[found.nearest]);
      const Contact contact(moved - partner.point, pose.rotate(witness.normal), partner.normal, grain);
      const Real worth = worth_of(witness, own.crowds[i].certain, witnesses.count);
      const Real height = fabs(dot(moved - partner.point, partner.normal));
      if (contact.cosine > kLeastCosine && contact.closeness > 0)
        sums[0] += worth * contact.closeness, sums[2] += Real(1) / witnesses.count;
      if (height > hover && found.squared_nearest - square(height) < square(beside))
        sums[1] += worth * quick_sqrt(quick_sqrt(witness.flatness));
    }
    block.store_sums(sums, &facets[block.item * kWeighingParts + part].matched);
  }
}
