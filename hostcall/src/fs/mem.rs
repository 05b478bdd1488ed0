//! Files that live in memory.

use alloc::{boxed::Box, rc::Rc, vec::Vec};
use core::{cell::RefCell, fmt};

use super::tree::{Contents, NodeId, Tree};
use super::{Access, Errno, File, FileSystem, OpenOptions, SeekFrom, Stat};

/// A volatile file system with a size limit. Clones share the same files.
///
/// The root is also the working directory. There are no links, owners or times, and permission
/// bits are kept but not enforced.
///
/// ```
/// let files = kfd_hostcall::fs::MemFs::new(4096);
/// files.insert(b"data/input", b"1 2 3")?;
/// assert_eq!(files.contents(b"/data/../data/input")?, b"1 2 3");
/// # Ok::<(), kfd_hostcall::fs::Errno>(())
/// ```
#[derive(Clone)]
pub struct MemFs(Rc<RefCell<Tree>>);

impl MemFs {
    /// An empty file system of `limit` bytes. Each file and directory counts 512 bytes beside its
    /// length, holes included; past the limit calls fail with `ENOSPC`.
    pub fn new(limit: u64) -> Self {
        Self(Rc::new(RefCell::new(Tree::new(limit))))
    }

    /// How many bytes of the limit are taken.
    pub fn used_bytes(&self) -> u64 {
        self.0.borrow().used
    }

    /// Stores a whole file, making the directories on the way to it.
    ///
    /// # Errors
    ///
    /// As `open`; [`Errno::ENOSPC`] if it does not fit, and then no file is left at `path`.
    pub fn insert(&self, path: &[u8], bytes: &[u8]) -> Result<(), Errno> {
        let mut files = self.clone();
        for slash in (1..path.len()).filter(|&index| path[index] == b'/') {
            match files.mkdir(&path[..slash], 0o777) {
                Ok(()) | Err(Errno::EEXIST) => {}
                Err(errno) => return Err(errno),
            }
        }
        if files.open(path, OpenOptions::from_mode(b"w")?)?.write(bytes) == Ok(bytes.len()) {
            return Ok(());
        }
        files.unlink(path)?;
        Err(Errno::ENOSPC)
    }

    /// A copy of a whole file.
    ///
    /// # Errors
    ///
    /// As `open`, or [`Errno::EISDIR`].
    pub fn contents(&self, path: &[u8]) -> Result<Vec<u8>, Errno> {
        let mut tree = self.0.borrow_mut();
        let id = tree.existing(&tree.place(path)?)?;
        bytes_of(&mut tree, id).cloned()
    }
}

impl fmt::Debug for MemFs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tree = self.0.borrow();
        f.debug_struct("MemFs").field("used", &tree.used).field("limit", &tree.limit).finish()
    }
}

fn bytes_of(tree: &mut Tree, id: NodeId) -> Result<&mut Vec<u8>, Errno> {
    match &mut tree.node(id).contents {
        Contents::Bytes(bytes) => Ok(bytes),
        Contents::Entries(_) => Err(Errno::EISDIR),
    }
}

impl FileSystem for MemFs {
    fn open(&mut self, path: &[u8], options: OpenOptions) -> Result<Box<dyn File>, Errno> {
        let mut tree = self.0.borrow_mut();
        let place = tree.place(path)?;
        let id = if !options.create {
            tree.existing(&place)?
        } else if place.ends_in_slash && place.is_entry() {
            return Err(Errno::EISDIR);
        } else {
            match tree.occupant(&place)? {
                Some(_) if options.exclusive => return Err(Errno::EEXIST),
                Some(id) => id,
                None => tree.create(&place, Contents::Bytes(Vec::new()), options.permissions)?,
            }
        };
        if tree.is_directory(id) && (options.create || options.access != Access::Read) {
            return Err(Errno::EISDIR);
        }
        if options.truncate {
            let freed = core::mem::take(bytes_of(&mut tree, id)?).len();
            tree.used -= freed as u64;
        }
        tree.node(id).times_open += 1;
        Ok(Box::new(MemFile { tree: self.0.clone(), id, options, position: 0 }))
    }

    fn stat(&mut self, path: &[u8]) -> Result<Stat, Errno> {
        let tree = self.0.borrow();
        Ok(tree.stat(tree.existing(&tree.place(path)?)?))
    }

    fn unlink(&mut self, path: &[u8]) -> Result<(), Errno> {
        self.0.borrow_mut().unlink(path)
    }

    fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        self.0.borrow_mut().rename(from, to)
    }

    fn mkdir(&mut self, path: &[u8], permissions: u32) -> Result<(), Errno> {
        self.0.borrow_mut().mkdir(path, permissions)
    }

    fn rmdir(&mut self, path: &[u8]) -> Result<(), Errno> {
        self.0.borrow_mut().rmdir(path)
    }
}

struct MemFile {
    tree: Rc<RefCell<Tree>>,
    id: NodeId,
    options: OpenOptions,
    position: u64,
}

impl File for MemFile {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Errno> {
        if self.options.access == Access::Write {
            return Err(Errno::EBADF);
        }
        let mut tree = self.tree.borrow_mut();
        let bytes = bytes_of(&mut tree, self.id)?;
        let rest = &bytes[self.position.min(bytes.len() as u64) as usize..];
        let count = rest.len().min(buffer.len());
        buffer[..count].copy_from_slice(&rest[..count]);
        self.position += count as u64;
        Ok(count)
    }

    fn write(&mut self, data: &[u8]) -> Result<usize, Errno> {
        if self.options.access == Access::Read {
            return Err(Errno::EBADF);
        }
        if data.is_empty() {
            return Ok(0);
        }
        let mut tree = self.tree.borrow_mut();
        let room = tree.limit - tree.used;
        let bytes = bytes_of(&mut tree, self.id)?;
        let length = bytes.len();
        let start = if self.options.append { length as u64 } else { self.position };
        let end = (start + data.len() as u64).min(length as u64 + room);
        let (Ok(start), Ok(end)) = (usize::try_from(start), usize::try_from(end)) else {
            return Err(Errno::EFBIG);
        };
        let growth = end.saturating_sub(length);
        if end <= start || bytes.try_reserve(growth).is_err() {
            return Err(Errno::ENOSPC);
        }
        bytes.resize(length + growth, 0);
        bytes[start..end].copy_from_slice(&data[..end - start]);
        tree.used += growth as u64;
        self.position = end as u64;
        Ok(end - start)
    }

    fn seek(&mut self, to: SeekFrom) -> Result<u64, Errno> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.stat()?.size.checked_add_signed(offset),
        };
        self.position = position.filter(|&at| i64::try_from(at).is_ok()).ok_or(Errno::EINVAL)?;
        Ok(self.position)
    }

    fn stat(&mut self) -> Result<Stat, Errno> {
        Ok(self.tree.borrow().stat(self.id))
    }
}

impl Drop for MemFile {
    fn drop(&mut self) {
        let mut tree = self.tree.borrow_mut();
        tree.node(self.id).times_open -= 1;
        tree.free_if_unreachable(self.id);
    }
}
