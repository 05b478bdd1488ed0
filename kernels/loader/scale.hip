// Mangled names, a device variable and dynamic LDS.
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))

// What the host side of a launch calls.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

namespace demo {
__device__ int factor = 3;

template <typename T> __global__ void scale(T *values) {
    extern __shared__ char staging[];
    unsigned i = __builtin_amdgcn_workitem_id_x();
    staging[i] = factor;
    __builtin_amdgcn_s_barrier();
    values[i] *= staging[__builtin_amdgcn_workgroup_size_x() - 1 - i];
}

template __global__ void scale<float>(float *);
template __global__ void scale<long>(long *);
} // namespace demo
