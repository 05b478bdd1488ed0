//! The place of an argument, and whether a value fits it.

use kfd_abi::GpuAddr;

use super::ArgumentKind;

/// Where an argument goes and what it takes. It borrows nothing, so a launcher can keep it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Slot {
    /// Its distance from the start of the argument segment, in bytes.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// What it is.
    pub kind: ArgumentKind,
    /// For a [`ArgumentKind::DynamicSharedPointer`], the alignment of its LDS; otherwise 1.
    pub pointee_alignment: u32,
}

/// What a caller passes for one explicit argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ArgumentValue<'a> {
    /// A scalar, vector or struct, as little-endian bytes.
    Bytes(&'a [u8]),
    /// A pointer.
    Address(GpuAddr),
    /// This many bytes of LDS, for OpenCL's `__local` pointer.
    Lds(u32),
}

/// Why arguments do not fit a kernel. An `index` counts explicit arguments from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgumentError {
    /// Too few or too many.
    #[error("the kernel takes {expected} arguments, but {given} were given")]
    #[non_exhaustive]
    Count {
        /// How many the kernel takes.
        expected: usize,
        /// How many were given.
        given: usize,
    },
    /// A value has the wrong size.
    #[error("argument {index} takes {expected} bytes, but {given} were given")]
    #[non_exhaustive]
    Size {
        /// The argument.
        index: usize,
        /// Bytes that the kernel takes.
        expected: u32,
        /// Bytes given.
        given: usize,
    },
    /// A value, a pointer or LDS stands in place of another.
    #[error("argument {index} is a {expected} argument, but {given} was given")]
    #[non_exhaustive]
    Kind {
        /// The argument.
        index: usize,
        /// What the kernel takes.
        expected: ArgumentKind,
        /// What was given, in words.
        given: &'static str,
    },
    /// The LDS arguments add up to more than 32 bits can count.
    #[error("the LDS for argument {index} would end past 4 GiB")]
    LdsOverflow {
        /// The argument.
        index: usize,
    },
    /// The metadata lists no arguments.
    #[error("the code object does not list the kernel's arguments; write their bytes directly")]
    Unknown,
    /// The argument segment does not fit the buffer.
    #[error("the arguments need {needed} bytes, but the buffer has {available}")]
    BufferTooSmall {
        /// Bytes needed.
        needed: usize,
        /// Bytes in the buffer.
        available: usize,
    },
}

impl Slot {
    /// Checks that `value` has this slot's kind and size. `index` is for the error.
    ///
    /// # Errors
    ///
    /// [`ArgumentError::Kind`] or [`ArgumentError::Size`].
    #[inline]
    pub fn check(&self, index: usize, value: &ArgumentValue<'_>) -> Result<(), ArgumentError> {
        let (is_its_kind, given, size) = match value {
            ArgumentValue::Bytes(bytes) => {
                let takes_bytes =
                    matches!(self.kind, ArgumentKind::ByValue | ArgumentKind::Unknown);
                (takes_bytes, "a plain value", bytes.len())
            }
            ArgumentValue::Address(_) => (self.kind.is_address(), "an address", size_of::<u64>()),
            ArgumentValue::Lds(_) => {
                (self.kind == ArgumentKind::DynamicSharedPointer, "an LDS size", self.size as usize)
            }
        };
        if !is_its_kind {
            return Err(ArgumentError::Kind { index, expected: self.kind, given });
        }
        if size != self.size as usize {
            return Err(ArgumentError::Size { index, expected: self.size, given: size });
        }
        Ok(())
    }

    /// Places `size` bytes of LDS for this argument after the first `lds_end`, and moves that past
    /// them. Gives the offset that the kernel takes as its pointer; `None` on overflow.
    #[inline]
    pub fn place_lds(&self, size: u32, lds_end: &mut u32) -> Option<u32> {
        let start = lds_end.checked_next_multiple_of(self.pointee_alignment)?;
        *lds_end = start.checked_add(size)?;
        Some(start)
    }
}
