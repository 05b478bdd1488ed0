// Packed integers and dot products. A GPU that lacks an instruction runs the model.

#define EACH(op, a, b) ((__typeof__(a)){op(a[0], b[0]), op(a[1], b[1])})
#define SIGNED_SUM(a, b) CLAMP(a + b, -32768, 32767)
#define UNSIGNED_DIFFERENCE(a, b) MAX(a - b, 0)

CASE(packed_integers) {
    u16x2 a = BITS_AS(u16x2, u32, in->i), b = BITS_AS(u16x2, u32, in->j);
    u16x2 c = {in->k >> 16, in->k};
    i16x2 s = (i16x2)a, t = (i16x2)c;
    PUT_PAIR(a + b), PUT_PAIR(a - c), PUT_PAIR(a * b), PUT_PAIR(b * c + a), PUT_PAIR(a * c[0]);
    PUT_PAIR(a + 5), PUT_PAIR(b - 3), PUT_PAIR(c + ((u16x2){1, 1000})), PUT_PAIR(b * 0x3c00);
    PUT_PAIR(a << (b & 15)), PUT_PAIR(a >> (c & 15)), PUT_PAIR(s >> (t & 15)), PUT_PAIR(s < t);
    PUT_PAIR(GPU_OR(__builtin_elementwise_min(a, b), EACH(MIN, a, b)));
    PUT_PAIR(GPU_OR(__builtin_elementwise_max(s, t), EACH(MAX, s, t)));
    PUT_PAIR(GPU_OR(__builtin_elementwise_add_sat(s, t), EACH(SIGNED_SUM, s, t)));
    PUT_PAIR(GPU_OR(__builtin_elementwise_sub_sat(a, b), EACH(UNSIGNED_DIFFERENCE, a, b)));
    u8x4 m = (u8x4)a, n = (u8x4)b;
    PUT_PAIR(m + n), PUT_PAIR(m * n), PUT_PAIR(m >> (n & 7)), PUT_PAIR(m > n);
    PUT_PAIR(((u8x4){m[3], n[0], m[1], n[2]}));
}

enum { FIRST_SIGNED = 1, SECOND_SIGNED = 2, BOTH_SIGNED = 3 };

INLINE i64 dot(u32 a, u32 b, u32 bits, u32 signs) {
    i64 sum = 0;
    for (u32 up = 0; up < 32; up += bits) {
        i64 left = signs & FIRST_SIGNED ? (i64)(i32)(a << up) : (i64)(a << up);
        i64 right = signs & SECOND_SIGNED ? (i64)(i32)(b << up) : (i64)(b << up);
        sum += (left >> (32 - bits)) * (right >> (32 - bits));
    }
    return sum;
}

CASE(integer_dot_products) {
    u32 i = in->i, j = in->j, k = in->k;
    u32 bytes = dot(i, j, 8, 0) + k, saturated = MIN(dot(i, j, 8, 0) + k, ~0u);
    u32 nibbles = dot(i, j, 4, 0) + k, signed_nibbles = dot(i, j, 4, BOTH_SIGNED) + k;
    u32 signed_bytes = dot(i, j, 8, BOTH_SIGNED) + k, mixed = dot(i, j, 8, FIRST_SIGNED) + k;
    u32 shorts = dot(i, j, 16, BOTH_SIGNED) + k;
#if __has_builtin(__builtin_amdgcn_udot4)
    bytes = __builtin_amdgcn_udot4(i, j, k, 0), saturated = __builtin_amdgcn_udot4(i, j, k, 1);
    nibbles = __builtin_amdgcn_udot8(i, j, k, 0);
#endif
#if __has_builtin(__builtin_amdgcn_sdot4)
    signed_bytes = __builtin_amdgcn_sdot4(i, j, k, 0);
    signed_nibbles = __builtin_amdgcn_sdot8(i, j, k, 0);
#endif
#if __has_builtin(__builtin_amdgcn_sdot2)
    shorts = __builtin_amdgcn_sdot2(BITS_AS(i16x2, u32, i), BITS_AS(i16x2, u32, j), k, 0);
#endif
#if __has_builtin(__builtin_amdgcn_sudot4)
    mixed = __builtin_amdgcn_sudot4(1, i, 0, j, k, 0);
    signed_nibbles = __builtin_amdgcn_sudot8(1, i, 1, j, k, 0);
#endif
    PUT(bytes), PUT(saturated), PUT(nibbles), PUT(signed_nibbles);
    PUT(signed_bytes), PUT(mixed), PUT(shorts);
}

// On whole numbers, since AMD does not say how these round.
CASE(float_dot_products) {
    i8 a = in->a, b = in->a >> 8, c = in->b, d = in->b >> 8;
    f32 addend = (i16)in->c, halves = a * c + b * d + addend, brains = halves;
    f32 with_clamp_bit = halves;
#if __has_builtin(__builtin_amdgcn_fdot2)
    halves = __builtin_amdgcn_fdot2((f16x2){a, b}, (f16x2){c, d}, addend, 0);
    // Float dot products ignore the bit (RDNA3 manual, 7.2.3.1), and real libraries set it.
    with_clamp_bit = __builtin_amdgcn_fdot2((f16x2){a, b}, (f16x2){c, d}, addend, 1);
#endif
#if __has_builtin(__builtin_amdgcn_fdot2_f32_bf16)
#define BRAIN(whole) (i16)(BITS_AS(u32, f32, whole) >> 16)
    brains = __builtin_amdgcn_fdot2_f32_bf16((i16x2){BRAIN(a), BRAIN(b)},
                                             (i16x2){BRAIN(c), BRAIN(d)}, addend, 0);
#endif
    PUT((i32)halves), PUT((i32)brains), PUT((i32)with_clamp_bit);
}

// Clang keeps these in registers, and indexes them through M0 or GFX9's index mode.
CASE(indexed_vectors) {
    typedef u32 u32x16 __attribute__((vector_size(64)));
    u32x16 wide = {in->i, in->j, in->k, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, in->a, in->b, in->c};
    wide[in->j & 15] = in->i * 3;
    wide[group_in->k & 15] += in->k;
    PUT(wide[in->k & 15]), PUT(wide[group_in->i & 15]), PUT(wide[2] ^ wide[13]);
    u32x4 narrow = {in->i, in->j, in->k, in->a};
    narrow = narrow * narrow + (narrow >> 3);
    PUT(narrow[in->b & 3]);
}
