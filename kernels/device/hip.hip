// A mangled name, a device variable and dynamic LDS.
__attribute__((device)) int factor = 3;

template <typename T> __attribute__((global)) void mirror(T *values) {
    extern __attribute__((shared)) long staging[];
    unsigned i = __builtin_amdgcn_workitem_id_x();
    staging[i] = values[i] * factor;
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
    __builtin_amdgcn_s_barrier();
    values[i] = staging[__builtin_amdgcn_workgroup_size_x() - 1 - i];
}

// What the host side of a launch calls.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

template __attribute__((global)) void mirror<long>(long *);
