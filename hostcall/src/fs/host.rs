//! The host's own files.

use std::boxed::Box;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self as sys, AtFlags, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{Errno as OsErrno, retry_on_intr};

use super::tree::check_path;
use super::{Access, Errno, File, FileSystem, OpenOptions, SeekFrom, Stat};

/// Passes a program's file calls through to the host.
#[derive(Debug)]
pub struct HostFs {
    /// The directory that paths cannot leave, if there is one.
    root: Option<OwnedFd>,
}

impl HostFs {
    /// Every file that this process can reach, with paths relative to its working directory.
    pub fn unconfined() -> Self {
        Self { root: None }
    }

    /// The files beneath `directory`, with paths relative to it. An absolute path, or a `..` or
    /// symbolic link that leads outside, fails with `EACCES`. The kernel enforces this (`openat2`
    /// with `RESOLVE_BENEATH`), so it holds even while others change the tree.
    ///
    /// # Errors
    ///
    /// If `directory` cannot be opened, or the kernel lacks `openat2` (before Linux 5.6).
    pub fn confined(directory: impl AsRef<Path>) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let any = ResolveFlags::empty();
        Ok(Self { root: Some(sys::openat2(CWD, directory.as_ref(), flags, Mode::empty(), any)?) })
    }

    fn open_raw(&self, path: &[u8], flags: OFlags, mode: Mode) -> Result<OwnedFd, Errno> {
        let flags = flags | OFlags::CLOEXEC;
        let Some(root) = &self.root else {
            return call(|| sys::openat(CWD, path, flags, mode));
        };
        let beneath = ResolveFlags::BENEATH | ResolveFlags::NO_MAGICLINKS;
        let attempt = || call(|| sys::openat2(root, path, flags, mode, beneath));
        // The kernel gives up on a `..` that raced with a rename anywhere, and asks for a retry.
        let settled = (0..1000).map(|_| attempt()).find(|it| !matches!(it, Err(Errno::EAGAIN)));
        match settled.unwrap_or(Err(Errno::EBUSY)) {
            Err(Errno::EXDEV) => Err(Errno::EACCES),
            other => other,
        }
    }

    /// The directory that holds `path`, and its last component. The calls that change a directory
    /// follow no link there and refuse `..`, so only the way to it needs confining.
    fn locate<'p>(&self, path: &'p [u8]) -> Result<(OwnedFd, &'p [u8]), Errno> {
        check_path(path)?;
        let Some(last) = path.iter().rposition(|&byte| byte != b'/') else {
            return Ok((self.open_directory(path)?, path));
        };
        match path[..last].iter().rposition(|&byte| byte == b'/') {
            Some(slash) => Ok((self.open_directory(&path[..=slash])?, &path[slash + 1..])),
            None => Ok((self.open_directory(b".")?, path)),
        }
    }

    fn open_directory(&self, path: &[u8]) -> Result<OwnedFd, Errno> {
        self.open_raw(path, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())
    }
}

impl FileSystem for HostFs {
    fn open(&mut self, path: &[u8], options: OpenOptions) -> Result<Box<dyn File>, Errno> {
        let mut flags = OFlags::NOCTTY
            | match options.access {
                Access::Read => OFlags::RDONLY,
                Access::Write => OFlags::WRONLY,
                Access::ReadWrite => OFlags::RDWR,
            };
        flags.set(OFlags::APPEND, options.append);
        flags.set(OFlags::CREATE, options.create);
        flags.set(OFlags::EXCL, options.create && options.exclusive);
        flags.set(OFlags::TRUNC, options.truncate);
        let mode = if options.create { plain_mode(options.permissions) } else { Mode::empty() };
        Ok(HostFile::boxed(self.open_raw(path, flags, mode)?))
    }

    fn stat(&mut self, path: &[u8]) -> Result<Stat, Errno> {
        describe(self.open_raw(path, OFlags::PATH, Mode::empty())?.as_fd())
    }

    fn unlink(&mut self, path: &[u8]) -> Result<(), Errno> {
        let (directory, name) = self.locate(path)?;
        call(|| sys::unlinkat(&directory, name, AtFlags::empty()))
    }

    fn rename(&mut self, from: &[u8], to: &[u8]) -> Result<(), Errno> {
        let (from, to) = (self.locate(from)?, self.locate(to)?);
        call(|| sys::renameat(&from.0, from.1, &to.0, to.1))
    }

    fn mkdir(&mut self, path: &[u8], permissions: u32) -> Result<(), Errno> {
        let (directory, name) = self.locate(path)?;
        call(|| sys::mkdirat(&directory, name, plain_mode(permissions)))
    }

    fn rmdir(&mut self, path: &[u8]) -> Result<(), Errno> {
        let (directory, name) = self.locate(path)?;
        call(|| sys::unlinkat(&directory, name, AtFlags::REMOVEDIR))
    }
}

/// Without set-user-ID and its kin, which the device has no business granting.
fn plain_mode(permissions: u32) -> Mode {
    Mode::from_raw_mode(permissions & 0o777)
}

fn call<T>(system_call: impl FnMut() -> Result<T, OsErrno>) -> Result<T, Errno> {
    retry_on_intr(system_call).map_err(|errno| Errno::new(errno.raw_os_error() as u16))
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between architectures")]
fn describe(fd: BorrowedFd<'_>) -> Result<Stat, Errno> {
    let stat = call(|| sys::fstat(fd))?;
    Ok(Stat {
        mode: stat.st_mode,
        size: stat.st_size as u64,
        links: stat.st_nlink as u64,
        inode: stat.st_ino,
        modified: Duration::new(stat.st_mtime.max(0) as u64, stat.st_mtime_nsec as u32),
    })
}

/// This process's stdin, stdout and stderr. The program closing one leaves it open here.
pub(crate) fn standard_streams() -> [Box<dyn File>; 3] {
    [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()].map(HostFile::boxed)
}

struct HostFile<Fd> {
    fd: Fd,
    /// A pipe or terminal open for reading, which could keep the whole server waiting.
    may_block: bool,
}

impl<Fd: AsFd + 'static> HostFile<Fd> {
    fn boxed(fd: Fd) -> Box<dyn File> {
        let special = describe(fd.as_fd()).is_ok_and(|stat| stat.file_type() != Stat::REGULAR);
        let may_block =
            special && sys::fcntl_getfl(&fd).is_ok_and(|flags| !flags.contains(OFlags::WRONLY));
        Box::new(Self { fd, may_block })
    }

    fn is_ready(&self, event: PollFlags, patience: Option<&Timespec>) -> Result<bool, Errno> {
        Ok(call(|| poll(&mut [PollFd::new(&self.fd, event)], patience))? > 0)
    }
}

impl<Fd: AsFd + 'static> File for HostFile<Fd> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Errno> {
        if self.may_block && !self.is_ready(PollFlags::IN, Some(&Timespec::default()))? {
            return Err(Errno::EAGAIN);
        }
        call(|| rustix::io::read(&self.fd, &mut *buffer))
    }

    fn write(&mut self, bytes: &[u8]) -> Result<usize, Errno> {
        loop {
            match call(|| rustix::io::write(&self.fd, bytes)) {
                // Whoever shares our stdout may have made it non-blocking.
                Err(Errno::EAGAIN) => self.is_ready(PollFlags::OUT, None)?,
                other => return other,
            };
        }
    }

    fn seek(&mut self, to: SeekFrom) -> Result<u64, Errno> {
        let to = match to {
            SeekFrom::Start(offset) => sys::SeekFrom::Start(offset),
            SeekFrom::Current(offset) => sys::SeekFrom::Current(offset),
            SeekFrom::End(offset) => sys::SeekFrom::End(offset),
        };
        call(|| sys::seek(&self.fd, to))
    }

    fn stat(&mut self) -> Result<Stat, Errno> {
        describe(self.fd.as_fd())
    }

    fn is_terminal(&self) -> bool {
        self.fd.as_fd().is_terminal()
    }
}
