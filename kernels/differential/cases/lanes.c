// Cross-lane operations, against a model in which the host's threads publish their values.

#define LANE (thread % WAVE)
#define NOBODY (-1)

#ifndef __AMDGCN__
// The values of all lanes in this thread's wave. Every thread must call it.
static const u32 *wave_values(u32 thread, u32 value) {
    static u32 values[BLOCK];
    group_barrier();
    values[thread] = value;
    group_barrier();
    return values + (thread - LANE);
}

static u32 value_of(u32 thread, u32 value, i32 lane, u32 otherwise) {
    const u32 *values = wave_values(thread, value);
    return lane == NOBODY ? otherwise : values[lane];
}

static u64 votes_of(u32 thread, _Bool vote) {
    const u32 *votes = wave_values(thread, vote);
    u64 mask = 0;
    for (u32 lane = 0; lane < WAVE; lane++) mask |= (u64)votes[lane] << lane;
    return mask;
}
#endif

#define FROM(lane, value) value_of(thread, value, lane, 0)
#define BALLOT(vote) GPU_OR(__builtin_amdgcn_ballot_w64(vote), votes_of(thread, vote))

GROUP_CASE(ballots) {
    u64 odd = BALLOT(in->i & 1);
    PUT(odd), PUT(BALLOT(in->a > in->b)), PUT(BALLOT(1));
#ifdef __AMDGCN__
    u32 below = __builtin_amdgcn_mbcnt_lo(odd, 5);
    PUT(WAVE == 64 ? __builtin_amdgcn_mbcnt_hi(odd >> 32, below) : below);
    if (in->i & 1) PUT(BALLOT(in->j & 2)), PUT((u32)__builtin_amdgcn_readfirstlane(in->k));
#else
    PUT(5 + __builtin_popcountl(odd & ((1ul << LANE) - 1)));
    u64 among_odd = odd & BALLOT(in->j & 2);
    u32 first = FROM(__builtin_ffsl(odd) - 1, in->k);
    if (in->i & 1) PUT(among_odd), PUT(first);
#endif
}

#define PUT_LANES(gpu, model) PUT((u32)GPU_OR(gpu, model))

GROUP_CASE(shuffles) {
    u32 value = in->i, lane = LANE, chosen = group_in->j % WAVE;
    // From GFX10 on, these two stay within 32 lanes.
    u32 source = (lane & 32) | (in->j & 31), target = (lane & 32) | (lane * 5 + 3) % 32;
    PUT_LANES(__builtin_amdgcn_ds_bpermute(4 * source, value), FROM(source, value));
    PUT_LANES(__builtin_amdgcn_ds_permute(4 * target, value),
              FROM((lane & 32) | (lane + 29) * 13 % 32, value));
    PUT_LANES(__builtin_amdgcn_readlane(value, chosen), FROM(chosen, value));
    PUT_LANES(__builtin_amdgcn_ds_swizzle(value, 0x1f | 9 << 10), FROM(lane ^ 9, value));
    PUT_LANES(__builtin_amdgcn_ds_swizzle(value, 0x18 | 2 << 5), FROM((lane & ~7) | 2, value));
    PUT_LANES(__builtin_amdgcn_ds_swizzle(value, 0x8000 | 0x1b), FROM(lane ^ 3, value));
    u32 sum = value;
    for (u32 distance = 16; distance; distance /= 2)
        sum += GPU_OR(__builtin_amdgcn_ds_bpermute(4 * (lane ^ distance), sum),
                      FROM(lane ^ distance, sum));
    PUT(sum);
}

// Lanes that have no source keep `in->k`.
#define PUT_DPP(control, source)                                                                   \
    PUT_LANES(__builtin_amdgcn_update_dpp(in->k, in->i, control, 15, 15, 0),                       \
              value_of(thread, in->i, source, in->k))

GROUP_CASE(data_parallel_moves) {
    i32 lane = LANE, row = lane & ~15, column = lane & 15;
    PUT_DPP(0x0b1, lane ^ 1);
    PUT_DPP(0x0ff, lane | 3);
    PUT_DPP(0x103, column < 13 ? lane + 3 : NOBODY);
    PUT_DPP(0x115, column >= 5 ? lane - 5 : NOBODY);
    PUT_DPP(0x124, row + (column + 12) % 16);
    PUT_DPP(0x140, lane ^ 15);
    PUT_DPP(0x141, lane ^ 7);
    _Bool enabled = (0xd >> lane / 16 & 1) && (0x6 >> column / 4 & 1);
    PUT_LANES(__builtin_amdgcn_update_dpp(in->k, in->i, 0x0b1, 0xd, 0x6, 0),
              value_of(thread, in->i, enabled ? lane ^ 1 : NOBODY, in->k));
    // Clang folds each of these moves into its addition.
    u32 sum = in->j;
#define ADD_FROM_BELOW(by)                                                                         \
    sum += GPU_OR(__builtin_amdgcn_update_dpp(0u, sum, 0x110 + by, 15, 15, 1),                     \
                  FROM(column >= by ? lane - by : NOBODY, sum))
    ADD_FROM_BELOW(1), ADD_FROM_BELOW(2), ADD_FROM_BELOW(4), ADD_FROM_BELOW(8);
    PUT(sum);
    f32 whole = (i16)in->a;
    whole += BITS_AS(f32, u32,
                     GPU_OR(__builtin_amdgcn_update_dpp(0u, bits32(whole), 0x128, 15, 15, 1),
                            FROM(lane ^ 8, bits32(whole))));
    PUT((i32)whole);
}

// The same moves by each generation's own instructions.
GROUP_CASE(moves_across_rows) {
    i32 lane = LANE;
    u32 value = in->i;
#if defined(__GFX9__)
    PUT_DPP(0x138, lane - 1);
    PUT_LANES(__builtin_amdgcn_update_dpp(in->k, value, 0x142, 0xa, 15, 0), 0);
    PUT_LANES(__builtin_amdgcn_ds_swizzle(value, 0x1f | 5 << 10), 0);
    PUT_LANES(__builtin_amdgcn_ds_swizzle(value, 0x10 | 6 << 5), 0);
    PUT_LANES(__builtin_amdgcn_ds_swizzle(value, 0x1f | 11 << 10), 0);
    PUT_LANES(__builtin_amdgcn_ds_bpermute(4 * (lane ^ 32), value), 0);
#elif defined(__AMDGCN__)
    u32 last_of_other_row = __builtin_amdgcn_permlanex16(0, value, ~0u, ~0u, 0, 0);
    u32 before = __builtin_amdgcn_update_dpp(last_of_other_row, value, 0x111, 15, 15, 0);
    u32 last_of_half = __builtin_amdgcn_readlane(value, 31);
    PUT(lane == 0 ? in->k : lane == 32 ? last_of_half : before);
    PUT(lane & 16 ? last_of_other_row : in->k);
    PUT_LANES(__builtin_amdgcn_mov_dpp8(value, 023016745), 0);
    PUT_DPP(0x156, 0);
    PUT_LANES(__builtin_amdgcn_permlane16(0, value, 0xcdef89ab, 0x45670123, 0, 0), 0);
#if __has_builtin(__builtin_amdgcn_permlane64)
    PUT_LANES(WAVE == 64 ? __builtin_amdgcn_permlane64(value) : value, 0);
#else
    u32 opposite = value;
    for (i32 source = 0; source < 64 && WAVE == 64; source++) {
        u32 read = __builtin_amdgcn_readlane(value, source);
        if (source == (lane ^ 32)) opposite = read;
    }
    PUT(opposite);
#endif
#else
    PUT(value_of(thread, value, lane - 1, in->k));
    PUT(value_of(thread, value, lane & 16 ? (lane & 32) + 15 : NOBODY, in->k));
    PUT(FROM(lane ^ 5, value));
    PUT(FROM((lane & ~15) + 6, value));
    PUT(FROM(lane ^ 11, value));
    PUT(FROM((lane ^ 32) % WAVE, value));
#endif
}
