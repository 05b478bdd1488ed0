// What lets one C source run on the GPU and on the host. checks/differential/src/layout.rs mirrors it.
#pragma once

typedef __UINT8_TYPE__ u8;
typedef __UINT16_TYPE__ u16;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef unsigned __int128 u128;
typedef __INT8_TYPE__ i8;
typedef __INT16_TYPE__ i16;
typedef __INT32_TYPE__ i32;
typedef __INT64_TYPE__ i64;
typedef __int128 i128;
typedef _Float16 f16;
typedef float f32;
typedef double f64;
typedef u16 u16x2 __attribute__((vector_size(4)));
typedef i16 i16x2 __attribute__((vector_size(4)));
typedef u8 u8x4 __attribute__((vector_size(4)));
typedef u32 u32x4 __attribute__((vector_size(16)));
typedef f16 f16x2 __attribute__((vector_size(4)));
typedef f32 f32x2 __attribute__((vector_size(8)));

enum { BLOCK = 128, THREADS = 256, UNIFORM_GROUPS = 32, SLOTS = 63 };

// One thread's operands, rich in edge cases. Its NaNs are quiet.
typedef struct {
    u64 a, b, c;
    f64 p, q, r;
    u32 i, j, k;
    f32 x, y, z;
    f16 h[4];
} Input;

// `in` is the thread's input and `group_in` that of its workgroup's first thread. `common` is
// THREADS zeroed words that all workgroups share; they are compared too.
#define PARAMETERS                                                                                 \
    const Input *restrict in, const Input *restrict group_in, u64 *restrict out, u64 *common,      \
        u32 thread

#define NOINLINE static __attribute__((noinline))
#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline))
#else
#define INLINE static inline
#endif

#ifdef __AMDGCN__

// The first is what the GPU runs, the second the host's model of it.
#define GPU_OR(gpu, model) (gpu)
#define WAVE __builtin_amdgcn_wavefrontsize()
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define PUT(value) (*out = (u64)(value), out += THREADS)

INLINE void group_barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// Sources in other languages define these first.
#ifndef ENTRY
#define ENTRY __attribute__((amdgpu_kernel, visibility("protected")))
#define GLOBAL __attribute__((address_space(1)))
#endif

#define KERNEL(name, body, block, thread)                                                          \
    ENTRY __attribute__((amdgpu_flat_work_group_size(1, BLOCK))) void                              \
    name(const GLOBAL Input *restrict inputs, GLOBAL u64 *restrict outputs) {                      \
        const Input *in = (const Input *)inputs;                                                   \
        u64 *out = (u64 *)outputs;                                                                 \
        u32 first = __builtin_amdgcn_workgroup_id_x() * block, id = first + thread;                \
        body(in + id, in + first, out + id, out + SLOTS * THREADS, thread);                        \
    }

#else

#define GPU_OR(gpu, model) (model)
#define WAVE host_wave
#define SHARED static
#define PUT(value) (host_put(out, (u64)(value), __LINE__), out += THREADS)

extern u32 host_wave;
void host_put(u64 *out, u64 value, u32 line);
void host_register(const char *name, const char *file, void body(PARAMETERS), u32 block);
void group_barrier(void);

#define KERNEL(name, body, block, thread)                                                          \
    __attribute__((constructor)) static void register_##name(void) {                               \
        host_register(#name, __FILE__, body, block);                                               \
    }

#endif

// A kernel that runs in full workgroups.
#define GROUP_CASE(name)                                                                           \
    INLINE void name##_body(PARAMETERS);                                                           \
    KERNEL(name, name##_body, BLOCK, __builtin_amdgcn_workitem_id_x())                             \
    INLINE void name##_body(PARAMETERS)

// Also a twin with one thread in each workgroup, for which clang picks scalar instructions.
#if defined(__OPTIMIZE__) || !defined(__AMDGCN__)
#define CASE(name)                                                                                 \
    INLINE void name##_body(PARAMETERS);                                                           \
    KERNEL(name##_uniform, name##_body, 1, 0)                                                      \
    GROUP_CASE(name)
#else
#define CASE GROUP_CASE
#endif

#ifdef __clang__
#define BITS_AS(to, from, value) __builtin_bit_cast(to, (from)(value))
#else
#define BITS_AS(to, from, value) (((union { from before; to after; }){(value)}).after)
#endif
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)

// C leaves a NaN's sign and payload open, so all NaNs count as one.
INLINE u32 bits16(f16 value) { return value != value ? 0x7e00 : BITS_AS(u16, f16, value); }
INLINE u32 bits32(f32 value) { return value != value ? 0x7fc00000 : BITS_AS(u32, f32, value); }
INLINE u64 bits64(f64 value) { return value != value ? 0x7ff8ul << 48 : BITS_AS(u64, f64, value); }

#define PUT16(value) PUT(bits16(value))
#define PUT32(value) PUT(bits32(value))
#define PUT64(value) PUT(bits64(value))
#define PUT_PAIR(pair) PUT(BITS_AS(u32, u16x2, (u16x2)(pair)))
#define PUT128(value)                                                                              \
    do {                                                                                           \
        u128 whole = (value);                                                                      \
        PUT(whole), PUT(whole >> 64);                                                              \
    } while (0)

INLINE u64 mix(u64 hash, u64 value) { return (hash ^ hash >> 29 ^ value) * 0x9e3779b97f4a7c15; }
