//! QEMU's `virt`, entered at EL1 with the MMU off.

use core::arch::{asm, global_asm};

const SERIAL_DATA: *mut u32 = 0x900_0000 as *mut u32;
const SERIAL_FLAGS: *mut u32 = 0x900_0018 as *mut u32;
const SERIAL_IS_FULL: u32 = 0x20;
const PSCI_SYSTEM_OFF: u64 = 0x8400_0008;

global_asm!(
    r#"
    .pushsection .text.boot, "ax"
    .globl _start
_start:
    mov x0, #3 << 20                // the compiler uses the vector registers
    msr cpacr_el1, x0
    isb
    ldr x0, =STACK_TOP
    mov sp, x0
    b {start}
    .popsection
    "#,
    start = sym super::start,
);

pub(super) fn send(byte: u8) {
    // SAFETY: on this machine these are the PL011's registers, which nothing else uses.
    unsafe {
        while SERIAL_FLAGS.read_volatile() & SERIAL_IS_FULL != 0 {}
        SERIAL_DATA.write_volatile(byte.into());
    }
}

pub(super) fn power_off() -> ! {
    // SAFETY: the call ends the machine, and if it should return, nothing runs after it.
    unsafe { asm!("hvc #0", "b .", in("x0") PSCI_SYSTEM_OFF, options(noreturn, nostack)) }
}
