//! Which bytes have never been written.
//!
//! The host's stores cannot be seen, so global memory tells by its contents: a dword is unwritten
//! while it holds [`POISON`]. That needs no shadow, and copies by any engine pass the state on. Only
//! the exceptions are listed: dwords that are partly written, and data that equal the poison.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sim_isa::{LINE_BYTES, Segment};
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use crate::memory::{Mapping, POISON};
use crate::sync::lock;

const DWORDS: usize = LINE_BYTES as usize / 4;
/// A bit for the first byte of each dword in a line.
const FIRST_BYTES: u64 = 0x1111_1111_1111_1111;

/// The bytes of every dword that has any in `bytes`.
fn whole_dwords(bytes: u64) -> u64 {
    ((bytes | bytes >> 1 | bytes >> 2 | bytes >> 3) & FIRST_BYTES) * 15
}

/// The dwords of a line whose contents do not tell, and the unwritten bytes among those.
#[derive(Clone, Copy, Debug, Default)]
struct Exception {
    dwords: u64,
    unwritten: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Unwritten {
    /// By the line's physical address.
    exceptions: Mutex<FxHashMap<u64, Exception>>,
    has_any: AtomicBool,
}

impl Unwritten {
    /// The unwritten bytes of the line at `address`.
    #[inline]
    pub(crate) fn in_line(&self, mapping: &Mapping, address: u64) -> u64 {
        let Some(pages) = mapping.memory.pages() else { return 0 };
        let read = || pages.dwords::<DWORDS>(address - mapping.start);
        // With no early exit, this vectorises.
        let has_poison = read().iter().fold(false, |any, &dword| any | (dword == POISON));
        if has_poison || self.has_any.load(Relaxed) {
            self.among(read(), mapping.physical(address))
        } else {
            0
        }
    }

    #[inline(never)]
    fn among(&self, dwords: [u32; DWORDS], physical: u64) -> u64 {
        let poisoned =
            (0..DWORDS).filter(|&it| dwords[it] == POISON).map(|it| 15 << (4 * it)).sum();
        let exception =
            self.has_any.load(Relaxed).then(|| lock(&self.exceptions).get(&physical).copied());
        let Some(Exception { dwords: listed, unwritten }) = exception.flatten() else {
            return poisoned;
        };
        let differs = |&byte: &usize| dwords.as_bytes()[byte] != POISON.as_bytes()[byte % 4];
        let changed: u64 = (0..LINE_BYTES as usize).filter(differs).map(|byte| 1 << byte).sum();
        poisoned & !listed | unwritten & !whole_dwords(unwritten & changed)
    }

    fn list(&self, physical: u64, dwords: u64, unwritten: u64) {
        let mut exceptions = lock(&self.exceptions);
        let entry = exceptions.entry(physical).or_default();
        *entry = Exception {
            dwords: entry.dwords | dwords,
            unwritten: entry.unwritten & !dwords | unwritten,
        };
        self.has_any.store(true, Relaxed);
    }

    /// Hears of a store that is about to be made.
    #[inline]
    pub(crate) fn store(&self, mapping: &Mapping, line: u64, bytes: u64) {
        let partial = whole_dwords(bytes) & whole_dwords(!bytes);
        if partial != 0 {
            let unwritten = self.in_line(mapping, line);
            let affected = partial & whole_dwords(unwritten);
            if affected != 0 {
                self.list(mapping.physical(line), affected, unwritten & affected & !bytes);
            }
        }
    }

    pub(crate) fn resembles_poison(bytes: &[u8]) -> bool {
        bytes.chunks_exact(4).fold(false, |found, dword| found | (dword == POISON.as_bytes()))
    }

    /// Hears that real data, `bytes`, go to `address`.
    pub(crate) fn store_data(&self, mapping: &Mapping, address: u64, bytes: &[u8]) {
        let skipped = address.wrapping_neg() % 4;
        let dwords = bytes.get(skipped as usize..).unwrap_or_default().chunks_exact(4);
        for (at, _) in (address + skipped..mapping.end)
            .step_by(4)
            .zip(dwords)
            .filter(|it| it.1 == POISON.as_bytes())
        {
            self.list(mapping.physical(at - at % LINE_BYTES), 15 << (at % LINE_BYTES), 0);
        }
    }

    /// Those bytes have been poisoned anew.
    pub(crate) fn forget(&self, physical: std::ops::Range<u64>) {
        if self.has_any.load(Relaxed) {
            lock(&self.exceptions).retain(|line, _| !physical.contains(line));
        }
    }
}

/// The bytes of LDS and scratch that one workgroup has written.
#[derive(Debug, Default)]
pub(crate) struct Written {
    lds: Vec<u64>,
    scratch: FxHashMap<u64, u64>,
}

impl Written {
    #[inline]
    pub(crate) fn unwritten(&self, segment: Segment, line: u64) -> u64 {
        let written = match segment {
            Segment::Lds => self.lds.get((line / LINE_BYTES) as usize),
            _ => self.scratch.get(&line),
        };
        !written.copied().unwrap_or(0)
    }

    /// A line of LDS must be within the workgroup's allocation.
    #[inline]
    pub(crate) fn store(&mut self, segment: Segment, line: u64, bytes: u64) {
        let index = (line / LINE_BYTES) as usize;
        if segment == Segment::Lds {
            self.lds.resize(self.lds.len().max(index + 1), 0);
            self.lds[index] |= bytes;
        } else {
            *self.scratch.entry(line).or_default() |= bytes;
        }
    }
}
