// The second wave reads what the first writes, with no barrier between.
#include "common.h"

__global__ void share(unsigned *out) {
    __shared__ unsigned values[128];
    values[threadIdx.x] = threadIdx.x;
    asm volatile("" ::: "memory");
    out[threadIdx.x] = values[threadIdx.x % 32];
}

int main() {
    unsigned *out;
    if (hipMalloc(&out, 512) != hipSuccess) return 1;
    share<<<1, 128>>>(out);
    return hipDeviceSynchronize() != hipSuccess;
}
