//! Gives a launch the services that its kernel declares.

use alloc::sync::Arc;

use kfd_elf_loader::ServiceBuffers;

use super::queue::QueueShared;
use crate::code::kernel::KernelState;
use crate::error::Result;
use crate::fault::UNSERVED;
use crate::service;
use crate::service::calls::HostCalls;
use crate::service::prints::Prints;

/// A queue's own, each made when a launch first needs it.
#[derive(Default)]
pub(crate) struct QueueServices {
    calls: Option<Arc<HostCalls>>,
    prints: Option<Arc<Prints>>,
}

/// What one launch gets.
#[derive(Default)]
pub(super) struct Served {
    pub(super) buffers: ServiceBuffers,
    pub(super) prints: Option<Arc<Prints>>,
}

impl QueueShared {
    /// Many kernels declare a service that they never use, so a GPU that cannot be served still
    /// runs them. A use then faults at an address that names the cause.
    pub(super) fn serve(&self, kernel: &KernelState) -> Result<Served> {
        let (gpu, timeline, mut served) = (&self.gpu, &self.timeline, Served::default());
        if !service::ARE_BUILT || kernel.heap.is_none() && kernel.formats().is_none() {
            return Ok(served);
        }
        served.buffers.heap = kernel.heap.as_ref().map(|heap| heap.address()).unwrap_or_default();
        if !gpu.node().has_host_atomics() {
            (served.buffers.hostcall, served.buffers.printf) = (UNSERVED, UNSERVED);
            return Ok(served);
        }
        let mut own = self.services.lock(gpu.os());
        if let Some(heap) = &kernel.heap {
            let calls =
                own.calls.clone().map_or_else(|| HostCalls::new(gpu, timeline, heap), Ok)?;
            served.buffers.hostcall = own.calls.insert(calls).address();
        }
        if kernel.formats().is_some() {
            let new = || Prints::new(gpu, timeline, &self.encoder);
            own.prints = Some(own.prints.clone().map_or_else(new, Ok)?);
            served.buffers.printf = own.prints.as_ref().map(|it| it.address()).unwrap_or_default();
            served.prints = own.prints.clone();
        }
        Ok(served)
    }
}
