//! The GPU that a case is given, and the checks after it.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

use kfd::{Compute, Context, Device, Engine, Kernel, Queue, QueueOptions, Sdma};
use kfd_sim::{Builder, Cause, Check, Sim};

use super::kernels::{BASICS, BASICS_EXACT};
use super::{Basics, Outcome, Stop, need};

/// Longer than anything that is going to finish takes, even on a busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
/// How long to watch something that must not happen.
pub(crate) const BRIEF: Duration = Duration::from_millis(10);

pub(crate) trait AnyEngine: Engine + Send + Sized + 'static {
    const NAME: &str;

    fn open(gpu: &Device, options: QueueOptions) -> Outcome<Queue<Self>>;
}

impl AnyEngine for Compute {
    const NAME: &str = "Compute";

    fn open(gpu: &Device, options: QueueOptions) -> Outcome<Queue<Self>> {
        Ok(gpu.compute_queue_with(options)?)
    }
}

impl AnyEngine for Sdma {
    const NAME: &str = "Sdma";

    fn open(gpu: &Device, options: QueueOptions) -> Outcome<Queue<Self>> {
        need(gpu.target() != kfd::Target::GFX1013, "an SDMA engine")?;
        Ok(gpu.sdma_queue_with(options)?)
    }
}

/// A machine on which buffers have no guard bytes and are reused at once, as on a real GPU.
pub(crate) fn unchecked(target: kfd::Target) -> Builder {
    Sim::builder().gpu(target).without_check(Check::Memory)
}

pub(crate) struct Rig {
    pub(crate) context: Context,
    pub(crate) gpu: Device,
    sim: Option<Arc<Sim>>,
}

impl Rig {
    fn new(context: Context, index: usize, sim: Option<Arc<Sim>>) -> Outcome<Self> {
        let gpu = context.device(index)?;
        gpu.set_timeout(Some(PATIENCE));
        Ok(Self { context, gpu, sim })
    }

    pub(super) fn real(index: usize) -> Outcome<Self> {
        Self::new(Context::open()?, index, None)
    }

    /// Runs `test` on a new strict machine, which must then have nothing to report but what the
    /// test `provokes`, and nothing left over unless it `leaks`.
    pub(crate) fn simulate(
        builder: Builder,
        provokes: &[Cause],
        leaks: bool,
        test: impl FnOnce(&Self) -> Outcome,
    ) -> Outcome {
        let sim = builder.strict(true).build()?;
        let rig = Self::new(Context::with_os(sim.clone())?, 0, Some(sim.clone()))?;
        let gpus = rig.context.device_count();
        let outcome = catch_unwind(AssertUnwindSafe(move || test(&rig)));
        // A report explains a failure better than its effects do.
        if let Some(report) = sim.problems().iter().find(|it| !provokes.contains(&it.cause)) {
            return Err(Stop::Failed(format!("the software GPU reports a {report}")));
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        if !leaks {
            Self::assert_no_leak(&sim, gpus);
        }
        Ok(())
    }

    /// Only what the driver never takes back may remain: the event page, three events, and each
    /// GPU's trap handler and flush register.
    #[track_caller]
    pub(crate) fn assert_no_leak(sim: &Sim, gpus: usize) {
        let started = std::time::Instant::now();
        loop {
            let left = sim.census();
            let few = left.buffers <= 1 + 2 * gpus && left.events <= 3;
            if few && left.queues == 0 && left.vram_bytes == 0 {
                return;
            }
            // The completion thread lets go of the process just after its last callback returns.
            assert!(started.elapsed() < super::PATIENCE, "leaked: {left:?}");
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    /// The machine of a case that is marked as needing one.
    pub(crate) fn sim(&self) -> &Sim {
        self.sim.as_ref().expect("the case is marked as simulated")
    }

    pub(crate) fn queue<E: AnyEngine>(&self) -> Outcome<Queue<E>> {
        E::open(&self.gpu, QueueOptions::new())
    }

    /// For a case about what only PM4 does.
    pub(crate) fn pm4_queue(&self) -> Outcome<Queue<Compute>> {
        Compute::open(&self.gpu, QueueOptions::new().xcc(0))
    }

    /// A queue with the smallest ring and the least argument memory.
    pub(crate) fn small_queue<E: AnyEngine>(&self) -> Outcome<Queue<E>> {
        E::open(&self.gpu, QueueOptions::new().ring_bytes(4096).argument_bytes(4096))
    }

    /// The usual kernels: built for this very GPU if it is a tested one, or else generic.
    pub(crate) fn basics(&self) -> Outcome<Basics> {
        let is_tested = super::case::TESTED.contains(&self.gpu.target());
        Basics::load(&self.gpu, if is_tested { BASICS_EXACT } else { BASICS })
    }

    pub(crate) fn kernel(&self, file: &[u8], name: &str) -> Outcome<Kernel> {
        Ok(self.gpu.load(file)?.kernel(name)?)
    }
}
