//! Describing a machine.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use kfd_abi::Target;
use kfd_hal::Errno;

use crate::driver::LAST_ADDRESS;
use crate::memory::PAGE;
use crate::node::Node;
use crate::options::{Driver, GpuOptions};
use crate::session::Host;
use crate::{Cause, Check, Report, Sim};

/// The most GPUs in a machine, as in the driver.
const MAX_GPUS: usize = 64;

/// The most threads that run workgroups.
const MAX_THREADS: usize = 256;

/// Why a machine cannot be built or changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The target is outside GFX9 to GFX12.0.
    #[error("the software GPU does not model {0}; choose a target from gfx900 to gfx1201")]
    UnsupportedTarget(Target),
    /// The chip cannot have that many XCCs.
    #[error("{target} cannot have {xccs} XCCs; gfx942 and gfx950 have 1 to 8, and the others 1")]
    #[non_exhaustive]
    XccCount {
        /// The chip.
        target: Target,
        /// The count asked for.
        xccs: u32,
    },
    /// More GPUs than the driver supports.
    #[error("a machine has at most {MAX_GPUS} GPUs, not {0}")]
    TooManyGpus(usize),
    /// A GPU's index is out of range.
    #[error("there is no GPU {index}; the machine has {count}")]
    #[non_exhaustive]
    NoSuchGpu {
        /// The index given.
        index: usize,
        /// How many there are.
        count: usize,
    },
    /// The host's pages are not of 4 KiB.
    #[error("the software GPU needs a host with 4 KiB pages, not {0} bytes")]
    PageSize(usize),
    /// The host refused the memory file or a mapping of it.
    #[error("the software GPU cannot set up its memory: {0}; check the limits that ulimit shows")]
    Host(Errno),
}

type Sink<T> = Option<Arc<dyn Fn(&T) + Send + Sync>>;

/// What is set for the machine as a whole.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) driver: Driver,
    pub(crate) lacks_svm: bool,
    address_limit: Option<u64>,
    pub(crate) strict: bool,
    pub(crate) allowed: Vec<Cause>,
    /// The bits of the checks that were turned on, and of those turned off.
    checked: u8,
    unchecked: u8,
    pub(crate) profiles: bool,
    pub(crate) threads: usize,
    pub(crate) trace: Sink<str>,
    pub(crate) timeline: Sink<str>,
    pub(crate) on_report: Sink<Report>,
    pub(crate) host: Option<Host>,
}

impl Options {
    /// Whether `check` is on. For [`Check::All`], whether any is.
    #[inline]
    pub(crate) fn checks(&self, check: Check) -> bool {
        let by_default = if self.strict { Check::Memory.bits() } else { 0 };
        (self.checked | by_default) & !self.unchecked & check.bits() != 0
    }

    /// The first address that a GPU cannot use.
    pub(crate) fn address_end(&self) -> u64 {
        let last = self.address_limit.unwrap_or(LAST_ADDRESS).min(LAST_ADDRESS);
        ((last + 1) / PAGE).max(1) * PAGE
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("driver", &self.driver)
            .field("strict", &self.strict)
            .field("allowed", &self.allowed)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}

/// The checked description of a machine, which a forked child shares.
#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) options: Options,
}

/// Describes a machine. It starts with no GPU, the latest driver, and hazards merely reported.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    gpus: Vec<GpuOptions>,
    pub(crate) options: Options,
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
