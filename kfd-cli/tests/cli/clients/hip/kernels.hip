// What device code can do.
#include "common.h"
#include <hip/hip_cooperative_groups.h>

namespace groups = cooperative_groups;

__global__ void shuffle(unsigned *out) {
  unsigned sum = thread_index();
  for (int distance = warpSize / 2; distance > 0; distance /= 2)
    sum += __shfl_xor(sum, distance);
  unsigned neighbour = __shfl(thread_index(), (__lane_id() + 1) % warpSize);
  out[thread_index()] = sum + 1000 * neighbour + __popcll(__ballot(thread_index() % 4 == 0));
}

__global__ void count(unsigned *bins) {
  __shared__ unsigned local[16];
  if (threadIdx.x < 16)
    local[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&local[thread_index() * 7 % 13], 1);
  __syncthreads();
  if (threadIdx.x < 13)
    atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
  atomicMax(&bins[13], thread_index());
  atomicAdd((float *)&bins[14], 0.5f);
}

__device__ unsigned tally = 40;
__constant__ unsigned factors[4];
__managed__ unsigned shared_with_host;

__global__ void use_variables(unsigned *out) {
  out[threadIdx.x] = factors[threadIdx.x % 4] * shared_with_host;
  atomicAdd(&tally, 1);
}

// Each step reads what another workgroup wrote in the step before.
__global__ void rotate(unsigned *words, unsigned steps) {
  groups::grid_group grid = groups::this_grid();
  unsigned value = grid.thread_rank();
  for (unsigned step = 0; step < steps; step++) {
    words[grid.thread_rank()] = value;
    grid.sync();
    value = words[(grid.thread_rank() + blockDim.x) % grid.size()];
    grid.sync();
  }
  auto tile = groups::tiled_partition<8>(groups::this_thread_block());
  words[grid.thread_rank()] = tile.shfl(value, 7 - tile.thread_rank());
}

__global__ void locate(unsigned *out) {
  extern __shared__ unsigned staged[];
  unsigned own = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  unsigned size = blockDim.x * blockDim.y * blockDim.z;
  unsigned first = size * (blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z));
  staged[size - 1 - own] = first + own;
  __syncthreads();
  out[first + own] = staged[own];
}

template <unsigned size> __global__ void look_up(unsigned *out, unsigned stride) {
  volatile unsigned table[size];
  for (unsigned i = 0; i < size; i += size / 16)
    table[i] = thread_index() * i;
  out[thread_index()] = table[thread_index() * stride % 16 * (size / 16)];
}

__global__ void allocate(unsigned *out) {
  auto *block = (volatile unsigned *)malloc(threadIdx.x == 0 ? 8192 : 16);
  *block = 3 * threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = *block;
  free((void *)block);
}

void variables() {
  Words out(64);
  unsigned values[] = {2, 3, 5, 7};
  std::vector<unsigned> after(1);
  TRY(hipMemcpyToSymbol(factors, values, sizeof values));
  shared_with_host = 11;
  use_variables<<<1, 64>>>(out.data);
  check("constant and managed variables", out.read(),
        [&](unsigned i) { return 11 * values[i % 4]; });
  TRY(hipMemcpyFromSymbol(after.data(), tally, 4));
  check("a device variable", after, [](unsigned) { return 40 + 64; });
}

template <unsigned size> void scratch(const char *name) {
  Words out(20 * 64);
  look_up<size><<<20, 64>>>(out.data, 5);
  check(name, out.read(), [](unsigned i) { return i * (i * 5 % 16 * (size / 16)); });
}

int main() {
  int lanes;
  TRY(hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0));
  Words shuffled(512), bins(15), rotated(12 * 64), located(24 * 30), allocated(8);

  shuffle<<<4, 128>>>(shuffled.data);
  check("shuffles", shuffled.read(), [&](unsigned i) {
    unsigned first = i - i % lanes;
    return lanes * first + lanes * (lanes - 1) / 2 + 1000 * (first + (i + 1) % lanes) + lanes / 4;
  });

  unsigned counts[15] = {};
  for (unsigned i = 0; i < 2000; i++)
    counts[i * 7 % 13]++;
  counts[13] = 1999, counts[14] = __builtin_bit_cast(unsigned, 1000.0f);
  count<<<20, 100>>>(bins.data);
  check("atomics", bins.read(), [&](unsigned i) { return counts[i]; });

  variables();

  unsigned steps = 5;
  void *arguments[] = {&rotated.data, &steps};
  TRY(hipLaunchCooperativeKernel(rotate, 12, 64, arguments, 0, nullptr));
  check("cooperative groups", rotated.read(),
        [](unsigned i) { return ((i ^ 7) + 5 * 64) % (12 * 64); });

  locate<<<dim3(2, 3, 4), dim3(5, 3, 2), 4 * 30>>>(located.data);
  check("three dimensions", located.read(), [](unsigned i) { return i - i % 30 + 29 - i % 30; });

  scratch<32>("scratch");
  // ROCr lends this much to one dispatch at a time.
  scratch<2048>("lent scratch");
  scratch<64>("scratch again");

  allocate<<<1, 8>>>(allocated.data);
  check("malloc", allocated.read(), [](unsigned i) { return 3 * i; });
}
