// Kernels whose counts follow from their source. A comment names each line that a test looks at.
#include "common.h"

KERNEL(strided) {
    u32 value = in[THREAD * n]; // strided load
    IN_ORDER();
    if (THREAD < 16)
        out[THREAD] = value; // partial store
    else
        __asm__ volatile("" ::"v"(value));
}

KERNEL(banked) {
    LDS volatile u32 s[64 * 32];
    s[THREAD * n] = THREAD; // banked store
}

KERNEL(large_lds) {
    LDS volatile u32 s[8192];
    s[THREAD] = n;
}

KERNEL(many_registers) {
    __asm__ volatile("" ::: "v149");
}

KERNEL(stacked) {
    volatile u32 local[8];
    local[n] = n; // stack store
}
