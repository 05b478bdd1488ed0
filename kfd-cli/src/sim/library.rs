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

/// Where the library may be, from the command's folder. Cargo leaves a dependency in `deps`, and a
/// copy beside the command may be older.
const PLACES: [&str; 4] = ["deps", ".", "../lib/kfd", "../lib"];

pub(super) fn find() -> Result<PathBuf> {
    if let Some(named) = env::var_os(VARIABLE).filter(|named| !named.is_empty()) {
        let found = Path::new(&named).canonicalize().ok().filter(|path| path.is_file());
        return found
            .with_context(|| format!("{VARIABLE} names {named:?}, which is not a file; {REMEDY}"));
    }
    let command = env::current_exe().context("cannot tell where the kfd command is")?;
    let folder = command.parent().unwrap_or(&command);
    let found = PLACES.iter().find_map(|place| folder.join(place).join(NAME).canonicalize().ok());
    found.with_context(|| {
        format!("{NAME} is not in {folder:?}, as `cargo install` copies only commands; {REMEDY}")
    })
}

const REMEDY: &str = "run `cargo build --release -p kfd-sim-preload` in kfd's source, then copy \
    target/release/libkfd_sim_preload.so beside the kfd command or name it in KFD_SIM_LIBRARY";

/// The loader would only warn of a file that it cannot load, and run the program on the real machine.
pub(super) fn check(library: &Path) -> Result<()> {
    let mut magic = [0; 4];
    let read = File::open(library)
        .with_context(|| format!("cannot open {library:?}"))?
        .read_exact(&mut magic);
    ensure!(read.is_ok() && &magic == b"\x7fELF", "{library:?} is not a shared library; {REMEDY}");
    Ok(())
}

/// A path to `library` that fits in `LD_PRELOAD`, where nothing can be quoted.
pub(super) fn spell(library: PathBuf, scratch: &Path) -> Result<PathBuf> {
    let fits = |path: &Path| !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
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
