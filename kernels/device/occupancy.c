// Kernels that claim registers or LDS. The occupancy test compiles this, and reads clang's figures.
#include "common.h"

#define CLAIM(last) \
    __attribute__((amdgpu_flat_work_group_size(256, 256))) KERNEL up_to_##last(void) { \
        __asm__ volatile("" ::: #last); \
    }
CLAIM(v3)
CLAIM(v40)
CLAIM(v64)
CLAIM(v100)
CLAIM(v128)
CLAIM(v255)

static LDS u32 staging[5000] __attribute__((loader_uninitialized));
__attribute__((amdgpu_flat_work_group_size(256, 256))) KERNEL lds(u32 at) {
    ((volatile LDS u32 *)staging)[at] = 1;
}
