// The kernels of `kfd selftest`. Each leans on as little as it can besides the feature it is for.
#include "modes.c"

__gpu_kernel void pattern(u32 *out, const u32 *in, u32 seed) { out[thread()] = word(seed, thread()); }

// Reads by vector loads.
__gpu_kernel void add(u32 *out, const u32 *in, u32 seed) { out[thread()] = in[thread()] + seed; }

// Reads by scalar loads, one word for each group.
__gpu_kernel void broadcast(u32 *out, const u32 *in, u32 seed) {
    out[thread()] = ((const __gpu_constant u32 *)in)[__builtin_amdgcn_workgroup_id_x()] + seed;
}

// The host changes this literal in the machine code.
__gpu_kernel void stamp(u32 *out, const u32 *in, u32 seed) { out[thread()] = 0x5eedc0de; }

// For 2 x 3 x 4 groups of 8 x 4 x 2 threads: each id in a nibble of its own.
__gpu_kernel void ids(u32 *out) {
    u32 x = __builtin_amdgcn_workitem_id_x(), group_x = __builtin_amdgcn_workgroup_id_x();
    u32 y = __builtin_amdgcn_workitem_id_y(), group_y = __builtin_amdgcn_workgroup_id_y();
    u32 z = __builtin_amdgcn_workitem_id_z(), group_z = __builtin_amdgcn_workgroup_id_z();
    out[((group_z * 3 + group_y) * 2 + group_x) * 64 + (z * 4 + y) * 8 + x] =
        x | y << 4 | z << 8 | group_x << 12 | group_y << 16 | group_z << 20;
}

__gpu_kernel void sizes(u32 *out) {
    out[0] = __builtin_amdgcn_workgroup_size_x();
    out[1] = __builtin_amdgcn_workgroup_size_y();
    out[2] = __builtin_amdgcn_workgroup_size_z();
    // The grid's size and the block's, in an HSA dispatch packet.
    const __gpu_constant u32 *packet = __builtin_amdgcn_dispatch_ptr();
    for (int index = 0; index < 3; index++)
        out[3 + index] = packet[3 + index];
    out[6] = packet[1];
}

__attribute__((visibility("protected"))) u32 table[4] = {11, 22, 33, 44};
__attribute__((visibility("protected"))) u32 *volatile pointer = &table[2];

__gpu_kernel void globals(u32 *out, const u32 *in, u32 seed) {
    out[thread()] = table[thread() % 4] + *pointer * 256;
}

// Reverses each group's words through the last of `words` words of LDS.
static inline void reverse(__gpu_local u32 *lds, u32 words, u32 *out, const u32 *in) {
    lds[words - 256 + lane_in_group()] = in[thread()];
    __gpu_sync_threads();
    out[thread()] = lds[words - 1 - lane_in_group()];
}

__gpu_kernel void lds(u32 *out, const u32 *in, u32 seed) {
    static __gpu_local u32 tile[8192] __attribute__((loader_uninitialized));
    reverse(tile, seed, out, in);
}

extern __gpu_local u32 dynamic_tile[];

__gpu_kernel void dynamic_lds(u32 *out, const u32 *in, u32 seed) {
    reverse(dynamic_tile, seed, out, in);
}

// Every thread stores 16 words, spread over its array, and reads one back.
static inline __attribute__((always_inline)) void spill(volatile u32 *stack, u32 stride, u32 *out,
                                                        const u32 *in, u32 seed) {
    for (u32 slot = 0; slot < 16; slot++)
        stack[slot * stride] = word(seed + slot, thread() * 16);
    __gpu_sync_threads();
    out[thread()] = stack[(in[thread()] >> 28) * stride];
}

__gpu_kernel void small_stack(u32 *out, const u32 *in, u32 seed) {
    u32 stack[16];
    spill(stack, 1, out, in, seed);
}

__gpu_kernel void large_stack(u32 *out, const u32 *in, u32 seed) {
    u32 stack[16 * 32];
    spill(stack, 32, out, in, seed);
}

static __attribute__((noinline)) u32 descend(u32 value, u32 depth) {
    volatile u32 kept = value;
    return depth == 0 ? value : descend(value + 1, depth - 1) * 3 + kept;
}

__gpu_kernel void recurse(u32 *out, const u32 *in, u32 seed) {
    out[thread()] = descend(in[thread()], seed);
}

__gpu_kernel void count(u32 *counter) {
    __scoped_atomic_fetch_add(counter, thread(), __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM);
}

// Says that it runs, then holds a register and LDS until the host answers.
__gpu_kernel void hold(u32 *out, u32 *flags, u32 seed) {
    static __gpu_local u32 tile[256] __attribute__((loader_uninitialized));
    u32 kept = word(seed, thread());
    __asm__ volatile("" : "+v"(kept));
    tile[lane_in_group()] = kept;
    __gpu_sync_threads();
    __scoped_atomic_store_n(&flags[0], 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM);
    while (!__scoped_atomic_load_n(&flags[1], __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM))
        __builtin_amdgcn_s_sleep(8);
    __gpu_sync_threads();
    out[thread()] = kept - 2 * tile[255 - lane_in_group()];
}

// The compute unit of each group; from GFX10 on, the pair. These are the engine, array and unit
// fields of SQ_WAVE_HW_ID and SQ_WAVE_HW_ID1 (gc_*_sh_mask.h).
__gpu_kernel void whereabouts(u32 *out, const u32 *in, u32 seed) {
    // Lingering keeps one unit from taking every group.
    __builtin_amdgcn_s_sleep(127);
#ifdef __GFX9__
    out[thread()] = __builtin_amdgcn_s_getreg(4 | 31 << 11) & 0xff00;
#else
    out[thread()] = __builtin_amdgcn_s_getreg(23 | 31 << 11) & 0x1d3c00;
#endif
}

// Bits 3:0 of HW_REG_XCC_ID, where there is one.
__gpu_kernel void chiplet(u32 *out, const u32 *in, u32 seed) {
#if defined(__gfx9_4_generic__) || defined(__gfx942__) || defined(__gfx950__)
    out[thread()] = __builtin_amdgcn_s_getreg(20 | 3 << 11);
#endif
}

// No group ends before all `groups` have started.
__gpu_kernel void rendezvous(u32 *out, u32 *arrived, u32 groups) {
    if (lane_in_group() == 0)
        __scoped_atomic_fetch_add(arrived, 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);
    __gpu_sync_threads();
    u32 seen;
    while ((seen = __scoped_atomic_load_n(arrived, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)) < groups)
        __builtin_amdgcn_s_sleep(8);
    out[thread()] = seen;
}

__gpu_kernel void trap(void) { __builtin_trap(); }

// Hides where `pointer` points, so that the access is a flat one and the GPU's apertures decide.
static inline volatile u32 *generic(volatile u32 *pointer) {
    __asm__ volatile("" : "+v"(pointer));
    return pointer;
}

// Each of these two writes through a generic pointer, and reads the same word without one.
__gpu_kernel void stack_pointer(u32 *out, const u32 *in, u32 seed) {
    u32 slot = 0;
    *generic(&slot) = in[thread()] + seed;
    out[thread()] = *(volatile __gpu_private u32 *)&slot;
}

__gpu_kernel void lds_pointer(u32 *out, const u32 *in, u32 seed) {
    static __gpu_local u32 tile[256] __attribute__((loader_uninitialized));
    *generic((u32 *)&tile[lane_in_group()]) = in[thread()] + seed;
    __gpu_sync_threads();
    out[thread()] = tile[255 - lane_in_group()];
}

// Loads the dword that starts 0 to 3 bytes into the thread's word. The last thread's is aligned.
__gpu_kernel void unaligned(u32 *out, const u32 *in, u32 seed) {
    typedef u32 __attribute__((aligned(1))) loose;
    out[thread()] = *(const loose *)((const char *)&in[thread()] + (3 - thread() % 4));
}

// As `hold`, for workgroups of 32 threads and no LDS, so that as many waves as possible are resident.
__gpu_kernel void crowd(u32 *out, u32 *flags, u32 seed) {
    u32 index = __builtin_amdgcn_workgroup_id_x() * 32 + lane_in_group();
    u32 kept = word(seed, index);
    __asm__ volatile("" : "+v"(kept));
    __scoped_atomic_store_n(&flags[0], 1, __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM);
    while (!__scoped_atomic_load_n(&flags[1], __ATOMIC_RELAXED, __MEMORY_SCOPE_SYSTEM))
        __builtin_amdgcn_s_sleep(127);
    out[index] = kept;
}
