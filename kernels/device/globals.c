// Data, bss, pointers that need relocating, a constructor and a destructor.
#include "common.h"

GLOBAL u32 table[4] = {10, 20, 30, 40};
GLOBAL u32 zeroes[3000];
GLOBAL volatile u32 history;
// Another object could replace this one, so pointers to it are R_AMDGPU_ABS64.
__attribute__((address_space(1), visibility("default"))) u32 exported = 7;
__attribute__((visibility("protected")))
u32 *__attribute__((address_space(1))) pointers[2] = {(u32 *)&table[2], (u32 *)&exported};

__attribute__((constructor(101))) static void first(void) { history = history * 10 + 1; }
__attribute__((constructor(102))) static void second(void) { history = history * 10 + 2; }
__attribute__((destructor)) static void last(void) { history = history * 10 + 3; }

KERNEL gather(u32 *out) {
    out[0] = *pointers[0];
    out[1] = *pointers[1];
    out[2] = exported;
    zeroes[2999] += table[0];
}
