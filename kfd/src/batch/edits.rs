//! Changes to recorded launches.
//!
//! A replay may be reading a launch's arguments, so they are changed in a copy. The next replay
//! takes the changes along in the ring, where the GPU makes them after the earlier replays.

use alloc::vec::Vec;
use core::ops::Range;

use zerocopy::IntoBytes;

use crate::memory::mapped::Mapped;

const UNEDITED: u32 = u32::MAX;

/// The dwords that have changed since the last replay; empty if none have.
#[derive(Clone, Default)]
pub(super) struct Changed(pub(super) Range<usize>);

impl Changed {
    #[inline(always)]
    pub(super) fn add(&mut self, Range { start, end }: Range<usize>) {
        self.0 = if self.0.is_empty() {
            start..end
        } else {
            self.0.start.min(start)..self.0.end.max(end)
        };
    }
}

/// A launch that has been changed at some time.
pub(super) struct Edit {
    pub(super) slot: Mapped,
    /// Its copy of the slot, in [`Edits::copies`].
    pub(super) copy: Range<usize>,
    pub(super) in_slot: Changed,
    pub(super) in_stream: Changed,
    is_pending: bool,
}

impl Edit {
    /// Writes `bytes` at `offset` of the slot's copy.
    #[inline(always)]
    pub(super) fn write(&mut self, copy: &mut [u32], offset: usize, bytes: &[u8]) {
        copy.as_mut_bytes()[offset..][..bytes.len()].copy_from_slice(bytes);
        self.in_slot.add(offset / 4..(offset + bytes.len()).div_ceil(4));
    }
}

#[derive(Default)]
pub(crate) struct Edits {
    /// For each launch, its index in `all`.
    of_launch: Vec<u32>,
    all: Vec<Edit>,
    pending: Vec<u32>,
    copies: Vec<u32>,
}

impl Edits {
    /// Makes room for editing every launch, so that no update allocates. Room that is never used
    /// is never touched.
    pub(super) fn reserve(&mut self, launches: usize, slot_bytes: usize) {
        self.of_launch.reserve(launches - self.of_launch.len());
        self.all.reserve(launches - self.all.len());
        self.pending.reserve(launches - self.pending.len());
        self.copies.reserve((slot_bytes / 4).saturating_sub(self.copies.len()));
    }

    /// The edit of a launch with its copy of the slot, marked as pending.
    ///
    /// # Safety
    ///
    /// `slot` is the launch's, has `slot_bytes`, and stays mapped while the batch lives.
    #[inline(always)]
    pub(super) unsafe fn open(
        &mut self,
        launch: usize,
        slot: Mapped,
        slot_bytes: usize,
    ) -> (&mut Edit, &mut [u32]) {
        let index = match self.of_launch.get(launch) {
            Some(&index) if index != UNEDITED => index,
            // SAFETY: the caller's promise.
            _ => unsafe { self.begin(launch, slot, slot_bytes) },
        };
        let edit = &mut self.all[index as usize];
        if !core::mem::replace(&mut edit.is_pending, true) {
            self.pending.push(index);
        }
        let copy = &mut self.copies[edit.copy.clone()];
        (edit, copy)
    }

    #[cold]
    unsafe fn begin(&mut self, launch: usize, slot: Mapped, slot_bytes: usize) -> u32 {
        let copy = self.copies.len()..self.copies.len() + slot_bytes / 4;
        self.copies.resize(copy.end, 0);
        // SAFETY: `open`'s contract, and nothing writes a slot that has never been edited.
        unsafe { slot.read(self.copies[copy.clone()].as_mut_bytes()) };
        self.of_launch.resize(self.of_launch.len().max(launch + 1), UNEDITED);
        self.of_launch[launch] = self.all.len() as u32;
        self.all.push(Edit {
            slot,
            copy,
            in_slot: Changed::default(),
            in_stream: Changed::default(),
            is_pending: false,
        });
        self.of_launch[launch]
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Each run of changed dwords, with where it goes. `stream` was uploaded at `uploaded`.
    #[inline(always)]
    pub(super) fn try_for_each<E>(
        &self,
        stream: &[u32],
        uploaded: Mapped,
        mut each: impl FnMut(Mapped, &[u32]) -> Result<(), E>,
    ) -> Result<(), E> {
        for edit in self.pending.iter().map(|&index| &self.all[index as usize]) {
            let copy = &self.copies[edit.copy.clone()];
            for (to, from, Changed(range)) in
                [(edit.slot, copy, &edit.in_slot), (uploaded, stream, &edit.in_stream)]
            {
                if !range.is_empty() {
                    each(to.add(range.start * 4), &from[range.clone()])?;
                }
            }
        }
        Ok(())
    }

    /// The changes have been made, or are in the ring.
    pub(super) fn commit(&mut self) {
        for index in self.pending.drain(..) {
            let edit = &mut self.all[index as usize];
            (edit.in_slot, edit.in_stream, edit.is_pending) = Default::default();
        }
    }
}
