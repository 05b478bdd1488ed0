/* Nothing unwinds in a program that aborts on panic. */
SECTIONS { /DISCARD/ : { *(.eh_frame .eh_frame_hdr .comment) } } INSERT AFTER .text;
