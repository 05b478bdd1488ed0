/* The descriptor and then the code, as one section that can be copied anywhere. */
SECTIONS { .text 0x1000 : { *(.rodata) *(.text) } }
