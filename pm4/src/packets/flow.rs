//! Packets that steer the command processor through a stream.

use kfd_abi::__private::ToLayout;
use kfd_abi::packet::DecodeError;
use kfd_abi::packet::{Describe, EncodeError, Fields, Value};
use kfd_abi::{GpuAddr, Target};

use super::Operand;
use crate::header::header_of;
use crate::layout::{Header, cond_exec, indirect_buffer, nop, pred_exec};
use crate::raw::{Raw, is_conditional_branch, opcode_name};

/// NOP: skips its body. [`pad`](crate::sequence::pad) fills any length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Nop<'a> {
    /// Dwords that are not executed: none to 16,383.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::payload))]
    pub body: &'a [u32],
}

impl ToLayout for Nop<'_> {
    type Layout = nop::Layout;

    fn layout(&self, _: Target) -> Result<nop::Layout, EncodeError> {
        Ok(nop::Layout { header: header_of::<nop::Layout>(nop::OPCODE, self.body)? })
    }

    fn payload(&self) -> &[u32] {
        self.body
    }
}

impl Describe for Nop<'_> {
    fn name(&self) -> &'static str {
        "NOP"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.count("skipped_dwords", self.body.len() as u64);
    }
}

/// A packet that has no type here. Only its length is checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Other<'a> {
    /// The header's opcode.
    pub opcode: u8,
    /// The dwords after the header: at least one.
    pub body: &'a [u32],
}

impl ToLayout for Other<'_> {
    type Layout = Header;

    fn layout(&self, _: Target) -> Result<Header, EncodeError> {
        header_of::<Header>(self.opcode.into(), self.body)
    }

    fn payload(&self) -> &[u32] {
        self.body
    }
}

impl Describe for Other<'_> {
    fn name(&self) -> &'static str {
        let opcode = self.opcode.into();
        if is_conditional_branch(opcode, self.body) {
            "COND_INDIRECT_BUFFER"
        } else {
            opcode_name(opcode)
        }
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.bits("opcode", self.opcode).add("body", Value::Data(self.body));
    }
}

/// COND_EXEC: skips the next dwords if a dword in memory is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct CondExec {
    /// The dword that decides.
    pub address: GpuAddr,
    /// How it is read.
    pub control: cond_exec::Control,
    /// How many dwords depend on it.
    pub count: cond_exec::Count,
}

impl CondExec {
    /// Executes the next `dwords` only if the dword at `address` is not zero.
    pub fn new(address: GpuAddr, dwords: u32) -> Result<Self, EncodeError> {
        let count = cond_exec::Count::new().with_exec_count(dwords)?;
        Ok(Self { address, control: cond_exec::Control::new(), count })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let cond_exec::Layout { address_lo, address_hi, control, count, .. } = raw.exact()?;
        Ok(Self { address: GpuAddr::from_lo_hi(address_lo, address_hi), control, count })
    }
}

impl ToLayout for CondExec {
    type Layout = cond_exec::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let (address_lo, address_hi) = Operand::Memory(cond_exec::ADDR_LO.alignment())
            .split("COND_EXEC's address", self.address.get())?;
        let header = header_of::<Self::Layout>(cond_exec::OPCODE, &[])?;
        Ok(Self::Layout {
            header,
            address_lo,
            address_hi,
            control: self.control,
            count: self.count,
        })
    }
}

impl Describe for CondExec {
    fn name(&self) -> &'static str {
        "COND_EXEC"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.address("address", self.address).dword(self.control).dword(self.count);
    }
}

/// PRED_EXEC: only some XCCs execute the next dwords. Every XCC reads the PM4 of an AQL queue, so
/// what must happen once needs this. AMD's clients send it only to GPUs with several XCCs.
///
/// Leave a dispatch and its registers outside it. The driver has each XCC of an AQL queue start only
/// its share of the workgroups (`compute_tg_chunk_size` in `init_mqd_v9_4_3`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct PredExec {
    /// Which XCCs, and how many dwords.
    pub control: pred_exec::Control,
}

impl PredExec {
    /// The length of the packet.
    pub const DWORDS: usize = size_of::<pred_exec::Layout>() / 4;

    /// The most dwords that one packet can guard.
    pub const MAX_GUARDED_DWORDS: u32 = pred_exec::Control::EXEC_COUNT.max();

    /// Executes the next `dwords` only on the queue's XCCs whose bits are set in `xccs`.
    #[inline]
    pub fn new(xccs: u8, dwords: u32) -> Result<Self, EncodeError> {
        let control = pred_exec::Control::new().with_exec_count(dwords)?;
        Ok(Self { control: control.with_virtual_xcc_id_select(xccs.into())? })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self { control: raw.exact::<pred_exec::Layout>()?.control })
    }
}

impl ToLayout for PredExec {
    type Layout = pred_exec::Layout;

    #[inline]
    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let header = header_of::<Self::Layout>(pred_exec::OPCODE, &[])?;
        Ok(Self::Layout { header, control: self.control })
    }
}

impl Describe for PredExec {
    fn name(&self) -> &'static str {
        "PRED_EXEC"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.control);
    }
}

/// INDIRECT_BUFFER: executes the packets in another buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct IndirectBuffer {
    /// The buffer, which must be executable and hold whole packets.
    pub address: GpuAddr,
    /// Its length, and whether the stream goes on there for good (`chain`).
    pub control: indirect_buffer::Control,
}

impl IndirectBuffer {
    /// The length of the packet.
    pub const DWORDS: usize = size_of::<indirect_buffer::Layout>() / 4;

    /// The longest buffer that one packet can name.
    pub const MAX_BUFFER_DWORDS: u32 = indirect_buffer::Control::IB_SIZE.max();

    /// Executes `dwords` at `address`, and returns.
    #[inline]
    pub fn new(address: GpuAddr, dwords: u32) -> Result<Self, EncodeError> {
        let control = indirect_buffer::Control::new().with_valid(true).with_ib_size(dwords)?;
        Ok(Self { address, control })
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let indirect_buffer::Layout { address_lo, address_hi, control, .. } = raw.exact()?;
        Ok(Self { address: GpuAddr::from_lo_hi(address_lo, address_hi), control })
    }
}

impl ToLayout for IndirectBuffer {
    type Layout = indirect_buffer::Layout;

    #[inline]
    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let (address_lo, address_hi) = Operand::Memory(indirect_buffer::IB_BASE_LO.alignment())
            .split("INDIRECT_BUFFER's address", self.address.get())?;
        let header = header_of::<Self::Layout>(indirect_buffer::OPCODE, &[])?;
        Ok(Self::Layout { header, address_lo, address_hi, control: self.control })
    }
}

impl Describe for IndirectBuffer {
    fn name(&self) -> &'static str {
        "INDIRECT_BUFFER"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.address("address", self.address).dword(self.control);
    }
}
