//! `cargo xtask code-objects`: holds the loader against LLVM's tools, on other people's libraries too.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use debian_packages::{NotServed, Package, cache_dir};

const BITSANDBYTES: &str = "bitsandbytes==0.50.2";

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
        let pip = Command::new("python3")
            .args([
                "-m",
                "pip",
                "install",
                "--quiet",
                "--no-deps",
                "--no-compile",
                "--only-binary=:all:",
            ])
            .args([BITSANDBYTES, "--target"])
            .arg(partial.path())
            .output()
            .context("cannot run python3, whose pip fetches bitsandbytes")?;
        if !pip.status.success() {
            let why = String::from_utf8_lossy(&pip.stderr).trim().to_owned();
            return Err(NotServed { what: BITSANDBYTES.into(), why }.into());
        }
        fs::rename(partial.path().join("bitsandbytes"), &folder)?;
    }
    Ok(folder)
}
