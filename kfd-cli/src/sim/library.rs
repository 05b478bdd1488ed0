//! Finds the library to preload.

use std::env;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const NAME: &str = "libkfd_sim_preload.so";
const VARIABLE: &str = "KFD_SIM_LIBRARY";

/// Where the library may be, from the command's folder. Cargo builds and installs the first with it.
const PLACES: [&str; 4] = [
    "libkfd-sim",
    "../lib/kfd/libkfd_sim_preload.so",
    "libkfd_sim_preload.so",
    "../lib/libkfd_sim_preload.so",
];

pub(super) fn find() -> Result<PathBuf> {
    if let Some(named) = env::var_os(VARIABLE).filter(|named| !named.is_empty()) {
        let found = Path::new(&named).canonicalize().ok().filter(|path| path.is_file());
        return found
            .with_context(|| format!("{VARIABLE} names {named:?}, which is not a file; {REMEDY}"));
    }
    near_command(&PLACES)?
        .with_context(|| format!("{} is not beside the kfd command; {REMEDY}", PLACES[0]))
}

const REMEDY: &str = "install kfd-cli again, or name its libkfd-sim in KFD_SIM_LIBRARY";

/// The first of these that exists, from the command's folder.
pub(crate) fn near_command(places: &[&str]) -> Result<Option<PathBuf>> {
    let command = env::current_exe().context("cannot tell where the kfd command is")?;
    Ok(places.iter().find_map(|place| command.with_file_name(place).canonicalize().ok()))
}

/// Whether it can stand in one of the loader's lists, where nothing can be quoted.
pub(crate) fn fits(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte))
}

/// The loader would only warn of a file that it cannot load, and run the program on the real machine.
pub(super) fn check(library: &Path) -> Result<()> {
    let mut magic = [0; 4];
    let read = File::open(library)
        .with_context(|| format!("cannot open {library:?}"))?
        .read_exact(&mut magic);
    ensure!(read.is_ok() && &magic == b"\x7fELF", "{library:?} is not a shared library; {REMEDY}");
    Ok(())
}

/// A path to `library` that fits in `LD_PRELOAD`.
pub(super) fn spell(library: PathBuf, scratch: &Path) -> Result<PathBuf> {
    if fits(&library) {
        return Ok(library);
    }
    let link = scratch.join(NAME);
    ensure!(
        fits(&link),
        "LD_PRELOAD cannot hold the space, colon or dollar sign in {library:?} or {link:?}; move the library or set TMPDIR"
    );
    symlink(library, &link)?;
    Ok(link)
}
