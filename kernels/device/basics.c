// The kernels that most device tests use. kfd/tests/device/harness/kernels.rs has their host twins.
#include "common.h"

KERNEL nothing(void) {}

// Steps do not commute, so a chain of them shows the order in which they ran.
KERNEL step(u32 *out, const u32 *in, u32 add, u32 n) {
    if (thread() < n)
        out[thread()] = in[thread()] * 3 + add;
}

// Each thread of a 3D grid writes its own id and its workgroup's, ten bits to an axis.
KERNEL ids(u32 *out) {
    const CONSTANT u32 *groups = __builtin_amdgcn_implicitarg_ptr();
    u32 x = lane(), y = __builtin_amdgcn_workitem_id_y(), z = __builtin_amdgcn_workitem_id_z();
    u32 gx = __builtin_amdgcn_workgroup_id_x(), gy = __builtin_amdgcn_workgroup_id_y(),
        gz = __builtin_amdgcn_workgroup_id_z();
    u32 at = (gz * groups[1] + gy) * groups[0] + gx;
    at = at * __builtin_amdgcn_workgroup_size_z() + z;
    at = at * __builtin_amdgcn_workgroup_size_y() + y;
    at = at * __builtin_amdgcn_workgroup_size_x() + x;
    out[2 * at] = x | y << 10 | z << 20;
    out[2 * at + 1] = gx | gy << 10 | gz << 20;
}

// Reverses 0..words through static LDS, and through LDS sized at launch.
#define REVERSE(words, staging) \
    for (u32 i = lane(); i < words; i += 64) \
        staging[i] = i + __builtin_amdgcn_workgroup_id_x(); \
    barrier(); \
    for (u32 i = lane(); i < words; i += 64) \
        out[__builtin_amdgcn_workgroup_id_x() * words + i] = staging[words - 1 - i];

static LDS u32 fixed[333] __attribute__((loader_uninitialized));
extern LDS u32 dynamic[];
KERNEL reverse_fixed(u32 *out) { REVERSE(333, fixed) }
KERNEL reverse_dynamic(u32 *out, u32 words) { REVERSE(words, dynamic) }

// Fills 16 words spread over a private array, and folds them once every wave has done so.
#define STACK(words) \
    KERNEL stack_##words(u32 *out, u32 seed) { \
        volatile u32 stack[words]; \
        for (u32 i = 0; i < 16; i++) \
            stack[(i + seed) % 16 * (words - 1) / 15] = thread() * seed + i; \
        barrier(); \
        u32 sum = 0; \
        for (u32 i = 0; i < 16; i++) \
            sum = sum * 3 + stack[(i + seed) % 16 * (words - 1) / 15]; \
        out[thread()] = sum; \
    }
STACK(16)
STACK(200)
STACK(2000)

__attribute__((noinline)) static u32 descend(u32 depth, u32 value) {
    volatile u32 kept = value + depth;
    return depth ? descend(depth - 1, value) * 3 + kept : kept;
}
KERNEL recurse(u32 *out, u32 depth) { out[thread()] = descend(depth, thread()); }

// Sets gate[0], waits for gate[1], and copies that to gate[2] by way of its stack.
KERNEL spin(u32 *gate) {
    volatile u32 kept[4];
    __atomic_store_n(&gate[0], 1, __ATOMIC_RELEASE);
    while (!(kept[lane() % 4] = __atomic_load_n(&gate[1], __ATOMIC_ACQUIRE)))
        __builtin_amdgcn_s_sleep(16);
    __atomic_store_n(&gate[2], kept[lane() % 4], __ATOMIC_RELEASE);
}

KERNEL count(u32 *counter) { __atomic_fetch_add(counter, 1, __ATOMIC_SEQ_CST); }

// The XCC of each workgroup: bits 3:0 of HW_REG_XCC_ID, where there is one.
KERNEL chiplet(u32 *out) {
#if defined(__gfx9_4_generic__) || defined(__gfx942__) || defined(__gfx950__)
    out[__builtin_amdgcn_workgroup_id_x()] = __builtin_amdgcn_s_getreg(20 | 3 << 11);
#else
    out[__builtin_amdgcn_workgroup_id_x()] = 0;
#endif
}

// Ends only if all workgroups are resident at once.
KERNEL rendezvous(u32 *arrived, u32 groups) {
    if (lane() == 0) {
        __atomic_fetch_add(arrived, 1, __ATOMIC_SEQ_CST);
        while (__atomic_load_n(arrived, __ATOMIC_ACQUIRE) < groups)
            __builtin_amdgcn_s_sleep(16);
    }
    barrier();
}

// These store 1, trap, and store 2.
#define TRAP(name, how) \
    KERNEL name(volatile u32 *out) { \
        out[0] = 1; \
        how; \
        out[0] = 2; \
    }
TRAP(aborts, __builtin_trap())
TRAP(breaks, __asm__ volatile("s_trap 3" ::: "memory"))
TRAP(traps, __asm__ volatile("s_trap 7" ::: "memory"))
// A scalar instruction whose opcode no generation has.
TRAP(illegal, __asm__ volatile(".long 0xbfff0000" ::: "memory"))
