// Symmetric N x N matrices that are stored as their upper triangle, row by row.

// For row <= column.
template <int N>
GS_FUNCTION constexpr int packed_place(int row, int column) {
  return row * (2 * N - 1 - row) / 2 + column;
}

template <int N, class T>
GS_FUNCTION T packed_entry(const T* triangle, int i, int j) {
  return triangle[packed_place<N>(least(i, j), greatest(i, j))];
}
