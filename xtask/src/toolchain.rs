//! What the tasks that put a toolchain into the cache have in common.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use debian_packages::{NotServed, cache_dir};

/// Lets a script tell a package that the mirror lacks from a failure.
const NOT_SERVED_STATUS: i32 = 3;

/// The cache's folder `name`, which appears only once `fill` has completed it.
pub(crate) fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache_dir()?.join(name);
    if !folder.exists() {
        fs::create_dir_all(cache_dir()?)?;
        let partial = tempfile::tempdir_in(cache_dir()?)?;
        fill(partial.path())?;
        // Another run may have finished first.
        fs::rename(partial.path(), &folder).or_else(|e| folder.exists().then_some(()).ok_or(e))?;
    }
    Ok(folder)
}

/// Prints the folder, and nothing else, on stdout.
pub(crate) fn print_folder(folder: Result<PathBuf>) -> Result<()> {
    match folder {
        Err(error) if error.is::<NotServed>() => {
            eprintln!("{error:#}");
            std::process::exit(NOT_SERVED_STATUS)
        }
        folder => folder.map(|folder| println!("{}", folder.display())),
    }
}
