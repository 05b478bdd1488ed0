// AMD's math library against the host's libm, which works in the next wider type.
#include "harness.h"

#define UNARY(F)                                                                                   \
    F(sin) F(cos) F(tan) F(asin) F(acos) F(atan) F(sinh) F(cosh) F(tanh) F(asinh) F(atanh) F(exp)  \
    F(exp2) F(expm1) F(log) F(log2) F(log10) F(log1p) F(cbrt) F(erf) F(logb)
#define BINARY(F) F(pow) F(atan2) F(hypot) F(fmod) F(remainder) F(fdim)

#define DECLARE_UNARY(name)                                                                        \
    f16 __ocml_##name##_f16(f16);                                                                  \
    f32 __ocml_##name##_f32(f32);                                                                  \
    f64 __ocml_##name##_f64(f64);
#define DECLARE_BINARY(name)                                                                       \
    f16 __ocml_##name##_f16(f16, f16);                                                             \
    f32 __ocml_##name##_f32(f32, f32);                                                             \
    f64 __ocml_##name##_f64(f64, f64);
UNARY(DECLARE_UNARY)
BINARY(DECLARE_BINARY)

// A float's place among all floats, so that neighbours differ by 1 and the two zeros by nothing.
INLINE u64 rank(u64 bits, u64 sign) { return bits & sign ? sign - (bits ^ sign) : sign + bits; }
#define PUT_RANK(width, value) PUT(rank(bits##width(value), 1ul << (width - 1)))

#define HALF(name, ...) PUT_RANK(16, GPU_OR(__ocml_##name##_f16, __builtin_##name)(__VA_ARGS__));
#define SINGLE(name, ...) PUT_RANK(32, GPU_OR(__ocml_##name##_f32, __builtin_##name)(__VA_ARGS__));
#define DOUBLE(name, ...) \
    PUT_RANK(64, GPU_OR(__ocml_##name##_f64, __builtin_##name##l)(__VA_ARGS__));

#define OF_HALF(name) HALF(name, in->h[0])
#define OF_HALVES(name) HALF(name, in->h[0], in->h[1])
GROUP_CASE(half_functions) { UNARY(OF_HALF) BINARY(OF_HALVES) }

#define OF_SINGLE(name) SINGLE(name, in->x)
#define OF_SINGLES(name) SINGLE(name, in->x, in->y)
GROUP_CASE(single_functions) { UNARY(OF_SINGLE) BINARY(OF_SINGLES) }

#define OF_DOUBLE(name) DOUBLE(name, in->p)
#define OF_DOUBLES(name) DOUBLE(name, in->p, in->q)
GROUP_CASE(double_functions) { UNARY(OF_DOUBLE) BINARY(OF_DOUBLES) }
