//! `cargo xtask kmd`: runs the tests of `kfd-kmd` that need real firmware, or tinygrad.

use anyhow::{Result, ensure};
use debian_packages::{NotServed, Package};

use crate::clients::tinygrad;
use crate::workspace::cargo;

/// It may be passed on only unchanged, so it stays in the cache.
const FIRMWARE: Package =
    Package::binary("trixie-backports", "firmware-amd-graphics").in_component("non-free-firmware");

pub(crate) fn run() -> Result<()> {
    let folder = "usr/lib/firmware";
    let Some(firmware) = served(FIRMWARE.download().and_then(|it| it.unpack(&[folder])))? else {
        return Ok(());
    };
    let mut tests = cargo();
    tests.args(["test", "--package", "kfd-kmd", "--test", "kmd"]);
    tests.args(["--", "--ignored", "--show-output"]).env("KFD_FIRMWARE", firmware.join(folder));
    match served(tinygrad())? {
        Some(places) => tests.envs(places),
        None => tests.args(["--skip", "am::"]),
    };
    ensure!(tests.status()?.success(), "kfd-kmd disagrees with a real file, or with tinygrad");
    Ok(())
}

fn served<T>(download: Result<T>) -> Result<Option<T>> {
    match download {
        Err(error) if error.is::<NotServed>() => {
            println!("SKIPPED the tests that need it: {error}");
            Ok(None)
        }
        download => download.map(Some),
    }
}
