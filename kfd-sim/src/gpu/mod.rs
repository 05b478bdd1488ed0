//! The hardware's half: rings, the front ends that read them, and the workgroup dispatcher.
//!
//! It reaches the driver only through [`Host`].

mod bus;
mod cache_actions;
mod device;
mod dispatch;
mod findings;
mod front;
mod launch;
mod observer;
mod plan;
mod port;
mod queue;
mod residency;
mod ring;
mod scheduler;
mod subject;
mod symbols;
mod timeline;
mod transfer;
mod watch;
mod wave_sync;
mod windows;

pub(crate) use device::Device;
pub(crate) use queue::{Queue, QueueKind, QueueSetup};

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use kfd_abi::ioctl::kfd_memory_exception_failure;
use kfd_hal::Errno;

use crate::checks::Checker;
use crate::config::{Config, Options};
use crate::memory::{Mapping, PAGE, Store};
use crate::node::{CLOCK_KHZ, Node};
use crate::reports::Reports;
use crate::{Cause, Class, Report};
use scheduler::Scheduler;

/// An engine's result: the report is of something that ends the queue.
type Step<T = ()> = Result<T, Box<Report>>;

fn bad_packet<T>(message: impl Into<String>) -> Step<T> {
    Err(Report::new(Cause::BadPacket, message))
}

fn not_modelled<T>(what: impl Into<String>) -> Step<T> {
    Err(Report::new(Cause::NotModelled, what))
}

/// What a GPU asks of the driver.
pub(crate) trait Host: Send + Sync {
    /// An interrupt that names a signal event.
    fn interrupt(&self, event_id: u32);

    /// A memory fault, after which the process's queues on that GPU have stopped.
    fn fault(&self, node: &Node, page: u64, failure: kfd_memory_exception_failure);

    /// Tells the runtime of a queue's exceptions. Returns whether anyone could have heard.
    fn exception(&self, queue: &Queue, causes: u64) -> bool;

    /// The GPU hangs, and is reset.
    fn reset(&self, node: &Node);

    /// The shared virtual memory at an address where the GPU has no buffer.
    fn translate(&self, node: &Node, address: u64) -> Option<Arc<Mapping>>;
}

/// A machine's GPUs, and the threads that run them.
pub(crate) struct Gpus {
    pub(crate) devices: Vec<Device>,
    pub(crate) scheduler: Scheduler,
    pub(crate) checker: Checker,
    /// Counts the times that a GPU lost access to memory, so that engines drop what they cached.
    pub(crate) unmappings: AtomicU64,
    pub(crate) refuses_cp_dma: AtomicBool,
    pub(crate) first_ring_byte: AtomicU64,
    config: Arc<Config>,
    host: Arc<dyn Host>,
    reports: Arc<Reports>,
    booted: Instant,
}

impl Gpus {
    pub(crate) fn new(
        config: Arc<Config>,
        store: &Arc<Store>,
        host: Arc<dyn Host>,
        reports: Arc<Reports>,
    ) -> Result<Arc<Self>, Errno> {
        let devices = config.nodes.iter().map(|node| Device::new(node.clone(), store));
        Ok(Arc::new(Self {
            devices: devices.collect::<Result<_, _>>()?,
            scheduler: Scheduler::default(),
            checker: Checker::default(),
            unmappings: 0.into(),
            refuses_cp_dma: false.into(),
            first_ring_byte: 0.into(),
            config,
            host,
            reports,
            booted: Instant::now(),
        }))
    }

    fn options(&self) -> &Options {
        &self.config.options
    }

    /// The buffer or the shared virtual memory that `device` has at `address`.
    pub(crate) fn translate(&self, device: &Device, address: u64) -> Option<Arc<Mapping>> {
        device.page_table.find(address).or_else(|| self.host.translate(&device.node, address))
    }

    /// The GPUs' constant-rate clock. It is never 0, which clients take for "not yet written".
    pub(crate) fn clock(&self) -> u64 {
        1 + (self.booted.elapsed().as_nanos() * u128::from(CLOCK_KHZ) / 1_000_000) as u64
    }

    /// Logs a report and does to `device` what it entails. Returns whether the GPU goes on.
    pub(crate) fn raise(&self, device: &Device, mut report: Box<Report>) -> bool {
        let is_hazard = report.class() == Class::Hazard;
        if is_hazard && self.options().allowed.contains(&report.cause) {
            return true;
        }
        report.gpu = Some(device.node.index);
        self.reports.record(&report);
        if is_hazard && !self.options().strict {
            return true;
        }
        device.stopped_by.get_or_init(|| report.cause);
        let mut failure = kfd_memory_exception_failure::default();
        match report.cause {
            Cause::PageFault | Cause::UseAfterUnmap => failure.NotPresent = 1,
            Cause::ReadOnly => failure.ReadOnly = 1,
            // From GFX9 on, the driver never sets `NoExecute`.
            Cause::NotExecutable => {}
            _ => {
                self.hang(device);
                return false;
            }
        }
        if !device.evicted.swap(true, SeqCst) {
            let page = report.address.unwrap_or(0) / PAGE * PAGE;
            self.host.fault(&device.node, page, failure);
        }
        false
    }

    /// Stops the process's queues on `device` for good, and announces a reset.
    fn hang(&self, device: &Device) {
        device.evicted.store(true, SeqCst);
        self.host.reset(&device.node);
    }
}
