//! Writing back what the kernels of stopped queues have left in L2.
//!
//! No fence follows them. A copy engine's or the host's later write to that memory may go past L2,
//! and the old line would land on it whenever it is evicted.

use core::sync::atomic::Ordering::{Acquire, Release};
use core::time::Duration;

use kfd_hal::QueueKind;

use super::Channel;
use crate::error::Result;
use crate::memory::allocator::GpuAllocator;
use crate::submit::options::QueueOptions;

/// Does so on every GPU of the process that needs it and is not lost.
pub(crate) fn write_back_stopped(any: &GpuAllocator, timeout: Option<Duration>) -> Result<()> {
    for (index, gpu) in any.waiter().driver.gpus.iter().enumerate() {
        let (count, written_back) = (gpu.stops.all.load(Acquire), &gpu.stops.written_back);
        if written_back.load(Acquire) < count && gpu.fault(any.os()).is_none() {
            write_back(&GpuAllocator { all: any.all.clone(), index }, timeout)?;
            written_back.fetch_max(count, Release);
        }
    }
    Ok(())
}

#[cold]
fn write_back(gpu: &GpuAllocator, timeout: Option<Duration>) -> Result<()> {
    let options =
        QueueOptions { timeout, ..QueueOptions::new().ring_bytes(4096).argument_bytes(4096) };
    // Each XCC has an L2 of its own.
    let kind = if gpu.node().xccs() > 1 { QueueKind::ComputeAql } else { QueueKind::Compute };
    let mut channel = Channel::new(gpu, kind, &options)?;
    channel.aql_caches.dirty = true;
    channel.submit_fence()?;
    channel.wait_until(channel.last, "a write-back after a fault")
}
