//! What every driver object needs in order to free itself.

use alloc::sync::Arc;
use core::ops::Deref;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;

use kfd_hal::{Advice, Backing, Errno, Fd, Kfd, MemoryTool, Note, Os, Placement, Protection};

use super::mapped::Mapped;
use crate::error::{Error, Result};

pub(crate) const PAGE: usize = 4096;

/// A word that is 1 in the process that made it, and 0 in its forked children.
#[derive(Clone, Copy)]
pub(crate) struct ForkWord(Mapped);

impl ForkWord {
    /// The page is never unmapped while the `Os` lives, unless [`Self::discard`] is called.
    pub(crate) fn new(os: &dyn Os) -> Result<Self> {
        // SAFETY: a fresh mapping replaces nothing.
        let page = unsafe {
            os.mmap(Placement::Anywhere, PAGE, Protection::ReadWrite, Backing::Anonymous)
        };
        let word = Self(Mapped::new(page.map_err(system("mmap", PAGE))?));
        // SAFETY: the page is ours, and a child is meant to see zeroes.
        if let Err(errno) = unsafe { os.madvise(word.0.get(), PAGE, Advice::WipeOnFork) } {
            // SAFETY: nobody has a copy yet.
            unsafe { word.discard(os) };
            return Err(system("madvise", PAGE)(errno));
        }
        // SAFETY: the page is mapped.
        unsafe { word.0.atomic_u32() }.store(1, Relaxed);
        Ok(word)
    }

    #[inline]
    pub(crate) fn is_ours(self) -> bool {
        // SAFETY: the page lives as long as the `Os`, which whoever holds the word keeps alive.
        unsafe { self.0.atomic_u32() }.load(Relaxed) != 0
    }

    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        if self.is_ours() { Ok(()) } else { Err(Error::forked()) }
    }

    /// # Safety
    ///
    /// No copy is used afterwards.
    pub(crate) unsafe fn discard(self, os: &dyn Os) {
        // SAFETY: the caller's promise.
        let _ = unsafe { os.munmap(self.0.get(), PAGE) };
    }
}

pub(crate) fn system(call: &'static str, bytes: usize) -> impl Fn(Errno) -> Error {
    move |errno| Error::system(call, bytes, errno)
}

/// An `Arc` of a trait object works out where its value lies at each use, and every lock is one.
#[derive(Clone)]
pub(crate) struct SharedOs {
    owner: Arc<dyn Os>,
    value: NonNull<dyn Os>,
}

// SAFETY: it gives no more than `owner` does.
unsafe impl Send for SharedOs where Arc<dyn Os>: Send {}
// SAFETY: as above.
unsafe impl Sync for SharedOs where Arc<dyn Os>: Sync {}

impl SharedOs {
    fn new(owner: Arc<dyn Os>) -> Self {
        Self { value: NonNull::from(&*owner), owner }
    }

    pub(crate) fn owner(&self) -> &Arc<dyn Os> {
        &self.owner
    }
}

impl Deref for SharedOs {
    type Target = dyn Os;

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: `owner` keeps it alive, and nobody can borrow it mutably meanwhile.
        unsafe { self.value.as_ref() }
    }
}

/// The way to `/dev/kfd`, which stays open for good.
#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) os: SharedOs,
    pub(crate) fd: Fd,
    pub(crate) fork_word: ForkWord,
    /// What the `Os`'s memory tool wants after each pooled block. With 0, it takes no notes.
    pub(crate) guard_bytes: u32,
}

impl Connection {
    pub(crate) fn new(os: Arc<dyn Os>, fd: Fd, fork_word: ForkWord) -> Self {
        let guard_bytes = os.memory_tool().map_or(0, |tool| tool.guard_bytes().min(PAGE) as u32);
        Self { os: SharedOs::new(os), fd, fork_word, guard_bytes }
    }

    /// The memory tool, if it takes notes.
    #[inline]
    pub(crate) fn tool(&self) -> Option<&dyn MemoryTool> {
        if self.guard_bytes == 0 { None } else { self.os.memory_tool() }
    }

    #[inline]
    pub(crate) fn note(&self, note: impl FnOnce() -> Note) {
        if let Some(tool) = self.tool() {
            tool.note(note());
        }
    }

    #[inline]
    pub(crate) fn os(&self) -> &dyn Os {
        &*self.os
    }

    pub(crate) fn kfd(&self) -> Kfd<'_> {
        // SAFETY: `fd` is this `Os`'s `/dev/kfd`, and is never closed.
        unsafe { Kfd::from_fd(&*self.os, self.fd) }
    }

    /// Must pass before a lock is taken or mapped memory is touched: a forked child has neither
    /// the threads that hold the locks nor the mappings.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.fork_word.check()
    }

    /// Runs one step of a destructor, unless this is a forked child, and says whether it worked.
    /// A destructor cannot report failure, and what makes these steps fail (the kernel being short
    /// of memory) passes, so a failed step is tried once more.
    pub(crate) fn release(&self, step: &mut dyn FnMut() -> bool) -> bool {
        self.fork_word.is_ours() && (step() || step())
    }
}
