//! The software GPU's kernels against native code.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use debian_packages::NotServed;

use super::{Figures, output, parse};
use crate::needs::triton;

/// Compiles what depends on this machine or on a download, and has `bench` measure.
pub(super) fn measure(root: &Path, bench: &Path) -> Result<Figures> {
    let (folder, sources) = (tempfile::tempdir()?, root.join("kernels/speed"));
    let mut clang = Command::new("clang-22");
    clang.args(["-O2", "-march=native", "-shared", "-fPIC"]).arg(sources.join("native.c"));
    output(clang.args(["-lm", "-o"]).arg(folder.path().join("native.so")))?;
    match triton() {
        Ok(places) => {
            let kernels = root.join("kfd-cli/tests/cli/clients/numerics");
            let path = places.into_iter().map(|(_, place)| place).chain([kernels]);
            let mut python = Command::new("python3");
            python.env("PYTHONPATH", std::env::join_paths(path)?);
            python.env("TRITON_CACHE_DIR", folder.path()).env("TRITON_DEFAULT_FP_FUSION", "1");
            output(python.arg("-B").arg(sources.join("attention.py")).arg(folder.path()))?;
        }
        Err(error) if error.is::<NotServed>() => eprintln!("SKIPPED Triton's attention: {error}"),
        Err(error) => return Err(error),
    }
    parse(&output(Command::new(bench).arg("simulator").arg(folder.path()))?)
}
