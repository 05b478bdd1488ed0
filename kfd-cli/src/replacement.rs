//! Replaces a file whole, or not at all.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use crate::output::printable;

enum Way {
    /// Written beside the file, and renamed over it. The temporary file exists only from `write`
    /// on, so that a launch that is interrupted leaves nothing.
    Rename { temporary: Option<NamedTempFile>, permissions: Option<Permissions> },
    /// A pipe or a device cannot be renamed over.
    Stream(File),
}

pub(crate) struct Replacement {
    /// With symbolic links resolved, so that they stay.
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

/// Where a file that does not exist yet would be made.
fn resolve_new(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::IsADirectory.into());
    };
    match fs::read_link(&path) {
        // A cycle of links would have failed earlier, with another error.
        Ok(target) => resolve_new(&folder.join(target)),
        Err(_) => Ok(folder.canonicalize()?.join(name)),
    }
}

impl Replacement {
    /// Checks that `path` can be written, and changes nothing.
    pub(crate) fn begin(path: &Path) -> Result<Self> {
        Self::check(path).with_context(|| format!("cannot write {}", printable(path)))
    }

    fn check(path: &Path) -> io::Result<Self> {
        let (path, permissions) = match OpenOptions::new().append(true).open(path) {
            Ok(file) if file.metadata()?.is_file() => {
                (path.canonicalize()?, Some(file.metadata()?.permissions()))
            }
            Ok(file) => return Ok(Self { path: path.into(), way: Way::Stream(file) }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => (resolve_new(path)?, None),
            Err(error) => return Err(error),
        };
        temporary_beside(&path)?;
        Ok(Self { path, way: Way::Rename { temporary: None, permissions } })
    }

    pub(crate) fn replaces_same_file(&self, other: &Self) -> bool {
        matches!(self.way, Way::Rename { .. }) && self.path == other.path
    }

    /// Writes the new contents. The file keeps its old ones until [`Self::commit`].
    pub(crate) fn write(&mut self, contents: &dyn Fn(&File) -> io::Result<()>) -> Result<()> {
        let mut write = || match &mut self.way {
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
