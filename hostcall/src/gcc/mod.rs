//! The host's side of a program built by GCC with newlib.
//!
//! To launch one, write [`mailbox_address`] over its [`MAILBOX_SYMBOL`] if it has one, then run the
//! kernels `_init_array`, `main` and `_fini_array` in turn on one workgroup of 1 x 64 x 1 threads,
//! each with the bytes of [`Arguments`], calling [`Server::poll`] all the while and
//! [`Server::finish_kernel`] after each.
//!
//! ```
//! use kfd_hostcall::{Error, Host, Status, fs::MemFs, gcc};
//!
//! let shared: Vec<_> = (0..gcc::BLOCK_DWORDS).map(|_| 0.into()).collect();
//! let mut server = gcc::Server::new(&shared, Host::new(MemFs::new(1 << 20)))?;
//! assert_eq!(server.poll()?, Status::Idle);
//! assert_eq!(server.result(), Err(Error::NoResult));
//! # Ok::<(), Error>(())
//! ```

mod errno;
pub(crate) mod mailbox;
pub(crate) mod output;

use alloc::vec::Vec;
use core::{fmt, sync::atomic::AtomicU32};

use crate::{Error, Exit, Host, Status, memory};
use mailbox::Mailbox;
use output::OutputRing;

/// The C file that gives a newlib program files, stdin and a clock, through the mailbox.
pub const SHIM_SOURCE: &str = include_str!("shim.c");

/// The pointer through which the shim finds its mailbox.
pub const MAILBOX_SYMBOL: &str = "__kfd_mailbox_v1";

const MAILBOX_START: usize = output::WORDS.next_multiple_of(1024);

/// The size of the shared block in 32-bit words: the output ring, then the mailbox.
pub const BLOCK_DWORDS: usize = MAILBOX_START + mailbox::WORDS;

/// Where the device sees the mailbox, given where it sees the shared block.
pub const fn mailbox_address(block: u64) -> u64 {
    block.wrapping_add(4 * MAILBOX_START as u64)
}

/// The argument block of GCC's kernels. All addresses are the device's, and start as 0.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Arguments {
    /// How many strings `argv` has.
    pub argc: u32,
    /// A [`string_array`](crate::string_array).
    pub argv: u64,
    /// The shared block.
    pub block: u64,
    /// The heap: its size in a 64-bit word, followed by that many bytes.
    pub heap: u64,
    /// The stack. GCC 12 ignores it, and takes its stack from scratch memory.
    pub stack: u64,
    /// The stack's size.
    pub stack_bytes: u32,
}

impl Arguments {
    /// The block in GCC 14's layout, which starts with GCC 12's.
    pub fn to_bytes(&self) -> Vec<u8> {
        // There is no arena, which only OpenMP teams use.
        let (arena, sizes) = (0, u64::from(self.stack_bytes) << 32);
        let words = [self.argc.into(), self.argv, self.block, self.heap, arena, self.stack, sizes];
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }
}

/// Serves the output ring and the shim's mailbox to a program of one wave.
pub struct Server<'m> {
    output: OutputRing<'m>,
    mailbox: Mailbox<'m>,
    host: Host,
}

impl<'m> Server<'m> {
    /// Prepares the shared `block` and serves it. The block must be coherent between the host and
    /// a running kernel.
    ///
    /// # Errors
    ///
    /// [`Error::BlockTooSmall`] if `block` has fewer than [`BLOCK_DWORDS`].
    pub fn new(block: &'m [AtomicU32], host: Host) -> Result<Self, Error> {
        let (output, mailbox) = memory::claim(block, BLOCK_DWORDS)?.split_at(MAILBOX_START);
        Ok(Self { output: OutputRing::new(output), mailbox: Mailbox::new(mailbox, &host), host })
    }

    /// Prints what is in the ring and answers the mailbox, without waiting for the device.
    ///
    /// # Errors
    ///
    /// [`Error::CorruptOutput`] if the program wrote over the ring, or [`Error::OutputLost`].
    pub fn poll(&mut self) -> Result<Status, Error> {
        let printed = self.output.print(&mut self.host, false)?;
        let answered = self.mailbox.answer(&mut self.host);
        Ok(self.host.status(printed || answered))
    }

    /// Prints the rest of the ring, once a kernel has ended or faulted.
    ///
    /// # Errors
    ///
    /// As [`poll`](Self::poll).
    pub fn finish_kernel(&mut self) -> Result<Status, Error> {
        let printed = self.output.print(&mut self.host, true)?;
        Ok(self.host.status(printed))
    }

    /// What `main` returned, or how the program ended sooner.
    ///
    /// # Errors
    ///
    /// [`Error::NoResult`] while it has done neither.
    pub fn result(&self) -> Result<Exit, Error> {
        self.output.result().ok_or(Error::NoResult)
    }
}

impl fmt::Debug for Server<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("host", &self.host).finish_non_exhaustive()
    }
}
