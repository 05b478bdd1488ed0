//! Runs kernels through the runtime, on the strict software GPU or on a real one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use kfd::{Arguments, ComputeQueue, Context, Device, Executable, Grid, Kernel};
use kfd_sim::Sim;

use crate::layout::{BLOCK, Input, THREADS, UNIFORM_GROUPS, WORDS, is_uniform_twin};

/// Only a kernel that never ends should meet this.
const PATIENCE: Duration = Duration::from_secs(120);
const STACK_BYTES: u32 = 2048;
/// Clang 22 scales the addresses or sizes of `alloca` by the wave's size; see `docs/internals/testing.md`.
const ALLOCA_STACK_BYTES: u32 = 32 << 10;

/// Which GPU to open.
#[derive(Clone, Copy, Debug)]
pub enum Choice<'a> {
    /// The software GPU, as this target.
    Software(&'a str),
    /// The same with all checks on, under which it runs each instruction by its general path.
    Checked(&'a str),
    /// The real GPU with this index.
    Real(usize),
}

/// A device and a queue on it.
#[derive(Debug)]
pub struct Gpu {
    queue: ComputeQueue,
    /// The device.
    pub device: Device,
    sim: Option<Arc<Sim>>,
}

impl Gpu {
    /// Opens the GPU.
    pub fn open(choice: Choice) -> Result<Self> {
        let (device, sim) = match choice {
            Choice::Real(index) => (Context::open()?.device(index)?, None),
            Choice::Software(target) | Choice::Checked(target) => {
                let target: kfd::Target = target.parse()?;
                let check = if matches!(choice, Choice::Checked(_)) {
                    kfd_sim::Check::All
                } else {
                    kfd_sim::Check::Memory
                };
                let sim =
                    Sim::builder().gpu(target).strict(true).check(check).threads(1).build()?;
                (Context::with_os(sim.clone())?.device(0)?, Some(sim))
            }
        };
        device.set_timeout(Some(PATIENCE));
        Ok(Self { queue: device.compute_queue()?, device, sim })
    }

    /// Runs a kernel to its end. Any report from the software GPU is an error.
    ///
    /// # Safety
    ///
    /// As [`ComputeQueue::launch`].
    pub unsafe fn run(&mut self, kernel: &Kernel, grid: Grid, with: impl Arguments) -> Result<()> {
        // SAFETY: the caller's promise.
        let ended = unsafe { self.queue.launch(kernel, grid, with) }.and_then(|done| done.wait());
        if let Some(report) = self.sim.iter().flat_map(|sim| sim.problems()).next() {
            bail!("{report}");
        }
        Ok(ended?)
    }

    fn run_case(&mut self, code: &Executable, name: &str, inputs: &[Input]) -> Result<Output> {
        let kernel = code.kernel(name)?;
        let grid = match is_uniform_twin(name) {
            true => Grid::new(UNIFORM_GROUPS, 1),
            false => Grid::new(THREADS as u32 / BLOCK, BLOCK),
        };
        let stack =
            if name.starts_with("dynamic_stack") { ALLOCA_STACK_BYTES } else { STACK_BYTES };
        let (inputs, mut words) = (self.device.upload(inputs)?, self.device.zeroed(WORDS)?);
        // SAFETY: a case keeps to these two buffers, as its sanitised run on the host shows.
        unsafe { self.run(&kernel, grid.with_stack_bytes(stack), (&inputs, &mut words)) }?;
        let wave32 = kernel.descriptor().properties().enable_wavefront_size32();
        Ok(Output { words: words.to_vec()?, wave_size: if wave32 { 32 } else { 64 } })
    }
}

/// What a case wrote.
#[derive(Debug)]
pub struct Output {
    /// All [`WORDS`] words.
    pub words: Vec<u64>,
    /// The lanes in each of its waves.
    pub wave_size: u32,
}

/// Runs the `wanted` kernels of `file`, and gives each one's name and the `judge`'s verdict.
pub fn run_cases(
    choice: Choice,
    file: &[u8],
    inputs: &[Input],
    wanted: impl Fn(&str) -> bool,
    judge: impl Fn(&str, &Output) -> Result<()>,
) -> Result<Vec<(String, Result<()>)>> {
    let start = || -> Result<_> {
        let gpu = Gpu::open(choice)?;
        Ok((gpu.device.load(file).context("loading")?, gpu))
    };
    let (mut code, mut gpu) = start()?;
    let names: Vec<_> = code.kernel_names().map(|name| name.to_string()).collect();
    let mut verdicts = Vec::new();
    for name in names.into_iter().filter(|name| wanted(name)) {
        let output = gpu.run_case(&code, &name, inputs);
        if output.is_err() {
            // A fault loses the device.
            (code, gpu) = start()?;
        }
        let verdict = output.and_then(|output| judge(&name, &output));
        verdicts.push((name, verdict));
    }
    Ok(verdicts)
}
