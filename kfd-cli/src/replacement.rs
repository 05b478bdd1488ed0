//! Writes a result to the place that the user names: a file is replaced whole, or not at all.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::output::printable;

/// As many as Linux follows in one path.
const MOST_LINKS: usize = 40;

enum Way {
    /// Written beside the file, and renamed over it. The temporary file exists only from `write`
    /// on, so that a launch that is interrupted leaves nothing.
    Rename { temporary: Option<NamedTempFile>, permissions: Option<Permissions> },
    /// One of ours, such as `/dev/stdout`. Opening it anew would lose its position.
    Descriptor(BorrowedFd<'static>),
    /// A pipe, a device, or another process's descriptor: none can be renamed over.
    Stream(File),
}

pub(crate) struct Replacement {
    /// A file's has its symbolic links resolved, so that they stay.
    path: PathBuf,
    way: Way,
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // The umask narrows this, as for any new file.
    tempfile::Builder::new()
        .prefix(".kfd-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
}

/// The process and the number in `/proc/PID/fd/N` or `/proc/PID/task/TID/fd/N`.
fn descriptor_named(path: &Path) -> Option<(PathBuf, RawFd)> {
    let parts: Vec<_> = path.components().map(Component::as_os_str).map(|it| it.to_str()).collect();
    match parts.into_iter().collect::<Option<Vec<_>>>()?[..] {
        ["/", "proc", process, "fd", number] | ["/", "proc", process, "task", _, "fd", number] => {
            Some((process.into(), number.parse().ok()?))
        }
        _ => None,
    }
}

/// Follows symbolic links as far as a file, a name that does not exist yet, or a descriptor.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), is_folder) else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        let folder = folder.canonicalize()?;
        let resolved = folder.join(name);
        match fs::read_link(&resolved) {
            Ok(target) if descriptor_named(&resolved).is_none() => path = folder.join(target),
            _ => return Ok(resolved),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// A descriptor that the command was started with, and may write to.
fn inherited(number: RawFd) -> io::Result<BorrowedFd<'static>> {
    // SAFETY: these requests take no pointer, and fail on a number that is not open.
    let [own, status] = [libc::F_GETFD, libc::F_GETFL].map(|it| unsafe { libc::fcntl(number, it) });
    // Everything that we open ourselves, such as the GPU's memory, is closed on `exec`.
    if own < 0 || own & libc::FD_CLOEXEC != 0 {
        return Err(io::Error::other(format!("descriptor {number} is not open")));
    }
    if status & libc::O_ACCMODE == libc::O_RDONLY {
        return Err(io::Error::other(format!("descriptor {number} is open only for reading")));
    }
    // SAFETY: it is open, and nothing in this process owns it, so nothing closes it.
    Ok(unsafe { BorrowedFd::borrow_raw(number) })
}

impl Replacement {
    /// Checks that `path` can be written, and changes nothing.
    pub(crate) fn begin(path: &Path) -> Result<Self> {
        Self::check(path).with_context(|| format!("cannot write {}", printable(path)))
    }

    fn check(path: &Path) -> io::Result<Self> {
        let resolved = resolve(path)?;
        let descriptor = descriptor_named(&resolved);
        if let Some((process, number)) = &descriptor
            && *process == fs::read_link("/proc/self")?
        {
            return Ok(Self { path: path.into(), way: Way::Descriptor(inherited(*number)?) });
        }
        let permissions = match OpenOptions::new().append(true).open(&resolved) {
            Ok(file) if descriptor.is_none() && file.metadata()?.is_file() => {
                Some(file.metadata()?.permissions())
            }
            Ok(file) => return Ok(Self { path: path.into(), way: Way::Stream(file) }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        temporary_beside(&resolved)?;
        Ok(Self { path: resolved, way: Way::Rename { temporary: None, permissions } })
    }

    /// Whether `write` takes effect at once, and each call adds to the last.
    pub(crate) fn is_stream(&self) -> bool {
        !matches!(self.way, Way::Rename { .. })
    }

    pub(crate) fn replaces_same_file(&self, other: &Self) -> bool {
        !self.is_stream() && self.path == other.path
    }

    /// Writes the new contents. A file keeps its old ones until [`Self::commit`].
    pub(crate) fn write(&mut self, contents: &dyn Fn(&File) -> io::Result<()>) -> Result<()> {
        let mut write = || match &mut self.way {
            Way::Descriptor(descriptor) => contents(&descriptor.try_clone_to_owned()?.into()),
            Way::Stream(file) => contents(file),
            Way::Rename { temporary, permissions } => {
                let file = temporary.insert(temporary_beside(&self.path)?).as_file();
                contents(file)?;
                permissions.take().map_or(Ok(()), |permissions| file.set_permissions(permissions))
            }
        };
        write().with_context(|| format!("cannot write {}", printable(&self.path)))
    }

    pub(crate) fn commit(self) -> Result<()> {
        if let Way::Rename { temporary: Some(temporary), .. } = self.way {
            temporary
                .persist(&self.path)
                .with_context(|| format!("cannot replace {}", printable(&self.path)))?;
        }
        Ok(())
    }
}
