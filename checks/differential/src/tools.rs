//! Runs the compilers.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The GPUs that the tests cover.
pub const TARGETS: [&str; 13] = [
    "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1013", "gfx1030",
    "gfx1100", "gfx1151", "gfx1200", "gfx1201",
];

/// The dialect of C, for both compilers.
pub(crate) const LANGUAGE_FLAGS: [&str; 2] = ["-ffp-contract=off", "-fno-strict-aliasing"];

/// The folder with `harness.h` and the hand-written cases.
pub fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../kernels/differential")
}

/// The standard output of a command that must succeed.
pub fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let tool = command.get_program().display().to_string();
    let result =
        command.output().with_context(|| format!("cannot run {tool}; is it installed?"))?;
    let messages = String::from_utf8_lossy(&result.stderr);
    ensure!(result.status.success(), "{command:?} ended with {}:\n{messages}", result.status);
    Ok(result.stdout)
}

/// The code object that clang makes of `source`.
pub fn compile_for_gpu(
    source: &Path,
    target: &str,
    flags: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    let object = scratch.path().join("object");
    let mut clang = Command::new("clang-22");
    if source.extension().is_some_and(|extension| extension == "hip") {
        clang.args(["--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc"]);
        clang.arg(format!("--offload-arch={target}"));
    } else {
        clang.args(["--target=amdgcn-amd-amdhsa", "-nostdlibinc"]).arg(format!("-mcpu={target}"));
    }
    clang.args(["-nogpulib", "-w"]).args(LANGUAGE_FLAGS).args(flags);
    output_of(clang.arg("-I").arg(sources()).arg(source).arg("-o").arg(&object))?;
    Ok(fs::read(object)?)
}
