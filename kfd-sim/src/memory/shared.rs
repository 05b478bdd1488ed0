//! Copies to and from memory that others use at the same time. Aligned words do not tear.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};

/// Longer runs come from copy engines, which promise nothing about tearing.
const LONGEST_WORDWISE_RUN: usize = 1024;

/// Calls `word` with the offset and size of each of the largest aligned pieces of a run.
#[inline(always)]
fn each_word(address: usize, len: usize, mut word: impl FnMut(usize, usize)) {
    let mut done = 0;
    while done < len {
        let (here, left) = (address + done, len - done);
        if here % 8 == 0 && left >= 8 {
            while len - done >= 64 {
                (0..8).for_each(|index| word(done + 8 * index, 8));
                done += 64;
            }
            while len - done >= 8 {
                word(done, 8);
                done += 8;
            }
        } else if here % 4 == 0 && left >= 4 {
            word(done, 4);
            done += 4;
        } else {
            word(done, 1);
            done += 1;
        }
    }
}

/// # Safety
///
/// `from` is readable for `to.len()` bytes.
#[inline]
pub(super) unsafe fn read(from: *const u8, to: &mut [u8]) {
    let (len, to) = (to.len(), to.as_mut_ptr());
    if len > LONGEST_WORDWISE_RUN {
        // SAFETY: both runs are valid, and `to` is private.
        unsafe { from.copy_to_nonoverlapping(to, len) };
    } else {
        // SAFETY: each piece lies in both runs, and is aligned in `from`.
        each_word(from.addr(), len, |at, size| unsafe {
            let (from, to) = (from.add(at), to.add(at));
            match size {
                8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_volatile()),
                4 => to.cast::<u32>().write_unaligned(from.cast::<u32>().read_volatile()),
                _ => to.write(from.read_volatile()),
            }
        });
    }
    fence(Ordering::Acquire);
}

/// # Safety
///
/// `to` is writable for `from.len()` bytes.
#[inline]
pub(super) unsafe fn write(to: *mut u8, from: &[u8]) {
    let (len, from) = (from.len(), from.as_ptr());
    fence(Ordering::Release);
    if len > LONGEST_WORDWISE_RUN {
        // SAFETY: both runs are valid, and `from` is private.
        unsafe { from.copy_to_nonoverlapping(to, len) };
    } else {
        // SAFETY: each piece lies in both runs, and is aligned in `to`.
        each_word(to.addr(), len, |at, size| unsafe {
            let (from, to) = (from.add(at), to.add(at));
            match size {
                8 => to.cast::<u64>().write_volatile(from.cast::<u64>().read_unaligned()),
                4 => to.cast::<u32>().write_volatile(from.cast::<u32>().read_unaligned()),
                _ => to.write_volatile(from.read()),
            }
        });
    }
}

/// Replaces a word of 4 or 8 bytes with `update` of it, and returns the old value.
///
/// # Safety
///
/// `word` is writable and aligned to `size`.
pub(super) unsafe fn update(word: *mut u8, size: usize, update: &dyn Fn(u64) -> u64) -> u64 {
    let order = Ordering::SeqCst;
    if size == 8 {
        // SAFETY: the caller vouches for the word.
        let word = unsafe { AtomicU64::from_ptr(word.cast()) };
        word.fetch_update(order, order, |old| Some(update(old))).unwrap_or_else(|old| old)
    } else {
        // SAFETY: the caller vouches for the word.
        let word = unsafe { AtomicU32::from_ptr(word.cast()) };
        let old = word.fetch_update(order, order, |old| Some(update(old.into()) as u32));
        old.unwrap_or_else(|old| old).into()
    }
}
