//! Copies to and from memory that the device may write at any time, and that is therefore only
//! ever seen as atomic words.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Fills `bytes` from the start of `words`.
pub(crate) fn read_bytes(words: &[AtomicU32], bytes: &mut [u8]) {
    for (word, chunk) in words.iter().zip(bytes.chunks_mut(4)) {
        chunk.copy_from_slice(&word.load(Relaxed).to_ne_bytes()[..chunk.len()]);
    }
}

/// Stores `bytes` at the start of `words`, and zeroes the rest of the last word.
pub(crate) fn write_bytes(words: &[AtomicU32], bytes: &[u8]) {
    for (word, chunk) in words.iter().zip(bytes.chunks(4)) {
        let mut padded = [0; 4];
        padded[..chunk.len()].copy_from_slice(chunk);
        word.store(u32::from_ne_bytes(padded), Relaxed);
    }
}

pub(crate) fn read_u64(words: &[AtomicU32]) -> u64 {
    u64::from(words[0].load(Relaxed)) | u64::from(words[1].load(Relaxed)) << 32
}

pub(crate) fn write_u64(words: &[AtomicU32], value: u64) {
    words[0].store(value as u32, Relaxed);
    words[1].store((value >> 32) as u32, Relaxed);
}

/// The first `needed` words of `block`, zeroed.
pub(crate) fn claim(block: &[AtomicU32], needed: usize) -> Result<&[AtomicU32], crate::Error> {
    let too_small = crate::Error::BlockTooSmall { given: block.len(), needed };
    let words = block.get(..needed).ok_or(too_small)?;
    words.iter().for_each(|word| word.store(0, Relaxed));
    Ok(words)
}
