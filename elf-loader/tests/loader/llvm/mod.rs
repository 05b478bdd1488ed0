//! Tests that need LLVM's tools, GCC or other people's libraries. `cargo xtask code-objects` runs them.

mod readelf;
#[cfg(feature = "compression")]
mod third_party;
mod toolchain;

use std::path::Path;
use std::process::Command;

/// Runs a shell command in `folder`, and gives what it printed. `$KERNELS` is our GPU sources.
#[track_caller]
fn shell(folder: &Path, command: &str) -> Vec<u8> {
    let kernels = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels");
    let mut shell = Command::new("sh");
    let result =
        shell.args(["-ec", command]).current_dir(folder).env("KERNELS", kernels).output().unwrap();
    assert!(result.status.success(), "{command}\n{}", String::from_utf8_lossy(&result.stderr));
    result.stdout
}
