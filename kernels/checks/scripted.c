// Does what `in` says: `n` dwords for each 64 threads. `out` has 256 elements, and a flag after them.
#include "common.h"

enum { READ, WRITE, READ_LDS, WRITE_LDS, MEET, RELEASE, ACQUIRE, READ_TWO_OF_LDS };

KERNEL(scripted) {
    LDS u32 shared[256 + 8];
    u32 lane = THREAD % 64, team = __builtin_amdgcn_readfirstlane(ID / 64);
    const __gpu_constant u32 *script = (const __gpu_constant u32 *)(u64)in + team * n;
    for (u32 step = 0; step < n; step++) {
        u32 word = script[step], verb = word & 7, stride = word >> 3 & 3, lanes = word >> 8 & 127;
        u32 index = ((word >> 16 & 255) + lane * stride) % 256, value = word >> 24;
        if (verb == MEET) BARRIER();
        if (lane >= lanes) continue;
        if (verb == READ) value = out[index];
        if (verb == WRITE) out[index] = value;
        if (verb == READ_LDS) value = shared[index];
        if (verb == WRITE_LDS) shared[index] = value;
        if (verb == RELEASE) ADD(&out[256], 1, RELEASE);
        if (verb == ACQUIRE) value = LOAD(&out[256], ACQUIRE);
        if (verb == READ_TWO_OF_LDS) value = shared[index] + shared[index + 8];
        // A use of the value.
        if (value == 1000) __builtin_amdgcn_s_sleep(1);
    }
}
