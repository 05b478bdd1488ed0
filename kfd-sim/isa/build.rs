//! Sets `avx512` if the compiler can make such code, which Rust can from 1.89 on.

use std::env::var;
use std::process::Command;

fn minor_version() -> Option<u32> {
    let output = Command::new(var("RUSTC").ok()?).arg("--version").output().ok()?;
    String::from_utf8(output.stdout).ok()?.split('.').nth(1)?.parse().ok()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(avx512)");
    if var("CARGO_CFG_TARGET_ARCH").is_ok_and(|it| it == "x86_64") && minor_version() >= Some(89) {
        println!("cargo::rustc-cfg=avx512");
    }
}
