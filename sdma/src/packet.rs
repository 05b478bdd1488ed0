//! Any SDMA packet, and decoding.

use kfd_abi::Target;
use kfd_abi::packet::{Decode, DecodeError, read_layout};

use crate::layout::*;
use crate::packets::*;

kfd_abi::any_packet! {
    /// Any SDMA packet.
    ///
    /// ```
    /// # use kfd_abi::Target;
    /// # use kfd_sdma::{Decode, Packet, Trap};
    /// let decoded = Packet::decode(Target::GFX1100, &[6, 17]).unwrap();
    /// assert_eq!(decoded.packet, Packet::Trap(Trap { context: 17 }));
    /// ```
    #[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
    pub enum Packet<'a> {
        Nop(Nop<'a>),
        CopyLinear(CopyLinear),
        WriteLinear(WriteLinear<'a>),
        ConstantFill(ConstantFill),
        Fence(Fence),
        Trap(Trap),
        PollRegMem(PollRegMem),
        Atomic(Atomic),
        Timestamp(Timestamp),
        GcrRequest(GcrRequest),
    }
}

/// Which packet a header starts.
#[derive(Clone, Copy)]
enum Kind {
    Nop,
    Copy,
    Write,
    Fill,
    Fence,
    Trap,
    Poll,
    Atomic,
    Timestamp,
    Gcr,
}

fn first(stream: &[u32], needed: usize) -> Result<&[u32], DecodeError> {
    stream.get(..needed).ok_or(DecodeError::Truncated { needed, available: stream.len() })
}

fn kind(stream: &[u32]) -> Result<Kind, DecodeError> {
    let opcode = Opcode::from_bits(first(stream, 1)?[0]);
    Ok(match (opcode.op(), opcode.sub_op()) {
        (nop::OP, nop::SUB_OP) => Kind::Nop,
        // With this flag it is another, longer packet.
        (copy_linear::OP, copy_linear::SUB_OP)
            if !copy_linear::Header::from_bits(stream[0]).broadcast() =>
        {
            Kind::Copy
        }
        (write_untiled::OP, write_untiled::SUB_OP) => Kind::Write,
        (constant_fill::OP, constant_fill::SUB_OP) => Kind::Fill,
        (fence::OP, fence::SUB_OP) => Kind::Fence,
        (trap::OP, trap::SUB_OP) => Kind::Trap,
        (poll_regmem::OP, poll_regmem::SUB_OP) => Kind::Poll,
        (atomic::OP, atomic::SUB_OP) => Kind::Atomic,
        (timestamp_get_global::OP, timestamp_get_global::SUB_OP) => Kind::Timestamp,
        (gcr_req::OP, gcr_req::SUB_OP | SUB_OP_USER_GCR) => Kind::Gcr,
        (op, sub_op) => {
            let name = OPS.iter().find(|(known, _)| *known == op).map(|(_, name)| *name);
            return Err(DecodeError::UnknownOp { name, op: op as u8, sub_op: sub_op as u8 });
        }
    })
}

impl<'a> Decode<'a> for Packet<'a> {
    fn length(target: Target, stream: &[u32]) -> Result<usize, DecodeError> {
        Ok(match kind(stream)? {
            Kind::Nop => dwords_of::<nop::Layout>() + nop::COUNT.get(stream[0]) as usize,
            Kind::Copy => {
                let compressed = CopyLinear::has_compression(target, stream[0].into());
                dwords_of::<copy_linear::Layout>() + usize::from(compressed)
            }
            Kind::Write => {
                let fixed = first(stream, dwords_of::<write_untiled::Layout>())?;
                let (layout, _) = read_layout::<write_untiled::Layout>(fixed);
                fixed.len() + layout.parameter.count() as usize + 1
            }
            Kind::Fill => dwords_of::<constant_fill::Layout>(),
            Kind::Fence => dwords_of::<fence::Layout>(),
            Kind::Trap => dwords_of::<trap::Layout>(),
            Kind::Poll => dwords_of::<poll_regmem::Layout>(),
            Kind::Atomic => dwords_of::<atomic::Layout>(),
            Kind::Timestamp => dwords_of::<timestamp_get_global::Layout>(),
            Kind::Gcr => dwords_of::<gcr_req::Layout>(),
        })
    }

    fn parse(_: Target, dwords: &'a [u32]) -> Result<Self, DecodeError> {
        Ok(match kind(dwords)? {
            Kind::Nop => Self::Nop(Nop { body: &dwords[1..] }),
            Kind::Copy => Self::CopyLinear(CopyLinear::parse(dwords)),
            Kind::Write => Self::WriteLinear(WriteLinear::parse(dwords)),
            Kind::Fill => Self::ConstantFill(ConstantFill::parse(dwords)),
            Kind::Fence => Self::Fence(Fence::parse(dwords)),
            Kind::Trap => {
                Self::Trap(Trap { context: read_layout::<trap::Layout>(dwords).0.context })
            }
            Kind::Poll => Self::PollRegMem(PollRegMem::parse(dwords)),
            Kind::Atomic => Self::Atomic(Atomic::parse(dwords)),
            Kind::Timestamp => Self::Timestamp(Timestamp::parse(dwords)),
            Kind::Gcr => Self::GcrRequest(GcrRequest::parse(dwords)),
        })
    }
}
