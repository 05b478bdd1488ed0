// Sound kernels that look like bugs to a simple checker. `out` starts as zeros. `in` counts from 0
// in its first half, and its second half has never been written.
#include "common.h"

// Loads that are wider than what is used

KERNEL(widened_scalar_byte) {
    const u8 *last = __builtin_assume_aligned((const u8 *)in + 4 * n - 4, 4);
    if (ID == 0) *out = *(const __gpu_constant u8 *)(u64)last;
}

KERNEL(masks_the_excess) {
    if (ID == 0) {
        u64 wide;
        __builtin_memcpy(&wide, (const u8 *)in + 4 * n - 4, 8);
        __asm__ volatile("" : "+v"(wide));
        *out = wide & 0xff;
    }
}

// Padding

typedef struct { u8 tag; u32 count; u16 kind; double weight; } Padded;

KERNEL(copies_padding_of_global) {
    Padded *items = (Padded *)(in + n / 2), *copies = (Padded *)out;
    if (ID >= 4) return;
    items[ID].tag = 1, items[ID].count = 2, items[ID].kind = 3, items[ID].weight = 4;
    IN_ORDER();
    copies[ID] = items[ID];
}

KERNEL(copies_padding_through_lds) {
    LDS Padded items[4];
    if (ID < 4) items[ID].tag = 1, items[ID].count = 2, items[ID].kind = 3, items[ID].weight = 4;
    BARRIER();
    if (ID >= 4) return;
    Padded item = items[3 - ID];
    item.count += item.tag;
    ((Padded *)out)[ID] = item;
}

KERNEL(lanes_share_a_copy) {
    LDS Padded items[4];
    if (ID < 4) items[ID].tag = 1, items[ID].count = 2, items[ID].kind = 3, items[ID].weight = 4;
    BARRIER();
    if (ID < sizeof items / 4) out[ID] = ((__gpu_local u32 *)items)[ID];
}

KERNEL(sets_a_bit_field) {
    volatile struct { u32 low : 3, high : 29; } flags;
    flags.low = THREAD;
    if (ID < n && flags.low == 5) out[ID] = 1;
}

KERNEL(selects_away_the_unwritten) {
    if (ID >= n) return;
    u32 value = in[ID];
    __asm__ volatile("" : "+v"(value));
    out[ID] = ID < n / 2 ? value * 3 : 0;
}

KERNEL(stores_the_poison) {
    if (ID < 4) out[ID] = 0x7ffbffad;
    BARRIER();
    if (ID < 4) out[4 + ID] = out[3 - ID] + 1;
}

// Accesses that need no order, or have one

KERNEL(many_store_one_value) {
    LDS u32 s[1];
    s[0] = n, out[0] = n;
    IN_ORDER();
    if (ID < n - 1) out[1 + ID] = s[0] + out[0];
}

KERNEL(waves_own_bytes_of_a_word) {
    if (THREAD % 64 == 0) ((u8 *)out)[2 * GROUP + THREAD / 64] = GROUP + THREAD;
}

KERNEL(lanes_share_lds_in_step) {
    LDS u32 s[128];
    s[THREAD] = THREAD;
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    if (ID < n) out[ID] = s[THREAD ^ 1];
}

KERNEL(waves_end_before_the_barrier) {
    LDS u32 s[64];
    if (THREAD >= 64) {
        s[THREAD - 64] = THREAD;
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
        return;
    }
    BARRIER();
    if (GROUP == 0) out[THREAD] = s[THREAD];
}

KERNEL(adds_floats_by_exchange) {
    u32 old = *out;
    if (THREAD % 32 == 0)
        while (!__scoped_atomic_compare_exchange_n(out, &old, old + 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                                   __MEMORY_SCOPE_DEVICE)) {}
}

KERNEL(last_group_sums_and_resets) {
    LDS u32 is_last;
    if (THREAD == 64) out[32 + GROUP] = GROUP;
    BARRIER();
    if (THREAD == 0) is_last = ADD(out, 1, ACQ_REL) == GROUPS - 1;
    BARRIER();
    if (is_last && THREAD >= 64 && THREAD - 64 < GROUPS) out[THREAD] = out[THREAD - 32];
    if (is_last && THREAD == 0) *out = 0;
}

KERNEL(fences_only_before_its_counter) {
    if (THREAD != 0) return;
    out[32 + GROUP] = GROUP;
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent");
    if (ADD(out, 1, RELAXED) != GROUPS - 1) return;
    for (u32 group = 0; group < GROUPS; group++) out[64 + group] = out[32 + group];
}

KERNEL(passes_a_sum_along) {
    if (THREAD != 0) return;
    if (GROUP > 0) while (!LOAD(&out[GROUP - 1], ACQUIRE)) {}
    out[32 + GROUP] = GROUP > 0 ? out[32] + out[32 + GROUP - 1] : 1;
    STORE(&out[GROUP], 1, RELEASE);
}

KERNEL(waves_take_a_lock_in_lds) {
    LDS u32 lock, total;
    if (THREAD == 0) lock = total = 0;
    BARRIER();
    if (THREAD % 64 == 0) {
        while (__scoped_atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP)) {}
        total += 1;
        __scoped_atomic_store_n(&lock, 0, __ATOMIC_RELEASE, __MEMORY_SCOPE_WRKGRP);
    }
    BARRIER();
    if (THREAD == 0) out[GROUP] = total;
}

#ifdef __OPTIMIZE__
KERNEL(waves_pass_a_flag_in_lds) {
    LDS u32 flag, data;
    if (THREAD == 0) flag = 0;
    BARRIER();
    if (THREAD == 64) {
        data = n;
        __scoped_atomic_store_n(&flag, 1, __ATOMIC_RELEASE, __MEMORY_SCOPE_WRKGRP);
    } else if (THREAD == 0) {
        while (!__scoped_atomic_load_n(&flag, __ATOMIC_ACQUIRE, __MEMORY_SCOPE_WRKGRP))
            __builtin_amdgcn_s_sleep(1);
        out[GROUP] = data;
    }
}
#endif
