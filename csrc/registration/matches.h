// From a pair of surfels to a match. Parameters: Real, Factor, kScaled; kDimension, which is 3.
#include "registration/pair.h"
#include "registration/terms.h"

GS_FUNCTION Match match_of(const Surfel& source, const Surfel& target) {
  return {source.point,
          source.normal,
          target.point,
          target.normal,
          source.weight * target.weight,
          Factor::trust(source.flatness, target.flatness)};
}
