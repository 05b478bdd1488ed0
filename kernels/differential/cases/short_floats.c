// Halves and bfloat16s. Each step is rounded by itself, as hosts keep excess precision.

// A double holds the exact result wherever it could decide a tie between halves.
INLINE f16 fused(f16 a, f16 b, f16 c) { return GPU_OR(__builtin_fmaf16(a, b, c), (f64)a * b + c); }

CASE(half_arithmetic) {
    f16 a = in->h[0], b = in->h[1], c = in->h[3];
    PUT16(a + b), PUT16(c - b), PUT16(a * c), PUT16((f16)(a * b) + c), PUT16(-b * (f16)3.14f);
    PUT16(a / b);
    PUT16(fused(a, b, c)), PUT16(fused(-c, b, 100));
    PUT16(__builtin_sqrtf(a)), PUT16(__builtin_floorf(b)), PUT16(__builtin_rintf(c));
    PUT16(__builtin_ceilf(a)), PUT16(__builtin_truncf(c));
    PUT16((f16)__builtin_fminf(a, b) + (f16)0), PUT16(b > c ? b : a);
    PUT16(GPU_OR(__builtin_ldexpf16(a, (i8)in->i / 4), __builtin_ldexp(a, (i8)in->i / 4)));
}

CASE(half_conversions) {
    f16 a = in->h[0], b = in->h[1];
    PUT32(a), PUT64(b), PUT16(in->x), PUT16(in->p);
    PUT16((i16)in->i), PUT16((u16)in->j), PUT16((i32)in->k), PUT16((i8)in->k);
    PUT(b > -32000 && b < 32000 ? (i16)b : 0), PUT(a >= 0 && a < 64000 ? (u16)a : 0);
    PUT32(__builtin_fmaf(a, b, in->y)), PUT32(__builtin_fmaf(in->z, -(f32)b, in->h[2]));
    PUT16(__builtin_fmaf(a, in->h[3], b));
}

CASE(half_classes) {
    f16 a = in->h[0], b = in->h[1];
    PUT(!!__builtin_isfinite(a)), PUT(__builtin_isinf(b) || b != b || b == 0);
    PUT16(GPU_OR(__builtin_sqrtf16(b), __builtin_sqrtf(b))), PUT16(fused(a, b, 3.25f));
    PUT32(__builtin_fmaf(in->x, 1.7f, in->y) * in->x);
}

#define PUT_HALVES(pair) PUT(bits16((pair)[0]) | bits16((pair)[1]) << 16)
#define PUT_SINGLES(pair) PUT(bits32((pair)[0]) | (u64)bits32((pair)[1]) << 32)

CASE(packed_floats) {
    f16x2 a = {in->h[0], in->h[1]}, b = {in->h[2], in->h[3]}, swapped = {b[1], b[0]};
    f16x2 sum = a + b, product = a * -swapped, scaled = b * (f16)2, shifted = a - (f16x2){1, 300};
    f16x2 both = GPU_OR(__builtin_elementwise_fma(a, b, swapped),
                        ((f16x2){fused(a[0], b[0], b[1]), fused(a[1], b[1], b[0])}));
    f16x2 narrowed = {in->x, in->y};
    PUT_HALVES(sum), PUT_HALVES(product), PUT_HALVES(scaled), PUT_HALVES(shifted);
    PUT_HALVES(both), PUT_HALVES(narrowed);
    f32x2 x = {in->x, in->y}, y = {in->z, in->x};
    f32x2 wide_sum = x - y, wide_product = x * in->z, wide_scaled = y * 4 + (f32x2){1, 0.5f};
    f32x2 wide_both = {__builtin_fmaf(x[0], y[0], x[1]), __builtin_fmaf(x[1], y[1], x[0])};
    wide_both = GPU_OR(__builtin_elementwise_fma(x, y, ((f32x2){x[1], x[0]})), wide_both);
    f16x2 rounded = GPU_OR(__builtin_convertvector(y, f16x2), ((f16x2){y[0], y[1]}));
    PUT_HALVES(rounded);
    PUT_SINGLES(wide_sum), PUT_SINGLES(wide_product), PUT_SINGLES(wide_scaled);
    PUT_SINGLES(wide_both);
}

// The nearest bfloat16, as a single.
INLINE f32 brain(f32 value) {
#ifdef __AMDGCN__
    return (__bf16)value;
#else
    if (!__builtin_isfinite(value) || value == 0) return value;
    int last_place = MAX(__builtin_ilogbf(value), -126) - 7;
    return __builtin_ldexp(__builtin_rint(__builtin_ldexp(value, -last_place)), last_place);
#endif
}

CASE(bfloat16) {
    f32 x = brain(in->x), y = brain(in->y), z = brain(in->z);
    PUT32(x), PUT32(brain(x + y)), PUT32(brain(y * z)), PUT32(brain(z / x)), PUT(x < z);
    PUT32(brain((i16)in->i)), PUT32(brain(in->h[0]));
}

INLINE u32 half_toward_zero(f32 value) {
    f16 nearest = value;
    return bits16(nearest) - (__builtin_fabsf(nearest) > __builtin_fabsf(value));
}

INLINE f32 median(f32 a, f32 b, f32 c) { return MAX(MIN(a, b), MIN(MAX(a, b), c)); }

CASE(float_builtins) {
    f32 x = in->x == in->x ? in->x : 1, y = in->y == in->y ? in->y : 2, z = (i16)in->i;
    f32 small = __builtin_fabsf(x) < 1e9f ? x : 0.25f;
    PUT(GPU_OR(__builtin_bit_cast(u32, __builtin_amdgcn_cvt_pkrtz(x, y)),
               half_toward_zero(x) | half_toward_zero(y) << 16));
    PUT32(GPU_OR(__builtin_amdgcn_fmed3f(x, y, z), median(x, y, z)) + 0);
    PUT32(GPU_OR(__builtin_amdgcn_fractf(small),
                 MIN(small - __builtin_floorf(small), 0x1.fffffep-1f)) + 0);
    f64 wide = small * 1.1;
    PUT64(GPU_OR(__builtin_amdgcn_fract(wide),
                 MIN(wide - __builtin_floor(wide), 0x1.fffffffffffffp-1)) + 0);
    PUT(GPU_OR(__builtin_bit_cast(u32, __builtin_amdgcn_cvt_pk_u16(in->i, in->j)),
               MIN(in->i, 65535) | MIN(in->j, 65535) << 16));
    _Bool ordered = in->x == in->x && in->z == in->z;
    PUT32(GPU_OR(__builtin_elementwise_maximum(in->x, in->z),
                 ordered ? MAX(in->x, in->z) : __builtin_nanf("")) + 0);
}
