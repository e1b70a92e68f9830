// The functions that the GPU has built in, under the same names.

#define GS_BUILTIN(name)                                             \
  GS_FUNCTION float name(float x) { return __builtin_##name##f(x); } \
  GS_FUNCTION double name(double x) { return __builtin_##name(x); }
GS_BUILTIN(sqrt)
GS_BUILTIN(fabs)
GS_BUILTIN(floor)
GS_BUILTIN(sin)
GS_BUILTIN(cos)
GS_BUILTIN(atan)
GS_BUILTIN(log1p)
