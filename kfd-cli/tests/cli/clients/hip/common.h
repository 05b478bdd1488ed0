// What the HIP programs share. Each prints "ok NAME" for a check that holds, and stops at one that
// does not. Expected values are computed on the host.
#pragma once

// HIP 6's headers need this macro, which clang 22 no longer defines.
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__GFX9__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#define __AMDGCN_WAVEFRONT_SIZE__ __AMDGCN_WAVEFRONT_SIZE

#include <cstdio>
#include <cstdlib>
#include <hip/hip_runtime.h>
#include <vector>

#define TRY(call) succeed(call, #call)

inline void succeed(hipError_t error, const char *call) {
  if (error != hipSuccess) {
    fprintf(stderr, "%s gave %s\n", call, hipGetErrorName(error));
    exit(1);
  }
}

// Zeroed words in VRAM.
struct Words {
  unsigned *data;
  size_t count;

  explicit Words(size_t count) : count(count) {
    TRY(hipMalloc(&data, 4 * count));
    TRY(hipMemset(data, 0, 4 * count));
  }
  ~Words() { TRY(hipFree(data)); }

  std::vector<unsigned> read() const {
    std::vector<unsigned> words(count);
    TRY(hipGetLastError());
    TRY(hipMemcpy(words.data(), data, 4 * count, hipMemcpyDeviceToHost));
    return words;
  }
};

template <class Expected>
void check(const char *name, const std::vector<unsigned> &found, Expected expected) {
  for (unsigned i = 0; i < found.size(); i++) {
    if (found[i] != unsigned(expected(i))) {
      fprintf(stderr, "%s: word %u is %u, not %u\n", name, i, found[i], unsigned(expected(i)));
      exit(1);
    }
  }
  printf("ok %s\n", name);
}

__device__ inline unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }
