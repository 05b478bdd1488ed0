//! Changes to recorded launches.
//!
//! A replay may be reading a launch's arguments and packets, so they are changed in a copy. The
//! next replay takes the changes along in the ring, where the GPU makes them after earlier replays.

use alloc::vec::Vec;
use core::ops::Range;

use zerocopy::IntoBytes;

use crate::driver::mapped::Mapped;

const UNEDITED: usize = usize::MAX;

/// A launch's argument slot or its own packets, once either has been changed.
struct Part {
    at: Mapped,
    /// In [`Edits::copies`].
    copy: Range<usize>,
    /// The dwords of `copy` that have changed since the last replay.
    changed: Range<usize>,
}

#[derive(Default)]
pub(crate) struct Edits {
    /// For each part's number, its index in `parts`.
    index_of: Vec<usize>,
    parts: Vec<Part>,
    pending: Vec<usize>,
    copies: Vec<u32>,
}

impl Edits {
    /// Makes room for editing every part, so that no update allocates. Room that is never used is
    /// never touched.
    pub(super) fn reserve(&mut self, parts: usize, bytes: usize) {
        self.index_of.reserve(parts - self.index_of.len());
        self.parts.reserve(parts - self.parts.len());
        self.pending.reserve(parts - self.pending.len());
        self.copies.reserve((bytes / 4).saturating_sub(self.copies.len()));
    }

    /// The copy of a part, in which the dwords of `changing` are about to change.
    ///
    /// # Safety
    ///
    /// `number` always names the `bytes` at `at`, which stay mapped while the batch lives.
    #[inline(always)]
    pub(super) unsafe fn open(
        &mut self,
        number: usize,
        (at, bytes): (Mapped, usize),
        changing: Range<usize>,
    ) -> &mut [u32] {
        let index = match self.index_of.get(number) {
            Some(&index) if index != UNEDITED => index,
            // SAFETY: the caller's promise.
            _ => unsafe { self.begin(number, at, bytes) },
        };
        let Part { copy, changed, .. } = &mut self.parts[index];
        if Range::is_empty(changed) {
            self.pending.push(index);
            *changed = changing;
        } else {
            *changed = changed.start.min(changing.start)..changed.end.max(changing.end);
        }
        &mut self.copies[copy.clone()]
    }

    #[cold]
    unsafe fn begin(&mut self, number: usize, at: Mapped, bytes: usize) -> usize {
        let copy = self.copies.len()..self.copies.len() + bytes / 4;
        self.copies.resize(copy.end, 0);
        // SAFETY: `open`'s contract, and nothing writes a part that has never been edited.
        unsafe { at.read(self.copies[copy.clone()].as_mut_bytes()) };
        self.index_of.resize(self.index_of.len().max(number + 1), UNEDITED);
        self.index_of[number] = self.parts.len();
        self.parts.push(Part { at, copy, changed: 0..0 });
        self.index_of[number]
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Each run of changed dwords, with where it goes.
    #[inline(always)]
    pub(super) fn changes(&self) -> impl Iterator<Item = (Mapped, &[u32])> {
        self.pending.iter().map(|&index| {
            let Part { at, copy, changed } = &self.parts[index];
            (
                at.add(4 * changed.start),
                &self.copies[copy.start + changed.start..copy.start + changed.end],
            )
        })
    }

    /// The changes have been made, or are in the ring.
    pub(super) fn commit(&mut self) {
        self.pending.iter().for_each(|&index| self.parts[index].changed = 0..0);
        self.pending.clear();
    }
}
