//! A queue's ring, its pointers and its doorbell.

use std::sync::atomic::Ordering::SeqCst;

use kfd_abi::ioctl::kfd_ioctl_create_queue_args;
use zerocopy::IntoBytes;

use super::Step;
use super::port::{Port, Route};
use crate::Cause;

/// Positions count dwords, and never wrap.
#[derive(Debug)]
pub(super) struct Ring {
    base: u64,
    dwords: u64,
    is_sdma: bool,
    pub(super) is_paused: bool,
    doorbell: u32,
    read_pointer: u64,
    write_pointer: u64,
    /// The doorbell's value when it was last looked at.
    last_rung: u64,
    /// The next dword to read, and the end of what was submitted.
    pub(super) position: u64,
    end: u64,
    /// What the read pointer in memory stands for.
    published: u64,
}

impl Ring {
    pub(super) fn new(
        args: &kfd_ioctl_create_queue_args,
        doorbell: u32,
        is_sdma: bool,
        position: u64,
    ) -> Self {
        let mut ring = Self {
            base: 0,
            dwords: 0,
            is_sdma,
            is_paused: false,
            doorbell,
            read_pointer: args.read_pointer_address,
            write_pointer: args.write_pointer_address,
            last_rung: 0,
            position,
            end: position,
            published: 0,
        };
        ring.last_rung = position * ring.units_per_dword();
        ring.place(args.ring_base_address, args.ring_size, args.queue_percentage);
        ring
    }

    pub(super) fn place(&mut self, base: u64, bytes: u32, percentage: u32) {
        // The hardware is given the address without its low byte.
        (self.base, self.dwords) = (base & !0xff, u64::from(bytes / 4));
        self.is_paused = base == 0 || percentage & 0xff == 0;
    }

    /// The write pointer and the doorbell count bytes for SDMA, and dwords for PM4.
    fn units_per_dword(&self) -> u64 {
        if self.is_sdma { 4 } else { 1 }
    }

    /// Sets the doorbell and, unless the ring starts at 0, the pointers.
    pub(super) fn preset(&mut self, port: &mut Port<'_>) -> Step {
        port.device.doorbells.word(self.doorbell).store(self.last_rung, SeqCst);
        if self.position != 0 {
            port.write_word(Route::Unwatched, self.write_pointer, 8, self.last_rung)?;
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

    /// Looks at the doorbell, and takes on what was submitted.
    pub(super) fn poll(&mut self, port: &mut Port<'_>) -> Step {
        let rung = port.device.doorbells.word(self.doorbell).load(SeqCst);
        let before = std::mem::replace(&mut self.last_rung, rung);
        if rung == before {
            return Ok(());
        }
        let (end, units) =
            (rung / self.units_per_dword(), if self.is_sdma { "bytes" } else { "dwords" });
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
        } else if self.is_sdma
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
        let units = if self.is_sdma { "bytes" } else { "dwords" };
        let message = format!(
            "the doorbell ends {} dwords into a packet of {needed}; it counts {units}",
            self.pending()
        );
        port.hazard(Cause::WrongWritePointer, message);
    }

    /// Writes the read pointer: bytes in 64 bits for SDMA, a dword offset in 32 bits for PM4.
    pub(super) fn publish(&mut self, port: &mut Port<'_>) -> Step {
        if std::mem::replace(&mut self.published, self.position) == self.position {
            return Ok(());
        }
        match self.is_sdma {
            true => port.write_word(
                Route::Unwatched,
                self.read_pointer,
                8,
                self.position.wrapping_mul(4),
            ),
            false => port.write_word(Route::Unwatched, self.read_pointer, 4, self.offset()),
        }
    }
}
