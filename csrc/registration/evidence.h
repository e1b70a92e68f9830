// What the final matches say about a pose. Parameters: Real, Factor, kScaled; kDimension, which is 3.
//
// A nearby match resists a motion by the square of the motion's component along the normal. Where two
// scans truly coincide, the source's normal and the target's resist alike. Where surfaces merely cross, or
// the normals are noise on a shape that can slide, the product of the two components averages out. That
// product, summed over the matches that lie flush, is the support. Both are quadratic in the motion.
// Matches count by their flatness, since the normals along an edge lean alike in both scans.
#include "registration/contact.h"
#include "registration/matches.h"

// Three upper triangles, and then the tallies.
constexpr int kTriangle = 28, kSupport = 0, kResistance = kTriangle, kScatter = 2 * kTriangle;
enum {
  kNearbyCount,
  kFlushCount,
  kInlierCount,
  kCoincidentCount,
  kFlatness,   // of the nearby matches
  kAlignment,  // their squared cosines, by weight
  kSlope,      // of the loss
  kCurvature,
  kDetail,  // of the witnesses
  kMatchedDetail,
  kMatchedFacets,
  kMoments,  // of the nearby matches about the pivot: 1, x, y, z, xx, xy, xz, yy, yz, zz
  kTallies = kMoments + 10
};
constexpr int kEvidenceSums = 105;
static_assert(kEvidenceSums == 3 * kTriangle + kTallies);

// Neighbouring source points share their target points, and so their errors. Runs of them hardly do.
GS_FUNCTION int cluster_size(int points) {
  constexpr int kLeastClusters = 200;
  return least(1 << bit_width(Key(points / (2 * kLeastClusters))), kTile);
}

// The lengths by which the matches of a finished solve are judged.
struct Gauge {
  const Stance& stance;
  Real grain, pitch, coincident, inlier_height;

  GS_FUNCTION Gauge(const IcpInput& in, const Pairs& pairs, Index item, const Aim& aim) : stance(aim.held) {
    constexpr double kCoincident = 0.05, kLeastInlierHeight = 0.25, kInlierDeviations = 5;
    const Frame& frame = pairs.frames[item];
    const double scale = stance.pose.scale, noise = pairs.fits[2 * item + aim.held_slot].noise;
    grain = Real(grain_of(in.source, in.target, scale));
    pitch = Real(greatest(frame.source_pitch * scale, frame.target_pitch));
    coincident = Real(kCoincident * least(frame.source_pitch * scale, frame.target_pitch));
    inlier_height =
        least(Real(greatest(kInlierDeviations * noise, kLeastInlierHeight * pitch)), kFlush * grain);
  }

  GS_FUNCTION Contact contact_of(const Match& match) const {
    return {stance.pose(match.source) - match.target, stance.pose.rigid.rotate(match.source_normal),
            match.target_normal, grain};
  }

  GS_FUNCTION bool is_inlier(const Contact& contact) const {
    return contact.is_nearby && contact.height < inlier_height;
  }
};

// What tells a pose from its mirror images and look-alikes is what lies off the large planes.
GS_FUNCTION Real detail_of(const Surfel& witness, Real crowd) {
  constexpr Real kLeastCrowd = Real(0.01);
  return witness.weight * quick_sqrt(witness.flatness) / square(crowd + kLeastCrowd);
}

GS_FUNCTION void add_moments(Real* moments, Vector v, Real weight) {
  const Real powers[10] = {1,         v.x,       v.y,       v.z,       v.x * v.x,
                           v.x * v.y, v.x * v.z, v.y * v.y, v.y * v.z, v.z * v.z};
  GS_UNROLL for (int i = 0; i < 10; ++i)
    moments[i] += weight * powers[i];
}

// The wrenches of a tile of matches, in GS_SHARED memory. There are too many sums for a thread to hold, so
// threads first take a match each, and then an entry of the matrices each.
struct alignas(16) Wrenches {
  using Columns = Real[kMostFreedom][kTile + 4];  // padded, so that rows lie in different banks
  Columns mean, half_difference;
  Columns gradient;  // per grain, so that its square fits FP32 in any unit
  Real flush[kTile];

  GS_FUNCTION static void store(Columns& to, int column, const Wrench<Real>& wrench) {
    GS_UNROLL for (int row = 0; row < kMostFreedom; ++row)
      to[row][column] = wrench.values[row];
  }

  struct Products {
    Real support, resistance;
  };

  // In eight separate sums, which fill a CPU's lanes and let a GPU load in wide pieces.
  GS_FUNCTION Products products(int row, int column) const {
    constexpr int kLanes = 8;
    Real support[kLanes] = {}, resistance[kLanes] = {};
    GS_UNROLL_NONE for (int first = 0; first < kTile; first += kLanes)
        GS_LANES for (int lane = 0; lane < kLanes; ++lane) {
      const int i = first + lane;
      const Real alike = mean[row][i] * mean[column][i],
                 unlike = half_difference[row][i] * half_difference[column][i];
      support[lane] += flush[i] * (alike - unlike), resistance[lane] += alike + unlike;
    }
    Products sum{};
    GS_UNROLL for (int lane = 0; lane < kLanes; ++lane)
      sum.support += support[lane], sum.resistance += resistance[lane];
    return sum;
  }

  GS_FUNCTION Real scatter(int row, int column, int size) const {
    Real sum = 0;
    for (int i = 0; i < kTile; i += size) sum += gradient[row][i] * gradient[column][i];
    return sum;
  }

  // Leaves the sum of each cluster's gradients in its first column.
  GS_FUNCTION void join_clusters(Block block, int size) {
    for (Index task : block.threads(0, kMostFreedom * kTile / size)) {
      Real* cluster = gradient[task % kMostFreedom] + task / kMostFreedom * size;
      Real sum = 0;
      GS_SUM_IN_LANES for (int i = 0; i < size; ++i) sum += cluster[i];
      cluster[0] = sum;
    }
    block.sync();
  }
};

GS_FUNCTION void sum_evidence(Block block, const IcpInput& in, const Aim& aim, const Gauge& gauge) {
  constexpr Real kFlushCosine = Real(0.8);
  constexpr int kTasks = 32;  // of each kind, so that the kinds fall to different warps
  GS_SHARED Wrenches tile;
  const HeldLinks held(in, aim);
  const Witnesses witnesses(aim.count);
  const int cluster = cluster_size(held.count);

  const auto observe = [&](int number, int place, Real(&tallies)[kTallies]) {
    Wrench<Real> mean{}, half_difference{}, gradient{};
    const bool exists = number < held.count;
    const int surfel = exists ? sampled(number, held.skip) : 0,
              position = exists ? held.links[number].nearest() : -1;
    const int witness = exists ? witnesses.number_of(surfel) : -1;
    const Surfel source = fetch(in.source.surfels[surfel]);
    const Real detail = witness < 0 ? 0 : detail_of(source, in.source.crowds[witness].possible);
    tile.flush[place] = 0, tallies[kDetail] += detail;
    if (position >= 0) {
      const Surfel target = fetch(in.target.surfels[position]);
      const Match match = match_of(source, target);
      const Term term(match, aim.held);
      const Contact contact = gauge.contact_of(match);
      const Real weight = contact.is_nearby * match.weight * source.flatness * target.flatness;
      const bool is_flush = contact.closeness > 0 && contact.cosine > kFlushCosine;
      mean = Wrench<Real>::of(term.lever, contact.mean * quick_sqrt(weight));
      half_difference = Wrench<Real>::of(term.lever, contact.half_difference * quick_sqrt(weight));
      tile.flush[place] = contact.closeness > 0;  // choosing by the normals too would make noise agree
      tallies[kNearbyCount] += contact.is_nearby, tallies[kFlushCount] += is_flush;
      tallies[kInlierCount] += gauge.is_inlier(contact),
          tallies[kMatchedDetail] += detail * contact.closeness;
      tallies[kCoincidentCount] += dot(term.offset, term.offset) < square(gauge.coincident);
      if (witness >= 0 && is_flush)
        tallies[kMatchedFacets] +=
            worth_of(source, in.source.crowds[witness].possible, witnesses.count) * contact.closeness;
      if (held.links[number].target >= 0) {
        gradient = term.gradient(1 / gauge.grain), tallies[kSlope] += term.weight;
        tallies[kCurvature] +=
            match.weight * match.trust * aim.held.loss.curvature(term.squared, term.robust.slope);
      }
      if (contact.is_nearby) {
        add_moments(tallies + kMoments, term.lever, weight);
        tallies[kFlatness] += source.flatness * target.flatness,
            tallies[kAlignment] += weight * square(contact.cosine);
      }
    }
    tile.store(tile.mean, place, mean), tile.store(tile.half_difference, place, half_difference);
    tile.store(tile.gradient, place, gradient);
  };

  for_each_part<kEvidenceSums>(block, in.partials, held.count, [&](int first, int last, double* totals) {
    Real tallies[kTallies] = {};
    for (int start = first; start == first || start < last; start += kTile) {  // the last parts can be empty
      for (Index place : block.threads(0, kTile)) observe(start + int(place), int(place), tallies);
      block.sync();
      tile.join_clusters(block, cluster);
      const auto add = [&](int at, Real sum) { totals[at] = (start == first ? 0 : totals[at]) + sum; };
      for (Index task : block.threads(0, kTasks + kTriangle)) {
        const int entry = int(task) % kTasks;
        if (entry >= kTriangle) continue;
        int row = 0, column = entry;
        while (column >= kMostFreedom) column -= kMostFreedom - ++row;
        if (task >= kTasks) {
          add(kScatter + entry, tile.scatter(row, column, cluster));
        } else {
          const auto sums = tile.products(row, column);
          add(kSupport + entry, sums.support), add(kResistance + entry, sums.resistance);
        }
      }
      block.sync();
    }
    block.store_sums(tallies, totals + 3 * kTriangle);
  });
}
