// Kernels that report what they were given.
#include "common.h"

struct pair {
    u32 small;
    float ratio;
    u64 large;
};

KERNEL mixed(u64 *out, unsigned char a, double b, short c, struct pair d, _Bool e, const u32 *f) {
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d.small;
    out[4] = d.ratio;
    out[5] = d.large;
    out[6] = e;
    out[7] = f ? *f : 404;
}

struct page {
    u32 words[256];
};
KERNEL large(u32 *out, struct page page) { *out = page.words[0] + page.words[255]; }

KERNEL follow(u32 *const *table) { *table[1] = *table[0] + 1; }

extern LDS u32 dynamic[];

// Copies out the dispatch packet, the first 128 bytes of the hidden arguments, the dispatch id,
// and the apertures as the queue and as the hardware have them.
KERNEL describe(u32 *out) {
    const CONSTANT u32 *packet = __builtin_amdgcn_dispatch_ptr();
    const CONSTANT u32 *hidden = __builtin_amdgcn_implicitarg_ptr();
    const CONSTANT u32 *queue = __builtin_amdgcn_queue_ptr();
    extern u64 dispatch_id(void) __asm__("llvm.amdgcn.dispatch.id");
    if (thread() | __builtin_amdgcn_workitem_id_y() | __builtin_amdgcn_workgroup_id_y())
        return;
    for (u32 i = 0; i < 16; i++)
        out[i] = packet[i];
    for (u32 i = 0; i < 32; i++)
        out[16 + i] = hidden[i];
    out[48] = dispatch_id();
    out[49] = queue[16];
    out[50] = (u64)(u32 *)dynamic >> 32;
}
