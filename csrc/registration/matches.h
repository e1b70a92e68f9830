// From a pair of surfels to a match. Parameters: Real, Factor, kScaled; kDimension, which is 3.
#include "registration/pair.h"
#include "registration/terms.h"

template <class AnySurfel>
GS_FUNCTION MatchOf<decltype(AnySurfel::weight)> match_of(const AnySurfel& source, const AnySurfel& target) {
  return {source.point,
          source.normal,
          target.point,
          target.normal,
          source.weight * target.weight,
          Factor::trust(source.flatness, target.flatness)};
}
