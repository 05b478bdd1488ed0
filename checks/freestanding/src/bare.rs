//! What libc would supply, for x86-64 Linux: an entry point, two system calls, and the memory
//! functions that compiled Rust calls.

use core::arch::{asm, global_asm};
use core::fmt::{self, Write};

const SYS_WRITE: usize = 1;
const SYS_EXIT_GROUP: usize = 231;

// In assembly, as the compiler would turn the same loops in Rust back into calls of themselves.
global_asm!(
    ".globl _start, memcpy, memmove, memset, memcmp, bcmp, strlen, rust_eh_personality",
    "_start: xor ebp, ebp; and rsp, -16; call {main}",
    "memmove: cmp rdi, rsi; jbe memcpy",
    "    mov rax, rdi; mov rcx, rdx; lea rdi, [rdi + rdx - 1]; lea rsi, [rsi + rdx - 1]",
    "    std; rep movsb; cld; ret",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
    "strlen: xor eax, eax; or rcx, -1; repne scasb; not rcx; lea rax, [rcx - 1]; ret",
    "bcmp:",
    "memcmp: xor eax, eax; mov rcx, rdx; repe cmpsb; je 2f",
    "    movzx eax, byte ptr [rsi - 1]; movzx ecx, byte ptr [rdi - 1]; sub ecx, eax; mov eax, ecx",
    "2:  ret",
    // The prebuilt `core` names these two, but a panic here never unwinds.
    ".globl _Unwind_Resume",
    "_Unwind_Resume:",
    "rust_eh_personality: ud2",
    main = sym main,
);

struct Descriptor(usize);

impl Write for Descriptor {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let mut rest = text.as_bytes();
        while !rest.is_empty() {
            let written: usize;
            // SAFETY: the kernel only reads `rest`, and the registers it changes are named.
            unsafe {
                asm!("syscall", inlateout("rax") SYS_WRITE => written, in("rdi") self.0,
                    in("rsi") rest.as_ptr(), in("rdx") rest.len(), out("rcx") _, out("r11") _,
                    options(nostack, readonly));
            }
            // An errno is a huge count.
            rest = rest.get(written..).ok_or(fmt::Error)?;
        }
        Ok(())
    }
}

fn exit(status: usize) -> ! {
    // SAFETY: it ends the process, and touches no memory.
    unsafe {
        asm!("syscall", in("rax") SYS_EXIT_GROUP, in("rdi") status, options(noreturn, nostack))
    }
}

fn fail(message: fmt::Arguments<'_>) -> ! {
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(Descriptor(2), "{message}");
    exit(1)
}

extern "C" fn main() -> ! {
    match crate::run(&mut Descriptor(1)) {
        Ok(()) => exit(0),
        Err(failure) => fail(format_args!("{failure:?}")),
    }
}

/// Errors are printed in full. A panic is a bug, and its message would link every source location.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    fail(format_args!("panicked; build without `--cfg freestanding` to see where"))
}
