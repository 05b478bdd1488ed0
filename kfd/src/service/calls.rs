//! One queue's host-call buffer.

use alloc::string::ToString;
use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;

use kfd_abi::GpuAddr;
use kfd_abi::hsa::{AMD_SIGNAL_KIND_USER, amd_signal_t};
use kfd_hostcall::rocm::{Handler, OutputStream, Server};
use zerocopy::IntoBytes;

use super::heap::DeviceHeap;
use crate::driver::memory_kind::Memory;
use crate::driver::object::Object;
use crate::error::{Result, error};
use crate::lock::Mutex;
use crate::memory::allocator::GpuAllocator;
use crate::rank::Rank;
use crate::sync::services::Service;
use crate::sync::timeline::Timeline;

/// The doorbell comes first.
const BLOCK_OFFSET: usize = size_of::<amd_signal_t>();

pub(crate) struct HostCalls {
    server: Mutex<Server>,
    words: usize,
    memory: Object,
    heap: Arc<DeviceHeap>,
    timeline: Arc<Timeline>,
    gpu: GpuAllocator,
}

impl HostCalls {
    pub(crate) fn new(
        gpu: &GpuAllocator,
        timeline: &Arc<Timeline>,
        heap: &Arc<DeviceHeap>,
    ) -> Result<Arc<Self>> {
        let (node, waiter) = (gpu.node(), gpu.waiter());
        let waves_per_cu = node.properties().max_waves_per_simd * node.properties().simd_per_cu;
        let server = Server::new(node.compute_units() * waves_per_cu);
        let words = server.words();
        let memory = gpu.object(BLOCK_OFFSET + words * size_of::<u64>(), Memory::MAILBOX)?;

        let (slot, id) = waiter.driver.alarm();
        let doorbell = amd_signal_t {
            kind: AMD_SIGNAL_KIND_USER.into(),
            event_mailbox_ptr: slot.get(),
            event_id: id.0,
            ..Default::default()
        };
        // SAFETY: the memory has room for it, and nobody else has it yet.
        unsafe { memory.start().write(doorbell.as_bytes()) };
        let (heap, timeline) = (heap.clone(), timeline.clone());
        let server = Mutex::new(Rank::Server, server);
        let calls = Self { server, words, memory, heap, timeline, gpu: gpu.clone() };
        let (block, doorbell) = (calls.address().get(), calls.memory.address().get());
        let prepared = calls.server.lock(gpu.os()).prepare(calls.block(), block, doorbell);
        prepared.map_err(|cause| error!(Invalid, "{cause}"))?;
        Ok(waiter.services.add(gpu.os(), calls))
    }

    pub(crate) fn address(&self) -> GpuAddr {
        self.memory.address().wrapping_add(BLOCK_OFFSET as u64)
    }

    fn block(&self) -> &[AtomicU64] {
        let start = self.memory.start().add(BLOCK_OFFSET);
        // SAFETY: the words are aligned, mapped while `self` lives, and only ever seen as atomics.
        unsafe { core::slice::from_raw_parts(start.as_ptr(), self.words) }
    }
}

impl Handler for &HostCalls {
    fn print(&mut self, stream: OutputStream, text: &[u8]) {
        if stream == OutputStream::Stderr {
            self.gpu.waiter().faults.note_message(&self.timeline, text);
        }
        self.gpu.waiter().services.print(self.gpu.os(), stream, text);
    }

    fn allocate(&mut self, bytes: u64) -> Option<u64> {
        self.heap.allocate(bytes)
    }

    fn free(&mut self, address: u64) -> bool {
        self.heap.free(address)
    }
}

impl Service for HostCalls {
    fn poll(mut self: &Self) {
        let polled = self.server.lock(self.gpu.os()).poll(self.block(), &mut self);
        if let Err(cause) = polled {
            self.gpu.waiter().faults.refuse_call(&self.timeline, cause.to_string());
        }
    }
}
