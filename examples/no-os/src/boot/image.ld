ENTRY(_start)

SECTIONS {
    . = LOAD_ADDRESS;
    .note : { KEEP(*(.note.pvh)) }
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .data : { *(.data .data.*) *(.got .got.*) }
    .bss : { *(.bss .bss.*) . = ALIGN(16) + 1M; STACK_TOP = .; }
}
