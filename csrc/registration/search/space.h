// The memory of one search. Its size does not depend on the clouds'.
//
// The cloud with fewer keypoints is the part, and the other is the scene. Poses take the part to the scene.
// Once the keypoints are picked, lengths are in units of their spacing.
#include "kernels/geometry.h"

using Float3 = Vector3<float>;

constexpr int kMostSamples = 32768, kRunLength = 64, kRungs = 10;
constexpr int kMostKeypoints = 4096, kAnchors = 1024, kProbes = 1024;  // see matching.h
constexpr int kCellBits = 17, kCells = 1 << kCellBits, kEmpty = 0x7f000000;
constexpr int kPartners = 127, kAngles = 32, kSlots = 64;
constexpr int kDistanceBins = 16, kHeightBins = 11, kTiltBins = 5;
constexpr int kKeys = 13200;
static_assert(kKeys == kDistanceBins * kHeightBins * 3 * kTiltBins * kTiltBins);
constexpr int kSearchBytes = 9500000;

template <int N>
struct alignas(64) Columns {
  float x[N], y[N], z[N];

  GS_FUNCTION Float3 operator[](Index i) const { return {x[i], y[i], z[i]}; }
  GS_FUNCTION void set(Index i, Float3 v) { x[i] = v.x, y[i] = v.y, z[i] = v.z; }
};

// A bounded sample of a surface in curve order, so that each run of it fits in a small box.
struct Sample {
  Columns<kMostSamples> points;
  Columns<kMostSamples / kRunLength> lows, highs;
  float flatness[kMostSamples];
  float least_flatness;  // of a keypoint
  int count;
  float occupied[kRungs];  // cells, at each size of a ladder

  GS_FUNCTION bool is_flat(Index i) const { return !(flatness[i] < least_flatness); }
};

struct Keypoints {
  Columns<kMostKeypoints> points, normals;
  int samples[kMostKeypoints];  // the one that each was
  int count;
};

struct Descriptor {
  int count;
  int features[kPartners];  // a key, times kAngles, plus an angle
};

struct SearchSpace {
  Sample samples[2];  // of the source and the target
  int cells[2][kCells];
  float spacing;  // in the samples' unit
  int part;       // 0 if it is the source
  int is_planar;
  unsigned seed;
  float relief_gain;
  Keypoints keypoints[2];                               // of the part and the scene
  Columns<kAnchors> shuffled_points, shuffled_normals;  // of the part
  Descriptor anchors[kAnchors], probes[2 * kProbes];
  int slots[kSlots][kKeys];
  alignas(64) unsigned short buckets[kKeys][kSlots];
  unsigned char bucket_sizes[kKeys];
};
static_assert(sizeof(SearchSpace) <= kSearchBytes, "gpusolve/registration/search/ allocates this");
