//! What the PM4, SDMA and AQL crates share: the output cursor, errors, fields and stream decoding.

mod any;
mod cursor;
mod describe;
mod encode;
mod error;
mod field;
#[cfg(feature = "arbitrary")]
#[doc(hidden)] // For `kfd-pm4` and `kfd-sdma`.
pub mod fuzzing;
#[path = "generated/packet.rs"]
mod generated;
mod span;
mod stream;

pub use cursor::Cursor;
pub use describe::{Describe, Fields, Value};
pub use encode::Encode;
pub use error::{DecodeError, EncodeError, Full, StreamError};
pub use field::{Dword, Field};
pub use generated::{AtomicOp, Compare, GcrControl};
pub use stream::{Decode, Decoded, Decoder};

#[doc(hidden)] // For the packets of `kfd-pm4` and `kfd-sdma`.
pub use {
    encode::ToLayout,
    field::Names,
    span::{Source, Span},
    stream::read_layout,
};

impl Compare {
    /// Whether `value`, already masked, satisfies this comparison with `reference`; `None` for the
    /// reserved encoding.
    pub const fn holds(self, value: u64, reference: u64) -> Option<bool> {
        Some(match self {
            Self::ALWAYS => true,
            Self::LESS => value < reference,
            Self::LESS_OR_EQUAL => value <= reference,
            Self::EQUAL => value == reference,
            Self::NOT_EQUAL => value != reference,
            Self::GREATER_OR_EQUAL => value >= reference,
            Self::GREATER => value > reference,
            _ => return None,
        })
    }
}

impl AtomicOp {
    /// The size of the operand and of the memory it changes: 4 or 8 bytes.
    pub const fn bytes(self) -> u32 {
        let wide = Self::ADD_64.get() ^ Self::ADD_32.get();
        if self.get() & wide == 0 { 4 } else { 8 }
    }

    /// Whether `address` is aligned to the operation's size, and both operands fit it.
    #[doc(hidden)] // For `kfd-pm4` and `kfd-sdma`.
    pub fn check_operands(
        self,
        address: crate::GpuAddr,
        src: u64,
        compare: u64,
    ) -> Result<(), EncodeError> {
        EncodeError::aligned("an atomic's address", address.get(), self.bytes())?;
        if self.bytes() == 4 {
            EncodeError::dword("an atomic's operand", src)?;
            EncodeError::dword("an atomic's comparand", compare)?;
        }
        Ok(())
    }
}

/// Passes `id` on if a GPU can signal that event: it has a slot in the event page, and is not 0,
/// which the driver keeps for itself and drops interrupts for.
#[doc(hidden)] // For `kfd-pm4` and `kfd-sdma`.
pub const fn check_event_id(id: u32) -> Result<u32, EncodeError> {
    EncodeError::within(
        "a signal event's id",
        id as u64,
        1,
        crate::ioctl::KFD_SIGNAL_EVENT_LIMIT - 1,
    )
}
