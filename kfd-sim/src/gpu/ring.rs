//! A queue's ring, its pointers and its doorbell.

use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::ioctl::kfd_ioctl_create_queue_args;
use kfd_aql::PACKET_DWORDS;
use zerocopy::IntoBytes;

use super::port::{Port, Route};
use super::{QueueKind, Step};
use crate::Cause;

const SLOT_DWORDS: u64 = PACKET_DWORDS as u64;

/// Positions count dwords, and never wrap.
#[derive(Debug)]
pub(super) struct Ring {
    base: u64,
    dwords: u64,
    kind: QueueKind,
    pub(super) is_paused: bool,
    doorbell: u32,
    read_pointer: u64,
    write_pointer: u64,
    /// The doorbell's value when it was last looked at.
    pub(super) last_rung: u64,
    /// The next dword to read, and the end of what was submitted.
    pub(super) position: u64,
    end: u64,
    /// The end of the AQL packets that have completed.
    given_back: u64,
    /// What the read pointer in memory stands for.
    published: u64,
}

impl Ring {
    pub(super) fn new(
        args: &kfd_ioctl_create_queue_args,
        doorbell: u32,
        kind: QueueKind,
        position: u64,
    ) -> Self {
        let mut ring = Self {
            base: 0,
            dwords: 0,
            kind,
            is_paused: false,
            doorbell,
            read_pointer: args.read_pointer_address,
            write_pointer: args.write_pointer_address,
            last_rung: 0,
            position,
            end: position,
            given_back: position,
            published: 0,
        };
        // An AQL doorbell names the last packet, so the first to ring it stores 0.
        ring.last_rung = ring.in_units(position).wrapping_sub((kind == QueueKind::Aql).into());
        ring.place(args.ring_base_address, args.ring_size, args.queue_percentage);
        ring
    }

    pub(super) fn place(&mut self, base: u64, bytes: u32, percentage: u32) {
        // The hardware is given the address without its low byte.
        (self.base, self.dwords) = (base & !0xff, u64::from(bytes / 4));
        self.is_paused = base == 0 || percentage & 0xff == 0;
    }

    fn is_sdma(&self) -> bool {
        matches!(self.kind, QueueKind::Sdma { .. })
    }

    /// A position as the write pointer has it.
    fn in_units(&self, position: u64) -> u64 {
        match self.kind {
            QueueKind::Aql => position / SLOT_DWORDS,
            _ => position.wrapping_mul(self.units_per_dword()),
        }
    }

    /// The write pointer and the doorbell count bytes for SDMA, and dwords for PM4.
    fn units_per_dword(&self) -> u64 {
        if self.is_sdma() { 4 } else { 1 }
    }

    /// Sets the doorbell and, unless the ring starts at 0, the pointers.
    pub(super) fn preset(&mut self, port: &mut Port<'_>) -> Step {
        port.device.doorbells.word(self.doorbell).store(self.last_rung, SeqCst);
        if self.position != 0 {
            port.write_word(Route::Unwatched, self.write_pointer, 8, self.in_units(self.position))?;
        }
        self.publish(port)
    }

    /// The dwords that were submitted and are not consumed.
    pub(super) fn pending(&self) -> u64 {
        self.end - self.position
    }

    pub(super) fn until_wrap(&self) -> u64 {
        self.dwords - self.offset()
    }

    /// The next dword's place in the ring.
    pub(super) fn offset(&self) -> u64 {
        self.position % self.dwords
    }

    pub(super) fn has_rung(&self, device: &super::Device) -> bool {
        device.doorbells.word(self.doorbell).load(SeqCst) != self.last_rung
    }

    /// Looks at the doorbell, and takes on what was submitted.
    pub(super) fn poll(&mut self, port: &mut Port<'_>) -> Step {
        let rung = port.device.doorbells.word(self.doorbell).load(SeqCst);
        let before = std::mem::replace(&mut self.last_rung, rung);
        if rung == before {
            return Ok(());
        } else if self.kind == QueueKind::Aql {
            return self.take_on_packets(port, rung);
        }
        let (end, units) =
            (rung / self.units_per_dword(), if self.is_sdma() { "bytes" } else { "dwords" });
        let in_memory = port.read_word(Route::Unwatched, self.write_pointer, 8)?;
        let mut wrong = |message| port.hazard(Cause::WrongWritePointer, message);
        if end < self.end {
            wrong(format!(
                "the doorbell went back from {before:#x} to {rung:#x}; store all 64 bits, and never wrap the count of {units}"
            ));
            return Ok(());
        } else if !rung.is_multiple_of(self.units_per_dword()) {
            wrong(format!(
                "the doorbell's value {rung:#x} is no whole number of dwords; an SDMA queue counts bytes"
            ));
        } else if in_memory < rung {
            wrong(format!(
                "the doorbell says {rung:#x} but the write pointer {in_memory:#x}; write the pointer first, in {units}"
            ));
        } else if end - self.position >= self.dwords {
            // A full ring looks empty: kfdtest's `PlacePacket` and ROCr's `CanWriteUpto` leave a gap.
            let (pending, dwords) = (end - self.position, self.dwords);
            let message = format!(
                "{pending} dwords are pending in a ring of {dwords}, where one must stay free; wait for room, and count in {units}"
            );
            port.hazard(Cause::RingOverrun, message);
        } else if self.is_sdma()
            && port.device.node.chip.pads_sdma_submissions()
            && !rung.is_multiple_of(256)
        {
            port.hazard(Cause::RingPadding, format!("this chip needs SDMA submissions padded to 256 bytes, but one ends at {rung:#x}"));
        }
        // An overrun has overwritten all but the last lap.
        self.end = end;
        self.position = self.position.max(end.saturating_sub(self.dwords));
        Ok(())
    }

    /// Producers ring in any order, and one's value may hide another's. So any ring stands for all
    /// the slots that are claimed by then, and each waits for its header.
    fn take_on_packets(&mut self, port: &mut Port<'_>, rung: u64) -> Step {
        let claimed = port.read_word(Route::Unwatched, self.write_pointer, 8)?;
        if rung >= claimed {
            let message = format!(
                "the doorbell names packet {rung}, but the write index is {claimed}; raise the index first, and ring with the last packet's own"
            );
            port.hazard(Cause::WrongWritePointer, message);
        }
        self.end = self.end.max(claimed.saturating_mul(SLOT_DWORDS));
        Ok(())
    }

    /// The address of the next AQL packet, unless that slot still holds one from the last lap.
    pub(super) fn next_slot(&self) -> Option<u64> {
        let is_due = self.pending() > 0 && self.position - self.given_back < self.dwords;
        is_due.then(|| self.base + self.offset() * 4)
    }

    pub(super) fn give_back_slot(&mut self) {
        self.given_back += SLOT_DWORDS;
    }

    /// Reads from the position on, without consuming anything.
    pub(super) fn peek(&self, port: &mut Port<'_>, dwords: &mut [u32]) -> Step {
        let offset = self.offset();
        let (first, wrapped) =
            dwords.split_at_mut(dwords.len().min((self.dwords - offset) as usize));
        port.read(Route::Fetch, self.base + offset * 4, first.as_mut_bytes())?;
        port.read(Route::Fetch, self.base, wrapped.as_mut_bytes())
    }

    /// Notes that the next packet needs more than was submitted. Hardware waits for the rest.
    pub(super) fn cut_short(&self, port: &mut Port<'_>, needed: u64) {
        let units = if self.is_sdma() { "bytes" } else { "dwords" };
        let message = format!(
            "the doorbell ends {} dwords into a packet of {needed}; it counts {units}",
            self.pending()
        );
        port.hazard(Cause::WrongWritePointer, message);
    }

    /// Writes the read pointer: a dword offset in 32 bits for PM4, and otherwise a count in 64.
    pub(super) fn publish(&mut self, port: &mut Port<'_>) -> Step {
        let done = if self.kind == QueueKind::Aql { self.given_back } else { self.position };
        if std::mem::replace(&mut self.published, done) == done {
            return Ok(());
        }
        let (size, value) = match self.kind {
            QueueKind::Pm4 => (4, self.offset()),
            _ => (8, self.in_units(done)),
        };
        port.write_word(Route::Unwatched, self.read_pointer, size, value)
    }
}
