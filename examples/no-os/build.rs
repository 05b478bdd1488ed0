//! On a bare-metal target, links the program where QEMU loads it.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=src/boot/image.ld");
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "none") {
        let is_x86 = env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64");
        // Above the firmware's memory, and above the device tree.
        let address = if is_x86 { 0x10_0000 } else { 0x4020_0000 };
        let script = concat!("--script=", env!("CARGO_MANIFEST_DIR"), "/src/boot/image.ld");
        for argument in ["--no-pie", &format!("--defsym=LOAD_ADDRESS={address}"), script] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}
