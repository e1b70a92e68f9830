// The descriptor of a keypoint: how each of its nearest keypoints, its partners, lies and leans as seen from
// it. These are point-pair features (Drost, Ulrich, Navab and Ilic, 2010), made blind to a partner's sign.
#include "registration/search/space.h"

// Axes at a keypoint. In a planar cloud the first is z, so that a match at no angle turns about z.
struct Axes {
  Float3 first, second, normal;

  GS_FUNCTION static Axes about(Float3 normal) {
    const Float3 pole = fabs(normal.z) < 0.8f ? Float3{0, 0, 1} : Float3{1, 0, 0};
    const Float3 across = cross(normal, pole), second = across * inverse_sqrt(dot(across, across));
    return {cross(second, normal), second, normal};
  }

  GS_FUNCTION Float3 operator()(Float3 v) const { return {dot(first, v), dot(second, v), dot(normal, v)}; }
};

// The direction of (x, y) in turns, to a thousandth. Unlike atan2, it runs in SIMD lanes.
GS_FUNCTION float turns_of(float x, float y) {
  const float slope = quick_divide(fabs(y) - fabs(x), fabs(y) + fabs(x) + 1e-20f);
  const float quarter = 0.125f + slope * (0.15625f - 0.03125f * slope * slope);
  const float half = x < 0 ? 0.5f - quarter : quarter;
  return y < 0 ? 1 - half : half;
}

// For x from -1 to 1. Zero, where planes put their pairs, is in the middle of a bin.
template <int Bins>
GS_FUNCTION int bin_of(float x) {
  return int(clamp((x + 1) * (Bins / 2.f), 0.f, Bins - 0.5f));
}

// `offset` and `normal` are the partner's, in the keypoint's axes. `gain` exaggerates gentle relief.
GS_FUNCTION int feature_of(Float3 offset, Float3 normal, float gain, bool is_planar) {
  const float distance = quick_sqrt(dot(offset, offset));
  const float per_run = quick_divide(gain, quick_sqrt(square(offset.x) + square(offset.y)) + 1e-6f);
  const float outwards = (normal.x * offset.x + normal.y * offset.y) * per_run,
              sideways = (normal.y * offset.x - normal.x * offset.y) * per_run, up = normal.z;

  // The face of a cube that the normal's line pierces, and where: neither depends on its sign.
  const bool is_up = fabs(up) >= greatest(fabs(outwards), fabs(sideways)),
             is_out = !is_up & (fabs(outwards) >= fabs(sideways));
  const float per_depth = quick_divide(1.f, is_up ? up : is_out ? outwards : sideways);
  const float u = (is_out ? up : outwards) * per_depth, v = (is_up | is_out ? sideways : up) * per_depth;

  // Bins widen with the distance, as the effects of a wrong normal or scale do.
  // Partners along a curve lie further off, and never lean sideways: those bins serve the distance.
  const int fine = int(quick_divide(kDistanceBins * kTiltBins * distance, distance + (is_planar ? 48 : 12)));
  int key = fine / kTiltBins;
  key = key * kHeightBins + bin_of<kHeightBins>(quick_divide(gain * offset.z, distance + 1e-6f));
  key = key * 3 + (is_up ? 0 : is_out ? 1 : 2);
  key = (key * kTiltBins + bin_of<kTiltBins>(u)) * kTiltBins +
        (is_planar ? fine % kTiltBins : bin_of<kTiltBins>(v));
  return key * kAngles + (int(turns_of(offset.x, offset.y) * kAngles + 0.5f) & (kAngles - 1));
}

// It is GS_SHARED, and the whole block calls its functions.
struct Partners {
  float squared[kMostKeypoints];
  Columns<kPartners + 1> offsets, normals;

  // Returns how many there are.
  GS_FUNCTION int gather(Block block, const Keypoints& keypoints, Index own) {
    constexpr float kNearest = 1, kFarthest = 128;
    const Float3 centre = keypoints.points[own];
    const Range all = block.threads(0, keypoints.count);
    for (Index i : all) {
      const Float3 d = keypoints.points[i] - centre;
      squared[i] = dot(d, d) < square(kNearest) ? infinity<float>() : dot(d, d);
    }
    float within = square(kNearest), beyond = square(kFarthest);
    int count = 0;
    for (int halving = 0; halving < 8; ++halving) {
      const float middle = sqrt(within * beyond);
      int inside = 0;
      for (Index i : all) inside += squared[i] < middle;
      inside = block.reduce(inside, Sum());
      inside <= kPartners ? (within = middle, count = inside) : beyond = middle;
    }
    block.compact(
        0, keypoints.count, 0, [&](Index i) { return squared[i] < within; },
        [&](Index i, Index at) {
          offsets.set(at, keypoints.points[i] - centre), normals.set(at, keypoints.normals[i]);
        });
    block.sync();
    return count;
  }

  GS_FUNCTION void describe(Block block, int count, Float3 normal, const SearchSpace& space,
                            Descriptor& descriptor) const {
    const float gain = space.relief_gain;
    const bool is_planar = space.is_planar;
    const Axes axes = Axes::about(normal);
    for (Index i : block.threads(0, count))
      descriptor.features[i] = feature_of(axes(offsets[i]), axes(normals[i]), gain, is_planar);
    if (block.is_leader()) descriptor.count = count;
  }
};
