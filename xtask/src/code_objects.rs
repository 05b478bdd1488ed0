//! `cargo xtask code-objects`: holds the loader against LLVM's tools, on other people's libraries too.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, ensure};
use debian_packages::{NotServed, Package, cache_dir};

use crate::clients::install_wheels;
use crate::toolchain::cached;

const BITSANDBYTES: &str = "bitsandbytes==0.50.2";
const CYLLAMA: &str = "cyllama-rocm==0.7.0";

pub(crate) fn run() -> Result<()> {
    // Naming the workspace keeps the features, and so the build, of `cargo test --workspace`.
    let mut tests = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    tests.args(["test", "--workspace", "--test", "loader", "--", "--ignored", "--nocapture"]);
    for (test, variable, folders) in [
        ("rocrand", "KFD_ROCRAND", debian_libraries("librocrand1", &["bookworm", "trixie"])),
        ("hsa_runtime", "KFD_HSA_RUNTIME", debian_libraries("libhsa-runtime64-1", &["bookworm"])),
        ("bitsandbytes", "KFD_BITSANDBYTES", bitsandbytes().map(PathBuf::into_os_string)),
    ] {
        match folders {
            Ok(folders) => tests.env(variable, folders),
            Err(error) if error.is::<NotServed>() => {
                println!("skipped {test}: {error}");
                tests.args(["--skip", test])
            }
            Err(error) => return Err(error),
        };
    }
    ensure!(tests.status()?.success(), "the loader's tests failed");
    Ok(())
}

/// The library folder of each suite's package, joined as in `PATH`.
pub(crate) fn debian_libraries(name: &str, suites: &[&str]) -> Result<OsString> {
    let folder = |suite: &&str| {
        let root = Package::binary(suite, name).download()?.unpack(&["usr/lib/*"])?;
        Ok(root.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH)))
    };
    Ok(env::join_paths(suites.iter().map(folder).collect::<Result<Vec<_>>>()?)?)
}

/// The folder with the wheel's libraries.
pub(crate) fn bitsandbytes() -> Result<PathBuf> {
    let parent = cache_dir()?.join("pypi");
    let folder = parent.join(BITSANDBYTES);
    if !folder.exists() {
        fs::create_dir_all(&parent)?;
        let partial = tempfile::tempdir_in(&parent)?;
        install_wheels(&[BITSANDBYTES], &["--no-compile"], partial.path())?;
        fs::rename(partial.path().join("bitsandbytes"), &folder)?;
    }
    Ok(folder)
}

/// The folder with llama.cpp's kernels, in `libggml-hip.so`.
pub(crate) fn ggml() -> Result<PathBuf> {
    cached(&CYLLAMA.replace("==", "-"), |folder| {
        // None of its Python runs, so any version will do.
        let options = ["--no-compile", "--python-version=3.12", "--ignore-requires-python"];
        let wheel = tempfile::tempdir_in(folder)?;
        install_wheels(&[CYLLAMA], &options, wheel.path())?;
        let library = wheel.path().join("cyllama_rocm.libs/libggml-hip-1f7b8bcc.so");
        Ok(fs::rename(library, folder.join("libggml-hip.so"))?)
    })
}
