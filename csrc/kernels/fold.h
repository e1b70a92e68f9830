// One level of a sum in a fixed order: out[i] = x[i] + x[i + width] + x[i + 2 width] + ... in FP64.

GS_KERNEL(256)
void fold(Block block, Index count, const Real* x, Index width, double* out) {
  block.for_each(width, [=](Index first) {
    double sum = 0;
    for (Index i = first; i < count; i += width) sum += x[i];
    out[first] = sum;
  });
}
