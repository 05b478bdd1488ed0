// Integer arithmetic, from 8 to 128 bits.

// The divisor, or 1 where C does not define the quotient.
#define DIVISOR(n, d, lowest) ((d) == 0 || ((n) == (lowest) && (d) == -1) ? 1 : (d))

CASE(int32_arithmetic) {
    u32 i = in->i, j = in->j, k = in->k;
    i32 s = i, t = j, u = k;
    PUT(i + j), PUT(i - j), PUT(17 - i), PUT(i * j), PUT(i * j + k), PUT(i + j + k);
    PUT((u64)i * j >> 32), PUT((i64)s * t >> 32);
    PUT((u64)i * j + in->a), PUT((u64)((i64)s * t) + in->a);
    PUT((i << 2) + j), PUT((i + j) << (k & 31)), PUT((i ^ j) + k), PUT(i * 1000 + 77);
    PUT(MIN(i, j)), PUT(MAX(s, t)), PUT(MIN(MIN(s, t), u)), PUT(MAX(MAX(i, j), k));
    PUT(MAX(MIN(i, k), j)), PUT(MIN(MAX(s, u), t));
    PUT(CLAMP(s, -100, 4000)), PUT(CLAMP(i, 7u, 90000u));
    PUT(s < 0 ? -i : i), PUT(MAX(i, j) - MIN(i, j) + k);
    PUT(i + (j < k)), PUT(i - (t >= u));
}

CASE(int24_products) {
    u32 i = in->i & 0xffffff, j = in->j & 0xffffff;
    i32 s = (i32)in->i >> 8, t = (i32)in->j >> 8;
    PUT(i * j), PUT((u32)s * t), PUT((u64)i * j), PUT((i64)s * t);
    PUT(i * (in->k >> 8) + j), PUT((u32)s * ((i32)in->k >> 8) + t);
    PUT(i / (j | 1)), PUT(i % (j | 1)), PUT(s / (t | 1)), PUT(s % (t | 1));
}

CASE(narrow_integers) {
    u16 i = in->i, j = in->j >> 16, k = in->k;
    i16 s = i, t = j, u = k;
    u8 m = in->i >> 8, n = in->j >> 24;
    PUT((u16)(i + j)), PUT((i16)(s - t)), PUT((u16)((u32)i * j + k)), PUT((u32)(s * t) + in->k);
    PUT((u16)((u32)i << (j & 15))), PUT(i >> (j & 15)), PUT(s >> (j & 15));
    PUT(MIN(i, j)), PUT(MAX(s, t)), PUT((i16)CLAMP(s, -5, 300)), PUT(MIN(MIN(s, t), u));
    PUT((u16)(i / (j | 1))), PUT((i16)(s % (t | 1)));
    PUT((u8)(m * n)), PUT((i8)m * (i8)n), PUT(m / (n | 1)), PUT((i8)m % (i8)(n | 1));
    PUT((u8)(m + n) | (u8)(m - n) << 8), PUT((i8)m < (i8)n ? i : j), PUT(m == (u8)k);
}

CASE(int64_arithmetic) {
    u64 a = in->a, b = in->b, c = in->c;
    i64 s = a, t = b;
    u32 by = in->i & 63;
    PUT(a + b), PUT(a - b), PUT(-a), PUT(a * b), PUT(a * b + c), PUT((a << 3) + c);
    PUT(a << by), PUT(a >> by), PUT(s >> by), PUT(s >> 40), PUT(a + 0x123456789abc), PUT(a - 77);
    PUT(MIN(a, b)), PUT(MAX(s, t)), PUT(s < 0 ? -a : a), PUT(a * in->j), PUT(a * (i32)in->j);
    PUT(a & 0xffffffff80000000), PUT(b | 0x80000000), PUT(c ^ -1000), PUT(a < 0xfffffff0 ? b : -17);
}

CASE(int128_arithmetic) {
    u128 m = (u128)in->a << 64 | in->b, n = (u128)in->c << 64 | in->a;
    u32 by = in->i & 127;
    PUT128(m + n);
    PUT128(m - n);
    PUT128(m * n);
    PUT128((i128)(i64)in->a * (i64)in->b);
    PUT128(m << by);
    PUT128(m >> by);
    PUT128((i128)m >> by);
    PUT(m < n), PUT((i128)m <= (i128)n);
}

GROUP_CASE(int128_division) {
    u128 m = (u128)in->a << 64 | in->b, n = ((u128)in->c << 64 | in->a) >> (in->i & 127) | 2;
    PUT128(m / n);
    PUT128((i128)(m | 1) % (i128)n);
}

CASE(division) {
    u32 i = in->i, j = in->j ? in->j : 3;
    i32 s = i, t = DIVISOR(s, (i32)in->j, -__INT32_MAX__ - 1);
    u64 a = in->a, b = in->b ? in->b : 3;
    i64 v = a, w = DIVISOR(v, (i64)in->b, -__INT64_MAX__ - 1);
    PUT(i / j), PUT(i % j), PUT(s / t), PUT(s % t);
    PUT(a / b), PUT(v % w);
    PUT(i / 7), PUT(s / -10), PUT(s % 16), PUT(a % 1000000007), PUT(v / 3);
}

#define RELATIONS(a, b)                                                                            \
    ((a < b) | (a <= b) << 1 | (a == b) << 2 | (a != b) << 3 | (a >= b) << 4 | (a > b) << 5)

CASE(integer_comparisons) {
    PUT(RELATIONS(in->i, in->j)), PUT(RELATIONS((i32)in->j, (i32)in->k));
    PUT(RELATIONS(in->a, in->b)), PUT(RELATIONS((i64)in->b, (i64)in->c));
    PUT(RELATIONS((u16)in->i, (u16)in->k)), PUT(RELATIONS((i16)in->j, (i16)in->k));
    PUT(RELATIONS(in->i, 40000u)), PUT(RELATIONS((i32)in->j, -3000));
    PUT(RELATIONS((i64)in->a, -200)), PUT(RELATIONS(in->b, 0x80000000u));
}

CASE(overflow_and_saturation) {
    u32 word;
    i32 signed_word;
    u64 wide;
    i64 signed_wide;
    PUT(__builtin_add_overflow(in->i, in->j, &word) ? ~0u : word);
    PUT(__builtin_sub_overflow(in->i, in->k, &word) ? 0 : word);
    PUT(__builtin_mul_overflow(in->i, in->j, &word) ? 1 : word);
    PUT(__builtin_add_overflow((i32)in->i, (i32)in->j, &signed_word) ? 2 : signed_word);
    PUT(__builtin_mul_overflow((i32)in->i, (i32)in->k, &signed_word) ? 3 : signed_word);
    PUT(__builtin_add_overflow(in->a, in->b, &wide) ? ~0ul : wide);
    PUT(__builtin_mul_overflow(in->a, in->c, &wide) ? 4 : wide);
    PUT(__builtin_sub_overflow((i64)in->a, (i64)in->b, &signed_wide) ? 5 : signed_wide);
    i64 sum = (i64)(i32)in->i + (i32)in->k, difference = (i64)(i32)in->j - (i32)in->k;
    PUT((i32)CLAMP(sum, -__INT32_MAX__ - 1, __INT32_MAX__));
    PUT((i32)CLAMP(difference, -__INT32_MAX__ - 1, __INT32_MAX__));
    i32 short_sum = (i16)in->i + (i16)in->j, short_difference = (u16)in->i - (u16)in->k;
    PUT((i16)CLAMP(short_sum, -32768, 32767)), PUT((u16)MAX(short_difference, 0));
}
