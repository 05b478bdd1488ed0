//! `cargo xtask gcc`: makes Debian 13's GCC 14 for amdgcn run from the cache, with nothing installed.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;
use debian_packages::{Package, cached};

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const PROGRAMS: &str = "usr/libexec/gcc/x86_64-linux-gnu/14";
const GPU_FILES: &str = "usr/lib/gcc/x86_64-linux-gnu/14/accel/amdgcn-amdhsa";
const HOST_DRIVER: &str = "x86_64-linux-gnu-gcc-14";
const GPU_DRIVER: &str = "x86_64-linux-gnu-accel-amdgcn-amdhsa-gcc-14";

fn unpack(name: &str) -> Result<PathBuf> {
    Package::binary("trixie", name).download()?.unpack(&[])
}

/// A folder for `PATH` that holds the two commands under Debian's names.
pub(crate) fn prepare() -> Result<PathBuf> {
    let gpu = Package::binary("trixie", "gcc-14-offload-amdgcn").download()?;
    cached(&format!("gcc-{}", gpu.version), |folder| {
        // The programs need Debian 13's glibc, so they are started through its loader.
        let glibc = unpack("libc6")?.join(LIBRARIES);
        let front_end = unpack("cpp-14-x86-64-linux-gnu")?.join(PROGRAMS);
        let driver = unpack("gcc-14-x86-64-linux-gnu")?.join("usr/bin").join(HOST_DRIVER);
        let options = format!("-B'{}/' -B/usr/bin/", front_end.display());
        write_launcher(&folder.join("gcc-14"), &glibc, &driver, &options)?;

        // Most of the package is Fortran, OpenMP and debug libraries.
        let programs = format!("{PROGRAMS}/accel/amdgcn-amdhsa");
        let files =
            ["crt0.o", "libc.a", "libm.a", "libgcc.a"].map(|it| format!("{GPU_FILES}*/{it}"));
        let tools = ["lto1", "collect2", "liblto_plugin.so"].map(|it| format!("{programs}/{it}"));
        let wanted: Vec<_> =
            files.iter().chain(&tools).map(String::as_str).chain(["usr/bin"]).collect();
        let driver = gpu.unpack(&wanted)?.join("usr/bin").join(GPU_DRIVER);
        fs::create_dir(folder.join("llvm"))?;
        symlink("/usr/bin/llvm-mc-22", folder.join("llvm/as"))?;
        symlink("/usr/bin/ld.lld-22", folder.join("llvm/ld"))?;
        write_launcher(&folder.join(GPU_DRIVER), &glibc, &driver, r#"-B"${0%/*}/llvm/""#)
    })
}

fn write_launcher(script: &Path, glibc: &Path, driver: &Path, options: &str) -> Result<()> {
    let (glibc, driver) = (glibc.display(), driver.display());
    let text = format!(
        "#!/bin/sh\n\
         glibc='{glibc}'\n\
         loader=$glibc/ld-linux-x86-64.so.2\n\
         exec \"$loader\" --library-path \"$glibc\" '{driver}' \\\n    \
         -wrapper \"$loader,--library-path,$glibc\" {options} \"$@\"\n"
    );
    fs::write(script, text)?;
    Ok(fs::set_permissions(script, fs::Permissions::from_mode(0o755))?)
}
