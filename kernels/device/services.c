// A client of ROCm's host calls and grid barrier, for workgroups of one thread. The real ones are
// in AMD's device libraries, which `cargo xtask clients hip` runs.
#include "common.h"

#define WORDS __attribute__((address_space(1))) u64 *
#define ATOMIC(op, ...) __atomic_##op(__VA_ARGS__, __ATOMIC_SEQ_CST)
#define HIDDEN(byte) ((WORDS)((CONSTANT u64 *)__builtin_amdgcn_implicitarg_ptr())[(byte) / 8])

enum { HEADERS, PAYLOADS, DOORBELL, FREE, READY, MASK };
enum { PRINTF = 2, MEMORY };

static WORDS header(u64 link) { return (WORDS)HIDDEN(80)[HEADERS] + 3 * (link & HIDDEN(80)[MASK]); }

static void push(int stack, u64 link) {
    u64 top = ATOMIC(load_n, HIDDEN(80) + stack);
    do header(link)[0] = top;
    while (!ATOMIC(compare_exchange_n, HIDDEN(80) + stack, &top, link, 0, __ATOMIC_SEQ_CST));
}

static u64 call(u64 service, u64 a, u64 b, u64 c, u64 d) {
    WORDS buffer = HIDDEN(80);
    u64 link = ATOMIC(load_n, buffer + FREE);
    while (!ATOMIC(compare_exchange_n, buffer + FREE, &link, ATOMIC(load_n, header(link)), 0, __ATOMIC_SEQ_CST)) {}
    WORDS lane = (WORDS)buffer[PAYLOADS] + 512 * (link & buffer[MASK]);
    lane[0] = a, lane[1] = b, lane[2] = c, lane[3] = d;
    header(link)[1] = 1, header(link)[2] = service | 1ul << 32;
    push(READY, link);

    WORDS signal = (WORDS)buffer[DOORBELL];
    ATOMIC(store_n, (WORDS)signal[2], (u32)signal[3]);
    __builtin_amdgcn_s_sendmsg(1, __builtin_amdgcn_readfirstlane((u32)signal[3]));
    while (ATOMIC(load_n, header(link) + 2) >> 32) __builtin_amdgcn_s_sleep(1);
    u64 reply = lane[0];
    push(FREE, link + buffer[MASK] + 1);
    return reply;
}

// Prints "n=%u\n", in two pieces.
static u64 print(u64 to_stderr, u64 number) {
    u64 next = call(PRINTF, 2 << 5 | 1, to_stderr, 0x0a75253d6e, 0);
    return call(PRINTF, next & ~0xfful | 1 << 5 | 2, number, 0, 0);
}

KERNEL say(u32 first) { print(0, first + __builtin_amdgcn_workgroup_id_x()); }

KERNEL complain(u32 number, u32 traps) {
    print(1, number);
    if (traps) __builtin_trap();
}

KERNEL request(WORDS reply, u64 service, u64 a, u64 b) {
    if (service) *reply = call(service, a, b, 0, 0);
}

// Counts the rounds in which it could have, use and return a block.
KERNEL churn(WORDS rounds, u64 bytes) {
    for (u64 left = *rounds, done = *rounds = 0; left; left--) {
        volatile WORDS block = (WORDS)call(MEMORY, 0, bytes, 0, 0);
        if (!block || HIDDEN(96)[4096 / 8] != 256) return;
        block[bytes / 8 - 1] = 1;
        *rounds = done += block[bytes / 8 - 1];
        call(MEMORY, (u64)block, 0, 0, 0);
    }
}

// Each workgroup counts itself, and after the barrier stores the count.
KERNEL meet(__attribute__((address_space(1))) u32 *out) {
    ATOMIC(fetch_add, out, 1);
#if (defined(__GFX9__) && !defined(__gfx9_4_generic__)) || defined(__GFX10__)
    __builtin_amdgcn_ds_gws_barrier(*(CONSTANT u32 *)__builtin_amdgcn_implicitarg_ptr() - 1, 0);
#else
    __attribute__((address_space(1))) u32 *state = (__attribute__((address_space(1))) u32 *)(HIDDEN(88) + 4);
    u32 groups = state[2], before = ATOMIC(fetch_add, state, 1);
    if ((before & 0xffff) == groups - 1) ATOMIC(fetch_add, state, 0x10000 - groups);
    while (ATOMIC(load_n, state) >> 16 == before >> 16) __builtin_amdgcn_s_sleep(1);
#endif
    out[1 + __builtin_amdgcn_workgroup_id_x()] = ATOMIC(load_n, out);
}
