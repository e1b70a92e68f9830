// A metric is a struct that holds one query. The parameter Metric names one, and kDimension is the number of
// columns that it stores for each member; the tree's boxes span them all.
//
//   query                                    the query's columns
//   kWidth                                   the numbers in a caller's row
//   encode(row, epsilon, settings, columns)  fills the columns of a row of that precision; false to refuse it
//   configure(settings)                      is called once `query` is filled
//   squared_distance(member)                 with the same bits wherever it is called
//   squared_gap(low, high, enough)           no more than that to any member of the box. It need not be tight
//                                            once it is past `enough`

#include "neighbors/dubins_metric.h"
#include "neighbors/euclidean.h"
#include "neighbors/pose_metrics.h"
#include "neighbors/tree.h"

GS_FUNCTION Metric metric_at(const Point& query, MetricSettings settings) {
  Metric metric;
  GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
    metric.query[axis] = query.x[axis];
  metric.configure(settings);
  return metric;
}
