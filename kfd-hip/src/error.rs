//! HIP's error codes, and what the runtime's errors become.

use std::ffi::CStr;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, LockResult, PoisonError};
use std::{env, fmt, io};

use kfd::{ErrorKind, FaultKind, loader};

use crate::sys::*;

pub(crate) type Result<T = ()> = std::result::Result<T, hipError_t>;

static IS_HIP_7: AtomicBool = AtomicBool::new(false);

/// Takes the error codes and the rule for the last error of HIP 7, in place of those of HIP 6.
pub fn behave_as_hip_7() {
    IS_HIP_7.store(true, Relaxed);
}

/// For what HIP's page "HIP API 7.0 changes" lists.
pub(crate) fn by_release<T>(in_6: T, in_7: T) -> T {
    if IS_HIP_7.load(Relaxed) { in_7 } else { in_6 }
}

pub(crate) fn ensure(holds: bool, otherwise: hipError_t) -> Result {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Most mistakes are `hipErrorInvalidValue`.
pub(crate) fn valid(holds: bool) -> Result {
    ensure(holds, hipErrorInvalidValue)
}

/// A panic has become an error of the call that it ended, and other calls go on.
pub(crate) fn unpoisoned<T>(locked: LockResult<T>) -> T {
    locked.unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn say(message: impl fmt::Display) {
    // In one piece, and with no panic if the stream is closed.
    let _ = io::stderr().write_all(format!("kfd-hip: {message}\n").as_bytes());
}

/// Says what a code cannot, if the variable that makes AMD's library log is set.
pub(crate) fn log(message: impl fmt::Display) {
    static IS_ON: LazyLock<bool> =
        LazyLock::new(|| env::var("AMD_LOG_LEVEL").is_ok_and(|it| !["", "0"].contains(&&*it)));
    if *IS_ON {
        say(message);
    }
}

impl hipError_t {
    /// `Ok` for `hipSuccess`.
    pub fn result(self) -> Result {
        ensure(self == hipSuccess, self)
    }

    /// Its name and its message. Of two names for one number, the header has the usual one first.
    pub(crate) fn texts(self) -> Option<(&'static CStr, &'static CStr)> {
        ERRORS.iter().find(|known| known.0 == self).map(|&(_, name, message)| (name, message))
    }
}

impl fmt::Display for hipError_t {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.texts() {
            Some((name, _)) => f.write_str(&name.to_string_lossy()),
            None => write!(f, "HIP error {}", self.0),
        }
    }
}

impl std::error::Error for hipError_t {}

impl From<kfd::Error> for hipError_t {
    #[cold]
    fn from(error: kfd::Error) -> Self {
        log(&error);
        match error.kind() {
            ErrorKind::Open | ErrorKind::Topology | ErrorKind::NoDevice => hipErrorNoDevice,
            ErrorKind::Unsupported => hipErrorNotSupported,
            ErrorKind::OutOfMemory | ErrorKind::NoQueue => hipErrorOutOfMemory,
            ErrorKind::Load => match error.downcast_ref() {
                Some(loader::Error::WrongGpu { .. } | loader::Error::WrongMode { .. }) => {
                    hipErrorNoBinaryForGpu
                }
                _ => hipErrorInvalidImage,
            },
            ErrorKind::NoSymbol => hipErrorNotFound,
            ErrorKind::OutOfBounds
            | ErrorKind::Arguments
            | ErrorKind::Geometry
            | ErrorKind::Invalid => hipErrorInvalidValue,
            ErrorKind::Fault | ErrorKind::Abandoned => match error.fault().map(|it| it.kind) {
                Some(FaultKind::Memory { .. } | FaultKind::BadAddress) => hipErrorIllegalAddress,
                Some(FaultKind::Reset { ecc: true, .. }) => hipErrorECCNotCorrectable,
                Some(FaultKind::Abort) => hipErrorAssert,
                _ => hipErrorLaunchFailure,
            },
            ErrorKind::Forked => hipErrorNotInitialized,
            ErrorKind::Driver | ErrorKind::System => hipErrorOperatingSystem,
            _ => hipErrorUnknown,
        }
    }
}
