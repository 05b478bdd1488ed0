// What the GPU only approximates, held within a bound of a series in doubles. The host shows with
// its libm that the series are right.

#define PUT_ERROR(value, exact, bound) PUT(excess(value, exact, bound))

// 0 within the bound, and else the value's bits.
NOINLINE u64 excess(f64 value, f64 exact, f64 bound) {
    return __builtin_fabs(value - exact) <= bound ? 0 : BITS_AS(u64, f64, value) | 1;
}

// The terms x^n / n! for n = first, first + step, ...; they alternate if the step is 2.
NOINLINE f64 series(f64 x, u32 first, u32 step) {
    f64 term = first ? x : 1, sum = term;
    for (u32 n = first + step; n < 22; n += step) {
        term *= step == 1 ? x / n : -x * x / (n * (n - 1));
        sum += term;
    }
    return sum;
}

CASE(transcendentals) {
    f32 x = (i16)in->a / 16384.f;
    f64 power = series(x, 0, 1), sine = series(x, 1, 2), cosine = series(x, 0, 2);
    PUT_ERROR(__builtin_expf(x), power, power * 0x1p-21);
    PUT_ERROR(__builtin_exp2f(x * 1.44269504f), power, power * 0x1p-20);
    PUT_ERROR(__builtin_logf(power), x, 0x1p-20);
    PUT_ERROR(__builtin_log2f(power), x * 1.4426950408889634, 0x1p-20);
    PUT_ERROR(__builtin_sinf(x), sine, 0x1p-19);
    PUT_ERROR(__builtin_cosf(x), cosine, 0x1p-19);
    f16 half = x;
    PUT_ERROR(GPU_OR(__builtin_exp2f16(half), __builtin_exp2f(half)),
              series(half * 0.6931471805599453, 0, 1), 0x1p-8);
    PUT_ERROR(GPU_OR(__builtin_sinf16(half), __builtin_sinf(half)), sine, 0x1p-7);
}

CASE(reciprocals) {
    f32 x = 1 + (in->i >> 4), y = (i32)in->j;
    f64 p = 1 + (in->a >> 1);
    f32 root = GPU_OR(__builtin_amdgcn_rsqf(x), 1 / __builtin_sqrtf(x));
    f64 wide_root = GPU_OR(__builtin_amdgcn_rsq(p), 1 / __builtin_sqrt(p));
    PUT_ERROR((f64)GPU_OR(__builtin_amdgcn_rcpf(x), 1 / x) * x, 1, 0x1p-22);
    PUT_ERROR((f64)root * root * x, 1, 0x1p-21);
    PUT_ERROR(GPU_OR(__builtin_amdgcn_rcp(p), 1 / p) * p, 1, 0x1p-22);
    PUT_ERROR(wide_root * wide_root * p, 1, 0x1p-21);
    PUT_ERROR((f64)(y / x) * x, y, __builtin_fabsf(y) * 0x1p-21);
    PUT_ERROR(__builtin_sqrtf(x), __builtin_sqrt(x), __builtin_sqrt(x) * 0x1p-22);
}
