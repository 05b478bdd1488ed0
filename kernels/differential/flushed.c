// Arithmetic in a kernel built to flush denormals. The host flushes operands and results by hand.
#include "harness.h"

#define FLUSHED(s, smallest, x) \
    (__builtin_fabs##s(x) < smallest ? __builtin_copysign##s(0, x) : (x))
#define SINGLE(x) GPU_OR(x, FLUSHED(f, __FLT_MIN__, x))
#define DOUBLE(x) GPU_OR(x, FLUSHED(, __DBL_MIN__, x))

CASE(flushed_singles) {
    f32 x = SINGLE(in->x), y = SINGLE(in->y), z = SINGLE(in->z);
    PUT32(SINGLE(x + y));
    PUT32(SINGLE(x * z));
    PUT32(SINGLE(__builtin_fmaf(x, y, z)));
    PUT32(SINGLE(SINGLE(y * z) - x));
    PUT32(SINGLE(__builtin_ldexpf(y, (i8)in->i)));
    PUT32(SINGLE((f32)DOUBLE(in->p)));
    PUT(x == 0), PUT(y < z);
}

// Division turns denormals on for its middle steps, so only its result is sure to be flushed.
CASE(flushed_division) {
    f32 x = FLUSHED(f, __FLT_MIN__, in->x), y = FLUSHED(f, __FLT_MIN__, in->y);
    PUT32(SINGLE(x / y) + 0);
    PUT32(__builtin_sqrtf(x));
}

CASE(flushed_doubles) {
    f64 p = DOUBLE(in->p), q = DOUBLE(in->q), r = DOUBLE(in->r);
    PUT64(DOUBLE(p + q));
    PUT64(DOUBLE(p * r));
    PUT64(DOUBLE(__builtin_fma(p, q, r)));
    PUT64(SINGLE(in->x));
}
