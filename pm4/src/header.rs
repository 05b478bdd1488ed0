//! The type-3 header, which gives a packet's opcode and length.

use kfd_abi::packet::{DecodeError, EncodeError};

use crate::layout::{Header, TYPE_3, nop};

/// `count` holds the length minus this.
const UNCOUNTED_DWORDS: usize = 2;

/// The largest `count` makes a NOP of one dword, so the longest packet has one less.
pub(crate) const MAX_DWORDS: usize = Header::COUNT.max() as usize - 1 + UNCOUNTED_DWORDS;

/// `?` for `const fn`.
macro_rules! tri {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Err(error),
        }
    };
}

/// The header of a packet that is `dwords` long in all.
#[inline]
pub(crate) const fn header(opcode: u32, dwords: usize) -> Result<Header, EncodeError> {
    let count = if opcode == nop::OPCODE && dwords == 1 {
        Header::COUNT.max()
    } else {
        let (min, max) = (UNCOUNTED_DWORDS as u16, MAX_DWORDS as u32);
        tri!(EncodeError::within("a packet's length in dwords", dwords as u64, min, max))
            - UNCOUNTED_DWORDS as u32
    };
    let header = tri!(const { Header::new().with_shader(true).with_kind(TYPE_3) });
    tri!(header.with_it_opcode(opcode)).with_count(count)
}

/// The header of a packet that is the layout `L` and then `payload`.
#[inline]
pub(crate) const fn header_of<L>(opcode: u32, payload: &[u32]) -> Result<Header, EncodeError> {
    header(opcode, size_of::<L>() / 4 + payload.len())
}

/// The length of the packet that starts with `dword`.
pub(crate) const fn length(dword: u32) -> Result<usize, DecodeError> {
    let header = Header::from_bits(dword);
    if header.kind() != TYPE_3 {
        Err(DecodeError::HeaderType { header: dword, kind: header.kind() })
    } else if header.it_opcode() == nop::OPCODE && header.count() == Header::COUNT.max() {
        Ok(1)
    } else {
        Ok(header.count() as usize + UNCOUNTED_DWORDS)
    }
}
