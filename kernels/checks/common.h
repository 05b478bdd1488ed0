// The kernels here take `out`, `in` and `n`. The tests give each buffer `n` elements.
#include <gpuintrin.h>

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef u32 u32x4 __attribute__((ext_vector_type(4)));

#define KERNEL(name) __gpu_kernel void name(u32 *out, const u32 *in, u32 n)
#define LDS [[clang::loader_uninitialized]] static __gpu_local

// Builtins, so that no line is one of a header.
#define THREAD __builtin_amdgcn_workitem_id_x()
#define THREADS __builtin_amdgcn_workgroup_size_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define GROUPS (__builtin_amdgcn_grid_size_x() / THREADS)
#define ID (GROUP * THREADS + THREAD)

#define BARRIER()                                                                                  \
    do {                                                                                           \
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");                                     \
        __builtin_amdgcn_s_barrier();                                                              \
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");                                     \
    } while (0)

// Keeps the compiler from moving accesses across it, and is no instruction.
#define IN_ORDER() __asm__ volatile("" ::: "memory")

#define LOAD(place, order) __scoped_atomic_load_n(place, __ATOMIC_##order, __MEMORY_SCOPE_DEVICE)
#define STORE(place, value, order)                                                                 \
    __scoped_atomic_store_n(place, value, __ATOMIC_##order, __MEMORY_SCOPE_DEVICE)
#define ADD(place, value, order)                                                                   \
    __scoped_atomic_fetch_add(place, value, __ATOMIC_##order, __MEMORY_SCOPE_DEVICE)
#define SWAP(place, value, order)                                                                  \
    __scoped_atomic_exchange_n(place, value, __ATOMIC_##order, __MEMORY_SCOPE_DEVICE)
