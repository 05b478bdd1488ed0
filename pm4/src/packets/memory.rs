//! Packets with which the command processor itself changes memory. None waits for kernels.

use kfd_abi::__private::ToLayout;
use kfd_abi::packet::{AtomicOp, DecodeError, Describe, EncodeError, Fields, Value};
use kfd_abi::{GpuAddr, Target};

use super::{Operand, join, not_empty, split};
use crate::header::header_of;
use crate::layout::{CachePolicy, atomic_mem, copy_data, dma_data, write_data};
use crate::raw::Raw;

/// WRITE_DATA: stores dwords that the packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct WriteData<'a> {
    /// Whether the destination is memory or a register, and how it is written.
    pub control: write_data::Control,
    /// The first dword written, or a register's dword address.
    pub address: GpuAddr,
    /// The values: from one to [`MAX_DATA_DWORDS`](Self::MAX_DATA_DWORDS).
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::payload))]
    pub data: &'a [u32],
}

impl<'a> WriteData<'a> {
    /// The length without the data.
    pub const FIXED_DWORDS: usize = size_of::<write_data::Layout>() / 4;

    /// The most data in one packet.
    pub const MAX_DATA_DWORDS: usize = crate::header::MAX_DWORDS - Self::FIXED_DWORDS;

    /// Writes memory without keeping the data in the L2. Later packets see it.
    #[inline]
    pub const fn new(address: GpuAddr, data: &'a [u32]) -> Self {
        let control = const {
            write_data::Control::new()
                .with_dst_sel(write_data::DstSel::MEMORY)
                .with_cache_policy(CachePolicy::NOA)
                .with_wr_confirm(true)
        };
        Self { control, address, data }
    }

    #[inline]
    pub(crate) const fn destination(&self) -> Operand {
        match self.control.dst_sel() {
            write_data::DstSel::MEM_MAPPED_REGISTER => {
                Operand::Register(&write_data::DST_MMREG_ADDR)
            }
            _ => Operand::Memory(write_data::DST_MEM_ADDR_LO.alignment()),
        }
    }

    pub(crate) fn parse(raw: Raw<'a>) -> Result<Self, DecodeError> {
        let (write_data::Layout { control, address_lo, address_hi, .. }, data) =
            raw.with_payload()?;
        Ok(Self { control, address: GpuAddr::from_lo_hi(address_lo, address_hi), data })
    }
}

impl ToLayout for WriteData<'_> {
    type Layout = write_data::Layout;

    #[inline]
    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        not_empty("WRITE_DATA's number of dwords", self.data, Self::FIXED_DWORDS)?;
        let (address_lo, address_hi) =
            self.destination().split("WRITE_DATA's address", self.address.get())?;
        let header = header_of::<Self::Layout>(write_data::OPCODE, self.data)?;
        Ok(Self::Layout { header, control: self.control, address_lo, address_hi })
    }

    #[inline]
    fn payload(&self) -> &[u32] {
        self.data
    }
}

impl Describe for WriteData<'_> {
    fn name(&self) -> &'static str {
        "WRITE_DATA"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.control).add("dst", self.destination().value(self.address.get()));
        fields.add("data", Value::Data(self.data));
    }
}

/// COPY_DATA: moves 32 or 64 bits between memory, registers and clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct CopyData {
    /// What the two sides are, and the size.
    pub control: copy_data::Control,
    /// An address, a register's dword address or the value itself, as `src_sel` says.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::aligned_number))]
    pub src: u64,
    /// An address or a register's dword address, as `dst_sel` says.
    pub dst: GpuAddr,
}

impl CopyData {
    /// Copies to memory, where later packets see it.
    pub const fn new(
        dst: GpuAddr,
        src_sel: copy_data::SrcSel,
        src: u64,
        size: copy_data::CountSel,
    ) -> Self {
        // The selector that the kernel driver uses for memory on every generation.
        let control = copy_data::Control::new().with_dst_sel(copy_data::DstSel::TC_L2_OBSOLETE);
        let control = control.with_src_sel(src_sel).with_count_sel(size).with_wr_confirm(true);
        Self { control, src, dst }
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.control.count_sel() == copy_data::CountSel::BITS_64_OF_DATA
    }

    pub(crate) fn operands(&self) -> (Operand, Operand) {
        use copy_data::{DstSel, SrcSel};
        let unit =
            if self.is_wide() { copy_data::DST_64B_ADDR_LO } else { copy_data::DST_32B_ADDR_LO };
        let memory = Operand::Memory(unit.alignment());
        let src = match self.control.src_sel() {
            SrcSel::TC_L2 | SrcSel::TC_L2_OBSOLETE => memory,
            SrcSel::MEM_MAPPED_REGISTER | SrcSel::PERFCOUNTERS => {
                Operand::Register(&copy_data::SRC_REG_OFFSET)
            }
            _ => Operand::Data,
        };
        let dst = match self.control.dst_sel() {
            DstSel::TC_L2 | DstSel::TC_L2_OBSOLETE => memory,
            DstSel::MEM_MAPPED_REGISTER | DstSel::PERFCOUNTERS | DstSel::MEM_MAPPED_REG_DC => {
                Operand::Register(&copy_data::DST_REG_OFFSET)
            }
            _ => Operand::Data,
        };
        (src, dst)
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let copy_data::Layout { control, src_lo, src_hi, dst_lo, dst_hi, .. } = raw.exact()?;
        Ok(Self { control, src: join(src_lo, src_hi), dst: GpuAddr::from_lo_hi(dst_lo, dst_hi) })
    }
}

impl ToLayout for CopyData {
    type Layout = copy_data::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        if self.control.src_sel() == copy_data::SrcSel::IMMEDIATE_DATA && !self.is_wide() {
            EncodeError::dword("COPY_DATA's value", self.src)?;
        }
        let (src, dst) = self.operands();
        let (src_lo, src_hi) = src.split("COPY_DATA's source", self.src)?;
        let (dst_lo, dst_hi) = dst.split("COPY_DATA's destination", self.dst.get())?;
        let header = header_of::<Self::Layout>(copy_data::OPCODE, &[])?;
        Ok(Self::Layout { header, control: self.control, src_lo, src_hi, dst_lo, dst_hi })
    }
}

impl Describe for CopyData {
    fn name(&self) -> &'static str {
        "COPY_DATA"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        let (src, dst) = self.operands();
        fields.dword(self.control).add("src", src.value(self.src));
        fields.add("dst", dst.value(self.dst.get()));
    }
}

/// DMA_DATA: copies or fills a range. [`Transfer`](crate::sequence::Transfer) takes any length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct DmaData {
    /// What the two sides are.
    pub control: dma_data::Control,
    /// An address, or the dword to fill with, as `src_sel` says.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub src: u64,
    /// The first byte written.
    pub dst: GpuAddr,
    /// The length, and whether the addresses advance.
    pub command: dma_data::Command,
}

impl DmaData {
    /// Copies through the L2, and holds later packets back until it is done.
    pub fn copy(dst: GpuAddr, src: GpuAddr, bytes: u32) -> Result<Self, EncodeError> {
        Self::new(dst, dma_data::SrcSel::SRC_ADDR_USING_L2, src.get(), bytes)
    }

    /// Fills whole dwords through the L2, and holds later packets back until it is done.
    pub fn fill(dst: GpuAddr, pattern: u32, bytes: u32) -> Result<Self, EncodeError> {
        Self::new(dst, dma_data::SrcSel::DATA, pattern.into(), bytes)
    }

    fn new(
        dst: GpuAddr,
        src_sel: dma_data::SrcSel,
        src: u64,
        bytes: u32,
    ) -> Result<Self, EncodeError> {
        // No CP_SYNC: only graphics queues have it, and a compute queue always waits (Mesa,
        // `radv_cs_emit_cp_dma`).
        let control = dma_data::Control::new().with_src_sel(src_sel);
        let control = control.with_dst_sel(dma_data::DstSel::DST_ADDR_USING_L2);
        Ok(Self { control, src, dst, command: dma_data::Command::new().with_byte_count(bytes)? })
    }

    fn is_fill(&self) -> bool {
        self.control.src_sel() == dma_data::SrcSel::DATA
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let dma_data::Layout { control, src_lo, src_hi, dst_lo, dst_hi, command, .. } =
            raw.exact()?;
        let (src, dst) = (join(src_lo, src_hi), GpuAddr::from_lo_hi(dst_lo, dst_hi));
        Ok(Self { control, src, dst, command })
    }
}

impl ToLayout for DmaData {
    type Layout = dma_data::Layout;

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        let bytes = self.command.byte_count().into();
        if !target.properties()?.pm4.wide_dma_count {
            dma_data::BYTE_COUNT_GFX9.put(0, bytes)?;
        }
        if self.is_fill() {
            EncodeError::dword("DMA_DATA's pattern", self.src)?;
            EncodeError::aligned("a fill's address", self.dst.get(), 4)?;
            EncodeError::aligned("a fill's length", bytes, 4)?;
        }
        let (Self { control, command, .. }, (src_lo, src_hi)) = (*self, split(self.src));
        let (dst_lo, dst_hi) = split(self.dst.get());
        let header = header_of::<Self::Layout>(dma_data::OPCODE, &[])?;
        Ok(Self::Layout { header, control, src_lo, src_hi, dst_lo, dst_hi, command })
    }
}

impl Describe for DmaData {
    fn name(&self) -> &'static str {
        "DMA_DATA"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        let src = if self.is_fill() { Operand::Data } else { Operand::Memory(1) };
        fields.dword(self.control).add("src", src.value(self.src));
        fields.address("dst", self.dst).dword(self.command);
    }
}

/// ATOMIC_MEM: an atomic operation on 32 or 64 bits. Host memory needs PCIe atomics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct AtomicMem {
    /// The operation, and whether it is retried.
    pub control: atomic_mem::Control,
    /// The value to change, aligned to its size.
    pub address: GpuAddr,
    /// The operand.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub src: u64,
    /// What a compare-and-swap expects.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub compare: u64,
    /// Clocks between tries, when the command loops.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub loop_interval: u32,
}

impl AtomicMem {
    /// One try of `op`, past the L2. GFX9 can lose a form without `RTN` on host memory, and can
    /// stall for good on a command that waits for confirmation.
    pub const fn new(op: AtomicOp, address: GpuAddr, src: u64) -> Self {
        let control = atomic_mem::Control::new()
            .with_atomic(op)
            .with_command(atomic_mem::Command::SINGLE_PASS_ATOMIC)
            .with_cache_policy(CachePolicy::BYPASS);
        Self { control, address, src, compare: 0, loop_interval: 0 }
    }

    /// A wrapping 64-bit add, in the form that works on every generation.
    pub const fn add(address: GpuAddr, addend: u64) -> Self {
        Self::new(AtomicOp::ADD_RTN_64, address, addend)
    }

    pub(crate) fn parse(raw: Raw<'_>) -> Result<Self, DecodeError> {
        let layout: atomic_mem::Layout = raw.exact()?;
        Ok(Self {
            control: layout.control,
            address: GpuAddr::from_lo_hi(layout.address_lo, layout.address_hi),
            src: join(layout.src_lo, layout.src_hi),
            compare: join(layout.cmp_lo, layout.cmp_hi),
            loop_interval: layout.loop_interval,
        })
    }
}

impl ToLayout for AtomicMem {
    type Layout = atomic_mem::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        self.control.atomic().check_operands(self.address, self.src, self.compare)?;
        let ((src_lo, src_hi), (cmp_lo, cmp_hi)) = (split(self.src), split(self.compare));
        Ok(Self::Layout {
            header: header_of::<Self::Layout>(atomic_mem::OPCODE, &[])?,
            control: self.control,
            address_lo: self.address.lo(),
            address_hi: self.address.hi(),
            src_lo,
            src_hi,
            cmp_lo,
            cmp_hi,
            loop_interval: atomic_mem::LOOP_INTERVAL.put(0, self.loop_interval.into())?,
        })
    }
}

impl Describe for AtomicMem {
    fn name(&self) -> &'static str {
        "ATOMIC_MEM"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.control).address("address", self.address).bits("src", self.src);
        fields.bits("compare", self.compare).count("loop_interval", self.loop_interval);
    }
}
