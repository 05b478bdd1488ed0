//! Safe ways to launch `kernels/device/basics.c`, and what its kernels compute, done on the host.

use std::sync::atomic::Ordering::{Acquire, Release};

use kfd::{
    Arguments, Batch, Buffer, ComputeQueue, Device, Executable, Fence, Grid, Kernel, LaunchId,
    Result, SharedBuffer,
};

use super::{Outcome, await_word};

pub(crate) const BASICS: &[u8] = include_bytes!("../../generated/basics.hsaco");
pub(crate) const BASICS_WAVE64: &[u8] = include_bytes!("../../generated/basics-wave64.hsaco");
pub(super) const BASICS_EXACT: &[u8] = include_bytes!("../../generated/basics-exact.hsaco");

/// A queue or a batch.
pub(crate) trait Launcher {
    type Ticket;

    /// # Safety
    ///
    /// As [`ComputeQueue::launch`].
    unsafe fn run(&mut self, _: &Kernel, _: Grid, _: impl Arguments) -> Result<Self::Ticket>;
}

impl Launcher for ComputeQueue {
    type Ticket = Fence;

    unsafe fn run(&mut self, kernel: &Kernel, grid: Grid, with: impl Arguments) -> Result<Fence> {
        // SAFETY: the caller's promise.
        unsafe { self.launch(kernel, grid, with) }
    }
}

/// A queue that launches with no fence.
pub(crate) struct Enqueue<'a>(pub(crate) &'a mut ComputeQueue);

impl Launcher for Enqueue<'_> {
    type Ticket = ();

    unsafe fn run(&mut self, kernel: &Kernel, grid: Grid, with: impl Arguments) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.0.enqueue(kernel, grid, with) }
    }
}

impl Launcher for Batch {
    type Ticket = LaunchId;

    unsafe fn run(&mut self, it: &Kernel, grid: Grid, with: impl Arguments) -> Result<LaunchId> {
        // SAFETY: the caller's promise.
        unsafe { self.launch(it, grid, with) }
    }
}

pub(crate) struct Basics {
    pub(crate) code: Executable,
    pub(crate) step: Kernel,
}

fn threads(grid: Grid) -> usize {
    grid.groups().iter().chain(&grid.block()).map(|&count| count as usize).product()
}

impl Basics {
    pub(crate) fn load(gpu: &Device, file: &[u8]) -> Outcome<Self> {
        let code = gpu.load(file)?;
        Ok(Self { step: code.kernel("step")?, code })
    }

    pub(crate) fn nothing<L: Launcher>(&self, on: &mut L, grid: Grid) -> Result<L::Ticket> {
        // SAFETY: it touches no memory.
        unsafe { on.run(&self.code.kernel("nothing")?, grid, ()) }
    }

    /// Sets `to` to [`stepped`] `from`.
    pub(crate) fn step<L: Launcher>(
        &self,
        on: &mut L,
        (to, from): (&Buffer<u32>, &Buffer<u32>),
        add: u32,
    ) -> Result<L::Ticket> {
        let n = to.len().min(from.len()) as u32;
        // SAFETY: it writes `n` elements of `to`, and reads as many of `from`.
        unsafe { on.run(&self.step, Grid::covering(n, 32), (&mut to.slice(..)?, from, add, n)) }
    }

    /// [`step`](Self::step) in place.
    pub(crate) fn bump<L: Launcher>(
        &self,
        on: &mut L,
        data: &Buffer<u32>,
        add: u32,
    ) -> Result<L::Ticket> {
        self.step(on, (data, data), add)
    }

    /// Writes [`ids_of`] the grid.
    pub(crate) fn ids<L: Launcher>(
        &self,
        on: &mut L,
        grid: Grid,
        out: &mut Buffer<u32>,
    ) -> Result<L::Ticket> {
        assert!(out.len() >= 2 * threads(grid));
        // SAFETY: each thread writes two words of its own.
        unsafe { on.run(&self.code.kernel("ids")?, grid, (out,)) }
    }

    /// Fills `out`, whole workgroups of 64, with [`stacked`]. `words` is 16, 200 or 2000.
    pub(crate) fn stack<L: Launcher>(
        &self,
        on: &mut L,
        words: u32,
        out: &mut Buffer<u32>,
        seed: u32,
    ) -> Result<L::Ticket> {
        let kernel = self.code.kernel(&format!("stack_{words}"))?;
        // SAFETY: each thread writes one word of its own.
        unsafe { on.run(&kernel, Grid::new(out.len() as u32 / 64, 64), (out, seed)) }
    }

    /// Runs `aborts`, `breaks`, `traps` or `illegal`, which store 1 before the trap and 2 after.
    pub(crate) fn trap<L: Launcher>(
        &self,
        on: &mut L,
        name: &str,
        out: &mut Buffer<u32>,
    ) -> Result<L::Ticket> {
        assert!(!out.is_empty());
        // SAFETY: it writes the first word.
        unsafe { on.run(&self.code.kernel(name)?, Grid::new(1, 1), (out,)) }
    }

    /// The XCC of each workgroup goes to `out`.
    pub(crate) fn chiplet<L: Launcher>(
        &self,
        on: &mut L,
        grid: Grid,
        out: &mut Buffer<u32>,
    ) -> Result<L::Ticket> {
        assert!(out.len() >= grid.groups()[0] as usize);
        // SAFETY: each workgroup writes a word of its own.
        unsafe { on.run(&self.code.kernel("chiplet")?, grid, (out,)) }
    }

    /// Runs a wave that uses scratch, and ends only once the gate is opened.
    pub(crate) fn spin<L: Launcher>(&self, on: &mut L, gate: &Gate) -> Result<L::Ticket> {
        // SAFETY: it touches the gate's three words.
        unsafe { on.run(&self.code.kernel("spin")?, Grid::new(1, 1), (&gate.0,)) }
    }
}

/// What [`Basics::spin`] waits at. Dropping it opens it, so that a failed test does not hang.
pub(crate) struct Gate(SharedBuffer<u32>);

impl Gate {
    pub(crate) fn new(gpu: &Device) -> Result<Self> {
        gpu.shared(3).map(Self)
    }

    /// Waits until the wave runs.
    pub(crate) fn await_arrival(&self) -> Outcome {
        await_word(&self.0, 0)
    }

    pub(crate) fn open(&self) -> Result<()> {
        self.0.atomics().map(|words| words[1].store(77, Release))
    }

    pub(crate) fn was_passed(&self) -> Result<bool> {
        Ok(self.0.atomics()?[2].load(Acquire) == 77)
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        let _ = self.open();
    }
}

pub(crate) fn counting(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

/// `values` after a step with each of `adds`.
pub(crate) fn stepped(values: &[u32], adds: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut values = values.to_vec();
    for add in adds {
        values.iter_mut().for_each(|value| *value = value.wrapping_mul(3).wrapping_add(add));
    }
    values
}

pub(crate) fn ids_of(grid: Grid) -> Vec<u32> {
    let packed = |[width, height, depth]: [u32; 3]| {
        (0..depth).flat_map(move |z| {
            (0..height).flat_map(move |y| (0..width).map(move |x| x | y << 10 | z << 20))
        })
    };
    let of_group = |group| packed(grid.block()).flat_map(move |thread| [thread, group]);
    packed(grid.groups()).flat_map(of_group).collect()
}

pub(crate) fn stacked(threads: usize, seed: u32) -> Vec<u32> {
    let adds = |thread: u32| (0..16).map(move |index| thread * seed + index);
    (0..threads as u32).map(|thread| stepped(&[0], adds(thread))[0]).collect()
}

pub(crate) fn recursed(threads: u32, depth: u32) -> Vec<u32> {
    (0..threads).map(|thread| stepped(&[0], thread..=thread + depth)[0]).collect()
}
