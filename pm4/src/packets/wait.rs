//! Packets that compare a value in memory or in a register.

use kfd_abi::__private::ToLayout;
use kfd_abi::packet::{Compare, DecodeError, Describe, EncodeError, Fields, Value};
use kfd_abi::{GpuAddr, Target};

use super::{Operand, join, split};
use crate::header::{header, header_of};
use crate::layout::cond_write::{self, PollSpace, WriteSpace};
use crate::layout::wait_reg_mem::{self, Control, MemSpace, Operation, Poll};
use crate::layout::wait_reg_mem64;
use crate::raw::Raw;

/// As in Linux's `gfx_v11_0_ring_emit_pipeline_sync`.
const POLL_INTERVAL: u32 = 4;

const REGISTER: Operand = Operand::Register(&wait_reg_mem::REG_POLL_ADDR);
const DWORD: Operand = Operand::Memory(wait_reg_mem::MEM_POLL_ADDR_LO.alignment());
const QWORD: Operand = Operand::Memory(wait_reg_mem64::MEM_POLL_ADDR_LO.alignment());

/// WAIT_REG_MEM and WAIT_REG_MEM64: hold later packets back until `value & mask` compares with
/// `reference`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct WaitRegMem {
    /// Whether 64 bits are compared, which GFX9 does not promise.
    pub wide: bool,
    /// The comparison, and whether it is of memory or of a register.
    pub control: Control,
    /// The value's address. In register space the low dword is a register; `WR_WAIT_WR_REG` writes
    /// `reference` to that one, and polls the one in the high dword.
    pub address: GpuAddr,
    /// What it is compared with.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub reference: u64,
    /// The bits of the value that count.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub mask: u64,
    /// How often it is read.
    pub poll: Poll,
}

impl WaitRegMem {
    /// Waits for the dword at `address`. The wait is offloaded, so that other queues can run
    /// meanwhile, as in kfdtest on every generation.
    pub fn new(
        target: Target,
        address: GpuAddr,
        compare: Compare,
        reference: u32,
    ) -> Result<Self, EncodeError> {
        target.properties()?;
        Ok(Self {
            wide: false,
            control: Control::new().with_function(compare).with_mem_space(MemSpace::MEMORY_SPACE),
            address,
            reference: reference.into(),
            mask: u32::MAX.into(),
            poll: Poll::new()
                .with_poll_interval(POLL_INTERVAL)?
                .with_optimize_ace_offload_mode(true),
        })
    }

    /// Waits for the 64 bits at `address`, from GFX10.
    pub fn new64(
        target: Target,
        address: GpuAddr,
        compare: Compare,
        reference: u64,
    ) -> Result<Self, EncodeError> {
        Ok(Self {
            wide: true,
            reference,
            mask: u64::MAX,
            ..Self::new(target, address, compare, 0)?
        })
    }

    pub(crate) fn memory(&self) -> Option<Operand> {
        (self.control.mem_space() != MemSpace::REGISTER_SPACE).then_some(if self.wide {
            QWORD
        } else {
            DWORD
        })
    }

    pub(crate) fn parse32(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let wait_reg_mem::Layout { control, address_lo, address_hi, reference, mask, poll, .. } =
            raw.exact()?;
        let address = GpuAddr::from_lo_hi(address_lo, address_hi);
        Ok(Self {
            wide: false,
            control,
            address,
            reference: reference.into(),
            mask: mask.into(),
            poll,
        })
    }

    pub(crate) fn parse64(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let layout: wait_reg_mem64::Layout = raw.exact()?;
        Ok(Self {
            wide: true,
            control: layout.control.into(),
            address: GpuAddr::from_lo_hi(layout.address_lo, layout.address_hi),
            reference: join(layout.reference_lo, layout.reference_hi),
            mask: join(layout.mask_lo, layout.mask_hi),
            poll: layout.poll.into(),
        })
    }

    pub(crate) fn narrow_layout(&self) -> Result<wait_reg_mem::Layout, EncodeError> {
        let (address_lo, address_hi) = self.address_dwords()?;
        Ok(wait_reg_mem::Layout {
            header: header_of::<wait_reg_mem::Layout>(wait_reg_mem::OPCODE, &[])?,
            control: self.control,
            address_lo,
            address_hi,
            reference: EncodeError::dword("WAIT_REG_MEM's reference", self.reference)?,
            mask: EncodeError::dword("WAIT_REG_MEM's mask", self.mask)?,
            poll: self.poll,
        })
    }

    fn address_dwords(&self) -> Result<(u32, u32), EncodeError> {
        let register = |dword: u32| wait_reg_mem::REG_POLL_ADDR.put(0, dword.into());
        match self.memory() {
            Some(memory) => memory.split("WAIT_REG_MEM's address", self.address.get()),
            None => Ok((register(self.address.lo())?, register(self.address.hi())?)),
        }
    }
}

impl ToLayout for WaitRegMem {
    /// Room for the longer form.
    type Layout = [u32; size_of::<wait_reg_mem64::Layout>() / 4];

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        if !self.wide {
            let narrow: [u32; 7] = zerocopy::transmute!(self.narrow_layout()?);
            return Ok(core::array::from_fn(|index| narrow.get(index).copied().unwrap_or(0)));
        }
        EncodeError::supported(target.properties()?.pm4.wait64, target, "WAIT_REG_MEM64")?;
        let (address_lo, address_hi) = self.address_dwords()?;
        let ((reference_lo, reference_hi), (mask_lo, mask_hi)) =
            (split(self.reference), split(self.mask));
        Ok(zerocopy::transmute!(wait_reg_mem64::Layout {
            header: header(wait_reg_mem64::OPCODE, crate::Encode::dwords(self))?,
            control: self.control.into(),
            address_lo,
            address_hi,
            reference_lo,
            reference_hi,
            mask_lo,
            mask_hi,
            poll: self.poll.into(),
        }))
    }

    fn omitted_dwords(&self) -> usize {
        let shorter_by = size_of::<wait_reg_mem64::Layout>() - size_of::<wait_reg_mem::Layout>();
        if self.wide { 0 } else { shorter_by / 4 }
    }
}

impl Describe for WaitRegMem {
    fn name(&self) -> &'static str {
        if self.wide { "WAIT_REG_MEM64" } else { "WAIT_REG_MEM" }
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        let (first, second) =
            (Value::Register(self.address.lo()), Value::Register(self.address.hi()));
        fields.dword(self.control);
        match (self.memory(), self.control.operation()) {
            (Some(_), _) => fields.address("address", self.address),
            (None, Operation::WR_WAIT_WR_REG) => fields.add("write", first).add("poll", second),
            (None, _) => fields.add("poll", first).reserved(3, self.address.hi()),
        };
        fields.bits("reference", self.reference).bits("mask", self.mask).dword(self.poll);
    }
}

/// COND_WRITE: reads a dword once, and writes another if `value & mask` compares with `reference`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct CondWrite {
    /// The comparison, and whether each side is memory or a register.
    pub control: cond_write::Control,
    /// The dword read, or a register's dword address.
    pub poll_address: GpuAddr,
    /// What it is compared with.
    pub reference: u32,
    /// The bits of it that count.
    pub mask: u32,
    /// The dword written, or a register's dword address.
    pub write_address: GpuAddr,
    /// What is written.
    pub data: u32,
}

impl CondWrite {
    /// Writes `data` to `write_address` if the dword at `poll_address` compares with `reference`.
    pub const fn new(
        poll_address: GpuAddr,
        compare: Compare,
        reference: u32,
        write_address: GpuAddr,
        data: u32,
    ) -> Self {
        let control = cond_write::Control::new()
            .with_function(compare)
            .with_poll_space(PollSpace::MEMORY)
            .with_write_space(WriteSpace::MEMORY);
        Self { control, poll_address, reference, mask: u32::MAX, write_address, data }
    }

    pub(crate) fn operands(&self) -> (Operand, Operand) {
        let side = |in_memory| if in_memory { DWORD } else { REGISTER };
        let (poll, write) = (self.control.poll_space(), self.control.write_space());
        (side(poll == PollSpace::MEMORY), side(write == WriteSpace::MEMORY))
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let layout @ cond_write::Layout { control, reference, mask, data, .. } = raw.exact()?;
        let poll_address = GpuAddr::from_lo_hi(layout.poll_lo, layout.poll_hi);
        let write_address = GpuAddr::from_lo_hi(layout.write_lo, layout.write_hi);
        Ok(Self { control, poll_address, reference, mask, write_address, data })
    }
}

impl ToLayout for CondWrite {
    type Layout = cond_write::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let (Self { control, reference, mask, data, .. }, (poll, write)) = (*self, self.operands());
        let (poll_lo, poll_hi) =
            poll.split("COND_WRITE's poll address", self.poll_address.get())?;
        let (write_lo, write_hi) =
            write.split("COND_WRITE's write address", self.write_address.get())?;
        let header = header_of::<Self::Layout>(cond_write::OPCODE, &[])?;
        Ok(Self::Layout {
            header,
            control,
            poll_lo,
            poll_hi,
            reference,
            mask,
            write_lo,
            write_hi,
            data,
        })
    }
}

impl Describe for CondWrite {
    fn name(&self) -> &'static str {
        "COND_WRITE"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        let (poll, write) = self.operands();
        fields.dword(self.control).add("poll", poll.value(self.poll_address.get()));
        fields.bits("reference", self.reference).bits("mask", self.mask);
        fields.add("write", write.value(self.write_address.get())).bits("data", self.data);
    }
}
