//! All that one process's driver and GPUs share, and the routes by which a GPU reaches the host.

use std::fmt;
use std::mem::offset_of;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use kfd_abi::ioctl::{kfd_context_save_area_header, kfd_memory_exception_failure};
use kfd_hal::Errno;

use crate::builder::{Config, Options};
use crate::driver::{CpuMappings, Events, Files, Process, Svm};
use crate::gpu::{Device, Queue, Scheduler};
use crate::inject::Injector;
use crate::journal::Journal;
use crate::memory::{Mapping, PAGE, Quota, Store, user};
use crate::node::{CLOCK_KHZ, GTT_LIMIT};
use crate::sync::lock;
use crate::sysfs::Tree;
use crate::{Cause, Census, Class, Report, Statistics};

pub(crate) struct Machine {
    pub(crate) config: Arc<Config>,
    pub(crate) devices: Vec<Device>,
    pub(crate) store: Arc<Store>,
    pub(crate) gtt: Arc<Quota>,
    /// The driver's big lock. No GPU thread takes it, and no ioctl sleeps with it.
    pub(crate) process: Mutex<Process>,
    pub(crate) files: Files,
    pub(crate) cpu_mappings: CpuMappings,
    pub(crate) events: Events,
    pub(crate) svm: Svm,
    pub(crate) scheduler: Scheduler,
    pub(crate) journal: Journal,
    pub(crate) injector: Injector,
    pub(crate) statistics: Mutex<Statistics>,
    /// Counts the times that a GPU lost access to memory, so that engines drop what they cached.
    pub(crate) unmappings: AtomicU64,
    pub(crate) runtime_enabled: AtomicBool,
    pub(crate) xnack: AtomicBool,
    pub(crate) drops_interrupts: AtomicBool,
    pub(crate) refuses_cp_dma: AtomicBool,
    pub(crate) first_ring_byte: AtomicU64,
    tree: OnceLock<Tree>,
    booted: Instant,
}

impl Machine {
    pub(crate) fn new(config: Arc<Config>) -> Result<Arc<Self>, Errno> {
        let store = Store::new()?;
        let devices = config.nodes.iter().map(|node| Device::new(node.clone(), &store));
        let mut visible = config.nodes.iter().filter(|node| !node.hidden);
        Ok(Arc::new(Self {
            devices: devices.collect::<Result<_, _>>()?,
            store,
            gtt: Quota::new(GTT_LIMIT),
            process: Mutex::new(Process::new(config.nodes.len())),
            files: Files::default(),
            cpu_mappings: CpuMappings::default(),
            events: Events::default(),
            svm: Svm::default(),
            scheduler: Scheduler::default(),
            journal: Journal::default(),
            injector: Injector::default(),
            statistics: Mutex::default(),
            unmappings: AtomicU64::new(0),
            runtime_enabled: AtomicBool::new(false),
            xnack: AtomicBool::new(visible.all(|node| node.chip.retries_faults())),
            drops_interrupts: AtomicBool::new(false),
            refuses_cp_dma: AtomicBool::new(false),
            first_ring_byte: AtomicU64::new(0),
            tree: OnceLock::new(),
            booted: Instant::now(),
            config,
        }))
    }

    pub(crate) fn options(&self) -> &Options {
        &self.config.options
    }

    pub(crate) fn tree(&self) -> &Tree {
        self.tree.get_or_init(|| Tree::new(&self.config))
    }

    /// The GPUs that the process may use.
    pub(crate) fn visible_devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter().filter(|device| !device.node.hidden)
    }

    /// The buffer or the shared virtual memory that `device` has at `address`.
    pub(crate) fn translate(&self, device: &Device, address: u64) -> Option<Arc<Mapping>> {
        device.page_table.find(address).or_else(|| self.svm.translate(self, &device.node, address))
    }

    /// The GPUs' constant-rate clock. It is never 0, which clients take for "not yet written".
    pub(crate) fn gpu_clock(&self) -> u64 {
        1 + (self.booted.elapsed().as_nanos() * u128::from(CLOCK_KHZ) / 1_000_000) as u64
    }

    /// Does what the kernel does when the process exits.
    pub(crate) fn exit(&self) {
        self.scheduler.shut_down();
        self.cpu_mappings.unmap_all();
        self.files.close_all();
    }

    pub(crate) fn census(&self) -> Census {
        let descriptors = self.files.sweep();
        let process = lock(&self.process);
        Census {
            buffers: process.buffer_count(),
            gpu_mappings: self.devices.iter().map(|device| device.page_table.len()).sum(),
            queues: process.queue_count(),
            gws_queues: process.gws_queue_count(),
            events: self.events.count(),
            cpu_mappings: self.cpu_mappings.count(),
            descriptors,
            vram_bytes: self.devices.iter().map(|device| device.vram.used()).sum(),
            gtt_bytes: self.gtt.used(),
        }
    }

    pub(crate) fn is_tracing(&self) -> bool {
        self.options().trace.is_some()
    }

    pub(crate) fn trace(&self, line: fmt::Arguments<'_>) {
        if let Some(sink) = &self.options().trace {
            sink(&line.to_string());
        }
    }

    /// Logs a report, with no effect on the client.
    pub(crate) fn record(&self, report: &Report) {
        if self.journal.record(report)
            && let Some(sink) = &self.options().on_report
        {
            sink(report);
        }
    }

    /// Logs a report and does to `device` what it entails. Returns whether the GPU goes on.
    pub(crate) fn raise(&self, device: &Device, mut report: Box<Report>) -> bool {
        let is_hazard = report.class() == Class::Hazard;
        if is_hazard && self.options().allowed.contains(&report.cause) {
            return true;
        }
        report.gpu = Some(device.node.index);
        self.record(&report);
        let mut failure = kfd_memory_exception_failure::default();
        match report.cause {
            _ if is_hazard && !self.options().strict => return true,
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
            self.events.memory_fault(device.node.gpu_id, page, failure);
        }
        false
    }

    /// Stops the process's queues on `device` for good, and announces a reset.
    pub(crate) fn hang(&self, device: &Device) {
        device.evicted.store(true, SeqCst);
        self.events.reset(device.node.gpu_id);
    }

    /// An interrupt that names a signal event.
    pub(crate) fn interrupt(&self, event_id: u32) {
        lock(&self.statistics).interrupts += 1;
        let dropped = self.drops_interrupts.load(SeqCst);
        let fate = if dropped { ", dropped" } else { "" };
        self.trace(format_args!("interrupt for event {event_id}{fate}"));
        if !dropped {
            self.events.interrupt(event_id);
        }
    }

    /// Tells the runtime of a queue's exception, through the header of its save area.
    ///
    /// Returns whether anyone could have heard (`send_exception_work_handler`).
    pub(crate) fn send_exception(&self, queue: &Queue, causes: u64) -> bool {
        type Header = kfd_context_save_area_header;
        self.trace(format_args!("queue {}: exception {causes:#x}", queue.id));
        let deliver = || {
            let field = |offset: usize| queue.save_area.wrapping_add(offset as u64);
            let word: u64 = user::get(field(offset_of!(Header, err_payload_addr))).ok()?;
            let event: u32 = user::get(field(offset_of!(Header, err_event_id))).ok()?;
            user::put(word, &(user::get::<u64>(word).ok()? | causes)).ok()?;
            self.events.set(event).ok()
        };
        self.runtime_enabled.load(SeqCst) && deliver().is_some()
    }
}
