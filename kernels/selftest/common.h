// Most kernels of `kfd selftest` take (out, in, seed), and write one word for each thread.
#include <gpuintrin.h>

typedef unsigned u32;
typedef unsigned long u64;

static inline u32 lane_in_group(void) { return __builtin_amdgcn_workitem_id_x(); }

// Groups have 256 threads. Not asking for that keeps hidden arguments out of the other checks.
static inline u32 thread(void) { return __builtin_amdgcn_workgroup_id_x() * 256 + lane_in_group(); }

static inline u32 word(u32 seed, u32 index) { return (seed + index) * 0x9e3779b1u; }
