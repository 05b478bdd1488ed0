//! The settings with which a queue is made.

use core::time::Duration;

use crate::error::{Result, error};

pub(crate) const MAX_PRIORITY: u8 = 15;
const RING_BYTES: core::ops::RangeInclusive<usize> = 4 << 10..=1 << 30;

/// Settings for [`Device::compute_queue_with`](crate::Device::compute_queue_with) and
/// [`Device::sdma_queue_with`](crate::Device::sdma_queue_with).
///
/// ```
/// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
/// let queue = gpu.compute_queue_with(kfd::QueueOptions::new().ring_bytes(1 << 20).priority(12))?;
/// assert_eq!(queue.ring_bytes(), 1 << 20);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct QueueOptions {
    pub(crate) ring_bytes: usize,
    pub(crate) argument_bytes: usize,
    pub(crate) priority: u8,
    pub(crate) xcc: Option<u32>,
    pub(crate) aql: bool,
    pub(crate) cooperative: bool,
    pub(crate) xgmi: bool,
    pub(crate) timeout: Option<Duration>,
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl QueueOptions {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            ring_bytes: 256 << 10,
            argument_bytes: 512 << 10,
            priority: 7,
            xcc: None,
            aql: false,
            cooperative: false,
            xgmi: false,
            timeout: None,
        }
    }

    /// The size of the ring: a power of two from 4 KiB to 1 GiB, by default 256 KiB. A launch
    /// takes about 300 bytes, and submitting blocks while the ring is full.
    pub const fn ring_bytes(self, ring_bytes: usize) -> Self {
        Self { ring_bytes, ..self }
    }

    /// Memory for the arguments of unfinished launches: a power of two from 4 KiB to 1 GiB, by
    /// default 512 KiB. One launch may use an eighth of it, and launching blocks while it is full.
    pub const fn argument_bytes(self, argument_bytes: usize) -> Self {
        Self { argument_bytes, ..self }
    }

    /// From 0, the lowest, to 15; by default 7.
    pub const fn priority(self, priority: u8) -> Self {
        Self { priority, ..self }
    }

    /// Makes a compute queue that drives just this chiplet of a gfx942 or gfx950, through PM4. By
    /// default a queue drives them all, through AQL.
    pub const fn xcc(self, xcc: u32) -> Self {
        Self { xcc: Some(xcc), ..self }
    }

    /// Makes a compute queue that takes AQL packets, as AMD's own runtime does. That is the default
    /// only on a GPU with several XCCs, since PM4 replays a batch at a constant cost.
    ///
    /// A [part](crate::Grid::with_part) of a grid, and a batch with one or with a
    /// [condition](crate::Batch::when) or [raw packets](crate::Batch::raw), still run through PM4,
    /// in order, and on the first XCC alone.
    pub const fn aql(self) -> Self {
        Self { aql: true, ..self }
    }

    /// Makes a compute queue whose workgroups may wait for each other: it refuses a grid that
    /// would not be resident all at once. The driver allows a process one on each GPU.
    pub const fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }

    /// Makes an SDMA queue on an engine meant for copies between GPUs over XGMI.
    pub const fn xgmi(self) -> Self {
        Self { xgmi: true, ..self }
    }

    /// See [`Queue::set_timeout`](crate::Queue::set_timeout). By default, the device's.
    pub const fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    pub(crate) fn check(&self, compute: bool, xccs: u32) -> Result<()> {
        for (what, bytes) in [("ring", self.ring_bytes), ("argument memory", self.argument_bytes)] {
            if !bytes.is_power_of_two() || !RING_BYTES.contains(&bytes) {
                return Err(error!(
                    Invalid,
                    "a {what} of {bytes} bytes is not a power of two from 4 KiB to 1 GiB"
                ));
            }
        }
        check_priority(self.priority)?;
        if let Some(xcc) = self.xcc.filter(|&xcc| xcc >= xccs) {
            return Err(error!(Invalid, "there is no XCC {xcc}: the GPU has {xccs}"));
        }
        if self.aql && self.xcc.is_some() {
            return Err(error!(Invalid, "an AQL queue drives every XCC, so it cannot choose one"));
        }
        if compute && self.xgmi {
            return Err(error!(Invalid, "only an SDMA queue can use an XGMI engine"));
        }
        if !compute && (self.cooperative || self.aql || self.xcc.unwrap_or(0) != 0) {
            return Err(error!(
                Invalid,
                "only a compute queue can be cooperative, take AQL or choose an XCC"
            ));
        }
        Ok(())
    }
}

pub(crate) fn check_priority(priority: u8) -> Result<()> {
    match priority {
        ..=MAX_PRIORITY => Ok(()),
        _ => Err(error!(Invalid, "priority {priority} is above the highest, {MAX_PRIORITY}")),
    }
}
