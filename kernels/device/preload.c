// More arguments than fit in SGPRs, so that some are preloaded and some are not.
#include "common.h"

KERNEL fold(u32 *out, u32 a, u32 b, u32 c, u32 d, u32 e, u32 f, u32 g, u32 h, u32 i, u32 j, u32 k,
            u32 l, u32 m, u32 n, u32 o, u32 p) {
    u32 all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p}, sum = out[thread()];
#pragma unroll
    for (u32 at = 0; at < 16; at++)
        sum = sum * 3 + all[at];
    out[thread()] = sum;
}
