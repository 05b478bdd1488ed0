//! A batch's packets on the host.

use alloc::vec::Vec;
use core::ops::Range;

use kfd_abi::packet::Cursor;

use crate::Result;

/// Dwords with spare room after them that is already initialised.
pub(crate) struct Stream {
    dwords: Vec<u32>,
    len: usize,
    /// Where each piece but the last ends. One piece fits one indirect buffer or one submission.
    cuts: Vec<usize>,
    pub(super) max_piece: usize,
    /// Up to here, appending needs neither growth nor a cut.
    limit: usize,
}

impl Stream {
    pub(super) fn new(max_piece: usize) -> Self {
        Self { dwords: Vec::new(), len: 0, cuts: Vec::new(), max_piece, limit: 0 }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn written(&self) -> &[u32] {
        &self.dwords[..self.len]
    }

    /// Replaces the dwords that end at `end`, and returns their range.
    pub(super) fn rewrite(&mut self, end: usize, dwords: &[u32]) -> Range<usize> {
        let range = end - dwords.len()..end;
        self.dwords[range.clone()].copy_from_slice(dwords);
        range
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = [0].into_iter().chain(self.cuts.iter().copied());
        let ends = self.cuts.iter().copied().chain([self.len]);
        starts.zip(ends).map(|(start, end)| start..end).filter(|piece| !piece.is_empty())
    }

    /// Appends what `write` writes, which is at most `most` dwords, in one piece.
    #[inline(always)]
    pub(super) fn append(
        &mut self,
        most: usize,
        write: impl FnOnce(&mut Cursor<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.len + most > self.limit {
            self.make_room(most);
        }
        let mut out = Cursor::new(&mut self.dwords[self.len..][..most]);
        write(&mut out)?;
        self.len += out.position();
        Ok(())
    }

    #[cold]
    fn make_room(&mut self, most: usize) {
        let piece_end = |cuts: &[usize]| cuts.last().unwrap_or(&0) + self.max_piece;
        if self.len + most > piece_end(&self.cuts) {
            self.cuts.push(self.len);
        }
        if self.len + most > self.dwords.len() {
            // Zeroed memory comes cheaper than zeroing it.
            let mut larger = alloc::vec![0; 2 * (self.len + most)];
            larger[..self.len].copy_from_slice(&self.dwords[..self.len]);
            self.dwords = larger;
        }
        self.limit = self.dwords.len().min(piece_end(&self.cuts));
    }
}
