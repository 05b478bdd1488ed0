//! One of HIP's devices: its queues, its settings, and the failure that ended its use.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use kfd::{ComputeQueue, Device, ErrorKind, QueueOptions};

use crate::error::{Result, say, unpoisoned};
use crate::queues::Queues;
use crate::sys::*;

/// CLR's defaults (`Device::stack_size_`, `HIP_INITIAL_DM_SIZE`).
const STACK_BYTES: u32 = 1 << 10;
const HEAP_BYTES: usize = 8 << 20;

pub(crate) struct Gpu {
    pub(crate) ordinal: usize,
    pub(crate) device: Device,
    pub(crate) queues: Queues,
    /// The driver allows one, so all streams share it.
    cooperative: Mutex<Option<ComputeQueue>>,
    failure: AtomicU32,
    pub(crate) flags: AtomicU32,
    pub(crate) stack_bytes: AtomicU32,
    pub(crate) heap_bytes: AtomicUsize,
}

impl Gpu {
    pub(crate) fn new(ordinal: usize, device: Device) -> Self {
        Self {
            ordinal,
            device,
            queues: Queues::default(),
            cooperative: Mutex::default(),
            failure: hipSuccess.0.into(),
            flags: hipDeviceScheduleSpin.into(),
            stack_bytes: STACK_BYTES.into(),
            heap_bytes: HEAP_BYTES.into(),
        }
    }

    /// After a fault, nothing that the device holds can be trusted, so all further work fails too.
    pub(crate) fn check(&self) -> Result {
        hipError_t(self.failure.load(Relaxed)).result()
    }

    /// Notes an error of the device's work.
    #[cold]
    pub(crate) fn fail(&self, error: kfd::Error) -> hipError_t {
        let code = hipError_t::from(error.clone());
        // AMD's library aborts here, so a program that checks no status must still be told.
        if matches!(error.kind(), ErrorKind::Fault | ErrorKind::Abandoned)
            && self.failure.compare_exchange(hipSuccess.0, code.0, Relaxed, Relaxed).is_ok()
        {
            say(format_args!("device {}: {error}", self.ordinal));
        }
        code
    }

    pub(crate) fn with_cooperative_queue<T>(
        &self,
        work: impl FnOnce(&mut ComputeQueue) -> kfd::Result<T>,
    ) -> kfd::Result<T> {
        let options = QueueOptions::new().cooperative();
        work(match &mut *unpoisoned(self.cooperative.lock()) {
            Some(queue) => queue,
            none => none.insert(self.device.compute_queue_with(options)?),
        })
    }

    /// Waits for all that its queues have been given.
    pub(crate) fn finish(&self) -> Result {
        self.queues.finish().map_err(|error| self.fail(error)).and(self.check())
    }

    pub(crate) fn reset(&self) {
        self.queues.forget();
        unpoisoned(self.cooperative.lock()).take();
        self.failure.store(hipSuccess.0, Relaxed);
    }

    /// From GFX10 on, HIP counts pairs of compute units.
    pub(crate) fn units_per_multiprocessor(&self) -> u32 {
        if self.device.node().target_properties().wave32 { 2 } else { 1 }
    }

    pub(crate) fn multiprocessors(&self) -> u32 {
        (self.device.node().compute_units() / self.units_per_multiprocessor()).max(1)
    }

    pub(crate) fn lds_bytes(&self) -> u32 {
        self.device.node().properties().lds_size_in_kb * 1024
    }
}
