//! What the checks share: the GPU, its kernels, waits that explain themselves, and comparisons.

use std::cell::OnceCell;
use std::fmt;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use kfd::{
    Arguments, Buffer, Compute, ComputeQueue, Device, Engine, Executable, Grid, Kernel, Memory,
    Queue, QueueOptions, Sdma, SharedBuffer,
};

use super::worker::step;
use crate::device::Gpu;

pub(super) const CODE: &[u8] = include_bytes!("../../generated/selftest.hsaco");
/// The threads in a workgroup, which the kernels take for granted.
pub(super) const BLOCK: u32 = 256;
/// The usual number of threads, and of words in a buffer.
pub(super) const WORDS: u32 = 8 * BLOCK;
/// What results hold before the GPU writes them.
pub(super) const UNWRITTEN: u32 = 0xdead_beef;
/// Host memory that no GPU cache holds, so that a check does not lean on invalidation.
pub(super) const UNCACHED: Memory = Memory::gtt().coherent().uncached();

/// The error that skips a check.
#[derive(Debug)]
pub(super) struct Unsupported(&'static str);

impl fmt::Display for Unsupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Unsupported {}

/// Skips the check with `otherwise`, unless the GPU has what it is about.
pub(super) fn require(has: bool, otherwise: &'static str) -> Result<()> {
    if has { Ok(()) } else { Err(Unsupported(otherwise).into()) }
}

/// The host's version of `word` in kernels/selftest/common.h.
pub(super) fn word(seed: u32, index: u32) -> u32 {
    seed.wrapping_add(index).wrapping_mul(0x9e37_79b1)
}

pub(super) fn words(seed: u32, len: u32) -> Vec<u32> {
    (0..len).map(|index| word(seed, index)).collect()
}

pub(super) fn as_words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// Compares every word, and says how the wrong ones lie.
pub(super) fn expect(got: &[u32], expected: impl Fn(u32) -> u32) -> Result<()> {
    expect_each(got, &expected)
}

/// Compiled once, and not for each of some forty closures.
fn expect_each(got: &[u32], expected: &dyn Fn(u32) -> u32) -> Result<()> {
    step("comparing the results");
    let mut wrong = (0..).zip(got).filter(|&(index, &got)| got != expected(index));
    let Some((first, &value)) = wrong.next() else { return Ok(()) };
    let (count, last) = wrong.fold((1, first), |(count, _), (index, _)| (count + 1, index));
    let note = if value == UNWRITTEN { " (never written)" } else { "" };
    bail!(
        "{count} of {} words are wrong, from {first} to {last}; word {first} is {value:#x}{note}, \
         not {:#x}",
        got.len(),
        expected(first)
    )
}

/// Compares a few values.
pub(super) fn expect_values<T: PartialEq + fmt::Debug>(got: &[T], expected: &[T]) -> Result<()> {
    step("comparing the results");
    ensure!(got == expected, "got {got:x?}, not {expected:x?} (hex)");
    Ok(())
}

/// An engine that checks can make a queue on.
pub(super) trait Open: Engine + Sized {
    fn open(gpu: &Device, options: QueueOptions) -> kfd::Result<Queue<Self>>;
}

impl Open for Compute {
    fn open(gpu: &Device, options: QueueOptions) -> kfd::Result<Queue<Self>> {
        step("creating a compute queue");
        gpu.compute_queue_with(options)
    }
}

impl Open for Sdma {
    fn open(gpu: &Device, options: QueueOptions) -> kfd::Result<Queue<Self>> {
        step("creating an SDMA queue");
        gpu.sdma_queue_with(options)
    }
}

/// Adds to a time-out how far the engine got, and spares the queue's drop a second wait.
pub(super) fn stuck<E: Engine>(queue: &mut Queue<E>, what: impl fmt::Display) -> anyhow::Error {
    queue.set_timeout(Some(Duration::ZERO));
    let how_far = match queue.unread_bytes() {
        Ok(0) => "the engine has read its whole ring".into(),
        Ok(bytes) => format!("the engine has yet to read {bytes} bytes of its ring"),
        Err(error) => return error.into(),
    };
    anyhow!("{what}; {how_far}")
}

pub(super) fn finish<E: Engine>(queue: &mut Queue<E>) -> Result<()> {
    step("waiting for the queue to finish");
    queue
        .finish()
        .map_err(|error| if error.is_timeout() { stuck(queue, error) } else { error.into() })
}

pub(super) struct Rig {
    code: OnceCell<Executable>,
    pub(super) gpu: Gpu,
    pub(super) timeout: Duration,
}

impl Rig {
    pub(super) fn new(gpu: Gpu, timeout: Duration) -> Self {
        gpu.device.set_timeout(Some(timeout));
        Self { code: OnceCell::new(), gpu, timeout }
    }

    pub(super) fn device(&self) -> &Device {
        &self.gpu.device
    }

    pub(super) fn queue<E: Open>(&self) -> Result<Queue<E>> {
        self.queue_with(QueueOptions::new())
    }

    pub(super) fn queue_with<E: Open>(&self, options: QueueOptions) -> Result<Queue<E>> {
        let queue = E::open(self.device(), options)?;
        step("preparing and submitting work");
        Ok(queue)
    }

    pub(super) fn load(&self, code: &[u8]) -> Result<Executable> {
        step("loading code");
        Ok(self.device().load(code)?)
    }

    pub(super) fn kernel(&self, name: &str) -> Result<Kernel> {
        if let Some(code) = self.code.get() {
            return Ok(code.kernel(name)?);
        }
        let code = self.load(CODE)?;
        Ok(self.code.get_or_init(|| code).kernel(name)?)
    }

    /// Words for the GPU to write, which the host can read with no further help from it.
    pub(super) fn results(&self, len: u32) -> Result<Buffer<u32>> {
        Ok(self.device().upload_in(&vec![UNWRITTEN; len as usize], UNCACHED)?)
    }

    /// [`WORDS`] of `word(seed, _)`.
    pub(super) fn input(&self, seed: u32) -> Result<Buffer<u32>> {
        Ok(self.device().upload_in(&words(seed, WORDS), UNCACHED)?)
    }

    /// Runs a kernel of the form `(out, in, seed)` over [`WORDS`] threads, and returns `out`.
    pub(super) fn map(
        &self,
        queue: &mut ComputeQueue,
        kernel: &Kernel,
        input: &Buffer<u32>,
        seed: u32,
    ) -> Result<Vec<u32>> {
        let mut out = self.results(WORDS)?;
        ensure!(input.len() >= out.len(), "the check's input is too short");
        // SAFETY: kernels of this form touch one word of each buffer for each thread.
        unsafe { run(queue, kernel, usual_grid(), (&mut out, input, seed)) }?;
        Ok(out.to_vec()?)
    }

    /// Watches memory until `done`, with no help from interrupts. Returns whether it came true.
    pub(super) fn watch(&self, done: impl Fn() -> bool) -> bool {
        let started = Instant::now();
        while !done() && started.elapsed() < self.timeout {
            std::thread::sleep(Duration::from_micros(200));
        }
        done()
    }
}

pub(super) fn usual_grid() -> Grid {
    Grid::covering(WORDS, BLOCK)
}

pub(super) fn read_shared(shared: &SharedBuffer<u32>) -> Result<Vec<u32>> {
    Ok(shared.atomics()?.iter().map(|word| word.load(Acquire)).collect())
}

/// Launches a kernel and waits for it.
///
/// # Safety
///
/// As [`ComputeQueue::launch`].
pub(super) unsafe fn run(
    queue: &mut ComputeQueue,
    kernel: &Kernel,
    grid: Grid,
    arguments: impl Arguments,
) -> Result<()> {
    step(format!("launching the kernel `{}`", kernel.name()));
    // SAFETY: the caller's promise.
    unsafe { queue.launch(kernel, grid, arguments) }?;
    finish(queue)
}

#[cfg(test)]
mod tests {
    use super::{UNWRITTEN, expect};

    #[test]
    fn wrong_words_are_counted_and_the_first_is_shown() {
        assert!(expect(&[0, 2, 4], |index| 2 * index).is_ok());
        let error = expect(&[0, UNWRITTEN, 4, 7, 8], |index| 2 * index).unwrap_err();
        assert_eq!(
            error.to_string(),
            "2 of 5 words are wrong, from 1 to 3; word 1 is 0xdeadbeef (never written), not 0x2"
        );
    }
}
