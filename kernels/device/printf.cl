// The compiler turns each printf into a record, and lists its format in the metadata.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#include "printf_alloc.h"

kernel void say(uint first) { printf(LABEL "=%u\n", first + __builtin_amdgcn_workgroup_id_x()); }

kernel void formats(float f, int i) {
    printf("a:%5.2f\t%s|%s|%c %hd %ld %e %s\n", f, "", "vwxyz", 'k', (short)-i, -(long)i << 32, f * 0.5, "abcd");
    printf("%2.1v4hlf %v2hhd %#v3hx %v2ld %v2hf\n", (float4)(f, 2, 3, -4), (char2)(-i, i),
           (ushort3)(i, 0, 65535), (long2)(-1, i), (half2)(f, -0x1p-10f));
}

kernel void last_words(uint number) {
    printf("last %u\n", number);
    __builtin_trap();
}
