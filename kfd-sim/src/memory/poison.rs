//! What new memory holds where nobody promises zeros.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use zerocopy::IntoBytes;

use super::PAGE;
use crate::sync::lock;

/// Each dword of it. As a float of 16, 32 or 64 bits it is a NaN, and as an integer no usual one.
pub(crate) const POISON: u32 = 0x7ffb_ffad;

/// How much of a buffer is poisoned if the host maps it. Its stores cannot be seen, so that is done at once.
pub(super) const MAX_EAGER_BYTES: u64 = 16 << 20;

/// Has `write` poison the whole dwords of `range`.
pub(super) fn fill(range: Range<u64>, write: impl Fn(u64, &[u8])) {
    static PAGE_OF_POISON: [u32; PAGE as usize / 4] = [POISON; PAGE as usize / 4];
    let end = range.end / 4 * 4;
    for start in (range.start.next_multiple_of(4)..end).step_by(PAGE as usize) {
        write(start, &PAGE_OF_POISON.as_bytes()[..(end - start).min(PAGE) as usize]);
    }
}

/// The pages of a buffer that get their poison when they are first touched, and until then cost nothing.
#[derive(Debug)]
pub(super) struct Untouched {
    /// A bit for each page.
    pages: Box<[AtomicU64]>,
    /// Where the poison ends.
    end: u64,
    filling: Mutex<()>,
}

impl Untouched {
    pub(super) fn new(end: u64) -> Self {
        let pages = (0..end.div_ceil(64 * PAGE)).map(|_| AtomicU64::new(u64::MAX)).collect();
        Self { pages, end, filling: Mutex::new(()) }
    }

    #[inline]
    fn has(&self, page: u64) -> bool {
        self.pages
            .get((page / 64) as usize)
            .is_some_and(|bits| bits.load(Acquire) >> (page % 64) & 1 != 0)
    }

    /// Comes before any access to `range`. A page that it `overwrites` whole needs no poison.
    #[inline]
    pub(super) fn touch(&self, range: Range<u64>, overwrites: bool, write: impl Fn(u64, &[u8])) {
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            if self.has(page) {
                let is_covered =
                    overwrites && range.start <= page * PAGE && (page + 1) * PAGE <= range.end;
                self.first_touch(page, is_covered, &write);
            }
        }
    }

    /// Bytes around `offset` that have all been touched: none, or as many as are quickly found.
    pub(super) fn touched_around(&self, offset: u64) -> Range<u64> {
        const REACH: u64 = 64;
        let (word, bit) = (offset / PAGE / 64, offset / PAGE % 64);
        let bits = |at: u64, own: u64| {
            let bits = self.pages.get(at as usize).map_or(0, |bits| bits.load(Acquire));
            Some(if at == word { bits & own } else { bits }).filter(|&bits| bits != 0)
        };
        let (first, end) = (word.saturating_sub(REACH), word + REACH);
        let below = |at| Some(at * 64 + u64::from(bits(at, !(u64::MAX << bit))?.ilog2()) + 1);
        let above = |at| Some(at * 64 + u64::from(bits(at, u64::MAX << bit)?.trailing_zeros()));
        (first..=word).rev().find_map(below).unwrap_or(first * 64) * PAGE
            ..(word..end).find_map(above).unwrap_or(end * 64) * PAGE
    }

    #[cold]
    fn first_touch(&self, page: u64, is_covered: bool, write: &dyn Fn(u64, &[u8])) {
        let _alone = lock(&self.filling);
        if self.has(page) && !is_covered {
            fill(page * PAGE..self.end.min((page + 1) * PAGE), write);
        }
        self.pages[(page / 64) as usize].fetch_and(!(1 << (page % 64)), Release);
    }

    /// The pages that are still untouched keep their zeros.
    pub(super) fn give_up(&self) {
        let _alone = lock(&self.filling);
        self.pages.iter().for_each(|bits| bits.store(0, Release));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_touched_bytes_around_an_offset_end_at_untouched_pages() {
        let untouched = Untouched::new(300 * PAGE);
        for pages in [0..1, 60..64, 65..200, 299..300] {
            untouched.touch(pages.start * PAGE..pages.end * PAGE, true, |_, _| {});
            for page in pages.clone() {
                assert_eq!(
                    untouched.touched_around(page * PAGE + 7),
                    pages.start * PAGE..pages.end * PAGE
                );
            }
        }
        for page in [1, 59, 64, 200, 298] {
            assert!(!untouched.touched_around(page * PAGE).contains(&(page * PAGE)));
        }
    }
}
