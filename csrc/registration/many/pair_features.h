// A pair of surfels: a key that no rigid motion changes, and a frame that moves with the pair.
// Lengths are in units of the scans' typical spread.
#include "registration/search/features.h"

// Three numbers from -1 to 1, in ten bits each.
struct Packed {
  int bits;

  GS_FUNCTION static Packed of(Float3 v) {
    const auto part = [](float x) { return int(rint(511 * clamp(x, -1.f, 1.f))) + 512; };
    return {part(v.x) << 20 | part(v.y) << 10 | part(v.z)};
  }

  GS_FUNCTION Float3 unpacked() const {
    const auto part = [&](int shift) { return float((bits >> shift & 1023) - 512); };
    return Float3{part(20), part(10), part(0)} * (1.f / 511);
  }
};

constexpr float kFarthestMiddle = 8;

struct alignas(16) PairFrame {
  Packed middle, first, second;
  int scan;

  GS_FUNCTION Float3 origin() const { return middle.unpacked() * kFarthestMiddle; }

  GS_FUNCTION Float3 third() const { return cross(first.unpacked(), second.unpacked()); }

  // A vector from the scan's axes to the pair's, and back.
  GS_FUNCTION Float3 to_pair(const Float3& v) const {
    return {dot(first.unpacked(), v), dot(second.unpacked(), v), dot(third(), v)};
  }
  GS_FUNCTION Float3 to_scan(const Float3& v) const {
    return first.unpacked() * v.x + second.unpacked() * v.y + third() * v.z;
  }
};
static_assert(sizeof(PairFrame) == 16, "gpusolve/registration/many/likeness.py allocates these");

struct SurfelPair {
  Float3 middle, offset, normals[2];

  // The normals are turned along the offset, and the steeper is the second. So neither their signs nor the
  // order of the two surfels matter.
  GS_FUNCTION static SurfelPair of(Float3 p, Float3 m, Float3 q, Float3 n) {
    if (fabs(dot(m, q - p)) > fabs(dot(n, q - p))) exchange(p, q), exchange(m, n);
    const auto along = [&](Float3 normal) { return normal * (dot(normal, q - p) < 0 ? -1.f : 1.f); };
    return {(p + q) * 0.5f, q - p, {along(m), along(n)}};
  }

  GS_FUNCTION float length() const { return quick_sqrt(dot(offset, offset)); }

  // Two surfels of one plane say nothing of where they are.
  GS_FUNCTION bool is_coplanar() const { return dot(normals[1], offset) < 0.03f + 0.1f * length(); }

  // A Morton code, so that pairs of like shape sort close together at every scale. The angle between the
  // normals has the finest steps: it alone stays the same wherever on two planes the surfels lie.
  GS_FUNCTION Index key() const {
    constexpr int kBits = 10;
    constexpr float kLongest = 4;
    const Float3 hinge = cross(normals[0], normals[1]);
    const float shape[] = {3 * turns_of(dot(normals[0], normals[1]), quick_sqrt(dot(hinge, hinge))),
                           dot(normals[0], offset) / kLongest, dot(normals[1], offset) / kLongest,
                           length() / kLongest, dot(hinge, offset) / kLongest + 1.025f};
    Index key = 0;
    for (float share : shape) {
      const Index steps = int(clamp(share / 2, 0.f, 0.999f) * (1 << kBits));
      key <<= 1;
      GS_UNROLL for (int bit = 0; bit < kBits; ++bit)
        key |= (steps >> bit & 1) << 5 * bit;
    }
    return key;
  }

  GS_FUNCTION PairFrame frame(int scan) const {
    const auto unit = [](Float3 v) { return v * inverse_sqrt(dot(v, v) + 1e-30f); };
    const Float3 first = unit(offset), second = unit(normals[0] - first * dot(normals[0], first));
    return {Packed::of(middle * (1 / kFarthestMiddle)), Packed::of(first), Packed::of(second), scan};
  }
};
