//! Where inputs come from: a tree that the user names, the cache, or a Debian package.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use debian_packages::{NotServed, Package};

use crate::lock::{self, LockedInput};

/// A project whose files we read.
pub(crate) struct Source {
    pub(crate) name: &'static str,
    package: Package<'static>,
    /// The tarball inside the package that holds the tree, if any.
    inner_tarball: Option<&'static str>,
    /// What to unpack: all that a job may ask for.
    members: &'static [&'static str],
    /// Where paths start in the package.
    package_root: &'static str,
    /// Where they may start in a user's tree.
    tree_roots: &'static [&'static str],
    /// The licence of a file that states none.
    pub(crate) licence: &'static str,
}

/// Paths start at the root of the kernel's tree.
pub(crate) const LINUX: Source = Source {
    name: "linux",
    package: Package::binary("trixie-backports", "linux-source-7.3"),
    inner_tarball: Some("usr/src/linux-source-*.tar.xz"),
    members: &[
        "drivers/gpu/drm/amd/amdgpu",
        "drivers/gpu/drm/amd/amdkfd",
        "drivers/gpu/drm/amd/include/*.h",
        "drivers/gpu/drm/amd/include/asic_reg/gc",
        "drivers/gpu/drm/amd/include/asic_reg/hdp",
        "drivers/gpu/drm/amd/include/asic_reg/mmhub",
        "drivers/gpu/drm/amd/include/asic_reg/mp",
        "drivers/gpu/drm/amd/include/asic_reg/nbi[fo]",
        "drivers/gpu/drm/amd/include/asic_reg/oss",
        "drivers/gpu/drm/amd/include/asic_reg/sdma*",
        "drivers/gpu/drm/amd/include/ivsrcid",
        "include/uapi",
    ],
    package_root: "",
    tree_roots: &[""],
    licence: "GPL-2.0-only",
};

/// Paths start at the root of Mesa's tree.
pub(crate) const MESA: Source = Source {
    name: "mesa",
    package: Package::source("trixie-backports", "mesa"),
    inner_tarball: None,
    members: &["src/amd/packets", "src/amd/registers"],
    package_root: "",
    tree_roots: &[""],
    licence: "MIT",
};

/// Paths are those of `#include`, such as `llvm/BinaryFormat/ELF.h`.
pub(crate) const LLVM: Source = Source {
    name: "llvm",
    package: Package::binary("bookworm-security", "llvm-22-dev"),
    inner_tarball: None,
    members: &["usr/include/llvm-22"],
    package_root: "usr/include/llvm-22",
    tree_roots: &["llvm/include", "include", ""],
    licence: "Apache-2.0 WITH LLVM-exception",
};

/// The headers of AMD's HSA runtime, ROCr; paths are bare file names.
pub(crate) const HSA: Source = Source {
    name: "hsa",
    package: Package::binary("trixie", "libhsa-runtime-dev"),
    inner_tarball: None,
    members: &["usr/include/hsa"],
    package_root: "usr/include/hsa",
    tree_roots: &["runtime/hsa-runtime/inc", "src/inc", "include/hsa", ""],
    licence: "NCSA",
};

/// HIP's headers; paths start in their folder `hip`.
pub(crate) const HIP: Source = Source {
    name: "hip",
    package: Package::binary("sid", "libamdhip64-dev"),
    inner_tarball: None,
    members: &["usr/include/hip"],
    package_root: "usr/include/hip",
    tree_roots: &["include/hip", ""],
    licence: "MIT",
};

/// AMD's HIP library, for the names and versions of its symbols.
pub(crate) const HIP_LIBRARY: Source = Source {
    name: "hip-library",
    package: Package::binary("sid", "libamdhip64-6"),
    inner_tarball: None,
    members: &["usr/lib/*/libamdhip64.so.6*"],
    package_root: "usr/lib/x86_64-linux-gnu",
    tree_roots: &["lib", ""],
    licence: "MIT",
};

const SOURCES: [&Source; 6] = [&LINUX, &MESA, &LLVM, &HSA, &HIP, &HIP_LIBRARY];

/// Parses the value of `--source`.
pub(crate) fn parse_tree(argument: &str) -> Result<(&'static str, PathBuf)> {
    let (name, tree) = argument.split_once('=').context("write it as NAME=DIR")?;
    let Some(source) = SOURCES.iter().find(|source| source.name == name) else {
        bail!("the sources are {}", SOURCES.map(|source| source.name).join(", "));
    };
    ensure!(PathBuf::from(tree).is_dir(), "{tree:?} is not a folder");
    Ok((source.name, tree.into()))
}

/// The bytes of an input, and where they were found.
pub(crate) struct Found {
    pub(crate) bytes: Vec<u8>,
    pub(crate) sha256: String,
    pub(crate) origin: String,
}

impl Found {
    fn new(bytes: Vec<u8>, origin: &str) -> Self {
        Self { sha256: lock::sha256(&bytes), bytes, origin: origin.to_owned() }
    }
}

/// Finds inputs. Each one read is kept under its hash, so it outlives its package.
pub(crate) struct Store {
    cache: PathBuf,
    user_trees: HashMap<&'static str, PathBuf>,
    /// The folder and origin of each package unpacked so far.
    packages: HashMap<&'static str, (PathBuf, String)>,
}

impl Store {
    pub(crate) fn new(cache: PathBuf, user_trees: Vec<(&'static str, PathBuf)>) -> Self {
        Self { cache, user_trees: user_trees.into_iter().collect(), packages: HashMap::new() }
    }

    /// Reads an input, which must equal `locked` if that is given. Fails with [`NotServed`] if
    /// Debian has moved on from it.
    pub(crate) fn read(
        &mut self,
        source: &Source,
        path: &str,
        locked: Option<&LockedInput>,
    ) -> Result<Found> {
        let is_locked = |found: &Found| locked.is_none_or(|locked| locked.sha256 == found.sha256);
        if let Some(tree) = self.user_trees.get(source.name) {
            let mut files = source.tree_roots.iter().map(|root| tree.join(root).join(path));
            let file = files.find(|file| file.is_file());
            let file = file.with_context(|| format!("{} has no {path}", tree.display()))?;
            let bytes =
                fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let found = Found::new(bytes, "source-tree");
            ensure!(
                is_locked(&found),
                "{} is not the locked file; --update takes it",
                file.display()
            );
            return Ok(found);
        }

        let cached = locked.and_then(|locked| {
            Some(Found::new(fs::read(self.cache.join(&locked.sha256)).ok()?, &locked.origin))
        });
        if let Some(found) = cached.filter(is_locked) {
            return Ok(found);
        }

        let (folder, origin) = self.package(source)?;
        let moved_on = |why| NotServed { what: format!("the locked {}:{path}", source.name), why };
        let found = match fs::read(folder.join(path)) {
            Ok(bytes) => Found::new(bytes, &origin),
            Err(error) if error.kind() == ErrorKind::NotFound && locked.is_some() => {
                bail!(moved_on(format!("{origin} lacks it")))
            }
            Err(error) => bail!("cannot read {path} of {origin}: {error}"),
        };
        ensure!(is_locked(&found), moved_on(format!("{origin} has another, which --update takes")));
        lock::write_whole(&self.cache.join(&found.sha256), &found.bytes)?;
        Ok(found)
    }

    fn package(&mut self, source: &Source) -> Result<(PathBuf, String)> {
        if let Some(unpacked) = self.packages.get(source.name) {
            return Ok(unpacked.clone());
        }
        let (root, version) = match (source.package.installed_version(), source.inner_tarball) {
            (Some(version), None) => (PathBuf::from("/"), version),
            (_, inner_tarball) => {
                let download = source.package.latest()?;
                let root = match inner_tarball {
                    Some(tarball) => download.unpack_inner(tarball, source.members)?,
                    None => download.unpack(source.members)?,
                };
                (root, download.version)
            }
        };
        let unpacked = (root.join(source.package_root), format!("{}={version}", source.package));
        self.packages.insert(source.name, unpacked.clone());
        Ok(unpacked)
    }
}
