// Kernels that need the host. `main` runs one under HIP, as `kfd launch` would:
//   services KERNEL BLOCKS THREADS FILE
// Each kernel takes a zeroed word for each thread, and those end up in FILE.
#include "common.h"
#include <cassert>
#include <hip/hip_cooperative_groups.h>
#include <map>
#include <string>

extern "C" {

__global__ void greet(unsigned *out) {
  unsigned i = thread_index();
  out[i] = printf("thread %3u of %u: %s %.1f %#llx %c\n", i, unsigned(blockDim.x * gridDim.x),
                  i % 2 ? "odd" : "even", i * 0.5, (1ull << 32) + i, 'a' + i % 26);
}

__global__ void formats(unsigned *out) {
  printf("%d %d %d %d %d %d %d %d %d %s\n", 1, 2, 3, 4, 5, 6, 7, 8, -9,
         "a string that is longer than the fifty-six bytes which one packet can carry");
  printf("%*d|%-*.*f|%hhd|%hu|%ld|%%|%e|%g|%a|%p|%p|%s|%o|%+05d\n", 5, 42, 9, 2, 3.14159, 200, 70000,
         -(1l << 40), 1e-7, 1e20f, 0.75, (void *)0, (void *)0xabc0, "1234567", 8, 3);
  printf("no newline");
}

// Small blocks come from slabs, and large ones straight from the host.
__global__ void heap(unsigned *out) {
  unsigned i = thread_index(), words = i % 16 ? 4 + 2 * i : 2000 + 9000 * i;
  for (unsigned round = 1; round < 3; round++) {
    volatile unsigned *block = (unsigned *)malloc(4 * words);
    if (!block) return;
    block[0] = i, block[words - 1] = round;
    __syncthreads();
    out[i] += block[0] * block[words - 1];
    free((void *)block);
  }
}

// Each step reads what another workgroup wrote in the step before.
__global__ void barrier(unsigned *out) {
  auto grid = cooperative_groups::this_grid();
  unsigned value = grid.thread_rank();
  for (unsigned step = 0; step < 3; step++) {
    out[grid.thread_rank()] = value;
    grid.sync();
    value = 3 * out[(grid.thread_rank() + blockDim.x) % grid.size()] + grid.is_valid();
    grid.sync();
  }
  out[grid.thread_rank()] = value;
}

__global__ void insist(unsigned *out) { assert(thread_index() != 3); }
}

int main(int, char **arguments) {
  std::map<std::string, void (*)(unsigned *)> kernels = {
      {"greet", greet}, {"formats", formats}, {"heap", heap}, {"barrier", barrier}};
  auto kernel = kernels.at(arguments[1]);
  unsigned blocks = atoi(arguments[2]), threads = atoi(arguments[3]);
  Words words(blocks * threads);
  void *pointers[] = {&words.data};
  TRY(kernel == barrier ? hipLaunchCooperativeKernel((void *)kernel, blocks, threads, pointers, 0, 0)
                        : hipLaunchKernel((void *)kernel, blocks, threads, pointers, 0, 0));
  FILE *file = fopen(arguments[4], "wb");
  return fwrite(words.read().data(), 4, words.count, file) != words.count || fclose(file);
}
