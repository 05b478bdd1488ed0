// Bit tricks, and the builtins that name one integer instruction.

INLINE u64 reversed(u64 value, u32 bits) {
    u64 result = 0;
    for (u32 bit = 0; bit < bits; bit++) result = result << 1 | (value >> bit & 1);
    return result;
}

CASE(bit_counts) {
    u32 i = in->i;
    u64 a = in->a;
    PUT(__builtin_popcount(i) + in->j), PUT(__builtin_popcountl(a)), PUT(__builtin_popcount(~i));
    PUT(i ? __builtin_clz(i) : -1), PUT(a ? __builtin_clzl(a) : 64);
    PUT(i ? __builtin_ctz(i) : 32), PUT(a ? __builtin_ctzl(a) : -1);
    PUT(__builtin_ffs(i)), PUT(__builtin_clrsb(i)), PUT(__builtin_parityl(a));
    PUT(__builtin_bswap16(i)), PUT(__builtin_bswap32(i));
#if defined(__GFX11__) && !defined(__OPTIMIZE__)
    // Clang 22 miscompiles __builtin_bswap64 here; see docs/internals/testing.md.
    PUT(__builtin_bswap32(a >> 32) | (u64)__builtin_bswap32(a) << 32);
#else
    PUT(__builtin_bswap64(a));
#endif
    PUT(GPU_OR(__builtin_bitreverse32(i), reversed(i, 32)));
    PUT(GPU_OR(__builtin_bitreverse64(a), reversed(a, 64)));
}

CASE(bit_fields) {
    u32 i = in->i, j = in->j, k = in->k, by = k & 31, width = j & 31;
    u64 a = in->a, b = in->b, c = in->c;
    PUT(i << by | i >> (-by & 31)), PUT(a >> (k & 63) | a << (-k & 63));
    PUT((u32)(((u64)i << 32 | j) >> by)), PUT(i << 8 | j >> 24);
    PUT((i & j) | (~i & k)), PUT((i & j) | (j & k) | (i & k)), PUT(i ^ j ^ k), PUT(i | j | k);
    PUT(~(i ^ j)), PUT(~(i & k)), PUT(~(j | k)), PUT(i | ~k), PUT((i & k) | j), PUT(i << by | j);
    PUT(a & ~b), PUT(a | ~c), PUT(~(a ^ b)), PUT(~(b & c)), PUT(~(a | c));
    PUT(i >> by & ((1u << width) - 1)), PUT(((1u << width) - 1) << by);
    PUT(i >> 5 & 0x7ff), PUT((i32)(i << 7) >> 19), PUT((i64)(a << 20) >> 20), PUT((i8)i + (i16)j);
    PUT(i | 1u << by), PUT(a & ~(1ul << (k & 63))), PUT(j >> by & 1 ? a : b);
    PUT((i & 0xff00ff) | (j << 8 & 0xff00) | (k & 0xff000000));
    PUT((i & 0xffff) | j << 16), PUT(i >> 16 | (k & 0xffff0000));
}

// v_perm_b32: a selector picks a byte, a half's sign, or a constant.
INLINE u32 permuted_bytes(u64 bytes, u32 selectors) {
    u32 result = 0;
    for (u32 at = 0; at < 32; at += 8) {
        u8 pick = selectors >> at, byte = pick == 12 ? 0 : 0xff;
        if (pick < 8) byte = bytes >> 8 * pick;
        else if (pick < 12) byte = -(bytes >> (16 * (pick - 8) + 15) & 1);
        result |= (u32)byte << at;
    }
    return result;
}

INLINE u32 differences(u32 a, u32 b, u32 bits, _Bool skip_zeros) {
    u32 sum = 0, mask = (1 << bits) - 1;
    for (u32 at = 0; at < 32; at += bits) {
        i32 left = a >> at & mask, right = b >> at & mask;
        if (right || !skip_zeros) sum += __builtin_abs(left - right);
    }
    return sum;
}

INLINE u32 byte_averages(u32 a, u32 b, u32 round) {
    u32 result = 0;
    for (u32 at = 0; at < 32; at += 8)
        result |= ((u32)(u8)(a >> at) + (u8)(b >> at) + (round >> at & 1)) / 2 << at;
    return result;
}

CASE(byte_builtins) {
    u32 i = in->i, j = in->j, k = in->k, picks = k & 0x0f0f0f0f, at = j & 15, width = 1 + k % 16;
    u64 pair = (u64)i << 32 | j;
    PUT(GPU_OR(__builtin_amdgcn_perm(i, j, picks), permuted_bytes(pair, picks)));
    PUT(GPU_OR(__builtin_amdgcn_alignbyte(i, j, k & 3), (u32)(pair >> 8 * (k & 3))));
    PUT(GPU_OR(__builtin_amdgcn_sad_u8(i, j, k), differences(i, j, 8, 0) + k));
    PUT(GPU_OR(__builtin_amdgcn_msad_u8(i, j, k), differences(i, j, 8, 1) + k));
    PUT(GPU_OR(__builtin_amdgcn_sad_hi_u8(i, j, k), (differences(i, j, 8, 0) << 16) + k));
    PUT(GPU_OR(__builtin_amdgcn_sad_u16(i, j, k), differences(i, j, 16, 0) + k));
    PUT(GPU_OR(__builtin_amdgcn_lerp(i, j, k), byte_averages(i, j, k)));
    PUT(GPU_OR(__builtin_amdgcn_ubfe(i, at, width), i << (32 - at - width) >> (32 - width)));
    PUT((u32)GPU_OR(__builtin_amdgcn_sbfe(i, at, width),
                    (i32)(i << (32 - at - width)) >> (32 - width)));
}
