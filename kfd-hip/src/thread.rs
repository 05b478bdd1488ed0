//! What HIP keeps for each thread. None of it needs a destructor, so calls from other destructors
//! find it whole.

use std::cell::{Cell, RefCell};

use crate::error::{Result, by_release, ensure};
use crate::sys::*;

/// What stands between `<<<` and `>>>`.
pub(crate) type Configuration = (dim3, dim3, usize, hipStream_t);

/// How deep launches may nest in the arguments of other launches.
const MAX_CONFIGURATIONS: usize = 32;

pub(crate) struct Thread {
    pub(crate) device: Cell<usize>,
    pub(crate) last_error: Cell<hipError_t>,
    /// That of the latest call, for `hipExtGetLastError`.
    pub(crate) last_status: Cell<hipError_t>,
    pub(crate) capture_mode: Cell<hipStreamCaptureMode>,
    /// The call is the `_spt` form of its function.
    pub(crate) has_own_null_stream: Cell<bool>,
    pub(crate) runs_host_functions: Cell<bool>,
    configurations: RefCell<[Option<Configuration>; MAX_CONFIGURATIONS]>,
    depth: Cell<usize>,
}

thread_local! {
    pub(crate) static THREAD: Thread = const {
        Thread {
            device: Cell::new(0),
            last_error: Cell::new(hipSuccess),
            last_status: Cell::new(hipSuccess),
            capture_mode: Cell::new(hipStreamCaptureModeGlobal),
            has_own_null_stream: Cell::new(false),
            runs_host_functions: Cell::new(false),
            configurations: RefCell::new([None; MAX_CONFIGURATIONS]),
            depth: Cell::new(0),
        }
    };
}

impl Thread {
    pub(crate) fn note(&self, status: hipError_t) {
        self.last_status.set(status);
        if by_release(true, status != hipSuccess && status != hipErrorNotReady) {
            self.last_error.set(status);
        }
    }

    pub(crate) fn push(&self, configuration: Configuration) -> Result {
        ensure(self.depth.get() < MAX_CONFIGURATIONS, hipErrorInvalidConfiguration)?;
        self.configurations.borrow_mut()[self.depth.replace(self.depth.get() + 1)] =
            Some(configuration);
        Ok(())
    }

    pub(crate) fn pop(&self) -> Result<Configuration> {
        self.depth.set(self.depth.get().saturating_sub(1));
        self.configurations.borrow_mut()[self.depth.get()]
            .take()
            .ok_or(hipErrorMissingConfiguration)
    }
}

/// Tells the living threads apart.
pub(crate) fn key() -> usize {
    THREAD.with(|thread| std::ptr::from_ref(thread).addr())
}

pub(crate) fn with_own_null_stream<T>(call: impl FnOnce() -> T) -> T {
    THREAD.with(|thread| {
        thread.has_own_null_stream.set(true);
        let result = call();
        thread.has_own_null_stream.set(false);
        result
    })
}
