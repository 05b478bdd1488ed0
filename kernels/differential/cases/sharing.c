// LDS, barriers and atomics. No result depends on the order of the threads.

GROUP_CASE(prefix_sum) {
    SHARED u64 sums[BLOCK];
    sums[thread] = in->a;
    for (u32 distance = 1; distance < BLOCK; distance *= 2) {
        group_barrier();
        u64 before = thread >= distance ? sums[thread - distance] : 0;
        group_barrier();
        sums[thread] += before;
    }
    PUT(sums[thread]);
}

GROUP_CASE(tiled_product) {
    SHARED f32 left[8][17], right[16][16];
    u32 row = thread / 16, column = thread % 16;
    left[row][column] = (i8)in->a;
    right[row][column] = (i8)in->b, right[row + 8][column] = (i8)in->c;
    group_barrier();
    f32 sum = 0;
    for (u32 at = 0; at < 16; at++) sum += left[row][at] * right[at][column];
    PUT((i32)sum);
}

GROUP_CASE(shared_widths) {
    SHARED i8 bytes[BLOCK];
    SHARED u16 shorts[BLOCK];
    SHARED u32 words[3 * BLOCK];
    SHARED u64 wides[2 * BLOCK];
    SHARED u32x4 quads[BLOCK];
    bytes[thread] = in->i >> 16, shorts[thread] = in->j >> 16;
    words[thread] = in->i, words[thread + BLOCK] = in->j, words[thread + 2 * BLOCK] = in->k;
    wides[thread] = in->a, wides[thread + BLOCK] = in->b;
    quads[thread] = (u32x4){in->k, in->j, in->i, in->c};
    group_barrier();
    u32 other = in->k % BLOCK, next = (thread + 1) % BLOCK;
    u32x4 quad = quads[other];
    PUT(bytes[other]), PUT((u8)bytes[next]), PUT((i16)shorts[in->j % BLOCK]);
    PUT_PAIR(((u16x2){shorts[other], shorts[next]}));
    PUT(words[other] - words[other + BLOCK]), PUT(words[3 * next] - words[3 * next + 2]);
    PUT(wides[other] - wides[other + BLOCK]), PUT(wides[next] - wides[next + 3]);
    PUT(quad[0] - quad[1] * quad[2] + quad[3]);
    group_barrier();
    words[3 * thread] = in->k, words[3 * thread + 2] = in->i, shorts[next] = in->k;
    group_barrier();
    PUT(words[other] + shorts[other]);
}

#define UPDATE(op, at, value) __atomic_fetch_##op(at, value, __ATOMIC_RELAXED)
#ifdef __AMDGCN__
#define UPDATE_ANY(op, model, at, value) UPDATE(op, at, value)
#else
#define UPDATE_ANY(op, model, at, value)                                                           \
    ({ __auto_type old = *(at); *(at) = model(old, (__typeof__(old))(value)); old; })
#endif
#define SUM(a, b) ((a) + (b))

// Many threads on each of `cells`' first 8 words; the results are not used.
#define CONTEND(space, cells)                                                                      \
    space u32 *words = (space u32 *)cells;                                                         \
    UPDATE(add, words, in->i), UPDATE(xor, words + 1, in->j), UPDATE(sub, words + 2, 3);           \
    UPDATE(or, words + 3, 1u << in->k % 29), UPDATE(add, cells + 2, in->a);                        \
    UPDATE_ANY(max, MAX, words + 6, in->i >> 1 & in->j);                                           \
    UPDATE_ANY(min, MIN, (space i32 *)words + 7, (i32)(in->j | in->k << 9));                       \
    UPDATE_ANY(max, MAX, (space i64 *)cells + 4, (i64)(in->b & in->c));                            \
    UPDATE_ANY(add, SUM, (space f32 *)words + 10, (f32)(u8)in->i);                                 \
    UPDATE(add, (space u8 *)(words + 11) + (in->j & 3), in->k);                                    \
    UPDATE_ANY(add, SUM, (space f64 *)cells + 6, (f64)in->j);                                      \
    UPDATE_ANY(max, MAX, (space f32 *)words + 14, (f32)(in->k & 0xfffff))

// One thread alone on `cell`, using each result.
#define TAKE_TURNS(type, cell)                                                                     \
    do {                                                                                           \
        type expected = in->i & 1 ? in->a : in->b;                                                 \
        PUT(__atomic_exchange_n(cell, in->a, __ATOMIC_RELAXED));                                   \
        PUT(__atomic_compare_exchange_n(cell, &expected, in->c, 0, __ATOMIC_ACQ_REL,               \
                                        __ATOMIC_ACQUIRE));                                        \
        PUT(expected), PUT(UPDATE(add, cell, in->b)), PUT(UPDATE(and, cell, ~in->c));              \
        PUT(UPDATE_ANY(min, MIN, cell, (type)in->a)), PUT(UPDATE(sub, cell, in->j));               \
        PUT(__atomic_load_n(cell, __ATOMIC_SEQ_CST));                                              \
    } while (0)

#ifdef __AMDGCN__
#define IN_LDS __attribute__((address_space(3)))
#else
#define IN_LDS
#endif

GROUP_CASE(lds_atomics) {
    SHARED u64 cells[BLOCK], own_wide[BLOCK];
    SHARED u32 own[BLOCK];
    cells[thread] = 0, own_wide[thread] = in->c, own[thread] = in->k;
    group_barrier();
    CONTEND(IN_LDS, (cells + 8 * (thread % 16)));
    group_barrier();
    PUT(cells[thread]);
    TAKE_TURNS(u32, own + thread);
    TAKE_TURNS(u64, own_wide + thread);
}

GROUP_CASE(global_atomics) {
    CONTEND(, (common + 8 * (thread % 32)));
    u64 *own = out, *own_wide = out + THREADS;
    PUT(in->k), PUT(in->c);
    TAKE_TURNS(u32, (u32 *)own);
    TAKE_TURNS(u64, own_wide);
}

// With one address for the whole wave, clang reduces across the lanes and sends one atomic.
GROUP_CASE(wave_atomics) {
    SHARED u32 next_ticket, taken[BLOCK];
    if (thread == 0) next_ticket = 0;
    taken[thread] = 0;
    group_barrier();
    if (in->i & 3) taken[UPDATE(add, &next_ticket, 1)]++;
    UPDATE(add, (u32 *)common, in->j), UPDATE(xor, common + 1, in->a);
    if (in->k & 1) UPDATE_ANY(max, MAX, (i32 *)(common + 2), (i32)(in->i & in->j));
    group_barrier();
    PUT(taken[thread]);
}
