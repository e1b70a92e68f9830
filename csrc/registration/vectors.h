// Reading a caller's rows as vectors.
#include "kernels/geometry.h"
#include "neighbors/rows.h"

GS_FUNCTION Vector3<double> row_vector(const Rows& rows, Index row) {
  return {entry(rows, row, 0), entry(rows, row, 1), entry(rows, row, 2)};
}

// The same layout, `entries` further on in memory.
GS_FUNCTION Rows advanced(Rows rows, Index entries) {
  rows.data =
      static_cast<const char*>(rows.data) + entries * (rows.is_double ? sizeof(double) : sizeof(float));
  return rows;
}

template <class T>
GS_FUNCTION Vector3<T> rounded(Vector3<double> v) {
  return {T(v.x), T(v.y), T(v.z)};
}
