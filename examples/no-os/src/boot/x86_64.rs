//! QEMU's `pc`, entered through the PVH note: in 32-bit mode, with no paging.

use core::arch::{asm, global_asm};

const SERIAL_DATA: u16 = 0x3F8;
const SERIAL_STATUS: u16 = 0x3FD;
const SERIAL_IS_READY: u8 = 0x20;
const ACPI_CONTROL: u16 = 0x604;
const ACPI_POWER_OFF: u16 = 0x2000;

global_asm!(
    r#"
    .pushsection .note.pvh, "a", @note
    .balign 4
    .long 4, 8, 18                  # XEN_ELFNOTE_PHYS32_ENTRY
    .asciz "Xen"
    .quad _start
    .popsection

    .pushsection .data.boot, "aw"
    .balign 4096
level4: .quad level3 + 3            # present and writable
    .balign 4096
level3: .quad level2 + 3
    .balign 4096
level2: .set page, 0                # the first 32 MiB, mapped to themselves
    .rept 16
    .quad page + 0x83
    .set page, page + 0x200000
    .endr
    .balign 4096
gdt: .quad 0, 0x00209A0000000000    # 64-bit code
gdt_pointer: .short 15
    .long gdt
    .popsection

    .pushsection .text.boot, "ax"
    .code32
    .globl _start
_start:
    movl $level4, %eax
    movl %eax, %cr3
    movl $0x20, %eax                # PAE
    movl %eax, %cr4
    movl $0xC0000080, %ecx          # EFER
    rdmsr
    orl $0x100, %eax                # long mode
    wrmsr
    movl %cr0, %eax
    orl $0x80000000, %eax           # paging
    movl %eax, %cr0
    lgdt gdt_pointer
    ljmp $8, $2f
    .code64
2:  movl $STACK_TOP, %esp
    call {start}
    .popsection
    "#,
    start = sym super::start,
    options(att_syntax),
);

pub(super) fn send(byte: u8) {
    let mut status = 0_u8;
    while status & SERIAL_IS_READY == 0 {
        // SAFETY: we run in ring 0, and the serial port touches no memory.
        unsafe {
            asm!("in al, dx", out("al") status, in("dx") SERIAL_STATUS, options(nomem, nostack))
        };
    }
    // SAFETY: as above.
    unsafe { asm!("out dx, al", in("dx") SERIAL_DATA, in("al") byte, options(nomem, nostack)) };
}

pub(super) fn power_off() -> ! {
    loop {
        // SAFETY: we run in ring 0, and nothing is left to do.
        unsafe {
            asm!("out dx, ax", "hlt", in("dx") ACPI_CONTROL, in("ax") ACPI_POWER_OFF, options(nomem, nostack))
        };
    }
}
