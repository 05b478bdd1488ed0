//! The way in.

use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use kfd_hal::{Kfd, Os, SkippedNode, Version};

use super::process::Process;
use crate::driver::startup::no_device;
use crate::{Device, Result, Signal};

/// Settings for opening a [`Context`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ContextOptions {
    os: Option<Arc<dyn Os>>,
    xnack: Option<bool>,
}

impl ContextOptions {
    /// The defaults: Linux's driver, and its XNACK mode.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reaches the driver through `os`, such as a software GPU.
    pub fn os(self, os: Arc<dyn Os>) -> Self {
        Self { os: Some(os), ..self }
    }

    /// Sets whether GPUs retry after a page fault, so that SVM memory can migrate on demand. The
    /// mode belongs to the process, decides which code loads, and cannot change while any device
    /// has been used.
    pub fn xnack(self, enabled: bool) -> Self {
        Self { xnack: Some(enabled), ..self }
    }

    /// Opens the driver.
    ///
    /// # Errors
    ///
    /// As [`Context::open`], and if the XNACK mode cannot be had.
    pub fn open(self) -> Result<Context> {
        #[cfg(target_os = "linux")]
        let os = self.os.unwrap_or_else(|| Arc::new(kfd_hal::Linux));
        #[cfg(not(target_os = "linux"))]
        let os = self.os.ok_or_else(|| {
            crate::error::error!(Unsupported, "this system is not Linux; give the context an `Os`")
        })?;
        Ok(Context { process: Process::open(os, self.xnack)? })
    }
}

/// This process's connection to the driver.
///
/// The driver keeps its state per process, so all contexts on one [`Os`] are the same, and their
/// buffers and signals mix freely. Threads may share one. In a forked child every inherited handle
/// fails with [`Forked`](crate::ErrorKind::Forked) and frees nothing; the child may open a context of its own.
#[derive(Clone)]
pub struct Context {
    pub(super) process: Arc<Process>,
}

impl Context {
    /// Opens `/dev/kfd`, with the GPUs that `ROCR_VISIBLE_DEVICES` leaves visible.
    ///
    /// # Errors
    ///
    /// If there is no driver, no permission or no supported GPU, or if another runtime has the
    /// driver in this process. The message gives the remedy.
    pub fn open() -> Result<Self> {
        ContextOptions::new().open()
    }

    /// Opens the driver behind `os`, such as a software GPU.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn with_os(os: Arc<dyn Os>) -> Result<Self> {
        Ok(Self { process: Process::open(os, None)? })
    }

    /// The number of usable GPUs, at least 1.
    pub fn device_count(&self) -> usize {
        self.process.waiter().driver.gpus.len()
    }

    /// The GPU with this index, as `kfd info` numbers them.
    ///
    /// # Errors
    ///
    /// [`NoDevice`](crate::ErrorKind::NoDevice), or a failure to set the GPU up.
    pub fn device(&self, index: usize) -> Result<Device> {
        if index >= self.device_count() {
            return Err(no_device(index, self.device_count(), self.skipped()));
        }
        Device::open(&self.process, index)
    }

    /// Every usable GPU.
    pub fn devices(&self) -> impl ExactSizeIterator<Item = Result<Device>> {
        (0..self.device_count()).map(|index| self.device(index))
    }

    /// The nodes that are not usable, each with the reason.
    pub fn skipped(&self) -> &[SkippedNode] {
        &self.process.waiter().driver.skipped
    }

    /// The version of the driver's interface.
    pub fn driver_version(&self) -> Version {
        self.process.waiter().driver.version
    }

    /// Whether GPUs retry after a page fault.
    pub fn xnack(&self) -> bool {
        self.process.waiter().driver.xnack.load(Relaxed)
    }

    /// The system behind this context.
    pub fn os(&self) -> &Arc<dyn Os> {
        self.process.waiter().connection.os.owner()
    }

    /// `/dev/kfd`, for requests that the runtime does not make.
    pub fn kfd(&self) -> Kfd<'_> {
        self.process.waiter().connection.kfd()
    }

    /// A new signal. Once one has been made, another rarely costs a system call.
    ///
    /// # Errors
    ///
    /// If memory runs out.
    pub fn signal(&self, initial: u64) -> Result<Signal> {
        Signal::new(&self.device(0)?, initial)
    }

    /// Gives the driver back all memory that is kept for reuse, or that dropped buffers no longer
    /// need. Allocation does this by itself before it fails.
    ///
    /// # Errors
    ///
    /// [`Forked`](crate::ErrorKind::Forked).
    pub fn trim(&self) -> Result<()> {
        self.process.waiter().connection.check().map(|()| self.process.allocator.trim())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("devices", &self.device_count()).finish_non_exhaustive()
    }
}
