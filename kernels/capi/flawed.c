// Each kernel has a bug that just one check finds, in a workgroup of 128 threads and with 128 words.
#include "../checks/common.h"

KERNEL(memory) { out[THREAD + 1] = n; }

KERNEL(init) {
    LDS u32 words[128];
    if (THREAD < n - 1) words[THREAD] = THREAD;
    BARRIER();
    if (words[127 - THREAD] == 77) out[0] = 1;
}

KERNEL(races) {
    if (THREAD % 64 == 0) *out = THREAD + 1;
}

KERNEL(waits) {
    u32 word;
    __asm__ volatile("global_load_dword %0, %1, off\nv_add_f32 %0, %0, %0\ns_waitcnt vmcnt(0)" : "=&v"(word) : "v"(in));
    out[THREAD] = word;
}
