//! What a stream can be given, and a graph can hold.

use std::sync::{Arc, OnceLock};

use kfd::{ArgumentBytes, Batch, Buffer, ComputeQueue, Fence, Grid, LaunchId, Rows, SharedBuffer};

use crate::code::Function;
use crate::error::{Result, ensure};
use crate::gpu::Gpu;
use crate::memory::Allocation;
use crate::queues::QueueUser;
use crate::sys::*;
use crate::thread::THREAD;

#[derive(Clone)]
pub(crate) struct Launch {
    pub(crate) function: Arc<Function>,
    pub(crate) grid: Grid,
    pub(crate) arguments: Arc<[u8]>,
}

/// What a fill repeats.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pattern {
    Byte(u8),
    Half([u8; 2]),
    Word([u8; 4]),
}

impl Pattern {
    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Byte(_) => 1,
            Self::Half(_) => 2,
            Self::Word(_) => 4,
        }
    }
}

/// Work that a queue and a batch take alike.
#[derive(Clone)]
pub(crate) enum Command {
    Launch(Launch),
    Copy {
        to: Arc<Buffer<u8>>,
        rows: Rows,
        from: Arc<Buffer<u8>>,
        from_pitch: usize,
    },
    /// The rows count patterns.
    Fill {
        to: Arc<Buffer<u8>>,
        rows: Rows,
        pattern: Pattern,
    },
}

/// A queue and a batch have these methods, but share no trait.
macro_rules! give {
    ($command:expr, $sink:expr, $launch:ident, $launched:expr) => {
        match $command {
            Command::Launch(Launch { function, grid, arguments }) => {
                // SAFETY: what a kernel touches is the promise of the program that launched it.
                unsafe { $sink.$launch(&function.kernel, *grid, ArgumentBytes(arguments)) }
                    .map($launched)
            }
            Command::Copy { to, rows, from, from_pitch } => $sink
                .copy_pitched(&mut to.unordered(), *rows, &from.unordered(), *from_pitch)
                .map(|_| None),
            Command::Fill { to, rows, pattern } => match (*pattern, to.unordered()) {
                (Pattern::Byte(it), mut to) => $sink.fill_pitched(&mut to, *rows, it),
                (Pattern::Half(it), to) => $sink.fill_pitched(&mut to.cast()?, *rows, it),
                (Pattern::Word(it), to) => $sink.fill_pitched(&mut to.cast()?, *rows, it),
            }
            .map(|_| None),
        }
    };
}

impl Command {
    pub(crate) fn submit(&self, queue: &mut ComputeQueue) -> kfd::Result<()> {
        give!(self, queue, enqueue, Some).map(drop)
    }

    pub(crate) fn record(&self, batch: &mut Batch) -> kfd::Result<Option<LaunchId>> {
        give!(self, batch, launch, Some)
    }
}

/// Runs on the host, and is told how the work before it ended.
pub(crate) type HostFunction = Arc<dyn Fn(Result) -> Result + Send + Sync>;

/// Work that submits itself.
pub(crate) trait Replay: Send + Sync {
    fn replay(&self, queue: &QueueUser) -> kfd::Result<()>;
}

#[derive(Clone)]
pub(crate) enum Work {
    Command(Command),
    Cooperative(Launch),
    Replay(Arc<dyn Replay>),
    Host(HostFunction),
    Wait(Mark),
    Set(Mark),
    Timestamp(SharedBuffer<u64>),
    /// Keeps memory until all earlier work has been submitted. The runtime keeps it from then on.
    Keep(#[expect(dead_code, reason = "it is only held")] Arc<Allocation>),
}

/// A point in a stream. It is *set* once all work before it is in a hardware queue.
#[derive(Clone)]
pub(crate) struct Mark {
    gpu: &'static Gpu,
    fence: Arc<OnceLock<Result<Option<Fence>>>>,
}

impl Mark {
    pub(crate) fn new(gpu: &'static Gpu) -> Self {
        Self { gpu, fence: Arc::default() }
    }

    /// With no fence if there was no work.
    pub(crate) fn set(&self, fence: Result<Option<Fence>>) {
        self.fence.get_or_init(|| fence);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.fence.get().is_some()
    }

    /// Blocks until it is set.
    pub(crate) fn fence(&self) -> Result<Option<&Fence>> {
        self.fence.wait().as_ref().map(Option::as_ref).map_err(|&error| error)
    }

    pub(crate) fn is_reached(&self) -> Result<bool> {
        if !self.is_set() {
            return Ok(false);
        }
        let is_done = self.fence()?.map_or(Ok(true), Fence::is_done);
        is_done.map_err(|error| self.gpu.fail(error))
    }

    /// Blocks until it is set, unless the caller is a host function that may be what holds it back.
    pub(crate) fn wait_until_set(&self) -> Result<Option<&Fence>> {
        let may_block = !THREAD.with(|thread| thread.runs_host_functions.get());
        ensure(may_block || self.is_set(), hipErrorIllegalState)?;
        self.fence()
    }

    pub(crate) fn wait(&self) -> Result {
        let waited = self.wait_until_set()?.map_or(Ok(()), Fence::wait);
        waited.map_err(|error| self.gpu.fail(error)).and(self.gpu.check())
    }
}
