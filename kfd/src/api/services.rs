//! What must be there before a kernel that declares a service is launched.

use alloc::sync::Arc;

use kfd_hostcall::rocm::OutputStream;

#[cfg(feature = "std")]
use super::completion::reactor::Listener;
use crate::service::heap::DeviceHeap;
use crate::{Context, Device, Result};

/// One GPU's, each made when a kernel first needs it.
#[derive(Default)]
pub(super) struct DeviceServices {
    heap: Option<Arc<DeviceHeap>>,
    #[cfg(feature = "std")]
    listener: Option<Listener>,
}

impl Device {
    pub(super) fn heap(&self) -> Result<Arc<DeviceHeap>> {
        let (gpu, transfers) = (self.checked()?, &self.0.transfers);
        let mut services = self.0.services.lock(gpu.os());
        let new = || DeviceHeap::new(gpu, &|region, bytes| transfers.write(region, bytes));
        let heap = services.heap.clone().map_or_else(new, Ok)?;
        Ok(services.heap.insert(heap).clone())
    }

    /// Has the completion thread serve kernels, where there is one. If not, waits alone do.
    pub(super) fn listen(&self) -> Result<()> {
        #[cfg(feature = "std")]
        {
            let os = self.checked()?.os();
            if self.has_host_atomics() && self.0.services.lock(os).listener.is_none() {
                // The thread's lock comes before ours, also when a listener is dropped.
                let listener = Listener::new(&self.0.process)?;
                let other = self.0.services.lock(os).listener.replace(listener);
                drop(other);
            }
        }
        Ok(())
    }
}

impl Context {
    /// Gives `sink` the text of every kernel of this process, one `printf` at a time. Without a
    /// sink, text goes to the process's stdout and stderr; without `std`, it is dropped.
    ///
    /// A launch's fence is done only once `sink` has returned for all of its text. It runs on the
    /// completion thread or on any thread that waits for a GPU, and must not use this library.
    ///
    /// ```
    /// # let context = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?;
    /// let (sender, lines) = std::sync::mpsc::channel();
    /// context.set_output(move |_, text| drop(sender.send(text.to_vec())))?;
    /// # assert!(lines.try_recv().is_err());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Forked`](crate::ErrorKind::Forked).
    pub fn set_output(
        &self,
        sink: impl Fn(OutputStream, &[u8]) + Send + Sync + 'static,
    ) -> Result<()> {
        let waiter = self.process.waiter();
        waiter.connection.check().map(|()| waiter.services.set_output(waiter.os(), Arc::new(sink)))
    }
}
