//! The runtime's errors.

use alloc::string::String;
use alloc::sync::Arc;
use core::fmt;

use kfd_abi::packet::{EncodeError, Full};
use kfd_hal::{Errno, IoctlError, OpenError, TopologyError};

use crate::fault::Fault;

/// The runtime's result.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a call failed. Its message names the cause, the numbers and, where there is one, the remedy.
/// Names from files have their control characters escaped. Clones are cheap.
///
/// ```
/// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
/// let error = gpu.upload(&[1u32, 2, 3])?.slice(2..5).unwrap_err();
/// assert_eq!(error.kind(), kfd::ErrorKind::OutOfBounds);
/// assert_eq!(error.to_string(), "elements 2..5 are not inside a buffer of 3");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
// One pointer, so that a `Result` stays in registers on the launch path.
#[derive(Clone)]
pub struct Error(Arc<Details>);

/// The sorts of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// `/dev/kfd` or a render node would not open.
    Open,
    /// The driver's list of GPUs could not be read.
    Topology,
    /// The driver refused a request.
    Driver,
    /// A system call other than an ioctl failed.
    System,
    /// There is no such device.
    NoDevice,
    /// The GPU, its link or its driver lacks a feature.
    Unsupported,
    /// Every queue of this kind is taken.
    NoQueue,
    /// An allocation did not fit, even after all finished work had been cleared away.
    OutOfMemory,
    /// A range of elements does not lie inside a buffer.
    OutOfBounds,
    /// A file holds no code that this device can load.
    Load,
    /// An executable has no kernel or global of that name.
    NoSymbol,
    /// The arguments do not fit the kernel's parameters.
    Arguments,
    /// The grid, block, LDS or stack does not fit the kernel or the device.
    Geometry,
    /// Some other value is out of range, or belongs elsewhere.
    Invalid,
    /// A wait ran out of time. The work goes on, and the wait may be repeated.
    Timeout,
    /// The GPU failed; [`Error::fault`] says how.
    Fault,
    /// The queue was destroyed, or waited for one that was, before this work finished.
    Abandoned,
    /// The handle was inherited through `fork`.
    Forked,
}

struct Details {
    kind: ErrorKind,
    cause: Cause,
}

enum Cause {
    Message(String),
    System(String, Errno),
    Open(OpenError),
    Topology(TopologyError),
    /// With what the request asked for, where the number alone explains nothing.
    Driver(IoctlError, String),
    Load(kfd_elf_loader::Error),
    Packet(EncodeError),
    Fault(Fault),
}

impl Error {
    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The fault, if this is one.
    pub fn fault(&self) -> Option<&Fault> {
        match &self.0.cause {
            Cause::Fault(fault) => Some(fault),
            _ => None,
        }
    }

    /// Whether a wait ran out of time.
    pub fn is_timeout(&self) -> bool {
        self.kind() == ErrorKind::Timeout
    }

    /// The error number from the driver or the system, if there was one.
    pub fn errno(&self) -> Option<Errno> {
        match &self.0.cause {
            Cause::Open(error) => Some(error.errno()),
            Cause::Topology(error) => error.errno(),
            Cause::Driver(error, _) => Some(error.errno()),
            Cause::System(_, errno) => Some(*errno),
            _ => None,
        }
    }

    /// The lower crate's error from which this one was made, if that is an `E`. The kinds `Open`,
    /// `Topology`, `Driver` and `Load` hold an [`OpenError`], a [`TopologyError`], an
    /// [`IoctlError`] and a [`loader::Error`](kfd_elf_loader::Error).
    pub fn downcast_ref<E: core::error::Error + 'static>(&self) -> Option<&E> {
        let cause: &dyn core::any::Any = match &self.0.cause {
            Cause::Message(_) | Cause::System(..) => return None,
            Cause::Open(error) => error,
            Cause::Topology(error) => error,
            Cause::Driver(error, _) => error,
            Cause::Load(error) => error,
            Cause::Packet(error) => error,
            Cause::Fault(fault) => fault,
        };
        cause.downcast_ref()
    }

    #[cold]
    #[inline(never)]
    fn new(kind: ErrorKind, cause: Cause) -> Self {
        Self(Arc::new(Details { kind, cause }))
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn with_message(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self::new(kind, Cause::Message(alloc::fmt::format(message)))
    }

    #[cold]
    pub(crate) fn system(call: &str, bytes: usize, errno: Errno) -> Self {
        let message = alloc::format!("{call} of {bytes} bytes failed: {errno}");
        Self::new(ErrorKind::System, Cause::System(message, errno))
    }

    #[cold]
    pub(crate) fn driver(error: IoctlError, request: String) -> Self {
        Self::new(ErrorKind::Driver, Cause::Driver(error, request))
    }

    /// `deferred` is the bytes that will be freed once the queues catch up.
    #[cold]
    pub(crate) fn out_of_memory(bytes: u64, memory: &str, deferred: u64) -> Self {
        match deferred {
            0 => error!(OutOfMemory, "cannot allocate {bytes} bytes of {memory}: out of memory"),
            _ => error!(
                OutOfMemory,
                "cannot allocate {bytes} bytes of {memory}: out of memory, with {deferred} bytes \
                 of dropped buffers held by unfinished work"
            ),
        }
    }

    #[cold]
    pub(crate) fn abandoned() -> Self {
        error!(
            Abandoned,
            "the work was abandoned: its queue, or one it waited for, was aborted or was stuck"
        )
    }

    #[cold]
    pub(crate) fn unflushed() -> Self {
        error!(
            Invalid,
            "this has to wait for launches that were enqueued; call `flush` on their queue first"
        )
    }

    #[cold]
    pub(crate) fn forked() -> Self {
        error!(Forked, "this handle belongs to the parent process; open a new Context after fork")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.cause {
            Cause::Message(message) | Cause::System(message, _) => f.write_str(message),
            Cause::Open(error) => error.fmt(f),
            Cause::Topology(error) => error.fmt(f),
            Cause::Driver(error, request) => write!(f, "{error}{request}"),
            Cause::Load(error) => error.fmt(f),
            Cause::Packet(error) => error.fmt(f),
            Cause::Fault(fault) => fault.fmt(f),
        }
    }
}

/// The kind and the message, since this is what `unwrap` and a failed `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl core::error::Error for Error {}

macro_rules! from_causes {
    ($($source:ty => $cause:ident, $kind:ident;)*) => {$(
        impl From<$source> for Error {
            #[cold]
            #[inline(never)]
            fn from(source: $source) -> Self {
                Self::new(ErrorKind::$kind, Cause::$cause(source))
            }
        }
    )*};
}

from_causes! {
    OpenError => Open, Open;
    TopologyError => Topology, Topology;
    kfd_elf_loader::Error => Load, Load;
    EncodeError => Packet, Invalid;
    Fault => Fault, Fault;
}

impl From<IoctlError> for Error {
    #[cold]
    fn from(error: IoctlError) -> Self {
        Self::driver(error, String::new())
    }
}

impl From<Full> for Error {
    #[cold]
    fn from(full: Full) -> Self {
        EncodeError::from(full).into()
    }
}

/// Builds an error of a kind from its message, out of line.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::Error::with_message($crate::error::ErrorKind::$kind, format_args!($($message)*))
    };
}

pub(crate) use error;
