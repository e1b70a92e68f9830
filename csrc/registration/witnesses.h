// The surfels on which a pose is judged, and what each one's word is worth.
//
// Scans are mostly a few large planes, and any pose that lays some of those on each other matches many
// points. So a witness counts the less, the more others lie in a plane with it: a whole wall adds up to about
// one facet, and so does one side of a chair.
#include "neighbors/sampling.h"
#include "registration/surface.h"

constexpr int kMostWitnesses = 1024;

// Surfels lie in curve order, so one from each run of 2^skip is an even sample.
GS_FUNCTION int sampled(int number, int skip) {
  return (number << skip) + (scrambled(number) & ((1 << skip) - 1));
}

struct Witnesses {
  int skip, count;  // at least half of kMostWitnesses, if there are that many surfels

  GS_FUNCTION explicit Witnesses(int surfels)
      : skip(bit_width(Key(surfels / kMostWitnesses))), count(surfels >> skip) {}

  GS_FUNCTION int surfel(int number) const { return sampled(number, skip); }

  // -1 if the surfel is no witness.
  GS_FUNCTION int number_of(int position) const {
    const int number = position >> skip;
    return number < count && surfel(number) == position ? number : -1;
  }
};

// A witness's share of a facet, given its crowd.
GS_FUNCTION Real worth_of(const Surfel& witness, Real crowd, int witnesses) {
  constexpr Real kLeastCrowd = Real(0.003);
  return quick_sqrt(witness.flatness) / ((crowd + kLeastCrowd) * witnesses);
}

// The finest detail that a verdict looks at. Scans have more distortion than that, however dense they are.
GS_FUNCTION double least_grain_of(const Surface& surface) {
  constexpr double kGrainsAcross = 80, kGrainsAlong = 100;
  return surface.traits->is_planar ? surface.survey->length / kGrainsAlong
                                   : sqrt(surface.survey->area) / kGrainsAcross;
}

// The same for a pair, in the target's unit.
GS_FUNCTION double grain_of(const Surface& source, const Surface& target, double scale) {
  return greatest(greatest(pitch_of(source) * scale, pitch_of(target)),
                  least(least_grain_of(source) * scale, least_grain_of(target)));
}
