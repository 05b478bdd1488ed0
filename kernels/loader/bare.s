// Kernels as people write them by hand: no metadata, no sizes, and one that is not exported.
.macro kernel name
    .text
    .p2align 8
    .type \name, @function
\name:
    s_nop 0
    s_endpgm
    .rodata
    .p2align 6
    .amdhsa_kernel \name
        .amdhsa_next_free_vgpr 1
        .amdhsa_next_free_sgpr 2
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_kernarg_size 24
        .amdhsa_group_segment_fixed_size 512
    .end_amdhsa_kernel
.endm

.protected by_hand
.globl by_hand
kernel by_hand
kernel unexported
