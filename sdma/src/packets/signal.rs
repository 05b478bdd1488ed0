//! Packets that tell others how far the engine is, or wait for them.

use kfd_abi::__private::{ToLayout, read_layout};
use kfd_abi::packet::{AtomicOp, Compare, Describe, EncodeError, Fields, Value};
use kfd_abi::properties::SdmaVersion;
use kfd_abi::{GpuAddr, Target};

use super::{POLL_INTERVAL, with_opcode, without_opcode};
use crate::layout::{
    MTYPE_UC, atomic, fence, poll_regmem, timestamp_get_global as timestamp, trap,
};

/// FENCE: writes a dword once earlier packets are done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Fence {
    /// How it is cached.
    pub flags: fence::Header,
    /// Where.
    pub address: GpuAddr,
    /// The value.
    pub data: u32,
}

impl Fence {
    /// A write that no cache keeps.
    pub fn new(target: Target, address: GpuAddr, data: u32) -> Result<Self, EncodeError> {
        let mtype = if target.properties()?.sdma.version >= SdmaVersion::V5 { MTYPE_UC } else { 0 };
        Ok(Self { flags: fence::Header::new().with_mtype(mtype)?, address, data })
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (fence::Layout { header, address_lo, address_hi, data }, _) = read_layout(dwords);
        Self {
            flags: without_opcode(header),
            address: GpuAddr::from_lo_hi(address_lo, address_hi),
            data,
        }
    }
}

impl ToLayout for Fence {
    type Layout = fence::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        EncodeError::aligned("FENCE's address", self.address.get(), 4)?;
        let header = with_opcode(self.flags, fence::OP, fence::SUB_OP);
        Ok(Self::Layout {
            header,
            address_lo: self.address.lo(),
            address_hi: self.address.hi(),
            data: self.data,
        })
    }
}

impl Describe for Fence {
    fn name(&self) -> &'static str {
        "FENCE"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).address("address", self.address).bits("data", self.data);
    }
}

/// TRAP: interrupts the host. Alone it wakes nobody: see [`WakeUp`](crate::sequence::WakeUp).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Trap {
    /// Tells the driver which event the interrupt is for: 28 bits.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub context: u32,
}

impl ToLayout for Trap {
    type Layout = trap::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let context = trap::INT_CONTEXT.put(0, self.context.into())?;
        Ok(Self::Layout { header: with_opcode(0, trap::OP, trap::SUB_OP), context })
    }
}

impl Describe for Trap {
    fn name(&self) -> &'static str {
        "TRAP"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.count("int_context", self.context);
    }
}

/// POLL_REGMEM: holds later packets back until `value & mask` compares with `reference`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct PollRegMem {
    /// The comparison, and whether it is of memory (`mem_poll`) or of a register.
    pub flags: poll_regmem::Header,
    /// The dword's address. For a register the low dword is its byte address; `hdp_flush` first
    /// writes the register in the high dword.
    pub address: GpuAddr,
    /// What it is compared with.
    pub reference: u32,
    /// The bits of it that count.
    pub mask: u32,
    /// How often it is read. The largest `retry_count` means for ever.
    pub poll: poll_regmem::Poll,
}

impl PollRegMem {
    /// Waits for the dword at `address`, for as long as it takes.
    pub const fn new(address: GpuAddr, compare: Compare, reference: u32) -> Self {
        use poll_regmem::{Header, Poll};
        let poll =
            Poll::from_bits(POLL_INTERVAL << Poll::INTERVAL.low_bit() | Poll::RETRY_COUNT.mask());
        let flags = Header::new().with_mem_poll(true).with_func(compare);
        Self { flags, address, reference, mask: u32::MAX, poll }
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (poll_regmem::Layout { header, address_lo, address_hi, reference, mask, poll }, _) =
            read_layout(dwords);
        let address = GpuAddr::from_lo_hi(address_lo, address_hi);
        Self { flags: without_opcode(header), address, reference, mask, poll }
    }
}

impl ToLayout for PollRegMem {
    type Layout = poll_regmem::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        let Self { flags, address, reference, mask, poll } = *self;
        if flags.mem_poll() {
            EncodeError::aligned("POLL_REGMEM's address", address.get(), 4)?;
        }
        let header = with_opcode(flags, poll_regmem::OP, poll_regmem::SUB_OP);
        Ok(Self::Layout {
            header,
            address_lo: address.lo(),
            address_hi: address.hi(),
            reference,
            mask,
            poll,
        })
    }
}

impl Describe for PollRegMem {
    fn name(&self) -> &'static str {
        "POLL_REGMEM"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags);
        if self.flags.mem_poll() {
            fields.address("address", self.address);
        } else {
            fields.add("poll", Value::Register(self.address.lo() / 4));
            if self.address.hi() != 0 {
                fields.add("write", Value::Register(self.address.hi() / 4));
            }
            fields.reserved(1, self.address.lo() % 4).reserved(2, self.address.hi() % 4);
        }
        fields.bits("reference", self.reference).bits("mask", self.mask).dword(self.poll);
    }
}

/// ATOMIC: an atomic operation on 32 or 64 bits. Host memory needs PCIe atomics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Atomic {
    /// The operation, which also gives the size, and whether it is retried (`looped`).
    pub flags: atomic::Header,
    /// The value to change, aligned to its size.
    pub address: GpuAddr,
    /// The operand.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub src: u64,
    /// What a compare-and-swap expects.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub compare: u64,
    /// Clocks between tries.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub loop_interval: u32,
}

impl Atomic {
    /// One try of `op`.
    pub const fn new(op: AtomicOp, address: GpuAddr, src: u64) -> Self {
        Self {
            flags: atomic::Header::new().with_atomic_op(op),
            address,
            src,
            compare: 0,
            loop_interval: 0,
        }
    }

    /// A wrapping 64-bit add, the one operation that AMD's runtime relies on.
    pub const fn add(address: GpuAddr, addend: u64) -> Self {
        Self::new(AtomicOp::ADD_RTN_64, address, addend)
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (layout, _) = read_layout::<atomic::Layout>(dwords);
        Self {
            flags: without_opcode(layout.header),
            address: GpuAddr::from_lo_hi(layout.address_lo, layout.address_hi),
            src: u64::from(layout.src_hi) << 32 | u64::from(layout.src_lo),
            compare: u64::from(layout.cmp_hi) << 32 | u64::from(layout.cmp_lo),
            loop_interval: layout.loop_interval,
        }
    }
}

impl ToLayout for Atomic {
    type Layout = atomic::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        self.flags.atomic_op().check_operands(self.address, self.src, self.compare)?;
        Ok(Self::Layout {
            header: with_opcode(self.flags, atomic::OP, atomic::SUB_OP),
            address_lo: self.address.lo(),
            address_hi: self.address.hi(),
            src_lo: self.src as u32,
            src_hi: (self.src >> 32) as u32,
            cmp_lo: self.compare as u32,
            cmp_hi: (self.compare >> 32) as u32,
            loop_interval: atomic::LOOP_INTERVAL.put(0, self.loop_interval.into())?,
        })
    }
}

impl Describe for Atomic {
    fn name(&self) -> &'static str {
        "ATOMIC"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).address("address", self.address).bits("src", self.src);
        fields.bits("compare", self.compare).count("loop_interval", self.loop_interval);
    }
}

/// TIMESTAMP_GET_GLOBAL: writes the GPU's 64-bit clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Timestamp {
    /// How it is cached.
    pub flags: timestamp::Header,
    /// Where: a multiple of 8.
    pub address: GpuAddr,
}

impl Timestamp {
    /// A timestamp at `address`.
    pub const fn new(address: GpuAddr) -> Self {
        Self { flags: timestamp::Header::new(), address }
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (timestamp::Layout { header, address_lo, address_hi }, _) = read_layout(dwords);
        Self { flags: without_opcode(header), address: GpuAddr::from_lo_hi(address_lo, address_hi) }
    }
}

impl ToLayout for Timestamp {
    type Layout = timestamp::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        EncodeError::aligned(
            "a timestamp's address",
            self.address.get(),
            timestamp::WRITE_ADDR_31_3.alignment(),
        )?;
        let header = with_opcode(self.flags, timestamp::OP, timestamp::SUB_OP);
        Ok(Self::Layout { header, address_lo: self.address.lo(), address_hi: self.address.hi() })
    }
}

impl Describe for Timestamp {
    fn name(&self) -> &'static str {
        "TIMESTAMP_GET_GLOBAL"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).address("address", self.address);
    }
}
