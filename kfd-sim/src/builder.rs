//! Describing a machine.

use std::num::NonZeroUsize;
use std::sync::Arc;

use kfd_abi::Target;

use crate::config::{Config, Options};
use crate::error::{Error, MAX_GPUS};
use crate::memory::PAGE;
use crate::node::Node;
use crate::options::{Check, Driver, GpuOptions};
use crate::{Cause, Report, Sim};

/// The most threads that run workgroups.
const MAX_THREADS: usize = 256;

/// Describes a machine. It starts with no GPU, the latest driver, and hazards merely reported.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    gpus: Vec<GpuOptions>,
    pub(crate) options: Options,
}

impl Sim {
    /// A machine with one typical GPU of `target`, in strict mode.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`].
    pub fn new(target: Target) -> Result<Arc<Self>, Error> {
        Self::builder().gpu(target).strict(true).build()
    }

    /// Starts to describe any other machine.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Adds a GPU, given as a [`GpuOptions`] or a [`Target`]. GPUs are numbered from 0 in this order.
    pub fn gpu(mut self, gpu: impl Into<GpuOptions>) -> Self {
        self.gpus.push(gpu.into());
        self
    }

    /// Chooses the driver.
    pub fn driver(mut self, driver: Driver) -> Self {
        self.options.driver = driver;
        self
    }

    /// Models a kernel built without `CONFIG_HSA_AMD_SVM`: no GPU has shared virtual memory, and
    /// the SVM and XNACK ioctls give `EPERM`.
    pub fn without_svm(mut self) -> Self {
        self.options.lacks_svm = true;
        self
    }

    /// Lowers the last GPU address, `gpuvm_limit`, from 2^47 - 1. It is rounded down to a page's end.
    ///
    /// The host's mappings then lie above it, as on AArch64 with 48-bit addresses. The driver maps
    /// them all the same, and a GPU faults at its first access.
    pub fn address_limit(mut self, last: u64) -> Self {
        self.options.address_limit = Some(last);
        self
    }

    /// In strict mode, a hazard stops its GPU, and [`Check::Memory`] is on. The client sees a GPU reset.
    pub fn strict(mut self, strict: bool) -> Self {
        self.options.strict = strict;
        self
    }

    /// Looks for a kind of bug in kernels. What it finds is a hazard.
    ///
    /// With [`Check::Races`], one thread runs all workgroups.
    pub fn check(mut self, check: Check) -> Self {
        self.options.checked |= check.bits();
        self.options.unchecked &= !check.bits();
        self
    }

    /// Turns a check off, even in strict mode. With none left, the runtime lays memory out and
    /// reuses it exactly as on a real GPU.
    pub fn without_check(mut self, check: Check) -> Self {
        self.options.unchecked |= check.bits();
        self
    }

    /// Counts what each kernel and source line does, for [`Sim::profile`].
    pub fn stats(mut self, stats: bool) -> Self {
        self.options.profiles = stats;
        self
    }

    /// Ignores one kind of hazard. A cause that is not a hazard cannot be ignored.
    pub fn allow(mut self, hazard: Cause) -> Self {
        self.options.allowed.push(hazard);
        self
    }

    /// Sets how many threads may run workgroups, at most 256. The default, 0, is one for each core.
    ///
    /// With one thread, the waves of a submission interleave in the same way on every run.
    pub fn threads(mut self, threads: usize) -> Self {
        self.options.threads = threads;
        self
    }

    /// Hands `sink` a line of text for each ioctl, packet and interrupt.
    ///
    /// It is called on any thread, with locks held, so it must not call the [`Sim`].
    pub fn trace(mut self, sink: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.options.trace = Some(Arc::new(sink));
        self
    }

    /// Hands `sink` each new report, before the client sees its effect.
    ///
    /// It is called on any thread, with locks held, so it must not call the [`Sim`].
    pub fn on_report(mut self, sink: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.options.on_report = Some(Arc::new(sink));
        self
    }

    /// Builds the machine. Its first thread starts with its first queue.
    ///
    /// # Errors
    ///
    /// If a GPU is not modelled, or the host has no descriptor or address space left.
    pub fn build(mut self) -> Result<Arc<Sim>, Error> {
        let page_size = rustix::param::page_size();
        if page_size as u64 != PAGE {
            return Err(Error::PageSize(page_size));
        }
        if self.gpus.len() > MAX_GPUS {
            return Err(Error::TooManyGpus(self.gpus.len()));
        }
        if self.options.threads == 0 {
            self.options.threads =
                std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        }
        self.options.threads = self.options.threads.min(if self.options.checks(Check::Races) {
            1
        } else {
            MAX_THREADS
        });
        self.gpus.iter_mut().for_each(|gpu| gpu.svm &= !self.options.lacks_svm);
        let nodes = self.gpus.iter().enumerate().map(|(index, gpu)| Node::new(index, gpu));
        let nodes = nodes.map(|node| node.map(Arc::new)).collect::<Result<_, _>>()?;
        Sim::start(Config { nodes, options: self.options })
    }
}
