//! A machine's description, as its driver and GPUs read it.

use std::fmt;
use std::sync::Arc;

use crate::memory::PAGE;
use crate::node::Node;
use crate::reports::Sink;
use crate::{Cause, Check, Driver, Report};

/// The highest address of the lower half, on the host and on a GPU.
pub(crate) const LAST_ADDRESS: u64 = (1 << 47) - 1;

/// What is set for the machine as a whole.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub(crate) driver: Driver,
    pub(crate) lacks_svm: bool,
    pub(crate) address_limit: Option<u64>,
    pub(crate) strict: bool,
    pub(crate) allowed: Vec<Cause>,
    /// The bits of the checks that were turned on, and of those turned off.
    pub(crate) checked: u8,
    pub(crate) unchecked: u8,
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

/// What the preloaded library does for the machine.
#[derive(Clone, Copy, Debug)]
pub struct Host {
    /// Each of the machine's threads calls this first.
    pub on_thread_start: fn(),
    /// Whether a POSIX signal awaits the calling thread, which then ends a wait with `EINTR`.
    pub is_signal_pending: fn() -> bool,
}
