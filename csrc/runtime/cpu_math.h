// The functions that the GPU has built in, under the same names.

#define GS_BUILTIN(name)                                             \
  GS_FUNCTION float name(float x) { return __builtin_##name##f(x); } \
  GS_FUNCTION double name(double x) { return __builtin_##name(x); }
#define GS_BUILTIN_OF_TWO(name)                                                  \
  GS_FUNCTION float name(float x, float y) { return __builtin_##name##f(x, y); } \
  GS_FUNCTION double name(double x, double y) { return __builtin_##name(x, y); }
GS_BUILTIN(sqrt)
GS_BUILTIN(cbrt)
GS_BUILTIN(fabs)
GS_BUILTIN(floor)
GS_BUILTIN(ceil)
GS_BUILTIN(trunc)
GS_BUILTIN(rint)
GS_BUILTIN(sin)
GS_BUILTIN(cos)
GS_BUILTIN(tan)
GS_BUILTIN(asin)
GS_BUILTIN(acos)
GS_BUILTIN(atan)
GS_BUILTIN(sinh)
GS_BUILTIN(cosh)
GS_BUILTIN(tanh)
GS_BUILTIN(asinh)
GS_BUILTIN(acosh)
GS_BUILTIN(atanh)
GS_BUILTIN(exp)
GS_BUILTIN(expm1)
GS_BUILTIN(log)
GS_BUILTIN(log1p)
GS_BUILTIN(log2)
GS_BUILTIN(log10)
GS_BUILTIN(erf)
GS_BUILTIN(erfc)
GS_BUILTIN_OF_TWO(atan2)
GS_BUILTIN_OF_TWO(hypot)
GS_BUILTIN_OF_TWO(pow)
GS_BUILTIN_OF_TWO(fmod)
