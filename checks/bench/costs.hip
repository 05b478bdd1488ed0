// For `cargo xtask bench`. With no argument it is a whole vector add. With one, it has callgrind
// count that many launches, behind a kernel that stalls the GPU.
#ifdef __HIP_DEVICE_COMPILE__
#define __AMDGCN_WAVEFRONT_SIZE 32 // HIP 6's headers need it, and clang 22 no longer defines it.
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#include <cstdlib>
#include <hip/hip_runtime.h>
#include <valgrind/callgrind.h>
#include <vector>

__global__ void add(float *sum, const float *a, const float *b, unsigned count) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    sum[i] = a[i] + b[i];
}

__global__ void stall(volatile int *gate) {
  while (*gate == 0)
    __builtin_amdgcn_s_sleep(127);
}

void succeed(hipError_t error) {
  if (error != hipSuccess)
    exit(1);
}

int main(int argc, char **argv) {
  unsigned count = argc > 1 ? 1 : 1024;
  std::vector<float> host(count, 2);
  float *sum, *a, *b;
  for (float **vector : {&sum, &a, &b}) {
    succeed(hipMalloc(vector, 4 * count));
    succeed(hipMemcpy(*vector, host.data(), 4 * count, hipMemcpyHostToDevice));
  }
  void *arguments[] = {&sum, &a, &b, &count};
  auto launch = [&] { succeed(hipLaunchKernel((void *)add, (count + 63) / 64, 64, arguments)); };
  launch();
  if (argc > 1) {
    int *gate, launches = atoi(argv[1]);
    succeed(hipHostMalloc(&gate, sizeof *gate));
    *gate = 0;
    CALLGRIND_START_INSTRUMENTATION;
    stall<<<1, 1>>>(gate);
    CALLGRIND_TOGGLE_COLLECT;
    while (launches--)
      launch();
    CALLGRIND_TOGGLE_COLLECT;
    CALLGRIND_DUMP_STATS;
    CALLGRIND_STOP_INSTRUMENTATION;
    *(volatile int *)gate = 1;
  }
  succeed(hipMemcpy(host.data(), sum, 4 * count, hipMemcpyDeviceToHost));
  return host != std::vector<float>(count, 4);
}
