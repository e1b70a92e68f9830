// A caller's array of FP32 or FP64 rows, in any stride.

GS_RECORD Rows {
  const void* data;  // null where the caller gave none
  Index count;
  Index row_stride;
  Index column_stride;
  Index is_double;
};

GS_FUNCTION double entry(const Rows& rows, Index row, int column) {
  const Index at = row * rows.row_stride + column * rows.column_stride;
  return rows.is_double ? static_cast<const double*>(rows.data)[at]
                        : static_cast<const float*>(rows.data)[at];
}
