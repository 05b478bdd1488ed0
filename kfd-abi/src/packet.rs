//! What the PM4, SDMA and AQL crates share: the output cursor, errors, fields and stream decoding.

mod any;
mod cursor;
mod describe;
pub(crate) mod encode;
pub(crate) mod error;
mod field;
#[cfg(feature = "arbitrary")]
pub(crate) mod fuzzing;
#[path = "generated/packet.rs"]
mod generated;
pub(crate) mod span;
pub(crate) mod stream;

pub use cursor::Cursor;
pub use describe::{Describe, Fields, Value};
pub use encode::Encode;
pub use error::{DecodeError, EncodeError, Full, StreamError};
pub use field::{Dword, Field, Names};
pub use generated::{AtomicOp, Compare, GcrControl};
pub use stream::{Decode, Decoded, Decoder};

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
