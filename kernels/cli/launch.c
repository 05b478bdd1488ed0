// Kernels for the tests of `kfd launch`.
#include <gpuintrin.h>

struct step {
  short add;
  char shift, unused;
};

// Reverses a block of numbers through dynamic LDS, and changes each.
__gpu_kernel void reverse(int *out, const int *in, struct step step, const int *optional) {
  extern __gpu_local int shared[];
  unsigned lane = __gpu_thread_id_x(), lanes = __gpu_num_threads_x();
  shared[lane] = in[lane];
  __gpu_sync_threads();
  out[lane] = (shared[lanes - 1 - lane] + step.add) << step.shift | (optional ? *optional : 0);
}

// Writes its buffer, and then fails in the way that `how` says.
__gpu_kernel void fail(volatile int *data, int how) {
  *data = -1;
  if (how == 0)
    __builtin_trap();
  if (how == 1)
    *(volatile int *)0x12345000 = 1;
  while (*data)
    __builtin_amdgcn_s_sleep(10);
}

// Takes `levels` times 256 bytes of stack.
__attribute__((noinline)) static int descend(int levels) {
  volatile char frame[256];
  frame[levels % 256] = 1;
  return levels ? descend(levels - 1) + frame[levels % 256] : 0;
}

__gpu_kernel void recurse(int *out, int levels) { *out = descend(levels); }
