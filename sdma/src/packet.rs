//! Any SDMA packet, and decoding.

use core::mem::offset_of;

use kfd_abi::__private::read_layout;
use kfd_abi::Target;
use kfd_abi::packet::{Decode, DecodeError, Dword, Fields};

use crate::layout::*;
use crate::packets::*;
use crate::shape::Shape;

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
        Indirect(Indirect),
        CondExe(CondExe),
        SrbmWrite(SrbmWrite),
        PtePde(PtePde),
        VmInvalidation(VmInvalidation),
        Other(Other<'a>),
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
    Indirect,
    CondExe,
    SrbmWrite,
    PtePde,
    VmInvalidation,
    Other(&'static Shape),
}

fn first(stream: &[u32], needed: usize) -> Result<&[u32], DecodeError> {
    stream.get(..needed).ok_or(DecodeError::Truncated { needed, available: stream.len() })
}

fn kind(target: Target, stream: &[u32]) -> Result<Kind, DecodeError> {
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
        (indirect::OP, indirect::SUB_OP) => Kind::Indirect,
        (cond_exe::OP, cond_exe::SUB_OP) => Kind::CondExe,
        (srbm_write::OP, srbm_write::SUB_OP) => Kind::SrbmWrite,
        (write_incr::OP, write_incr::SUB_OP) => Kind::PtePde,
        (vm_invalidation::OP, vm_invalidation::SUB_OP) => Kind::VmInvalidation,
        (op, sub_op) => {
            if let Some(shape) = Shape::of(target, stream[0]) {
                return Ok(Kind::Other(shape));
            }
            let name = OPS.iter().find(|(known, _)| *known == op).map(|(_, name)| *name);
            return Err(DecodeError::UnknownOp { name, op: op as u8, sub_op: sub_op as u8 });
        }
    })
}

impl<'a> Decode<'a> for Packet<'a> {
    fn length(target: Target, stream: &[u32]) -> Result<usize, DecodeError> {
        Ok(match kind(target, stream)? {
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
            Kind::Indirect => dwords_of::<indirect::Layout>(),
            Kind::CondExe => dwords_of::<cond_exe::Layout>(),
            Kind::SrbmWrite => dwords_of::<srbm_write::Layout>(),
            Kind::PtePde => dwords_of::<write_incr::Layout>(),
            Kind::VmInvalidation => dwords_of::<vm_invalidation::Layout>(),
            Kind::Other(shape) => shape.length(target, stream[0], &stream[1..])?,
        })
    }

    fn parse(target: Target, dwords: &'a [u32]) -> Result<Self, DecodeError> {
        Ok(match kind(target, dwords)? {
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
            Kind::Indirect => Self::Indirect(Indirect::parse(dwords)),
            Kind::CondExe => Self::CondExe(CondExe::parse(dwords)),
            Kind::SrbmWrite => Self::SrbmWrite(SrbmWrite::parse(dwords)),
            Kind::PtePde => Self::PtePde(PtePde::parse(dwords)),
            Kind::VmInvalidation => Self::VmInvalidation(VmInvalidation::parse(dwords)),
            Kind::Other(&Shape { name, .. }) => {
                Self::Other(Other { name, header: dwords[0], body: &dwords[1..] })
            }
        })
    }

    fn describe_rest(&self, dwords: &[u32], fields: &mut Fields<'_>) {
        let flags = dwords.first().map_or(0, |header| header & !OPCODE_BITS);
        match self {
            Self::Nop(_) => fields.reserved(0, flags & !nop::COUNT.mask()),
            Self::Trap(_) => fields.reserved(0, flags),
            Self::CopyLinear(_) => {
                fields.beyond(dwords, offset_of!(copy_linear::Layout, count), copy_linear::COUNT)
            }
            Self::PtePde(_) => {
                fields.beyond(dwords, offset_of!(write_incr::Layout, count), write_incr::COUNT)
            }
            Self::ConstantFill(fill) => {
                // Clients differ in the count's bits within a pattern, which give the same length.
                let (constant_fill::Layout { count, .. }, _) = read_layout(dwords);
                let ignored = !constant_fill::COUNT.mask() | (fill.pattern_bytes() - 1);
                fields.reserved(offset_of!(constant_fill::Layout, count) / 4, count & ignored)
            }
            Self::GcrRequest(_) => {
                let (layout, _) = read_layout::<gcr_req::Layout>(dwords);
                fields.reserved(0, flags).reserved(1, layout.payload1.reserved_bits());
                fields.reserved(3, layout.payload3.reserved_bits());
                fields.reserved(4, layout.payload4.reserved_bits())
            }
            _ => fields,
        };
    }
}
