//! What an engine can be told to do, other than a launch.

use kfd_abi::GpuAddr;
use kfd_abi::packet::Compare;
use kfd_hal::EventId;

use crate::driver::event::Event;
use crate::error::{Result, error};

/// The longest that a command's packets can be.
pub(crate) const MAX_COMMAND_DWORDS: usize = 320;
/// The most dwords that one [`Command::Write`] may carry.
pub(crate) const MAX_WRITE_DWORDS: usize = 256;
/// The most that one copy or fill may move.
pub(crate) const MAX_TRANSFER_BYTES: usize = 64 << 20;
/// The longest that a [`Command::Flush`] can be.
pub(crate) const MAX_FLUSH_DWORDS: usize = 9;

/// The longest that a [`Command::Timestamp`] can be, with a copy engine's barrier.
pub(crate) const MAX_STAMP_DWORDS: usize = kfd_pm4::sequence::Timestamp::DWORDS;
/// The length of a [`HandOver`].
pub(crate) const HAND_OVER_DWORDS: usize = 64;

/// Waits for earlier kernels. Then, unless `flag` is zero, sets `request`, raises `event`, and
/// stalls until the host has cleared `request`. All are dwords of uncached host memory.
pub(crate) struct HandOver {
    pub(crate) flag: GpuAddr,
    pub(crate) request: GpuAddr,
    /// For its own use.
    pub(crate) barrier: GpuAddr,
    /// Its word in the event page, and its id.
    pub(crate) event: (GpuAddr, EventId),
}

/// A command whose operands have been checked.
#[derive(Clone, Copy)]
pub(crate) enum Command<'a> {
    Copy {
        to: GpuAddr,
        from: GpuAddr,
        bytes: u64,
    },
    /// Each byte gets the byte of `pattern` that its address has in a dword.
    Fill {
        to: GpuAddr,
        pattern: u32,
        bytes: u64,
    },
    /// A copy, a fill or the set-up of a grid barrier, by a kernel.
    Blit {
        arguments: GpuAddr,
        groups: u32,
    },
    Write(GpuAddr, &'a [u32]),
    Atomic(GpuAddr, Atomic),
    Timestamp(GpuAddr),
    /// Stalls until a dword meets the condition.
    Poll(GpuAddr, Condition),
    /// The same, on a signal.
    Await(GpuAddr, Condition),
    Signal(GpuAddr, SignalUpdate, &'a Event),
    /// Writes a peer's HDP flush register, once all earlier writes have left this GPU.
    Flush(GpuAddr),
    /// Raises the event once all earlier work has finished.
    Wake(&'a Event),
    /// Invalidates the instruction caches.
    ForgetCode,
}

impl Command<'_> {
    /// The others stand for all work before them.
    pub(crate) fn may_overlap(&self) -> bool {
        !matches!(self, Self::Signal(..) | Self::Timestamp(_) | Self::Flush(_))
    }
}

/// A test on a value. All comparisons are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// It is less than this.
    Less(u64),
    /// It is at most this.
    AtMost(u64),
    /// It is this.
    Equal(u64),
    /// It is anything else.
    NotEqual(u64),
    /// It is at least this.
    AtLeast(u64),
    /// It is greater than this.
    Greater(u64),
}

impl Condition {
    /// Whether `value` passes.
    pub const fn holds(self, value: u64) -> bool {
        match self {
            Self::Less(bound) => value < bound,
            Self::AtMost(bound) => value <= bound,
            Self::Equal(other) => value == other,
            Self::NotEqual(other) => value != other,
            Self::AtLeast(bound) => value >= bound,
            Self::Greater(bound) => value > bound,
        }
    }

    pub(super) fn comparison(self) -> (Compare, u64) {
        match self {
            Self::Less(value) => (Compare::LESS, value),
            Self::AtMost(value) => (Compare::LESS_OR_EQUAL, value),
            Self::Equal(value) => (Compare::EQUAL, value),
            Self::NotEqual(value) => (Compare::NOT_EQUAL, value),
            Self::AtLeast(value) => (Compare::GREATER_OR_EQUAL, value),
            Self::Greater(value) => (Compare::GREATER, value),
        }
    }

    pub(super) fn narrow_comparison(self) -> Result<(Compare, u32)> {
        let (compare, value) = self.comparison();
        let too_wide =
            |_| error!(Invalid, "this wait compares only 32 bits, so it cannot be for {value:#x}");
        Ok((compare, value.try_into().map_err(too_wide)?))
    }
}

/// What a queue does to a [`Signal`](crate::Signal).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SignalUpdate {
    /// Stores a value.
    Set(u64),
    /// Adds, wrapping round. It needs [`Device::has_host_atomics`](crate::Device::has_host_atomics).
    Add(i64),
}

/// What [`Queue::atomic`](crate::Queue::atomic) does to a 64-bit word. Comparisons are unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Atomic {
    /// Adds, wrapping round. It is the only one that a copy engine has.
    Add(u64),
    /// Stores.
    Swap(u64),
    /// Stores `new` if the word is `expected`.
    CompareSwap {
        /// The value that the word must have.
        expected: u64,
        /// What it then becomes.
        new: u64,
    },
    /// Keeps the smaller.
    Min(u64),
    /// Keeps the larger.
    Max(u64),
    /// Keeps the bits that both have.
    And(u64),
    /// Sets bits.
    Or(u64),
    /// Flips bits.
    Xor(u64),
}
