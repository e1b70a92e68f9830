// In the namespace `in_lanes`: the functions of which glibc has SIMD forms, so that loops which call them
// still fill the lanes. Their last bits can differ from the scalar forms', so a loop that uses them must give
// each element to the same lane whatever the number of threads.

namespace in_lanes {
#if !defined(__CUDA_ARCH__) && defined(__x86_64__) && !defined(__clang__)
#if __has_include(<bits/libm-simd-decl-stubs.h>)
#define GS_SIMD(name, symbol, ...) \
  __attribute__((const, nothrow, leaf, simd("notinbranch"))) name(__VA_ARGS__) __asm__(symbol);
#define GS_SIMD_OF_ONE(name) double GS_SIMD(name, #name, double) float GS_SIMD(name, #name "f", float)
GS_SIMD_OF_ONE(exp)
GS_SIMD_OF_ONE(log)
GS_SIMD_OF_ONE(sin)
GS_SIMD_OF_ONE(cos)
double GS_SIMD(pow, "pow", double, double) float GS_SIMD(pow, "powf", float, float)
#endif
#endif
}  // namespace in_lanes
