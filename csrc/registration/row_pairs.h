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
  Index loss;
  double loss_scale;
  double loss_tuning;
};

GS_RECORD AlignSummary {
  Index dropped_source;  // rows that are not finite
  Index dropped_target;
  double source_offset;  // the largest coordinate of the centre
  double target_offset;
  double spread;
  double margin;  // see BestRotation
};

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

  GS_FUNCTION void centre(const Frame& frame) {
    source = source - Vector3<double>::load(frame.source_centre);
    target = target - Vector3<double>::load(frame.target_centre);
  }
};
