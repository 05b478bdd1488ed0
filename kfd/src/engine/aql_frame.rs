//! The packets of a lone launch on an AQL queue, encoded once for each queue. They are those that a
//! [`Writer`](super::aql::Writer) gives for an ordered launch and, if it has one, its fence.

use core::mem::offset_of;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Release;

use kfd_abi::__private::ToLayout;
use kfd_abi::GpuAddr;
use kfd_abi::hsa::hsa_amd_packet_header_t;
use kfd_abi::packet::Cursor;
use kfd_aql::{Header, PACKET_DWORDS, Pm4Buffer, Scope};
use kfd_pm4::layout::{indirect_buffer, release_mem, wait_reg_mem};
use kfd_pm4::sequence::Fence;
use zerocopy::IntoBytes;

use super::aql::{AREA_SCALE, Aql, CLOSING_DWORDS, CLOSING_HEADER, Packet};
use crate::driver::event::Event;
use crate::driver::mapped::{Mapped, device_write_barrier};
use crate::error::Result;

type Slot = [u32; PACKET_DWORDS];

/// Byte offsets of the fence's value in the closing, from the end of its predicate.
const VALUES: [usize; 2] = [
    offset_of!(release_mem::Layout, data_lo),
    4 * Fence::DWORDS + offset_of!(wait_reg_mem::Layout, reference),
];
/// The byte offset of the closing's address in the packet that runs it.
const AREA_ADDRESS: usize =
    size_of::<hsa_amd_packet_header_t>() + offset_of!(indirect_buffer::Layout, address_lo);

#[derive(Clone, Copy)]
pub(crate) struct AqlFrame {
    /// A launch's header, by whether it releases and whether it acquires at system scope.
    headers: [[u16; 2]; 2],
    call: Slot,
    closing: [u32; CLOSING_DWORDS],
    predicate_bytes: usize,
    ring: Mapped,
    areas: Mapped,
}

impl AqlFrame {
    /// The most of the ring that a launch takes.
    pub(crate) const DWORDS: usize = 2 * PACKET_DWORDS;

    /// For a ring of another kind, which never writes it.
    pub(crate) const NONE: Self = Self {
        headers: [[0; 2]; 2],
        call: [0; PACKET_DWORDS],
        closing: [0; CLOSING_DWORDS],
        predicate_bytes: 0,
        ring: Mapped::DANGLING,
        areas: Mapped::DANGLING,
    };

    /// For the submissions whose values go to `word`.
    pub(crate) fn new(aql: &Aql, word: GpuAddr, event: &Event) -> Result<Self> {
        let (mut frame, target) = (Self::NONE, aql.pm4.target);
        let scopes = [Scope::Agent, Scope::System];
        for (headers, release) in frame.headers.iter_mut().zip(scopes) {
            for (header, acquire) in headers.iter_mut().zip(scopes) {
                let (ordered, none) = (Header::ordered(acquire, release), GpuAddr::NULL);
                let launch = kfd_aql::Dispatch::new(ordered, none, none, [1; 3], [1; 3]);
                *header = launch.layout(target)?.header;
            }
        }
        let length =
            aql.fill_area(&mut frame.closing, true, &|out| aql.write_fence(out, (word, 0), event))?;
        let call = Pm4Buffer::new(CLOSING_HEADER, GpuAddr::new(aql.areas.addr()), length)?;
        Cursor::new(&mut frame.call).push(target, &call)?;
        frame.predicate_bytes = 4 * aql.predicate_dwords(true);
        (frame.ring, frame.areas) = (aql.ring, aql.areas);
        Ok(frame)
    }

    /// Writes a launch, and then the fence that takes the timeline to `value` if there is one.
    /// Returns the dwords written.
    ///
    /// # Safety
    ///
    /// `slots` are free slots of the ring for which it was [made](Self::new).
    #[inline(always)]
    pub(crate) unsafe fn write(
        &self,
        [first, second]: &mut [Slot; 2],
        (packet, arguments): (&Packet, GpuAddr),
        is_stale: bool,
        value: Option<u32>,
    ) -> usize {
        let header = self.headers[usize::from(value.is_some())][usize::from(is_stale)];
        first.as_mut_bytes()[4..].copy_from_slice(&packet.as_bytes()[4..]);
        first[offset_of!(Packet, kernarg_address) / 4..][..2]
            .copy_from_slice(&[arguments.lo(), arguments.hi()]);
        let header = u32::from(packet.setup) << u16::BITS | u32::from(header);
        if let Some(value) = value {
            let area =
                self.areas.add((second.as_ptr().addr() - self.ring.addr() as usize) * AREA_SCALE);
            second[1..].copy_from_slice(&self.call[1..]);
            // SAFETY: it is the area of a free slot, as in `Writer::call`, and the offsets are
            // those of fields of the closing and of the slot.
            unsafe {
                area.as_ptr::<[u32; CLOSING_DWORDS]>().write(self.closing);
                let fence = area.add(self.predicate_bytes);
                VALUES.iter().for_each(|&at| fence.add(at).as_ptr::<u32>().write(value));
                second
                    .as_mut_ptr()
                    .byte_add(AREA_ADDRESS)
                    .cast::<u64>()
                    .write_unaligned(area.addr());
            }
        }
        // Firmware may act on a packet as soon as it has a header.
        device_write_barrier();
        set_header(first, header);
        if value.is_none() {
            return PACKET_DWORDS;
        }
        set_header(second, self.call[0]);
        Self::DWORDS
    }
}

#[inline(always)]
fn set_header(slot: &mut Slot, header: u32) {
    // SAFETY: the dword is aligned, and borrowed exclusively.
    unsafe { AtomicU32::from_ptr(&raw mut slot[0]) }.store(header, Release);
}
