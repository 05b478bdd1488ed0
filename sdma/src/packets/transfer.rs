//! Packets that move data. Each stores its length less one unit.

use kfd_abi::__private::{ToLayout, read_layout};
use kfd_abi::packet::{Describe, EncodeError, Fields, Value};
use kfd_abi::properties::SdmaVersion;
use kfd_abi::{GpuAddr, Target};

use super::{FILL_SIZE_DWORD, with_opcode, without_opcode};
use crate::layout::{constant_fill, copy_linear, write_untiled};

/// COPY_LINEAR: copies bytes, at any alignment. [`Transfer`](crate::sequence::Transfer) takes any
/// length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct CopyLinear {
    /// Encryption and direction.
    pub flags: copy_linear::Header,
    /// Byte swapping and cache policies.
    pub parameter: copy_linear::Parameter,
    /// The first byte read.
    pub src: GpuAddr,
    /// The first byte written.
    pub dst: GpuAddr,
    /// The length: from 1 to 2^22, or to 2^30 where the target allows.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::number))]
    pub bytes: u32,
    /// An eighth dword, which SDMA 7 has exactly when `flags.cpv` is set.
    pub compression: Option<u32>,
}

impl CopyLinear {
    /// A plain copy.
    pub const fn new(dst: GpuAddr, src: GpuAddr, bytes: u32) -> Self {
        let (flags, parameter) = (copy_linear::Header::new(), copy_linear::Parameter::new());
        Self { flags, parameter, src, dst, bytes, compression: None }
    }

    /// As in Linux's `sdma_v7_0_emit_copy_buffer`.
    pub(crate) fn has_compression(target: Target, flags: copy_linear::Header) -> bool {
        flags.cpv() && target.properties().is_ok_and(|gpu| gpu.sdma.version >= SdmaVersion::V7)
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (layout, rest) = read_layout::<copy_linear::Layout>(dwords);
        Self {
            flags: without_opcode(layout.header),
            parameter: layout.parameter,
            src: GpuAddr::from_lo_hi(layout.src_lo, layout.src_hi),
            dst: GpuAddr::from_lo_hi(layout.dst_lo, layout.dst_hi),
            bytes: copy_linear::COUNT.get(layout.count) + 1,
            compression: rest.first().copied(),
        }
    }
}

impl ToLayout for CopyLinear {
    type Layout = copy_linear::Layout;

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        let as_flagged = self.compression.is_some() == Self::has_compression(target, self.flags);
        EncodeError::supported(as_flagged, target, "COPY_LINEAR of that length with that `cpv`")?;
        // That bit makes it another, longer packet, with two destinations.
        EncodeError::supported(!self.flags.broadcast(), target, "broadcast in COPY_LINEAR")?;
        let max = 1 << target.properties()?.sdma.copy_count_bits;
        Ok(Self::Layout {
            header: with_opcode(self.flags, copy_linear::OP, copy_linear::SUB_OP),
            count: EncodeError::within("a copy's length in bytes", self.bytes.into(), 1, max)? - 1,
            parameter: self.parameter,
            src_lo: self.src.lo(),
            src_hi: self.src.hi(),
            dst_lo: self.dst.lo(),
            dst_hi: self.dst.hi(),
        })
    }

    fn payload(&self) -> &[u32] {
        self.compression.as_slice()
    }
}

impl Describe for CopyLinear {
    fn name(&self) -> &'static str {
        "COPY_LINEAR"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).count("bytes", self.bytes).dword(self.parameter);
        fields.address("src", self.src).address("dst", self.dst);
        if let Some(compression) = self.compression {
            fields.bits("compression", compression);
        }
    }
}

/// WRITE_LINEAR: stores dwords that the packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct WriteLinear<'a> {
    /// Encryption.
    pub flags: write_untiled::Header,
    /// The first dword written.
    pub dst: GpuAddr,
    /// Byte swapping and the cache policy. Its `count` must be 0 here: `data` gives the length.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = |u: &mut arbitrary::Unstructured| u.arbitrary().map(without_count)))]
    pub parameter: write_untiled::Parameter,
    /// The values: from one to 2^20.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = kfd_abi::__private::fuzzing::payload))]
    pub data: &'a [u32],
}

fn without_count(parameter: write_untiled::Parameter) -> write_untiled::Parameter {
    (parameter.into_bits() & !write_untiled::Parameter::COUNT.mask()).into()
}

impl<'a> WriteLinear<'a> {
    /// A plain write.
    pub const fn new(dst: GpuAddr, data: &'a [u32]) -> Self {
        let (flags, parameter) = (write_untiled::Header::new(), write_untiled::Parameter::new());
        Self { flags, dst, parameter, data }
    }

    pub(crate) fn parse(dwords: &'a [u32]) -> Self {
        let (write_untiled::Layout { header, dst_lo, dst_hi, parameter }, data) =
            read_layout(dwords);
        let dst = GpuAddr::from_lo_hi(dst_lo, dst_hi);
        Self { flags: without_opcode(header), dst, parameter: without_count(parameter), data }
    }
}

impl ToLayout for WriteLinear<'_> {
    type Layout = write_untiled::Layout;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        EncodeError::aligned("WRITE_LINEAR's address", self.dst.get(), 4)?;
        EncodeError::within(
            "WRITE_LINEAR's `parameter.count`",
            self.parameter.count().into(),
            0,
            0,
        )?;
        let max = write_untiled::Parameter::COUNT.max() + 1;
        let dwords =
            EncodeError::within("WRITE_LINEAR's number of dwords", self.data.len() as u64, 1, max)?;
        Ok(Self::Layout {
            header: with_opcode(self.flags, write_untiled::OP, write_untiled::SUB_OP),
            dst_lo: self.dst.lo(),
            dst_hi: self.dst.hi(),
            parameter: self.parameter.with_count(dwords - 1)?,
        })
    }

    fn payload(&self) -> &[u32] {
        self.data
    }
}

impl Describe for WriteLinear<'_> {
    fn name(&self) -> &'static str {
        "WRITE_LINEAR"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields.dword(self.flags).address("dst", self.dst).dword(self.parameter);
        fields.add("data", Value::Data(self.data));
    }
}

/// CONSTANT_FILL: repeats a byte or a dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct ConstantFill {
    /// The size of the pattern (`fillsize`, a power of two), and the cache policy.
    pub flags: constant_fill::Header,
    /// The first byte written, aligned to the pattern.
    pub dst: GpuAddr,
    /// The pattern.
    pub data: u32,
    /// The length, in whole patterns: up to 2^22, and to 2^30 from SDMA 6.
    ///
    /// It is stored less one pattern, as AMD's runtime does. Others store it less one byte, which
    /// decodes to the same length, but is said to overrun on GFX12.
    #[cfg_attr(feature = "arbitrary", arbitrary(with = |u: &mut arbitrary::Unstructured| kfd_abi::__private::fuzzing::aligned_number(u).map(|bytes| bytes as u32)))]
    pub bytes: u32,
}

impl ConstantFill {
    /// Fills whole, aligned dwords.
    pub const fn of_dwords(dst: GpuAddr, pattern: u32, bytes: u32) -> Self {
        let size = FILL_SIZE_DWORD << constant_fill::Header::FILLSIZE.low_bit();
        Self { flags: constant_fill::Header::from_bits(size), dst, data: pattern, bytes }
    }

    /// Fills bytes, at any alignment.
    pub const fn of_bytes(dst: GpuAddr, value: u8, bytes: u32) -> Self {
        Self {
            flags: constant_fill::Header::new(),
            dst,
            data: u32::from_ne_bytes([value; 4]),
            bytes,
        }
    }

    /// The size of the pattern.
    pub const fn pattern_bytes(&self) -> u32 {
        1 << self.flags.fillsize()
    }

    pub(crate) fn parse(dwords: &[u32]) -> Self {
        let (constant_fill::Layout { header, dst_lo, dst_hi, data, count }, _) =
            read_layout(dwords);
        let dst = GpuAddr::from_lo_hi(dst_lo, dst_hi);
        let fill = Self { flags: without_opcode(header), dst, data, bytes: 0 };
        Self {
            bytes: (constant_fill::COUNT.get(count) + 1).next_multiple_of(fill.pattern_bytes()),
            ..fill
        }
    }
}

impl ToLayout for ConstantFill {
    type Layout = constant_fill::Layout;

    fn layout(&self, target: Target) -> Result<Self::Layout, EncodeError> {
        let known_size = matches!(self.flags.fillsize(), 0 | FILL_SIZE_DWORD);
        EncodeError::supported(known_size, target, "fill with a pattern of 2 or 8 bytes")?;
        let wide = target.properties()?.sdma.version >= SdmaVersion::V6;
        let count = if wide { constant_fill::COUNT } else { constant_fill::COUNT_BEFORE_V6 };
        let unit = self.pattern_bytes();
        EncodeError::aligned("a fill's address", self.dst.get(), unit)?;
        EncodeError::aligned("a fill's length", self.bytes.into(), unit)?;
        EncodeError::within(
            "a fill's length in bytes",
            self.bytes.into(),
            unit as u16,
            count.max() + 1,
        )?;
        Ok(Self::Layout {
            header: with_opcode(self.flags, constant_fill::OP, constant_fill::SUB_OP),
            dst_lo: self.dst.lo(),
            dst_hi: self.dst.hi(),
            data: self.data,
            count: self.bytes - unit,
        })
    }
}

impl Describe for ConstantFill {
    fn name(&self) -> &'static str {
        "CONSTANT_FILL"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        fields
            .dword(self.flags)
            .address("dst", self.dst)
            .bits("data", self.data)
            .count("bytes", self.bytes);
    }
}
