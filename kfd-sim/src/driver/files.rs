//! Descriptors. Each is a real, nameless file, known by its inode so that duplicates work.

use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd};
use std::sync::{Arc, Mutex};

use kfd_hal::Errno;
use rustc_hash::FxHashMap;
use rustix::fs::MemfdFlags;

use super::buffers::Allocation;
use crate::memory::errno;
use crate::sync::lock;

/// Also marks the descriptors that a forked child inherits from its parent's machine.
const FILE_NAME: &str = "kfd-sim";

/// An open file: its device and inode.
pub(crate) type FileId = (u64, u64);

#[derive(Clone, Debug)]
pub(crate) enum File {
    Kfd,
    /// The render node of the GPU with this index.
    Render(usize),
    /// A sysfs file, whose text the real file holds.
    Text,
    /// A sysfs file of a hidden GPU.
    Hidden,
    DmaBuf(Arc<Allocation>),
}

#[derive(Debug)]
struct OpenFile {
    file: File,
    /// The descriptor that was handed out.
    first: i32,
}

#[derive(Debug, Default)]
pub(crate) struct Files(Mutex<FxHashMap<FileId, OpenFile>>);

fn identify(fd: i32) -> Option<FileId> {
    // SAFETY: it is not -1, and the kernel only looks it up; one that is not open is an error.
    let stat = rustix::fs::fstat((fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) })?).ok()?;
    #[allow(clippy::useless_conversion, reason = "the types differ between architectures")]
    Some((stat.st_dev.into(), stat.st_ino.into()))
}

pub(super) fn is_open(fd: i32) -> bool {
    identify(fd).is_some()
}

/// Whether a descriptor that this machine does not know belongs to another one.
pub(crate) fn is_inherited(fd: i32) -> bool {
    let target = rustix::fs::readlink(format!("/proc/self/fd/{fd}"), Vec::new());
    target.is_ok_and(|target| {
        target.as_bytes().starts_with(format!("/memfd:{FILE_NAME} ").as_bytes())
    })
}

/// The file behind each of the process's descriptors.
fn open_files() -> Option<Vec<FileId>> {
    use rustix::fs::{Dir, Mode, OFlags};
    let directory =
        rustix::fs::open("/proc/self/fd", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty());
    let entries = Dir::new(directory.ok()?).ok()?.map_while(Result::ok);
    Some(
        entries
            .filter_map(|entry| identify(entry.file_name().to_str().ok()?.parse().ok()?))
            .collect(),
    )
}

impl Files {
    /// Opens a new file with `contents`, close-on-exec.
    pub(crate) fn open(&self, file: File, contents: &[u8]) -> Result<i32, Errno> {
        let fd = rustix::fs::memfd_create(FILE_NAME, MemfdFlags::CLOEXEC).map_err(errno)?;
        if !contents.is_empty()
            && rustix::io::pwrite(&fd, contents, 0).map_err(errno)? < contents.len()
        {
            return Err(Errno::ENOSPC);
        }
        let id = identify(fd.as_raw_fd()).ok_or(Errno::EBADF)?;
        let first = fd.into_raw_fd();
        lock(&self.0).insert(id, OpenFile { file, first });
        Ok(first)
    }

    pub(crate) fn find(&self, fd: i32) -> Option<(FileId, File)> {
        let id = identify(fd)?;
        lock(&self.0).get(&id).map(|open| (id, open.file.clone()))
    }

    /// Closes `fd` with `close`, and lets go of its file if that was the last descriptor.
    pub(crate) fn close(&self, fd: i32, close: impl FnOnce()) {
        let found = self.find(fd);
        close();
        match found {
            // A duplicate of it still reads, as any file does.
            Some((id, File::Text)) => drop(lock(&self.0).remove(&id)),
            Some(_) => drop(self.sweep()),
            None => {}
        }
    }

    /// Forgets the files that were closed behind the machine's back, and counts the descriptors left.
    pub(crate) fn sweep(&self) -> usize {
        let mut files = lock(&self.0);
        let Some(mut open) = open_files() else {
            return files.iter().filter(|(id, open)| identify(open.first) == Some(**id)).count();
        };
        open.sort_unstable();
        files.retain(|id, _| open.binary_search(id).is_ok());
        open.iter().filter(|id| files.contains_key(id)).count()
    }

    pub(crate) fn has_dma_bufs(&self) -> bool {
        lock(&self.0).values().any(|open| matches!(open.file, File::DmaBuf(_)))
    }

    /// Closes what was handed out and is still open. A dma-buf may have a new owner, so it stays.
    pub(crate) fn close_all(&self) {
        for (id, open) in std::mem::take(&mut *lock(&self.0)) {
            if !matches!(open.file, File::DmaBuf(_)) && identify(open.first) == Some(id) {
                // SAFETY: it is still the machine's file, and nobody can use it without the machine.
                unsafe { rustix::io::close(open.first) };
            }
        }
    }
}
