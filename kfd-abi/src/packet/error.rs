//! Why a packet cannot be written or read.

use crate::{GpuAddr, Target, UnsupportedTarget};

/// The output buffer is too short. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{needed} dwords do not fit in the {free} left in the buffer; give a larger one")]
pub struct Full {
    needed: usize,
    free: usize,
}

impl Full {
    #[inline]
    pub(super) const fn new(needed: usize, free: usize) -> Self {
        Self { needed, free }
    }

    /// Dwords that the write needed.
    pub const fn needed(&self) -> usize {
        self.needed
    }

    /// Dwords that were left.
    pub const fn free(&self) -> usize {
        self.free
    }
}

/// A packet cannot be encoded. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// The output buffer is too short.
    #[error(transparent)]
    Full(Full),
    /// Nothing can be encoded for the target.
    #[error(transparent)]
    Target(#[from] UnsupportedTarget),
    /// A value has more bits than its field.
    #[error("{field} is {value:#x}, too wide for its {bits} bits")]
    #[non_exhaustive]
    TooWide {
        /// The field's name.
        field: &'static str,
        /// What it was to hold.
        value: u64,
        /// Its width.
        bits: u8,
    },
    /// A length or a register is outside what the packet can express.
    #[error("{what} is {value}, but must be from {min} to {max}")]
    #[non_exhaustive]
    OutOfRange {
        /// What the value means.
        what: &'static str,
        /// The value.
        value: u64,
        /// The least that is allowed.
        min: u16,
        /// The most that is allowed.
        max: u32,
    },
    /// An address or a size is not a multiple of the packet's unit.
    #[error("{what} is {value:#x}, but must be a multiple of {alignment}")]
    #[non_exhaustive]
    Misaligned {
        /// What the value means.
        what: &'static str,
        /// The value.
        value: u64,
        /// The unit.
        alignment: u32,
    },
    /// The target has no such packet, or no such form of it.
    #[error("{target} has no {what}")]
    #[non_exhaustive]
    Unsupported {
        /// The packet or form.
        what: &'static str,
        /// The GPU.
        target: Target,
    },
    /// A range runs past the last address.
    #[error("{bytes} bytes at {start} run past the end of the address space")]
    #[non_exhaustive]
    Wraps {
        /// The range's first address.
        start: GpuAddr,
        /// Its length.
        bytes: u64,
    },
    /// The two sides of a copy share bytes.
    #[error("a copy of {bytes} bytes from {src} to {dst} overlaps; go through another buffer")]
    #[non_exhaustive]
    Overlap {
        /// The destination.
        dst: GpuAddr,
        /// The source.
        src: GpuAddr,
        /// The length.
        bytes: u64,
    },
}

// By hand, as the derived one is not inlined, and so hides from a launch that it has failed.
impl From<Full> for EncodeError {
    #[inline]
    fn from(full: Full) -> Self {
        Self::Full(full)
    }
}

#[doc(hidden)] // The checks of `kfd-pm4` and `kfd-sdma`.
impl EncodeError {
    /// Passes `value` on if it is a multiple of `alignment`.
    #[inline]
    pub const fn aligned(what: &'static str, value: u64, alignment: u32) -> Result<u64, Self> {
        if value.is_multiple_of(alignment as u64) {
            Ok(value)
        } else {
            Err(Self::Misaligned { what, value, alignment })
        }
    }

    /// Passes `value` on if it is from `min` to `max`.
    #[inline]
    pub const fn within(what: &'static str, value: u64, min: u16, max: u32) -> Result<u32, Self> {
        if value >= min as u64 && value <= max as u64 {
            Ok(value as u32)
        } else {
            Err(Self::OutOfRange { what, value, min, max })
        }
    }

    /// Passes `value` on if it fits in a dword.
    #[inline]
    pub const fn dword(field: &'static str, value: u64) -> Result<u32, Self> {
        if value >> 32 == 0 {
            Ok(value as u32)
        } else {
            Err(Self::TooWide { field, value, bits: 32 })
        }
    }

    /// Fails, naming `what`, unless the target has it.
    #[inline]
    pub const fn supported(has: bool, target: Target, what: &'static str) -> Result<(), Self> {
        if has { Ok(()) } else { Err(Self::Unsupported { what, target }) }
    }
}

/// Dwords are not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// Nothing can be decoded for the target.
    #[error(transparent)]
    Target(#[from] UnsupportedTarget),
    /// The stream ends inside the packet.
    #[error("the packet needs at least {needed} dwords, but the stream has {available} left")]
    Truncated {
        /// Dwords with which decoding would get further.
        needed: usize,
        /// Dwords that were given.
        available: usize,
    },
    /// A PM4 header is of a type that compute queues do not take.
    #[error("{header:#010x} is a type-{kind} header, but compute queues take only type 3")]
    HeaderType {
        /// The dword.
        header: u32,
        /// Its type.
        kind: u32,
    },
    /// A PM4 header gives a length that its packet never has.
    #[error("{packet} is {dwords} dwords long, but on {target} it has {expected}")]
    Length {
        /// The packet's name.
        packet: &'static str,
        /// What the header says.
        dwords: u16,
        /// The nearest length that is right.
        expected: u16,
        /// The GPU.
        target: Target,
    },
    /// An SDMA packet is not known, and so neither is its length.
    #[error("SDMA op {op} ({}) with sub-op {sub_op} is not decoded, so its length is unknown", name.unwrap_or("unnamed"))]
    UnknownOp {
        /// AMD's name for the op.
        name: Option<&'static str>,
        /// The header's op.
        op: u8,
        /// The header's sub-op.
        sub_op: u8,
    },
}

/// A [`DecodeError`], and where in the stream it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("bad packet at dword {offset} (byte {:#x}): {cause}", offset * 4)]
#[non_exhaustive]
pub struct StreamError {
    /// Dwords before the bad packet.
    pub offset: usize,
    /// What is wrong with it.
    pub cause: DecodeError,
}

/// Passes `id` on if a GPU can signal that event: it has a slot in the event page, and is not 0,
/// which the driver keeps for itself and drops interrupts for.
pub const fn check_event_id(id: u32) -> Result<u32, EncodeError> {
    EncodeError::within(
        "a signal event's id",
        id as u64,
        1,
        crate::ioctl::KFD_SIGNAL_EVENT_LIMIT - 1,
    )
}
