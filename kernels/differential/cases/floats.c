// Singles and doubles, with denormals, infinities and NaNs.

// C lets fmin and fmax return either zero; adding 0 makes it +0.
#define ARITHMETIC(put, s, x, y, z)                                                                \
    put(x + y), put(x - z), put(x * y), put(-x * __builtin_fabs##s(z)), put(x * y + z);            \
    put(__builtin_fma##s(x, y, z)), put(__builtin_fma##s(-x, z, -y));                              \
    put(__builtin_fma##s(x, 1.7##s, z)), put(__builtin_fma##s(y, z, -1000));                       \
    put((y + z) * 2), put(y * 0.5##s), put(4 - x), put(z * 0.15915494309189532##s);                \
    put(__builtin_fmin##s(x, y) + 0), put(__builtin_fmax##s(__builtin_fmax##s(x, z), y) + 0);      \
    put(__builtin_fmin##s(__builtin_fmax##s(y * z, 0), 1) + 0);                                    \
    put(__builtin_fmax##s(__builtin_fmin##s(z, 4), -2) + 0);                                       \
    put(x < y ? x : y), put(y == y ? __builtin_copysign##s(x, y) : -z)

CASE(single_arithmetic) { ARITHMETIC(PUT32, f, in->x, in->y, in->z); }
CASE(double_arithmetic) { ARITHMETIC(PUT64, , in->p, in->q, in->r); }

CASE(float_division) {
    PUT32(in->x / in->y);
    PUT32(1 / in->z);
    PUT32(in->z / in->x);
    PUT64(in->p / in->q);
    PUT64(1 / in->r);
    PUT64(in->r / in->p);
}

CASE(square_roots) {
    PUT32(__builtin_sqrtf(in->x));
    PUT32(__builtin_sqrtf(__builtin_fabsf(in->y)));
    PUT64(__builtin_sqrt(in->p));
    PUT64(__builtin_sqrt(__builtin_fabs(in->q)));
}

#define ROUNDINGS(put, s, x)                                                                       \
    put(__builtin_floor##s(x)), put(__builtin_ceil##s(x)), put(__builtin_trunc##s(x));             \
    put(__builtin_rint##s(x)), put(__builtin_round##s(x))

CASE(rounding_and_scaling) {
    ROUNDINGS(PUT32, f, in->x);
    ROUNDINGS(PUT64, , in->p);
    PUT32(__builtin_ldexpf(in->y, (i8)in->i)), PUT32(__builtin_ldexpf(in->z, in->j));
    PUT64(__builtin_ldexp(in->q, (i32)in->i >> 20)), PUT64(__builtin_ldexp(in->r, in->j));
    int exponent;
    PUT32(__builtin_frexpf(in->y, &exponent)), PUT(__builtin_isfinite(in->y) ? exponent : 0);
    PUT64(__builtin_frexp(in->q, &exponent)), PUT(__builtin_isfinite(in->q) ? exponent : 0);
}

#define TRUNCATED(type, x, above, below) ((x) > (above) && (x) < (below) ? (type)(x) : 0)
#define TO_INTEGERS(x)                                                                             \
    PUT(TRUNCATED(i8, x, -129, 128)), PUT(TRUNCATED(u16, x, -1, 65536));                           \
    PUT(TRUNCATED(i32, x, -0x1p31f, 0x1p31f)), PUT(TRUNCATED(u32, x, -1, 0x1p32f));                \
    PUT(TRUNCATED(i64, x, -0x1p63f, 0x1p63f)), PUT(TRUNCATED(u64, x, -1, 0x1p64f))

CASE(conversions) {
    TO_INTEGERS(in->x);
    TO_INTEGERS(in->p);
    PUT32(in->p), PUT64(in->x);
    PUT32(in->i), PUT32((i32)in->j), PUT32(in->a), PUT32((i64)in->b), PUT32((i16)in->k);
    PUT64(in->i), PUT64((i32)in->j), PUT64(in->a), PUT64((i64)in->b);
    PUT32((u8)in->k), PUT32((u8)(in->k >> 8)), PUT32((u8)(in->k >> 16)), PUT32(in->k >> 24);
}

GROUP_CASE(int128_conversions) {
    u128 wide = ((u128)in->a << 64 | in->b) >> (in->i & 127);
    PUT32((i128)wide);
    PUT64(wide);
    PUT128(TRUNCATED(i128, in->p, -0x1p127, 0x1p127));
}

#define ORDERINGS(x, y)                                                                            \
    ((x < y) | (x <= y) << 1 | (x == y) << 2 | (x != y) << 3 | !(x >= y) << 4 | !(x > y) << 5 |    \
     __builtin_isunordered(x, y) << 6 | __builtin_islessgreater(x, y) << 7)
#define CLASS(x) __builtin_fpclassify(0, 1, 2, 3, 4, x)

CASE(float_comparisons) {
    PUT(ORDERINGS(in->x, in->y)), PUT(ORDERINGS(in->p, in->q)), PUT(ORDERINGS(in->h[0], in->h[1]));
    PUT(ORDERINGS(in->z, 1000.f)), PUT(ORDERINGS(in->r, -3.5));
    PUT(CLASS(in->x)), PUT(CLASS(in->p));
    PUT(!!__builtin_isinf(in->y)), PUT(!!__builtin_isnormal(in->q));
    PUT(!!__builtin_signbit(in->r));
}

CASE(mandelbrot) {
    f32 real = (in->i & 1023) / 400.f - 2, imaginary = (in->j & 1023) / 800.f, x = 0, y = 0;
    u32 steps = 0;
    for (; steps < 20 && x * x + y * y < 4; steps++) {
        f32 next = x * x - y * y + real;
        y = 2 * x * y + imaginary, x = next;
    }
    PUT(steps), PUT32(x), PUT32(y);
}
