// The rows of one item's linearised problem, from a traced function of one sample.
//
// Parameters: RESIDUAL, the source of the struct Residual; Real, the type it is evaluated in; INPUTS, an
// INPUT(index, first, width, type, varies) for each array that it reads; Observed and Sigma, the types of
// those arrays; kHasObserved; kSigmas, 0 for none, 1 for one in each item and 2 for one in each sample;
// kIsRobust; kSampleStride, between samples in the flattened result.
#include "optimize/rules.h"
#include "runtime/simd_math.h"

namespace in_lanes {
RESIDUAL
}
using in_lanes::Residual;

constexpr int N = Residual::kTangent, kMostInputs = 96;

// Strides count elements, and an item's stride is zero if all items share the array.
GS_RECORD Source {
  const void* data;
  Index item_stride;
  Index row_stride;
};

GS_RECORD Samples {
  Index count;
  Index output_stride;
  Source observed;
  Source sigma;
  Source inputs[96];
};

// One residual. A missing one is all zeros.
struct Row {
  Real entries[N + 1];  // of [J r], as the loss weights them
  Real residual, rho, count;
};

// The samples of one item, at one point.
struct Rows {
  const Samples& samples;
  const Index item;
  const Loss<Real> loss;
  const Real boldness;
  Real given[Residual::kInputs];  // the inputs that are the same for all samples

  template <class T>
  GS_FUNCTION const T* of(const Source& source) const {
    return in_device_memory((const T*)source.data) + item * source.item_stride;
  }

  template <bool Varying>
  GS_FUNCTION void read(Real (&in)[Residual::kInputs], Index sample) const {
#define INPUT(index, first, width, type, varies)   \
  if constexpr (bool(varies) == Varying) GS_UNROLL \
  for (int k = 0; k < width; ++k)                  \
    in[first + k] = of<type>(samples.inputs[index])[k * samples.inputs[index].row_stride + sample];
    INPUTS
  }

  GS_FUNCTION Rows(const Samples& samples, Index item, const double* point, const FitRules& rules,
                   double boldness)
      : samples(samples),
        item(item),
        loss{int(rules.loss), Real(rules.squared_scale)},
        boldness(boldness),
        given{} {
    EACH for (int i = 0; i < N; ++i) given[i] = point[i];
    read<false>(given, 0);
  }

  // Calls take(position, row) for each residual of a sample.
  template <class Take>
  GS_FUNCTION void of_sample(Index sample, Take take) const {
    Real in[Residual::kInputs], values[Residual::kSize], jacobian[N * Residual::kSize];
    GS_UNROLL for (int i = 0; i < Residual::kInputs; ++i)
      in[i] = given[i];
    read<true>(in, sample);
    Residual::linearize(in, values, jacobian);
    GS_UNROLL for (int k = 0; k < Residual::kSize; ++k) {
      const Index position = k * samples.output_stride + sample * kSampleStride;
      const Real observed = kHasObserved ? Real(of<Observed>(samples.observed)[position]) : 0;
      const Real weight = kSigmas ? 1 / Real(of<Sigma>(samples.sigma)[kSigmas == 2 ? position : 0]) : 1;
      const bool is_present = (observed == observed) & (weight == weight);
      const Real residual = is_present ? weight * (values[k] - observed) : 0;
      Weighted<Real> weighted{square(residual), 1, residual};
      if constexpr (kIsRobust)
        weighted = weighted.of(residual, loss, boldness), weighted.rho += residual - residual;
      Row row{{}, residual, weighted.rho, Real(is_present)};
      EACH for (int i = 0; i < N; ++i) row.entries[i] =
          is_present ? weighted.scale * weight * jacobian[i * Residual::kSize + k] : 0;
      row.entries[N] = weighted.side;
      take(position, row);
    }
  }
};
