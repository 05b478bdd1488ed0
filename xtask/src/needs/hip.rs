//! `cargo xtask hip`: all that clang needs of ROCm to compile HIP, in ROCm's layout.

use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use anyhow::Result;
use debian_packages::cached;

use super::hip_headers;

pub(crate) fn prepare() -> Result<PathBuf> {
    let sources = hip_headers()?;
    let (usr, bitcode) = (&sources[0].1, &sources[1].1);
    let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(&sources);
    cached(&format!("hip-{key:016x}"), |folder| {
        symlink(usr.join("include"), folder.join("include"))?;
        symlink(usr.join("share"), folder.join("share"))?;
        fs::create_dir(folder.join("amdgcn"))?;
        Ok(symlink(bitcode, folder.join("amdgcn/bitcode"))?)
    })
}
