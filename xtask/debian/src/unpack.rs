//! Unpacks downloads, whole or in part, beside them in the cache.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{Download, create_whole, lock, output};

impl Download {
    /// Unpacks the members that match tar's wildcard `patterns` (all, if there are none), once, and
    /// returns the folder that holds them.
    ///
    /// Patterns and results start at the root of a binary package (`usr/lib/*`), and inside the
    /// top folder of a source package's main tarball (`src/amd`).
    pub fn unpack(&self, patterns: &[&str]) -> Result<PathBuf> {
        self.cached_tree(("package", patterns), |tree| {
            if let Some(deb) = self.deb() {
                return extract_deb(deb, patterns, tree);
            }
            let is_main = |file: &&PathBuf| file.to_string_lossy().contains(".orig.tar.");
            extract_tarball(
                self.files.iter().find(is_main).unwrap_or(&self.files[0]),
                patterns,
                tree,
            )
        })
    }

    /// Like [`unpack`](Self::unpack), for the one tarball inside a binary package that the pattern
    /// `tarball` matches, as in `linux-source-*`.
    pub fn unpack_inner(&self, tarball: &str, patterns: &[&str]) -> Result<PathBuf> {
        self.cached_tree((tarball, patterns), |tree| {
            let outer = tempfile::tempdir_in(&self.folder)?;
            extract_deb(self.deb().context("not a binary package")?, &[tarball], outer.path())?;
            let folder = outer.path().join(Path::new(tarball).parent().unwrap_or(Path::new("")));
            let inner = fs::read_dir(folder)?.next().context("the package holds no tarball")??;
            extract_tarball(&inner.path(), patterns, tree)
        })
    }

    fn deb(&self) -> Option<&PathBuf> {
        self.files.iter().find(|file| file.extension().is_some_and(|ending| ending == "deb"))
    }

    fn cached_tree(
        &self,
        key: impl Hash,
        fill: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        let tree = self.folder.join(format!("tree-{:016x}", hasher.finish()));
        let _lock = lock(&self.folder)?;
        if !tree.exists() {
            let what = self.files[0].display();
            create_whole(&tree, fill).with_context(|| format!("cannot unpack {what}"))?;
        }
        Ok(tree)
    }
}

fn tar(into: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.args(["--extract", "--no-same-owner", "--wildcards", "--directory"]).arg(into);
    tar
}

fn extract_deb(deb: &Path, patterns: &[&str], into: &Path) -> Result<()> {
    let mut dpkg = Command::new("dpkg-deb")
        .arg("--fsys-tarfile")
        .arg(deb)
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run dpkg-deb")?;
    let archive = dpkg.stdout.take().context("dpkg-deb has no output")?;
    let members = patterns.iter().map(|pattern| format!("./{pattern}"));
    let extracted = output(tar(into).args(["--file", "-"]).args(members).stdin(archive));
    let status = dpkg.wait()?;
    extracted?;
    ensure!(status.success(), "dpkg-deb: {status}");
    Ok(())
}

fn extract_tarball(tarball: &Path, patterns: &[&str], into: &Path) -> Result<()> {
    let mut tar = tar(into);
    tar.args(["--strip-components=1", "--no-wildcards-match-slash", "--file"]).arg(tarball);
    tar.args(patterns.iter().map(|pattern| format!("*/{pattern}")));
    output(tar.env("XZ_OPT", "--threads=0")).map(drop)
}
