// The operations of random programs that C leaves undefined or open for some operands, made total.
#include "harness.h"

#define DIVISION(type, is_signed)                                                                  \
    INLINE type divisor_##type(type d) { return d == 0 || (is_signed && d == (type)-1) ? 7 : d; }
DIVISION(u8, 0) DIVISION(u16, 0) DIVISION(u32, 0) DIVISION(u64, 0) DIVISION(u128, 0)
DIVISION(i8, 1) DIVISION(i16, 1) DIVISION(i32, 1) DIVISION(i64, 1) DIVISION(i128, 1)

INLINE u32 leading_zeros(u64 value) { return value ? __builtin_clzl(value) : 64; }
INLINE u32 trailing_zeros(u32 value) { return value ? __builtin_ctz(value) : 32; }
INLINE u32 rotated(u32 value, u32 by) { return value << (by & 31) | value >> (-by & 31); }

#define CHOICES(type)                                                                              \
    INLINE type min_##type(type a, type b) { return MIN(a, b); }                                   \
    INLINE type max_##type(type a, type b) { return MAX(a, b); }
CHOICES(u8) CHOICES(u16) CHOICES(u32) CHOICES(u64) CHOICES(u128) CHOICES(f16) CHOICES(f32)
CHOICES(i8) CHOICES(i16) CHOICES(i32) CHOICES(i64) CHOICES(i128) CHOICES(f64)

INLINE i32 to_i32(f64 value) { return value > -0x1p31 && value < 0x1p31 ? (i32)value : 0; }
INLINE u32 to_u32(f32 value) { return value > -1 && value < 0x1p32f ? (u32)value : 1; }
INLINE i64 to_i64(f32 value) { return value > -0x1p63f && value < 0x1p63f ? (i64)value : 2; }
INLINE u64 to_u64(f64 value) { return value > -1 && value < 0x1p64 ? (u64)value : 3; }

// With the exponent's lowest bit clear, no NaN comes of it.
INLINE f16 f16_of_bits(u16 bits) { return BITS_AS(f16, u16, bits & ~0x400); }
INLINE f32 f32_of_bits(u32 bits) { return BITS_AS(f32, u32, bits & ~0x800000); }
INLINE f64 f64_of_bits(u64 bits) { return BITS_AS(f64, u64, bits & ~(1ul << 52)); }

// Two shorts in a word, for packed instructions.
#define PACKED(name, expression)                                                                   \
    INLINE u32 packed_##name(u32 left, u32 right) {                                                \
        u16x2 a = BITS_AS(u16x2, u32, left), b = BITS_AS(u16x2, u32, right);                       \
        return BITS_AS(u32, u16x2, (u16x2)(expression));                                           \
    }
PACKED(sum, a + b) PACKED(difference, a - b) PACKED(product, a * b) PACKED(left, a << (b & 15))
PACKED(right, (i16x2)a >> (i16x2)(b & 15)) PACKED(crossed, ((u16x2){a[1], b[0]}))
