// Inner products, summed in FP64 and in a fixed order.

template <class T>
GS_FUNCTION double inner_product(Block block, const T* a, const T* b, Index size) {
  double sum = 0;
  for (Index i : block.threads(0, size)) sum += double(a[i]) * b[i];
  return block.reduce(sum, Sum());
}
