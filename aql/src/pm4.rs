//! AMD's packet that runs PM4 on an AQL queue.
//!
//! No header holds its layout or its two numbers. They are those of `amd_aql_pm4_ib`, in ROCr's
//! `AqlQueue::ExecutePM4`.

use kfd_abi::__private::ToLayout;
use kfd_abi::packet::{Decode, Describe, EncodeError, Fields};
use kfd_abi::{GpuAddr, Target};
use kfd_pm4::IndirectBuffer;
use kfd_pm4::layout::indirect_buffer;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Header;
use crate::header::vendor_header;
use crate::layout::{hsa_amd_packet_header_t, hsa_signal_t};
use crate::signal::{check_signal, handle};

pub(crate) const FORMAT: u32 = 1;

/// The dwords after the one that holds this count.
const REMAINING_DWORDS: u32 = 10;

/// The bytes of a [`Pm4Buffer`].
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Layout {
    header: hsa_amd_packet_header_t,
    jump: [u32; IndirectBuffer::DWORDS],
    remaining: u32,
    reserved: [u32; 8],
    completion: hsa_signal_t,
}

/// PM4_IB: executes a buffer of PM4 packets. Every XCC does, so guard what must happen once with
/// [`PredExec`](kfd_pm4::PredExec).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Pm4Buffer {
    /// Its order and its fences.
    pub header: Header,
    /// The buffer, which must be executable, and stay as it is until the packet has completed.
    pub buffer: IndirectBuffer,
    /// An `amd_signal_t` that is lowered by 1 at the end, or null.
    pub completion: GpuAddr,
}

impl Pm4Buffer {
    /// Executes `dwords` at `address`, with no signal.
    #[inline]
    pub fn new(header: Header, address: GpuAddr, dwords: u32) -> Result<Self, EncodeError> {
        let buffer = IndirectBuffer::new(address, dwords)?;
        Ok(Self { header, buffer, completion: GpuAddr::NULL })
    }

    /// `None` unless the packet holds an INDIRECT_BUFFER, and the count that skips the rest.
    pub(crate) fn parse(target: Target, c: Layout) -> Option<Self> {
        let kfd_pm4::Packet::IndirectBuffer(buffer) =
            kfd_pm4::Packet::decode(target, &c.jump).ok()?.packet
        else {
            return None;
        };
        let header = Header::from_bits(c.header.header);
        let completion = GpuAddr::new(c.completion.handle);
        (c.remaining == REMAINING_DWORDS).then_some(Self { header, buffer, completion })
    }

    #[inline]
    pub(crate) fn unchecked(&self) -> Layout {
        use kfd_pm4::layout::{Header, TYPE_3};
        // As ROCr and tinygrad write it: without the flag for compute, and its count less 2.
        const JUMP: u32 = TYPE_3 << Header::KIND.low_bit()
            | indirect_buffer::OPCODE << Header::IT_OPCODE.low_bit()
            | (IndirectBuffer::DWORDS as u32 - 2) << Header::COUNT.low_bit();
        let IndirectBuffer { address, control, .. } = self.buffer;
        Layout {
            header: vendor_header(self.header, FORMAT),
            jump: [JUMP, address.lo(), address.hi(), control.into()],
            remaining: REMAINING_DWORDS,
            reserved: [0; 8],
            completion: handle(self.completion),
        }
    }
}

impl ToLayout for Pm4Buffer {
    type Layout = Layout;

    #[inline]
    fn layout(&self, target: Target) -> Result<Layout, EncodeError> {
        self.header.check()?;
        self.buffer.layout(target)?;
        check_signal(self.completion)?;
        Ok(self.unchecked())
    }
}

impl Describe for Pm4Buffer {
    fn name(&self) -> &'static str {
        "PM4_IB"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        self.header.describe(fields);
        self.buffer.describe(fields);
        fields.address("completion_signal", self.completion);
    }
}
