//! The least that a program needs to run alone on one of QEMU's machines.

#[cfg_attr(target_arch = "aarch64", path = "boot/aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "boot/x86_64.rs")]
mod machine;

use core::fmt::{self, Write};
use core::panic::PanicInfo;

struct Serial;

impl Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(machine::send);
        Ok(())
    }
}

/// The entry code jumps here, once there is a stack.
extern "C" fn start() -> ! {
    if let Err(error) = crate::driver::run(&mut Serial) {
        let _ = writeln!(Serial, "error: {error}");
    }
    machine::power_off()
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    let _ = writeln!(Serial, "{info}");
    machine::power_off()
}
