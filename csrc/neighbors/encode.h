// Turns a caller's rows into the columns that a metric stores. Parameters: Real, kDimension, Metric.
#include "neighbors/metrics.h"
#include "neighbors/rows.h"

GS_RECORD Encoding {
  Point* points;
  Point* copies;        // if not null, a second place for them
  const Index* labels;  // each point's `row`; if null, they count from `first_label` in steps of `label_step`
  Index first_label;
  Index label_step;
  Index positions;  // the leading numbers of a row that are coordinates
  double largest;   // magnitude of a coordinate that is accepted
};

GS_RECORD Refusal {
  Index is_refused;
};

// A row that is refused becomes zeros, so that a search can be queued before the host has heard of it.
GS_KERNEL(256)
void encode(Block block, Rows rows, MetricSettings settings, Encoding to, Refusal* refusal) {
  const double epsilon = rows.is_double ? Limits<double>::epsilon : Limits<float>::epsilon;
  block.for_each(rows.count, [&](Index i) {
    double row[Metric::kWidth];
    bool is_valid = true;
    GS_UNROLL for (int column = 0; column < Metric::kWidth; ++column) {
      row[column] = entry(rows, i, column);
      is_valid &= fabs(row[column]) <= (column < to.positions ? to.largest : Limits<double>::largest);
    }
    Point point{};
    if (!(is_valid && Metric::encode(row, epsilon, settings, point.x))) point = {}, refusal->is_refused = 1;
    point.row = int(to.labels ? to.labels[i] : to.first_label + i * to.label_step);
    to.points[i] = point;
    if (to.copies) to.copies[i] = point;
  });
}
