//! A packet before its type is known.

use kfd_abi::__private::read_layout;
use kfd_abi::Target;
use kfd_abi::packet::DecodeError;
use zerocopy::{FromBytes, IntoBytes};

use crate::layout;

/// COND_INDIRECT_BUFFER has the opcode of INDIRECT_BUFFER, and differs in its length.
pub(crate) fn is_conditional_branch(opcode: u32, body: &[u32]) -> bool {
    use layout::indirect_buffer::{CONDITIONAL_DWORDS, OPCODE};
    (opcode, 1 + body.len()) == (OPCODE, CONDITIONAL_DWORDS as usize)
}

/// AMD's name for an opcode.
pub(crate) fn opcode_name(opcode: u32) -> &'static str {
    layout::OPCODES.iter().find(|(known, _)| *known == opcode).map_or("UNKNOWN", |(_, name)| name)
}

/// The dwords of one packet, whose length is yet to be held against its opcode.
#[derive(Clone, Copy)]
pub(crate) struct Raw<'a> {
    pub(crate) target: Target,
    pub(crate) opcode: u32,
    pub(crate) dwords: &'a [u32],
}

impl<'a> Raw<'a> {
    fn expect(self, expected: usize) -> Result<(), DecodeError> {
        if self.dwords.len() == expected {
            return Ok(());
        }
        Err(DecodeError::Length {
            packet: opcode_name(self.opcode),
            dwords: self.dwords.len() as u16,
            expected: expected as u16,
            target: self.target,
        })
    }

    /// A packet that is the whole of `L`.
    pub(crate) fn exact<L: FromBytes + IntoBytes>(self) -> Result<L, DecodeError> {
        self.omitting(0)
    }

    /// A packet that is `L` without its last dwords.
    pub(crate) fn omitting<L: FromBytes + IntoBytes>(
        self,
        omitted: usize,
    ) -> Result<L, DecodeError> {
        self.expect(size_of::<L>() / 4 - omitted)?;
        Ok(read_layout(self.dwords).0)
    }

    /// A packet that is `L` and at least one more dword.
    pub(crate) fn with_payload<L: FromBytes + IntoBytes>(
        self,
    ) -> Result<(L, &'a [u32]), DecodeError> {
        self.expect(self.dwords.len().max(size_of::<L>() / 4 + 1))?;
        Ok(read_layout(self.dwords))
    }
}
