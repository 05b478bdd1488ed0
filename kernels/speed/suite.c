// The benchmark's kernels. native.c has the same algorithms for the host.
#include "suite.h"
#include <gpuintrin.h>

#define KERNEL __attribute__((amdgpu_flat_work_group_size(1, 256))) __gpu_kernel void
#define GLOBAL __attribute__((address_space(1)))
#define TX __gpu_thread_id_x()
#define TY __gpu_thread_id_y()
#define BX __gpu_block_id_x()
#define BY __gpu_block_id_y()

typedef half half4 __attribute__((ext_vector_type(4)));
typedef half half16 __attribute__((ext_vector_type(16)));
typedef float float4 __attribute__((ext_vector_type(4)));
typedef float float8 __attribute__((ext_vector_type(8)));

#ifdef __gfx942__

// `b` is transposed.
KERNEL mfma(GLOBAL float *restrict c, GLOBAL const half *a, GLOBAL const half *b) {
  unsigned line = TX % 16, group = TX / 16;
  float4 sums = 0;
  for (unsigned k = 4 * group; k < N + 4 * group; k += TILE)
    sums = __builtin_amdgcn_mfma_f32_16x16x16f16(*(GLOBAL half4 *)&a[(BY * TILE + line) * N + k],
                                                 *(GLOBAL half4 *)&b[(BX * TILE + line) * N + k],
                                                 sums, 0, 0, 0);
  for (int i = 0; i < 4; i++)
    c[(BY * TILE + 4 * group + i) * N + BX * TILE + line] = sums[i];
}

#else

KERNEL saxpy(GLOBAL float *restrict y, GLOBAL const float *x, float a) {
  unsigned i = BX * 256 + TX;
  y[i] = a * x[i] + y[i];
}

static __gpu_local float left[TILE][TILE] __attribute__((loader_uninitialized));
static __gpu_local float right[TILE][TILE] __attribute__((loader_uninitialized));

static void barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL tiled(GLOBAL float *restrict c, GLOBAL const float *a, GLOBAL const float *b) {
  unsigned x = TX, y = TY, row = BY * TILE + y, column = BX * TILE + x;
  float sum = 0;
  for (unsigned start = 0; start < N; start += TILE) {
    left[y][x] = a[row * N + start + x];
    right[y][x] = b[(start + y) * N + column];
    barrier();
    for (int k = 0; k < TILE; k++)
      sum += left[y][k] * right[k][x];
    barrier();
  }
  c[row * N + column] = sum;
}

// `b` is transposed.
KERNEL wmma(GLOBAL float *restrict c, GLOBAL const half *a, GLOBAL const half *b) {
  unsigned line = TX % 16;
  float8 sums = 0;
  for (unsigned k = 0; k < N; k += TILE)
    sums = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(
        *(GLOBAL half16 *)&a[(BY * TILE + line) * N + k],
        *(GLOBAL half16 *)&b[(BX * TILE + line) * N + k], sums);
  for (int i = 0; i < 8; i++)
    c[(BY * TILE + 2 * i + TX / 16) * N + BX * TILE + line] = sums[i];
}

// A wave for each row, and two lanes for each block.
KERNEL quantised(GLOBAL float *restrict y, GLOBAL const Weights *w, GLOBAL const Activations *x) {
  unsigned row = BX * 4 + TY, part = TX % 2 * 2;
  float sum = 0;
  for (unsigned block = TX / 2; block < BLOCKS; block += 16) {
    GLOBAL const Weights *weights = &w[row * BLOCKS + block];
    int dot = 0, total = 0;
    for (unsigned i = part; i < part + 2; i++) {
      unsigned nibbles = weights->nibbles[2 * i] | weights->nibbles[2 * i + 1] << 16;
      for (unsigned high = 0; high < 2; high++) {
        int bytes = x[block].bytes[i + 4 * high];
        dot = __builtin_amdgcn_sudot4(1, nibbles >> 4 * high & 0x0f0f0f0f, 1, bytes, dot, 0);
        total = __builtin_amdgcn_sudot4(1, 0x01010101, 1, bytes, total, 0);
      }
    }
    sum += (float)weights->scale * x[block].scale * (dot - 8 * total);
  }
  for (unsigned distance = 16; distance > 0; distance /= 2)
    sum += __gpu_shuffle_idx_f32(-1, TX ^ distance, sum, 32);
  if (TX == 0)
    y[row] = sum;
}

KERNEL divergent(GLOBAL unsigned *restrict steps, GLOBAL const unsigned *a, GLOBAL const unsigned *b) {
  unsigned i = BX * 256 + TX;
  steps[i] = collatz_steps(a[i] + *b);
}

#endif
