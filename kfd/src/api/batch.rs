//! Commands that are recorded once and run many times.

use alloc::sync::Arc;
use core::fmt;
use core::marker::PhantomData;

use zerocopy::IntoBytes;

use super::overlap::{Overlap, Overlaps};
use crate::code::arguments::Item;
use crate::code::plan::Plan;
use crate::error::error;
use crate::submit::batch::recording::{Outer, Recording};
use crate::submit::commands;
use crate::submit::queue::QueueShared;
use crate::{
    Argument, Arguments, Atomic, Compute, Condition, Element, Engine, Grid, Kernel, LaunchId,
    MemoryArgument, PreparedLaunch, Result, Signal, SignalUpdate, Storage,
};

/// Commands for one queue, recorded once and [submitted](crate::Queue::submit) any number of times.
///
/// Each command waits for those before it, unless it follows [`overlap`](Self::overlap). The batch
/// keeps its buffers, code and scratch alive. Each submission counts as a use of every buffer, and
/// is ordered against other queues like any other. Recording more, or updating a launch, never
/// changes a submission already made. A command that fails is not recorded.
///
/// ```
/// # use kfd::Grid;
/// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
/// # let saxpy = gpu.load(include_bytes!("../../generated/saxpy.hsaco"))?.kernel("saxpy")?;
/// let (x, mut y) = (gpu.upload(&[1.0f32])?, gpu.zeroed::<f32>(1)?);
/// let mut queue = gpu.compute_queue()?;
/// let mut batch = queue.batch();
/// // SAFETY: the kernel touches the first element of `x` and `y`, whatever the factor.
/// let step = unsafe { batch.launch(&saxpy, Grid::new(1, 1), (&mut y, &x, 0.0f32, 1u32)) }?;
/// for factor in [1.0f32, 10.0, 100.0] {
///     // SAFETY: as above.
///     unsafe { batch.set_argument(step, 2, factor) }?;
///     queue.submit(&mut batch)?;
/// }
/// assert_eq!(y.to_vec()?, [111.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Batch<E: Engine = Compute> {
    pub(super) recording: Recording,
    engine: PhantomData<E>,
}

impl<E: Engine> Batch<E> {
    pub(super) fn new(queue: &Arc<QueueShared>) -> Self {
        Self { recording: Recording::new(queue), engine: PhantomData }
    }

    /// The length of its packets so far.
    pub fn dwords(&self) -> usize {
        self.recording.stream.bytes() / 4
    }

    /// Forgets every command, and lets go of their memory.
    pub fn clear(&mut self) {
        self.recording = Recording::new(&self.recording.queue);
    }

    /// Lets the next command start before the earlier ones have finished, whatever buffers they
    /// share. Signals, timestamps and conditions ignore it.
    #[inline]
    pub fn overlap(&mut self) -> Overlap<'_, Self> {
        Overlap::new(self)
    }

    /// Keeps a buffer alive, and counts each submission as a use of it, for raw packets and stored
    /// pointers.
    pub fn declare(&mut self, memory: impl MemoryArgument) -> Result<()> {
        let (region, access) = memory.describe_memory();
        self.recording.declare(region, access)
    }

    /// See [`Queue::copy`](crate::Queue::copy).
    pub fn copy<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        from: &impl Storage<T>,
    ) -> Result<()> {
        commands::copy(&mut self.recording, to.region(), from.region(), size_of::<T>())
    }

    /// See [`Queue::fill`](crate::Queue::fill).
    pub fn fill<T: Element>(&mut self, to: &mut impl Storage<T>, value: T) -> Result<()> {
        commands::fill(&mut self.recording, to.region(), value.as_bytes())
    }

    /// See [`Queue::write`](crate::Queue::write).
    pub fn write<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        index: usize,
        data: &[T],
    ) -> Result<()> {
        commands::write(&mut self.recording, (to.region(), index), data.as_bytes(), size_of::<T>())
    }

    /// See [`Queue::atomic`](crate::Queue::atomic).
    pub fn atomic(
        &mut self,
        on: &mut impl Storage<u64>,
        index: usize,
        atomic: Atomic,
    ) -> Result<()> {
        commands::atomic(&mut self.recording, on.region(), index, atomic)
    }

    /// See [`Queue::poll`](crate::Queue::poll).
    pub fn poll(
        &mut self,
        on: &impl Storage<u32>,
        index: usize,
        condition: Condition,
    ) -> Result<()> {
        commands::poll(&mut self.recording, on.region(), index, condition)
    }

    /// See [`Queue::timestamp`](crate::Queue::timestamp).
    pub fn timestamp(&mut self, to: &mut impl Storage<u64>, index: usize) -> Result<()> {
        commands::timestamp(&mut self.recording, to.region(), index)
    }

    /// See [`Queue::signal`](crate::Queue::signal).
    pub fn signal(&mut self, signal: &Signal, update: SignalUpdate) -> Result<()> {
        commands::signal(&mut self.recording, &signal.state, update)
    }

    /// See [`Queue::wait_signal`](crate::Queue::wait_signal).
    pub fn wait_signal(&mut self, signal: &Signal, condition: Condition) -> Result<()> {
        commands::wait_signal(&mut self.recording, &signal.state, condition)
    }

    /// Records packets as they are, from [`pm4`](crate::pm4) or [`sdma`](crate::sdma). They count as
    /// one command, after which nothing is assumed about registers or caches.
    ///
    /// # Errors
    ///
    /// If they are longer than 16,000 dwords, or than half the ring of an SDMA queue.
    ///
    /// # Safety
    ///
    /// They are whole, valid packets for this engine, and touch only memory that the batch
    /// [declares](Self::declare) with that access.
    pub unsafe fn raw(&mut self, packets: &[u32]) -> Result<()> {
        self.recording.push_raw(packets)
    }
}

impl Batch<Compute> {
    /// Records a launch, and returns its id for updates.
    ///
    /// # Errors
    ///
    /// As [`ComputeQueue::launch`](crate::ComputeQueue::launch).
    ///
    /// # Safety
    ///
    /// As [`ComputeQueue::launch`](crate::ComputeQueue::launch), for every submission of the batch
    /// and whatever its buffers then hold.
    #[inline]
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<LaunchId> {
        let plan = Plan::for_grid(&kernel.state, grid)?;
        self.recording.launch(&kernel.state, &plan, &arguments)
    }

    /// As [`launch`](Self::launch), with the grid already checked.
    ///
    /// # Errors
    ///
    /// As [`launch`](Self::launch).
    ///
    /// # Safety
    ///
    /// As [`launch`](Self::launch).
    #[inline(always)]
    pub unsafe fn launch_prepared(
        &mut self,
        launch: &PreparedLaunch,
        arguments: impl Arguments,
    ) -> Result<LaunchId> {
        self.recording.launch(&launch.kernel.state, &launch.plan, &arguments)
    }

    /// Changes argument `index` of a launch for later submissions. A replaced buffer is let go.
    ///
    /// # Errors
    ///
    /// If the size or kind differs, or the parameter takes [`Lds`](crate::Lds).
    ///
    /// # Safety
    ///
    /// The launch still meets the contract of [`launch`](Self::launch) when the batch is submitted.
    #[inline]
    pub unsafe fn set_argument(
        &mut self,
        launch: LaunchId,
        index: usize,
        argument: impl Argument,
    ) -> Result<()> {
        self.recording.set_argument(launch, index, argument.describe())
    }

    /// As [`set_argument`](Self::set_argument), with a value of any size, given as its bytes.
    ///
    /// # Errors
    ///
    /// As [`set_argument`](Self::set_argument).
    ///
    /// # Safety
    ///
    /// As [`set_argument`](Self::set_argument).
    pub unsafe fn set_argument_bytes(
        &mut self,
        launch: LaunchId,
        index: usize,
        value: &[u8],
    ) -> Result<()> {
        self.recording.set_argument(launch, index, Item::Value(value))
    }

    /// Changes the number of workgroups and the LDS of a launch for later submissions.
    ///
    /// # Errors
    ///
    /// If the block, the stack or the start of a part differs from the recorded one.
    ///
    /// # Safety
    ///
    /// As [`set_argument`](Self::set_argument).
    pub unsafe fn set_grid(&mut self, launch: LaunchId, grid: Grid) -> Result<()> {
        self.recording.set_grid(launch, &grid)
    }

    /// Runs what `record` records only if element `index` is not zero at this point of the batch.
    /// The GPU decides, each time. Conditions may nest.
    ///
    /// # Errors
    ///
    /// That of `record`, whose commands so far stay recorded; or if it cleared or replaced the
    /// batch. A batch cannot be submitted from inside `record`.
    pub fn when<R>(
        &mut self,
        flag: &impl Storage<u32>,
        index: usize,
        record: impl FnOnce(&mut Self) -> Result<R>,
    ) -> Result<R> {
        /// Closes the condition even if `record` panics.
        struct Open<'a>(&'a mut Batch, Outer);

        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.0.recording.leave_condition(self.1);
            }
        }

        let outer = self.recording.enter_condition(flag.region(), index)?;
        let open = Open(self, outer);
        let result = record(open.0)?;
        match open.0.recording.is_inside(outer) {
            true => Ok(result),
            false => Err(error!(
                Invalid,
                "the batch was cleared or replaced inside `when`, so it has lost the condition"
            )),
        }
    }
}

impl<E: Engine> Overlaps for Batch<E> {
    #[inline(always)]
    fn set_overlap(&mut self, overlap: bool) {
        self.recording.overlap = overlap;
    }
}

impl<E: Engine> fmt::Debug for Batch<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("dwords", &self.dwords()).finish_non_exhaustive()
    }
}
