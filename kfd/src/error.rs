//! The runtime's errors.

use alloc::boxed::Box;
use alloc::string::String;
use core::time::Duration;

use kfd_abi::packet::{EncodeError, Full};
use kfd_hal::Errno;

use crate::Fault;

/// The runtime's result.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a call failed. Each message names the cause, the numbers and, where there is one, the
/// remedy. Names from files have their control characters escaped.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// `/dev/kfd` or a render node would not open.
    #[error(transparent)]
    Open(#[from] kfd_hal::OpenError),
    /// The driver's list of GPUs could not be read.
    #[error(transparent)]
    Topology(#[from] kfd_hal::TopologyError),
    /// The driver refused a request.
    #[error(transparent)]
    Driver(#[from] kfd_hal::IoctlError),
    /// A system call other than an ioctl failed.
    #[error("{call} of {bytes} bytes failed: {errno}")]
    #[non_exhaustive]
    System {
        /// The call.
        call: &'static str,
        /// The size of the range.
        bytes: usize,
        /// Its error number.
        errno: Errno,
    },
    /// There is no such device.
    #[error("{0}")]
    NoDevice(String),
    /// The GPU, its link or its driver lacks a feature.
    #[error("{0}")]
    Unsupported(String),
    /// Every queue of this kind is taken.
    #[error("{0}")]
    NoQueue(String),
    /// An allocation did not fit, even after all finished work had been cleared away.
    #[error(
        "cannot allocate {bytes} bytes of {memory}: out of memory, with {deferred} bytes of \
         dropped buffers held by unfinished work"
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The size asked for.
        bytes: u64,
        /// The kind of memory.
        memory: &'static str,
        /// Bytes that will be freed once the queues catch up.
        deferred: u64,
    },
    /// A range of elements does not lie inside a buffer.
    #[error("elements {start}..{end} are not inside a buffer of {len}")]
    #[non_exhaustive]
    OutOfBounds {
        /// The first element.
        start: usize,
        /// One past the last.
        end: usize,
        /// The buffer's length.
        len: usize,
    },
    /// A file holds no code that this device can load.
    #[error(transparent)]
    Load(#[from] Box<kfd_elf_loader::Error>),
    /// An executable has no kernel or global of that name.
    #[error("{0}")]
    NoSymbol(String),
    /// The arguments do not fit the kernel's parameters.
    #[error("{0}")]
    Arguments(String),
    /// The grid, block, LDS or stack does not fit the kernel or the device.
    #[error("{0}")]
    Geometry(String),
    /// Some other value is out of range, or belongs elsewhere.
    #[error("{0}")]
    Invalid(String),
    /// A packet cannot hold a value.
    #[error(transparent)]
    Packet(#[from] EncodeError),
    /// A wait ran out of time. The work goes on, and the wait may be repeated.
    #[error("timed out after {} ms of waiting for {what}", after.as_millis())]
    #[non_exhaustive]
    Timeout {
        /// What was awaited.
        what: &'static str,
        /// The limit.
        after: Duration,
    },
    /// The GPU failed.
    #[error(transparent)]
    Fault(Box<Fault>),
    /// The queue was destroyed, or waited for one that was, before this work finished.
    #[error("the work was abandoned: its queue, or one it waited for, was aborted or was stuck")]
    Abandoned,
    /// The handle was inherited through `fork`.
    #[error("this handle belongs to the parent process; open a new Context after fork")]
    Forked,
}

impl Error {
    /// The fault, if this is one.
    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Fault(fault) => Some(fault),
            _ => None,
        }
    }

    /// Whether a wait ran out of time.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Timeout { .. })
    }

    /// The error number from the driver or the system, if there was one.
    pub fn errno(&self) -> Option<Errno> {
        match self {
            Self::Open(error) => Some(error.errno()),
            Self::Topology(error) => error.errno(),
            Self::Driver(error) => Some(error.errno()),
            Self::System { errno, .. } => Some(*errno),
            _ => None,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Fault(Box::new(fault))
    }
}

impl From<Full> for Error {
    #[cold]
    fn from(full: Full) -> Self {
        Self::Packet(full.into())
    }
}

impl From<kfd_elf_loader::Error> for Error {
    fn from(error: kfd_elf_loader::Error) -> Self {
        Self::Load(Box::new(error))
    }
}

/// Builds an error whose payload is its message, out of line.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::with_message($crate::Error::$kind, format_args!($($message)*))
    };
}

pub(crate) use error;

#[cold]
#[inline(never)]
pub(crate) fn with_message(kind: fn(String) -> Error, message: core::fmt::Arguments<'_>) -> Error {
    kind(alloc::fmt::format(message))
}

/// An [`Error`] on the launch path. The compiler cannot tell that an `Error` from a call is not the
/// bit pattern of `Ok`, and so keeps the rest of a failed launch in play; of a box, it can.
#[derive(Debug)]
pub struct Failure(Box<Error>);

impl From<Error> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: Error) -> Self {
        Self(Box::new(error))
    }
}

impl From<Failure> for Error {
    #[cold]
    #[inline(never)]
    fn from(failure: Failure) -> Self {
        *failure.0
    }
}
