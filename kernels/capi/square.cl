#include "../device/printf_alloc.h"

// Squares one value to a workgroup, and says so.
kernel void square(global uint *values) {
    global uint *value = values + __builtin_amdgcn_workgroup_id_x();
    printf("squaring %u\n", *value);
    *value *= *value;
}
