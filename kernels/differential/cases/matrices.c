// A 16x16x16 product of whole numbers by each generation's matrix instruction, as AMD's guides
// spread the operands over the lanes. Other GPUs, and the host, use loops.

#define FRAGMENT(type, count) type __attribute__((vector_size(sizeof(type) * (count))))

#if __has_builtin(__builtin_amdgcn_mfma_f32_16x16x16f16)
#define MULTIPLY(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define FACTORS 4
#define SUMS 4
#define ROW(part, at) (4 * (part) + (at))
#elif defined(__GFX11__) && __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32)
#define MULTIPLY __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define FACTORS 16
#define SUMS 8
#define ROW(part, at) (2 * (at) + (part))
#elif defined(__GFX11__)
#define MULTIPLY __builtin_amdgcn_wmma_f32_16x16x16_f16_w64
#define FACTORS 16
#define SUMS 4
#define ROW(part, at) (4 * (at) + (part))
#elif __has_builtin(__builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12)
#define MULTIPLY __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define FACTORS 8
#define SUMS 8
#define ROW(part, at) (8 * (part) + (at))
#endif

GROUP_CASE(matrix_product) {
    SHARED f16 left[16][16], right[16][16];
    SHARED f32 sums[16][16];
    u32 part = thread / 16, column = thread % 16;
    left[part][column] = (i8)in->a, left[part + 8][column] = (i8)in->i;
    right[part][column] = (i8)in->b, right[part + 8][column] = (i8)in->j;
    sums[part][column] = (i16)in->c, sums[part + 8][column] = (i16)in->k;
    group_barrier();
#ifdef MULTIPLY
    if (thread < WAVE) {
        FRAGMENT(f16, FACTORS) a, b;
        FRAGMENT(f32, SUMS) c;
        for (u32 at = 0, first = part * FACTORS % 16; at < FACTORS; at++)
            a[at] = left[column][first + at], b[at] = right[first + at][column];
        for (u32 at = 0; at < SUMS; at++) c[at] = sums[ROW(part, at)][column];
        c = MULTIPLY(a, b, c);
        for (u32 at = 0; at < SUMS; at++) sums[ROW(part, at)][column] = c[at];
    }
#else
    for (u32 row = part; row < 16; row += 8)
        for (u32 at = 0; at < 16; at++) sums[row][column] += (f32)left[row][at] * right[at][column];
#endif
    group_barrier();
    PUT((i32)sums[part][column]), PUT((i32)sums[part + 8][column]);
}
