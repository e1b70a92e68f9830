// The Euclidean metric. metrics.h says what a metric provides. Parameters: Real, kDimension.

GS_RECORD MetricSettings {
  double scale;       // the length that a radian is worth: a weight, or a turning radius
  Index is_reversed;  // whether paths lead from the members to the query
};

// |a - b|^2 over N coordinates.
template <int N>
GS_FUNCTION Real squared_separation(const Real* a, const Real* b) {
  Real sum = 0;
  GS_UNROLL for (int axis = 0; axis < N; ++axis) {
    const Real difference = a[axis] - b[axis];
    sum = multiply_add(difference, difference, sum);
  }
  return sum;
}

// The same from a box to a point. Both round alike, so it never exceeds that from a member of the box.
template <int N>
GS_FUNCTION Real squared_separation(const Real* low, const Real* high, const Real* point) {
  Real nearest[N];
  GS_UNROLL for (int axis = 0; axis < N; ++axis)
    nearest[axis] = greatest(least(point[axis], high[axis]), low[axis]);
  return squared_separation<N>(nearest, point);
}

struct Euclidean {
  Real query[kDimension];

  static constexpr int kWidth = kDimension;

  GS_FUNCTION static bool encode(const double* row, double, MetricSettings, Real* columns) {
    GS_UNROLL for (int axis = 0; axis < kDimension; ++axis)
      columns[axis] = Real(row[axis]);
    return true;
  }

  GS_FUNCTION void configure(MetricSettings) {}

  GS_FUNCTION Real squared_distance(const Real* member) const {
    return squared_separation<kDimension>(member, query);
  }

  GS_FUNCTION Real squared_gap(const Real* low, const Real* high, Real) const {
    return squared_separation<kDimension>(low, high, query);
  }
};
