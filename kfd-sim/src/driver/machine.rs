//! One process's driver and GPUs.

use std::sync::{Arc, Mutex, OnceLock};

use kfd_hal::Errno;

use super::inject::Injector;
use super::{Files, Handlers, Process};
use crate::config::{Config, Options};
use crate::gpu::{Device, Gpus};
use crate::memory::{Quota, Store};
use crate::node::GTT_LIMIT;
use crate::reports::Reports;
use crate::sync::lock;
use crate::sysfs::Tree;

/// The driver objects that are alive. Compare two to find a leak.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Census {
    /// Buffer objects, allocated or imported.
    pub buffers: usize,
    /// Mappings of buffer objects on GPUs.
    pub gpu_mappings: usize,
    /// Queues.
    pub queues: usize,
    /// The queues among them that have global wave sync (`ALLOC_QUEUE_GWS`).
    pub gws_queues: usize,
    /// Events.
    pub events: usize,
    /// Ranges mapped through `Os::mmap`, anonymous ones included.
    pub cpu_mappings: usize,
    /// Open descriptors of the machine's devices, files and dma-bufs.
    pub descriptors: usize,
    /// Bytes of VRAM allocated, on all GPUs.
    pub vram_bytes: u64,
    /// Bytes of GTT allocated.
    pub gtt_bytes: u64,
}

/// The driver works on all of it. The GPUs' threads have only `gpus`, and through it `host` and
/// `reports`.
pub(crate) struct Machine {
    pub(crate) config: Arc<Config>,
    pub(crate) gpus: Arc<Gpus>,
    pub(crate) host: Arc<Handlers>,
    pub(crate) reports: Arc<Reports>,
    pub(crate) store: Arc<Store>,
    pub(crate) gtt: Arc<Quota>,
    /// The driver's big lock. No ioctl sleeps with it.
    pub(crate) process: Mutex<Process>,
    pub(crate) files: Files,
    pub(crate) injector: Injector,
    tree: OnceLock<Tree>,
}

impl Machine {
    pub(crate) fn new(config: Arc<Config>) -> Result<Arc<Self>, Errno> {
        let store = Store::new()?;
        let reports = Reports::new(config.options.trace.clone(), config.options.on_report.clone());
        let host = Handlers::new(config.clone(), reports.clone());
        Ok(Arc::new(Self {
            gpus: Gpus::new(config.clone(), &store, host.clone(), reports.clone())?,
            host,
            reports,
            store,
            gtt: Quota::new(GTT_LIMIT),
            process: Mutex::new(Process::new(config.nodes.len())),
            files: Files::default(),
            injector: Injector::default(),
            tree: OnceLock::new(),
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
        self.gpus.devices.iter().filter(|device| !device.node.hidden)
    }

    /// Does what the kernel does when the process exits.
    pub(crate) fn exit(&self) {
        self.gpus.scheduler.shut_down();
        self.host.cpu_mappings.unmap_all();
        self.files.close_all();
    }

    pub(crate) fn census(&self) -> Census {
        let descriptors = self.files.sweep();
        let process = lock(&self.process);
        Census {
            buffers: process.buffer_count(),
            gpu_mappings: self.gpus.devices.iter().map(|device| device.page_table.len()).sum(),
            queues: process.queue_count(),
            gws_queues: process.gws_queue_count(),
            events: self.host.events.count(),
            cpu_mappings: self.host.cpu_mappings.count(),
            descriptors,
            vram_bytes: self.gpus.devices.iter().map(|device| device.vram.used()).sum(),
            gtt_bytes: self.gtt.used(),
        }
    }
}
