//! The output block that newlib's `write` and `exit` fill: a result, and a ring of text.

use alloc::{format, vec::Vec};
use core::sync::atomic::{AtomicU32, Ordering};

use crate::fs::Errno;
use crate::host::STDOUT;
use crate::printf::{Format, Packing};
use crate::{Error, Exit, Host, memory, strings::until_nul};

const SLOTS: u32 = 1024;
pub(crate) const SLOT_WORDS: usize = 66;

// Word offsets in the block.
const RESULT: usize = 0;
pub(crate) const RESERVED: usize = 1;
pub(crate) const FIRST_SLOT: usize = 2;
const CONSUMED: usize = FIRST_SLOT + SLOTS as usize * SLOT_WORDS;
pub(super) const WORDS: usize = CONSUMED + 2;

// Word offsets in a slot.
const READY: usize = 0;
const TEXT: usize = 1;
pub(crate) const KIND: usize = 33;
const VALUE: usize = 34;

const NO_RESULT: u32 = 0xcafe_0000;
/// `exit` and `abort` both set the upper half; `abort` adds its signal, and the status 128 + 6.
const ABORTED: u32 = 0xffff_0686;

pub(super) struct OutputRing<'m> {
    words: &'m [AtomicU32],
    consumed: u32,
}

impl<'m> OutputRing<'m> {
    pub(super) fn new(words: &'m [AtomicU32]) -> Self {
        words[RESULT].store(NO_RESULT, Ordering::Relaxed);
        Self { words, consumed: 0 }
    }

    pub(super) fn result(&self) -> Option<Exit> {
        match self.words[RESULT].load(Ordering::Acquire) {
            NO_RESULT => None,
            ABORTED => Some(Exit::Abort),
            status => Some(Exit::Status((status & 0xff) as i32)),
        }
    }

    fn slot(&self, index: u32) -> &'m [AtomicU32] {
        &self.words[FIRST_SLOT + (index % SLOTS) as usize * SLOT_WORDS..][..SLOT_WORDS]
    }

    fn is_ready(&self, index: u32) -> bool {
        self.slot(index)[READY].load(Ordering::Acquire) != 0
    }

    /// Prints the slots that are ready, at most one lap of them, and says whether there were any.
    pub(super) fn print(&mut self, host: &mut Host, kernel_ended: bool) -> Result<bool, Error> {
        let reserved = self.words[RESERVED].load(Ordering::Acquire);
        let waiting = reserved.wrapping_sub(self.consumed);
        let (start, mut text) = (self.consumed, Vec::new());
        let mut outcome = Ok(());
        for remaining in (1..=waiting.min(SLOTS)).rev() {
            // A write of 255 bytes modulo 256 reserves one slot more than it fills. The wave fills
            // slots in order, so an empty one before a ready one stays empty.
            let passed = remaining > 1 && self.is_ready(self.consumed.wrapping_add(1));
            if self.is_ready(self.consumed) {
                let slot = self.slot(self.consumed);
                outcome = append_slot(slot, &mut text);
                slot[READY].store(0, Ordering::Relaxed);
            } else if !passed && !kernel_ended {
                break;
            }
            self.consumed = self.consumed.wrapping_add(1);
            if outcome.is_err() {
                break;
            }
        }
        if self.consumed != start {
            self.words[CONSUMED].store(self.consumed, Ordering::Release);
            write_all(host, &text)?;
        }
        outcome.map(|()| self.consumed != start)
    }
}

fn write_all(host: &mut Host, mut text: &[u8]) -> Result<(), Error> {
    while !text.is_empty() {
        match host.write(STDOUT, text) {
            Ok(count) => text = &text[count..],
            // The host has ended the program.
            Err(Errno::EPIPE) => break,
            Err(errno) => return Err(Error::OutputLost(errno)),
        }
    }
    Ok(())
}

fn append_slot(slot: &[AtomicU32], text: &mut Vec<u8>) -> Result<(), Error> {
    let (mut label, mut value) = ([0; 128], [0; 128]);
    memory::read_bytes(&slot[TEXT..], &mut label);
    memory::read_bytes(&slot[VALUE..], &mut value);
    let kind = slot[KIND].load(Ordering::Relaxed);
    let tail = match kind {
        0 => format!("{}\n", memory::read_u64(&slot[VALUE..]) as i64).into_bytes(),
        1 => {
            let format = Format::parse(b"%f\n", Packing::Packed);
            format.render(&value, &[""; 0], usize::MAX).unwrap_or_default()
        }
        2 => [until_nul(&value), b"\n"].concat(),
        3 => until_nul(&value).to_vec(),
        value => return Err(Error::CorruptOutput { what: "a slot's type", value }),
    };
    text.extend_from_slice(until_nul(&label));
    text.extend(tail);
    Ok(())
}
