//! What a program can reach on the host, whichever protocol it speaks.

use alloc::{boxed::Box, vec::Vec};
use core::{fmt, time::Duration};

use crate::fs::{Errno, File, FileSystem, OpenOptions};
use crate::stream::Stream;

/// The most files that a program can hold open, its three standard streams included.
pub const MAX_OPEN_FILES: usize = 4096;

pub(crate) const STDIN: usize = 0;
pub(crate) const STDOUT: usize = 1;
pub(crate) const STDERR: usize = 2;

/// What one poll of a server found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Nothing to do. The caller may sleep a little.
    Idle,
    /// Work was done, and more is likely to follow at once.
    Busy,
    /// The program is over. Other waves may still be running, and the caller should stop them.
    Ended(Exit),
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Exit {
    /// It returned or called `exit` with this status.
    Status(i32),
    /// It called `abort`.
    Abort,
    /// It wrote to a pipe that nobody reads, which kills a process on the host.
    BrokenPipe,
}

type Shell = Box<dyn FnMut(&[u8]) -> i32>;

/// The files, standard streams, clock and shell that a program is given.
pub struct Host {
    pub(crate) files: Box<dyn FileSystem>,
    /// Indexed by file descriptor.
    streams: Vec<Option<Stream>>,
    pub(crate) clock: Option<Box<dyn Fn() -> Duration>>,
    pub(crate) shell: Option<Shell>,
    pub(crate) exit: Option<Exit>,
}

impl Host {
    /// A host that offers `files` and nothing else: the standard streams are closed.
    pub fn new(files: impl FileSystem + 'static) -> Self {
        let streams = alloc::vec![None, None, None];
        Self { files: Box::new(files), streams, clock: None, shell: None, exit: None }
    }

    /// A host that offers `files` with this process's standard streams and the system's clock.
    #[cfg(feature = "std")]
    pub fn inherit(files: impl FileSystem + 'static) -> Self {
        let [stdin, stdout, stderr] = crate::fs::standard_streams();
        Self::new(files)
            .with_stdio(stdin, stdout, stderr)
            .with_clock(|| std::time::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    /// Sets the standard streams. Writes are never buffered, so no output is lost in a crash.
    #[must_use]
    pub fn with_stdio(
        mut self,
        stdin: Box<dyn File>,
        stdout: Box<dyn File>,
        stderr: Box<dyn File>,
    ) -> Self {
        for (slot, file) in self.streams.iter_mut().zip([stdin, stdout, stderr]) {
            *slot = Some(Stream::new(file));
        }
        self
    }

    /// Sets the clock, which gives the time since the start of 1970.
    #[must_use]
    pub fn with_clock(mut self, now: impl Fn() -> Duration + 'static) -> Self {
        self.clock = Some(Box::new(now));
        self
    }

    /// Allows `system()`: `run` gets the command and returns its wait status.
    #[must_use]
    pub fn with_shell(mut self, run: impl FnMut(&[u8]) -> i32 + 'static) -> Self {
        self.shell = Some(Box::new(run));
        self
    }

    /// Opens `path` on the lowest free descriptor from `lowest` up.
    pub(crate) fn open(
        &mut self,
        path: &[u8],
        options: OpenOptions,
        lowest: usize,
    ) -> Result<usize, Errno> {
        let is_free = |&fd: &usize| self.streams.get(fd).is_none_or(Option::is_none);
        let fd = (lowest..MAX_OPEN_FILES).find(is_free).ok_or(Errno::EMFILE)?;
        let stream = Stream::new(self.files.open(path, options)?);
        if fd >= self.streams.len() {
            self.streams.resize_with(fd + 1, || None);
        }
        self.streams[fd] = Some(stream);
        Ok(fd)
    }

    pub(crate) fn close(&mut self, fd: usize) -> Result<(), Errno> {
        self.streams.get_mut(fd).and_then(Option::take).map(drop).ok_or(Errno::EBADF)
    }

    pub(crate) fn stream(&mut self, fd: usize) -> Result<&mut Stream, Errno> {
        self.streams.get_mut(fd).and_then(Option::as_mut).ok_or(Errno::EBADF)
    }

    /// Writes as much of `bytes` as the file takes; an error only if that is nothing.
    pub(crate) fn write(&mut self, fd: usize, bytes: &[u8]) -> Result<usize, Errno> {
        let written = self.stream(fd)?.write(bytes);
        if written == Err(Errno::EPIPE) {
            self.exit.get_or_insert(Exit::BrokenPipe);
        }
        written
    }

    pub(crate) fn status(&self, worked: bool) -> Status {
        match self.exit {
            Some(exit) => Status::Ended(exit),
            None if worked => Status::Busy,
            None => Status::Idle,
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host")
            .field("open_files", &self.streams.iter().flatten().count())
            .field("allows_system", &self.shell.is_some())
            .finish_non_exhaustive()
    }
}
