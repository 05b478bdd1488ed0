// The naive product of two n-by-n matrices, one thread for each element.
#include <gpuintrin.h>

__gpu_kernel void matmul(float *c, const float *a, const float *b, unsigned n) {
  unsigned column = __gpu_block_id_x() * __gpu_num_threads_x() + __gpu_thread_id_x();
  unsigned row = __gpu_block_id_y() * __gpu_num_threads_y() + __gpu_thread_id_y();
  if (row >= n || column >= n)
    return;
  float sum = 0;
  for (unsigned k = 0; k < n; k++)
    sum += a[row * n + k] * b[k * n + column];
  c[row * n + column] = sum;
}
