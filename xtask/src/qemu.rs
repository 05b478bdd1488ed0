//! `cargo xtask qemu`: makes Debian 12's QEMU run from the cache. Installing it would remove a
//! backported `qemu-utils`. The libraries that it needs are in `.ci/packages`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::Result;
use debian_packages::cached;

use crate::needs::debian;

/// A folder for `PATH` that holds `qemu-system-x86_64` and `qemu-system-aarch64`.
pub(crate) fn prepare() -> Result<PathBuf> {
    let unpack = |name, path: &str| debian("bookworm", name, path);
    cached("qemu-bookworm", |folder| {
        let roms = unpack("qemu-system-data", "usr/share/qemu")?;
        let bios = unpack("seabios", "usr/share/seabios")?;
        // Part of the x86 emulator is a module.
        let modules = format!("usr/lib/{}-linux-gnu/qemu", std::env::consts::ARCH);
        let modules = unpack("qemu-system-common", &modules)?;
        for (package, name) in
            [("qemu-system-x86", "qemu-system-x86_64"), ("qemu-system-arm", "qemu-system-aarch64")]
        {
            let program = unpack(package, &format!("usr/bin/{name}"))?;
            let [program, modules, roms, bios] =
                [&program, &modules, &roms, &bios].map(|it| it.display());
            let script = folder.join(name);
            let text = format!(
                "#!/bin/sh\nQEMU_MODULE_DIR='{modules}' exec '{program}' -L '{roms}' -L '{bios}' \"$@\"\n"
            );
            fs::write(&script, text)?;
            fs::set_permissions(script, fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    })
}
