//! Downloads Debian packages of any suite into a cache, through the machine's own mirror.
//! Nothing is installed, and root is not needed.

mod apt;
mod unpack;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use rustix::fs::{FlockOperation, flock};

/// The mirror does not offer a package, or this machine has no Debian mirror. Tell it apart from
/// a failure with `error.is::<NotServed>()`.
#[derive(Debug, thiserror::Error)]
#[error("{what} is not served: {why}")]
pub struct NotServed {
    /// The package or file that was wanted.
    pub what: String,
    /// What the mirror or apt said.
    pub why: String,
}

/// A package in a suite such as `bookworm`, `bookworm-security` or `trixie-backports`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Package<'a> {
    suite: &'a str,
    name: &'a str,
    is_source: bool,
    component: &'a str,
}

/// The files of one version of a package, in the cache.
#[derive(Debug)]
pub struct Download {
    /// Debian's version.
    pub version: String,
    /// The `.deb`, or a source package's upstream tarballs.
    pub files: Vec<PathBuf>,
    folder: PathBuf,
}

impl<'a> Package<'a> {
    /// A binary package for this machine's architecture.
    pub const fn binary(suite: &'a str, name: &'a str) -> Self {
        Self { suite, name, is_source: false, component: "main" }
    }

    /// The upstream tarballs of a source package, without Debian's patches.
    pub const fn source(suite: &'a str, name: &'a str) -> Self {
        Self { suite, name, is_source: true, component: "main" }
    }

    /// The same, from a part of the archive other than `main`, such as `non-free-firmware`.
    #[must_use]
    pub const fn in_component(self, component: &'a str) -> Self {
        Self { component, ..self }
    }

    /// The version installed on this machine, if any.
    pub fn installed_version(&self) -> Option<String> {
        let format = "--showformat=${db:Status-Status} ${Version}";
        let shown = output(Command::new("dpkg-query").args(["--show", format, self.name])).ok()?;
        shown.strip_prefix("installed ").filter(|_| !self.is_source).map(str::to_owned)
    }

    /// The copy in the cache, or else the mirror's. Fails with [`NotServed`] if there is none.
    pub fn download(&self) -> Result<Download> {
        match fs::read_to_string(self.folder()?.join("latest")) {
            Ok(version) => Download::open(&self.folder()?, &version).or_else(|_| self.latest()),
            Err(_) => self.latest(),
        }
    }

    /// The version that the mirror offers now. Fails with [`NotServed`] if there is none.
    pub fn latest(&self) -> Result<Download> {
        let folder = self.folder()?;
        let _lock = lock(&folder)?;
        let apt = apt::Apt::for_package(self)?;
        let version = apt.version()?;
        if !folder.join(&version).exists() {
            eprintln!("downloading {self} {version}");
            create_whole(&folder.join(&version), |partial| apt.fetch(&version, partial))?;
        }
        fs::write(folder.join("latest"), &version)?;
        Download::open(&folder, &version)
    }

    fn folder(&self) -> Result<PathBuf> {
        let kind = if self.is_source { "source" } else { "binary" };
        Ok(cache_dir()?.join("debian").join(self.suite).join(kind).join(self.name))
    }
}

impl fmt::Display for Package<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}{}", self.suite, if self.is_source { "src:" } else { "" }, self.name)
    }
}

impl Download {
    fn open(package_folder: &Path, version: &str) -> Result<Self> {
        let folder = package_folder.join(version);
        let mut files = Vec::new();
        for entry in fs::read_dir(&folder)? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.ends_with(".deb") || name.contains(".tar.") && !name.ends_with(".asc") {
                files.push(path);
            }
        }
        ensure!(!files.is_empty(), "{} holds no package; remove it", folder.display());
        files.sort();
        Ok(Self { version: version.to_owned(), files, folder })
    }
}

/// Where all downloads are kept: `$XDG_CACHE_HOME/kfd`, or `~/.cache/kfd`.
pub fn cache_dir() -> Result<PathBuf> {
    let set = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = set("XDG_CACHE_HOME").or_else(|| Some(set("HOME")?.join(".cache")));
    Ok(base.context("no cache folder: set XDG_CACHE_HOME or HOME")?.join("kfd"))
}

/// The cache's folder `name`, which appears only once `fill` has completed it. Others who ask for
/// it meanwhile wait.
pub fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache_dir()?.join(name);
    let _lock = lock(&cache_dir()?.join("locks").join(name))?;
    if !folder.exists() {
        create_whole(&folder, fill)?;
    }
    Ok(folder)
}

/// Keeps other processes out of `folder` until the result is dropped.
fn lock(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let file = File::create(folder.join(".lock"))?;
    flock(&file, FlockOperation::LockExclusive)?;
    Ok(file)
}

/// Makes `folder` appear only once `fill` has succeeded, so that a cached folder is never partial.
fn create_whole(folder: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let partial = tempfile::tempdir_in(folder.parent().context("the cache has no parent")?)?;
    fill(partial.path())?;
    Ok(fs::rename(partial.path(), folder)?)
}

/// Runs a command to its end and returns what it printed; its messages become the error.
fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let done =
        command.env("LC_ALL", "C").output().with_context(|| format!("cannot run {program}"))?;
    ensure!(done.status.success(), "{program}: {}", String::from_utf8_lossy(&done.stderr).trim());
    Ok(String::from_utf8_lossy(&done.stdout).into_owned())
}
