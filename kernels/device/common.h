// What the device tests' kernels share.
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define GLOBAL __attribute__((address_space(1), visibility("protected")))
#define LDS __attribute__((address_space(3)))
#define CONSTANT __attribute__((address_space(4)))

typedef unsigned u32;
typedef unsigned long u64;

static inline u32 lane(void) { return __builtin_amdgcn_workitem_id_x(); }

static inline u32 thread(void) {
    return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + lane();
}

static inline void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
