// Each kernel has one bug if BUG is 1, and none if it is 0. A comment with its name marks each line
// that the report must show. kfd/tests/checks/bugs.rs says how each is launched.
#include "common.h"

#define BARRIER_UNLESS_BUG() do { if (BUG) IN_ORDER(); else BARRIER(); } while (0)

// Memory

KERNEL(writes_past_end) {
    if (ID < n + BUG) out[ID] = 1; // writes_past_end
}

KERNEL(reads_past_end) {
    if (ID < n - 1 + BUG) out[ID] = in[ID + 1]; // reads_past_end
}

KERNEL(reads_before_start) {
    int i = ID;
    if (i >= 1 - BUG && i < n) out[i] = in[i - 1]; // reads_before_start
}

KERNEL(one_byte_past) {
    if (ID == 0) ((u8 *)out)[4 * n - 1 + BUG] = 1; // one_byte_past
}

KERNEL(vector_tail) {
    if (4 * ID + (BUG ? 0 : 3) < n) {
        u32x4 v = ((const u32x4 *)in)[ID]; // vector_tail
        out[ID] = v.x + v.y + v.z + v.w; // vector_tail
    }
}

KERNEL(scalar_past_end) {
    if (ID == 0) *out = in[n - 1 + BUG]; // scalar_past_end
}

KERNEL(atomic_past_end) {
    if (ID < n) ADD(&out[in[ID] + BUG], 1, RELAXED); // atomic_past_end
}

KERNEL(writes_its_input) {
    if (ID < n) (BUG ? (u32 *)in : out)[ID] = 7; // writes_its_input
}

KERNEL(leaves_its_slice) {
    if (ID < n + BUG) out[ID] = 1; // leaves_its_slice
}

// `in` holds the address of a buffer that is alive, and of one that has been freed.
KERNEL(uses_freed_buffer) {
    if (ID == 0) *((u32 *const *)in)[BUG] = 1; // uses_freed_buffer
}

KERNEL(past_static_lds) {
    LDS u32 s[100];
    if (THREAD < n + BUG) s[THREAD] = THREAD; // past_static_lds
    BARRIER();
    if (ID < n) out[ID] = s[n - 1 - THREAD];
}

KERNEL(past_dynamic_lds) {
    extern __gpu_local u32 dynamic[];
    if (THREAD < n) dynamic[THREAD] = THREAD;
    BARRIER();
    if (ID < n) out[ID] = dynamic[n - 1 + BUG - THREAD]; // past_dynamic_lds
}

KERNEL(past_stack) {
    volatile u32 local[8];
    for (u32 i = 0; i < n / 25 * (2 + 2 * BUG); i++) local[i] = i; // past_stack
    if (ID < n) out[ID] = local[ID % 8];
}

static void fail(void) { __builtin_trap(); }

KERNEL(traps) {
    if (BUG && ID == n) fail();
}

// Init

KERNEL(copies_unwritten) {
    if (!BUG && ID < n) out[ID] = 0;
    IN_ORDER();
    if (ID < n / 2) out[ID + n / 2] = out[ID]; // copies_unwritten
}

KERNEL(accumulates_into_unwritten) {
    if (ID < n) out[ID] = in[ID] + (BUG ? out[ID] : 0); // accumulates_into_unwritten
}

KERNEL(atomic_on_unwritten) {
    if (!BUG && ID == 0) *out = 0;
    BARRIER();
    ADD(out, THREAD, RELAXED); // atomic_on_unwritten
}

KERNEL(forgets_a_byte) {
    u8 *bytes = (u8 *)out;
    if (ID < 8 && (!BUG || ID != 5)) bytes[ID] = ID;
    BARRIER();
    if (ID < 8) out[10 + ID] = bytes[7 - ID] * 3; // forgets_a_byte
}

KERNEL(forgets_last_lds_element) {
    LDS u32 s[100];
    if (THREAD < n - BUG) s[THREAD] = in[THREAD];
    BARRIER();
    if (ID < n) out[ID] = s[ID]; // forgets_last_lds_element
}

KERNEL(branches_on_unwritten_lds) {
    LDS u32 s[128];
    if (THREAD < n || !BUG) s[THREAD] = THREAD;
    BARRIER();
    if (s[127 - THREAD] == 77) // branches_on_unwritten_lds
        out[0] = 1;
}

KERNEL(indexes_by_unwritten_lds) {
    LDS u32 s[128];
    if (THREAD < n || !BUG) s[THREAD] = THREAD;
    BARRIER();
    u32 index = s[127 - THREAD] % 64; // indexes_by_unwritten_lds
    u32 value = in[index]; // indexes_by_unwritten_lds
    if (ID < n) out[ID] = value;
}

KERNEL(sums_unwritten_lds) {
    LDS float s[128];
    if (THREAD < n || !BUG) s[THREAD] = THREAD;
    for (u32 half = 64; half > 0; half /= 2) {
        BARRIER();
        if (THREAD < half) s[THREAD] += s[THREAD + half]; // sums_unwritten_lds
    }
    if (THREAD == 0) *out = s[0]; // sums_unwritten_lds
}

KERNEL(reads_unwritten_stack) {
    volatile u32 local[8];
    for (u32 i = 0; i < 8 - BUG; i++) local[i] = i;
    if (ID < n) out[ID] = local[ID % 8]; // reads_unwritten_stack
}

// Races

KERNEL(later_wave_reads_lds) {
    LDS u32 s[128];
    s[THREAD] = THREAD + 1; // later_wave_reads_lds
    BARRIER_UNLESS_BUG();
    if (ID < n) out[ID] = s[THREAD % 32]; // later_wave_reads_lds
}

KERNEL(earlier_wave_reads_lds) {
    LDS u32 s[128];
    s[THREAD] = 0;
    BARRIER();
    s[THREAD] = THREAD + 1; // earlier_wave_reads_lds
    BARRIER_UNLESS_BUG();
    if (ID < 32) out[ID] = s[THREAD + 96]; // earlier_wave_reads_lds
}

KERNEL(reuses_lds) {
    LDS u32 s[128];
    u32 sum = 0;
    for (u32 round = 0; round < n / 50; round++) {
        s[THREAD] = THREAD + round; // reuses_lds
        BARRIER();
        sum += s[127 - THREAD]; // reuses_lds
        BARRIER_UNLESS_BUG();
    }
    if (ID < n) out[ID] = sum;
}

KERNEL(clears_histogram_late) {
    LDS u32 bins[16];
    if (THREAD < 16) bins[THREAD] = 0; // clears_histogram_late
    BARRIER_UNLESS_BUG();
    ADD(&bins[THREAD % 16], 1, RELAXED); // clears_histogram_late
    BARRIER();
    if (ID < 16) out[ID] = bins[ID];
}

KERNEL(reads_histogram_early) {
    LDS u32 bins[16];
    if (THREAD < 16) bins[THREAD] = 0;
    BARRIER();
    ADD(&bins[THREAD % 16], 1, RELAXED); // reads_histogram_early
    BARRIER_UNLESS_BUG();
    if (ID < 16) out[ID] = bins[ID]; // reads_histogram_early
}

KERNEL(waves_share_global) {
    if (THREAD < 32) out[THREAD] = THREAD + 1; // waves_share_global
    BARRIER_UNLESS_BUG();
    if (THREAD >= 96) out[THREAD - 64] = out[THREAD - 96]; // waves_share_global
}

KERNEL(groups_add_plainly) {
    if (THREAD != 0) return;
    if (BUG) *out += 1; // groups_add_plainly
    else ADD(out, 1, RELAXED);
}

KERNEL(groups_write_one_place) {
    if (THREAD == 0) out[BUG ? 0 : GROUP] = GROUP + 1; // groups_write_one_place
}

KERNEL(reads_previous_group) {
    if (THREAD == 0) out[GROUP + 1] = (BUG ? out : in)[GROUP] + 1; // reads_previous_group
}

KERNEL(flag_without_acquire) {
    if (GROUP == 0 && THREAD == 0) {
        out[32] = 5; // flag_without_acquire
        STORE(out, 1, RELEASE);
    } else if (GROUP == 1 && THREAD == 0) {
        while (!(BUG ? LOAD(out, RELAXED) : LOAD(out, ACQUIRE))) {}
        IN_ORDER();
        out[64] = out[32 + THREAD / 2 + in[0]]; // flag_without_acquire
    }
}

KERNEL(flag_without_release) {
    if (GROUP == 0 && THREAD == 0) {
        out[32] = 5; // flag_without_release
        IN_ORDER();
        if (BUG) STORE(out, 1, RELAXED);
        else STORE(out, 1, RELEASE);
    } else if (GROUP == 1 && THREAD == 0) {
        while (!LOAD(out, ACQUIRE)) {}
        out[64] = out[32]; // flag_without_release
    }
}

KERNEL(writes_after_its_flag) {
    if (GROUP == 0 && THREAD == 0) {
        if (!BUG) out[32] = 5;
        STORE(out, 1, RELEASE);
        IN_ORDER();
        if (BUG) out[32] = 5; // writes_after_its_flag
        __builtin_amdgcn_s_sleep(1);
    } else if (GROUP == 1 && THREAD == 0) {
        while (!LOAD(out, ACQUIRE)) {}
        out[64] = out[32]; // writes_after_its_flag
    }
}

KERNEL(takes_another_lock) {
    if (THREAD != 0) return;
    u32 *lock = &out[BUG ? GROUP % 2 : 0];
    while (SWAP(lock, 1, ACQUIRE)) {}
    out[32] += 1; // takes_another_lock
    STORE(lock, 0, RELEASE);
}

KERNEL(last_group_lacks_fences) {
    if (THREAD != 0) return;
    out[32 + GROUP] = GROUP + 1; // last_group_lacks_fences
    IN_ORDER();
    if ((BUG ? ADD(out, 1, RELAXED) : ADD(out, 1, ACQ_REL)) != GROUPS - 1) return;
    IN_ORDER();
    for (u32 group = 0; group < GROUPS; group++) out[64 + group] = out[32 + group]; // last_group_lacks_fences
}

// It is launched twice, and the launches overlap if it is buggy.
KERNEL(launches_overlap) {
    if (ID < n) out[ID] += in[ID] + 1; // launches_overlap
}

// Waits

#if defined(__GFX12__)
#define WAIT(old, new, count) "s_wait_" new " " #count "\n"
#else
#define WAIT(old, new, count) "s_waitcnt " old "(" #count ")\n"
#endif
#if defined(__GFX11__) || defined(__GFX12__)
#define B32(old, new) new
#else
#define B32(old, new) old
#endif
#define GLOBAL_LOAD B32("global_load_dword ", "global_load_b32 ")
#define LDS_LOAD B32("ds_read_b32 ", "ds_load_b32 ")
#define SCALAR_LOAD B32("s_load_dword ", "s_load_b32 ")
#if BUG
#define EITHER(buggy, mended) buggy
#else
#define EITHER(buggy, mended) mended
#endif

KERNEL(no_wait_for_load) {
    u32 value;
    __asm__ volatile(GLOBAL_LOAD "%0, %1, off\n" EITHER("", WAIT("vmcnt", "loadcnt", 0)) "v_add_f32 %0, %0, %0" : "=&v"(value) : "v"(in)); // no_wait_for_load
    if (ID < n) out[ID] = value;
}

KERNEL(waits_for_too_few) {
    u32 a, b;
    __asm__ volatile(GLOBAL_LOAD "%0, %2, off\n" GLOBAL_LOAD "%1, %2, off offset:4\n" WAIT("vmcnt", "loadcnt", 1) EITHER("v_add_f32 %0, %1, %1\n", "v_add_f32 %0, %0, %0\n") WAIT("vmcnt", "loadcnt", 0) : "=&v"(a), "=&v"(b) : "v"(in)); // waits_for_too_few
    if (ID < n) out[ID] = a + b;
}

KERNEL(waits_on_wrong_counter) {
    LDS u32 s[128];
    s[THREAD] = THREAD;
    BARRIER();
    u32 value;
    __asm__ volatile(LDS_LOAD "%0, %1\n" EITHER(WAIT("vmcnt", "loadcnt", 0), WAIT("lgkmcnt", "dscnt", 0)) "v_add_f32 %0, %0, %0" : "=&v"(value) : "v"(&s[THREAD]) : "memory"); // waits_on_wrong_counter
    if (ID < n) out[ID] = value + s[0];
}

// Scalar loads return in any order, so only a wait for all of them will do.
KERNEL(counts_scalar_loads) {
    u32 a, b;
    __asm__ volatile(SCALAR_LOAD "%0, %2, 0\n" SCALAR_LOAD "%1, %2, 4\n" EITHER(WAIT("lgkmcnt", "kmcnt", 1), WAIT("lgkmcnt", "kmcnt", 0)) "s_not_b32 %0, %0\n" WAIT("lgkmcnt", "kmcnt", 0) : "=&s"(a), "=&s"(b) : "s"(in) : "scc"); // counts_scalar_loads
    if (ID < n) out[ID] = a + b;
}
