// The input of `align`: two arrays whose rows correspond.
#include "registration/schedule.h"
#include "registration/vectors.h"

GS_RECORD AlignInput {
  Rows source;  // of the first item
  Rows target;
  Rows weights;
  Index source_stride;  // from one item to the next
  Index target_stride;
  Index weights_stride;
  const Constraints* constraints;
  Index is_planar;
  LossSettings loss;
  double settled;  // as in Frame
  double* partials;
  Index partials_stride;
  float* residuals;  // for each item and row
};

GS_RECORD AlignSummary {
  Index dropped_source;  // rows that are not finite
  Index dropped_target;
  double source_offset;  // the largest coordinate of the centre
  double target_offset;
  double spread;
};

constexpr double kStrayDistance = 100;  // in spreads; such a row would carry the centroid away

struct RowPair {
  Vector3<double> source, target;
  double weight;
  bool has_source, has_target, is_used;

  GS_FUNCTION RowPair(const AlignInput& in, Index item, Index row)
      : source(row_vector(advanced(in.source, item * in.source_stride), row)),
        target(row_vector(advanced(in.target, item * in.target_stride), row)),
        weight(in.weights.data ? entry(advanced(in.weights, item * in.weights_stride), row, 0) : 1),
        has_source(is_finite(dot(source, source)) && is_finite(weight)),
        has_target(is_finite(dot(target, target))),
        is_used(has_source && has_target && weight > 0) {}

  GS_FUNCTION void centre(const Chart& chart) {
    source = source - Triple::load(chart.source_centre), target = target - Triple::load(chart.target_centre);
  }
};

GS_FUNCTION double* partials_of(const AlignInput& in, Index item) {
  return in.partials + item * in.partials_stride;
}

// A pose that takes one centre to the other.
GS_RECORD Start {
  double source_centre[3];
  double target_centre[3];
  double rotation[4];
  double scale;
  double margin;  // see BestRotation
  double spread;  // of the source; 0 if there is no start yet
  double misfit;  // the size of a typical residual
};
