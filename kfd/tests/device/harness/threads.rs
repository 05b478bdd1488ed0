//! Sharing work with other threads, and words with the GPU.

use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use kfd::SharedBuffer;

use super::{Outcome, PATIENCE};

/// Runs `work` with each index below `count`, all at once.
pub(crate) fn on_threads(count: usize, work: impl Fn(usize) -> Outcome + Sync) -> Outcome {
    let work = &work;
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

pub(crate) fn load(words: &SharedBuffer<u32>, index: usize) -> Outcome<u32> {
    Ok(words.atomics()?[index].load(Acquire))
}

/// Waits until a word is not zero.
pub(crate) fn await_word(words: &SharedBuffer<u32>, index: usize) -> Outcome {
    let started = Instant::now();
    while load(words, index)? == 0 {
        assert!(started.elapsed() < PATIENCE, "the GPU never wrote the word");
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

/// Held by a case that names an address. Cases share the process, and each runs twice.
pub(crate) fn fixed_addresses() -> impl Sized {
    static IN_USE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    IN_USE.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
