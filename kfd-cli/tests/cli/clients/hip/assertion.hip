// A device assertion that holds, and then one that fails.
#include "common.h"
#include <cassert>

__global__ void insist(unsigned limit) { assert(threadIdx.x < limit); }

int main() {
  for (unsigned limit : {64, 63}) {
    insist<<<1, 64>>>(limit);
    TRY(hipDeviceSynchronize());
    printf("ok %u\n", limit);
    fflush(stdout);
  }
}
