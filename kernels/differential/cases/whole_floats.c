// Floats that hold small whole numbers. Every order and fusing of the operations is then exact,
// so the results hold under -ffast-math, where clang picks mad, omod, clamp and med3 forms.

#define POLYNOMIALS(type, s)                                                                       \
    type x = (i32)in->a >> 28, y = (i32)in->b >> 28, z = (i32)in->c >> 28;                         \
    PUT((i32)(x * y + z)), PUT((i32)(z - x * x)), PUT((i32)(x * 11 + y)), PUT((i32)(y * z + 77));  \
    PUT((i32)((x + y) * 2)), PUT((i32)((y - z) * 4)), PUT((i32)(x * z * (type)0.5));               \
    PUT((i32)(((x * y + 3) * z - 5) * 2)), PUT((i32)(__builtin_fabs##s(x) * -y - z));              \
    PUT((i32)MIN(MIN(x, y), z)), PUT((i32)MAX(MIN(x, z), y)), PUT((i32)CLAMP(y, -2, 4));           \
    type eighths = (x + z) * (type)0.125;                                                          \
    PUT((i32)(CLAMP(eighths, 0, 1) * 8)), PUT((i32)__builtin_floor##s(eighths));                   \
    PUT((i32)__builtin_floor##s(eighths + (type)0.5));                                             \
    PUT((i32)((eighths - __builtin_floor##s(eighths)) * 8))

// Singles computed from halves and stored as a pair of halves.
CASE(whole_mixed_precision) {
    f16 a = (i32)in->a >> 27, b = (i32)in->b >> 27;
    f32 c = (i8)in->c;
    f16x2 pair = {__builtin_fmaf(a, c, b), __builtin_fmaf(b, b, c)};
    *(volatile f16x2 *)&pair = pair;
    PUT((i32)pair[0]), PUT((i32)pair[1]);
}

CASE(whole_halves) { POLYNOMIALS(f16, f); }
CASE(whole_singles) { POLYNOMIALS(f32, f); }
CASE(whole_doubles) { POLYNOMIALS(f64, ); }
