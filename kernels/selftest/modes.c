// Kernels that are also built for wave64 and for preloaded arguments.
#include "common.h"

// How many lanes of the wave have bit 0 of their input set.
__gpu_kernel void vote(u32 *out, const u32 *in, u32 seed) {
    out[thread()] = seed + __builtin_popcountl(__builtin_amdgcn_ballot_w64(in[thread()] & 1));
}

__gpu_kernel void arguments(u32 *out, unsigned char byte, u64 wide, unsigned short half, u32 last) {
    u32 index = lane_in_group();
    out[index] = index == 0 ? byte : index == 1 ? wide : index == 2 ? wide >> 32 : index == 3 ? half : last;
}
