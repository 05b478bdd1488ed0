//! Queues.

use alloc::sync::Arc;
use core::fmt;
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use kfd_hal::{QueueId, QueueKind};
use zerocopy::IntoBytes;

use super::fence::FenceSource;
use super::overlap::{Overlap, Overlaps};
use crate::error::error;
use crate::submit::queue::QueueState;
use crate::submit::{commands, options};
use crate::{
    Arguments, Atomic, Batch, Condition, Device, Element, ErrorKind, Fence, Grid, Kernel,
    PreparedLaunch, QueueOptions, Result, Signal, SignalUpdate, Storage,
};

pub trait Sealed {
    const IS_COMPUTE: bool;
}

/// What a [`Queue`] or a [`Batch`] runs on: [`Compute`] or [`Sdma`].
pub trait Engine: Sealed {}

/// The command processor, which runs kernels and can also copy.
#[derive(Debug)]
pub enum Compute {}

/// A copy engine.
#[derive(Debug)]
pub enum Sdma {}

impl Sealed for Compute {
    const IS_COMPUTE: bool = true;
}

impl Sealed for Sdma {
    const IS_COMPUTE: bool = false;
}

impl Engine for Compute {}
impl Engine for Sdma {}

/// A queue that runs kernels.
pub type ComputeQueue = Queue<Compute>;
/// A queue on a copy engine.
pub type SdmaQueue = Queue<Sdma>;

/// Work that one engine of a GPU does in order.
///
/// Each call is one submission: it returns at once with a [`Fence`], unless the ring is full.
/// Submissions run one after the other, and see all that the host or finished work wrote before
/// them. Put a queue in a mutex to share it among threads.
///
/// Dropping a queue waits for its work, however long that takes. Only if it has a
/// [timeout](Self::set_timeout), and finishes nothing for that long, is it [aborted](Self::abort).
///
/// # Errors
///
/// Any submission can fail with [`Timeout`](crate::ErrorKind::Timeout) while the ring is full, with the
/// [`Fault`](crate::Fault) that stopped the queue or spoilt a buffer that the work reads, or if the
/// GPU cannot reach a buffer.
pub struct Queue<E: Engine> {
    pub(super) state: QueueState,
    fences: Arc<FenceSource>,
    device: Device,
    engine: PhantomData<E>,
}

impl<E: Engine> Queue<E> {
    pub(super) fn new(device: &Device, mut options: QueueOptions) -> Result<Self> {
        let gpu = device.checked()?;
        options.timeout = options.timeout.or(device.timeout());
        let prefers_aql =
            gpu.node().xccs() > 1 || device.0.transfers.settings.prefers_aql.load(Relaxed);
        let kind = match (E::IS_COMPUTE, options.xgmi) {
            (true, _) if options.aql || prefers_aql && options.xcc.is_none() => {
                QueueKind::ComputeAql
            }
            (true, _) => QueueKind::Compute,
            (false, false) => QueueKind::Sdma,
            (false, true) => QueueKind::SdmaXgmi,
        };
        let open = || QueueState::new(gpu, kind, &options);
        let state = match open() {
            // The device's own copy queue may hold the last slot.
            Err(error)
                if error.kind() == ErrorKind::NoQueue && device.0.transfers.release_queue() =>
            {
                open()
            }
            result => result,
        }?;
        let (process, timeline) = (device.0.process.clone(), state.channel.timeline().clone());
        let fences = Arc::new(FenceSource { process, timeline });
        Ok(Self { state, fences, device: device.clone(), engine: PhantomData })
    }

    #[inline(always)]
    fn fence_at(&self, value: u64) -> Fence {
        Fence { source: self.fences.clone(), value }
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The driver's number for it, as kernel logs and the software GPU's reports give it.
    pub fn id(&self) -> Result<QueueId> {
        self.state.channel.id()
    }

    /// The size of its ring.
    pub fn ring_bytes(&self) -> usize {
        self.state.channel.ring_bytes()
    }

    /// Bytes of packets that the engine has yet to read.
    pub fn unread_bytes(&self) -> Result<usize> {
        self.state.channel.check().map(|()| self.state.channel.unread_bytes())
    }

    /// The number of submissions that have not finished.
    pub fn depth(&self) -> Result<u64> {
        self.state.channel.check()?;
        let (completed, submitted) =
            (self.state.channel.timeline().completed(), self.state.channel.timeline().submitted());
        // Multiples of 2^32 are skipped.
        Ok(submitted - completed - ((submitted >> 32) - (completed >> 32)))
    }

    /// Limits how long a submission waits for room in the ring or for argument memory, and how long
    /// [`finish`](Self::finish) and dropping wait.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.state.channel.timeout = timeout;
    }

    /// Changes the priority: from 0, the lowest, to 15.
    pub fn set_priority(&mut self, priority: u8) -> Result<()> {
        options::check_priority(priority)?;
        self.state.channel.set_priority(priority)
    }

    /// The fence of the latest submission.
    pub fn fence(&self) -> Fence {
        self.fence_at(self.state.channel.timeline().submitted())
    }

    /// Waits for all of its work.
    pub fn finish(&self) -> Result<()> {
        self.fence().wait_for(self.state.channel.timeout)
    }

    /// Destroys the queue at once, running kernels included. Its unfinished fences, and those of
    /// queues that wait for them, fail with [`Abandoned`](crate::ErrorKind::Abandoned).
    pub fn abort(mut self) {
        self.state.channel.abort();
    }

    /// Holds all later submissions back until `fence`, which may be of any queue or GPU. Buffers
    /// do this by themselves.
    ///
    /// # Errors
    ///
    /// The fence's own, if it has already failed.
    pub fn wait_fence(&mut self, fence: &Fence) -> Result<()> {
        self.state.channel.check()?;
        if !Arc::ptr_eq(&fence.source.process, &self.fences.process) {
            return Err(error!(Invalid, "the fence belongs to a Context on another `Os`"));
        }
        if !fence.check()? {
            self.state.channel.wait_for(fence.point());
        }
        Ok(())
    }

    /// Copies between buffers of one length that do not overlap. Either may be on another GPU.
    pub fn copy<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        from: &impl Storage<T>,
    ) -> Result<Fence> {
        commands::copy(&mut self.state.channel, to.region(), from.region(), size_of::<T>())
            .map(|()| self.fence())
    }

    /// Sets every element to `value`, of up to 1,024 bytes. An engine fills with four, so a value
    /// whose bytes do not repeat that often takes several submissions.
    pub fn fill<T: Element>(&mut self, to: &mut impl Storage<T>, value: T) -> Result<Fence> {
        commands::fill(&mut self.state.channel, to.region(), value.as_bytes())
            .map(|()| self.fence())
    }

    /// Stores `data`, which travels in the packets, from element `index` on. It is for a few values:
    /// each KiB takes a submission.
    ///
    /// # Errors
    ///
    /// Also unless the bytes start and end on multiples of four, inside the buffer.
    pub fn write<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        index: usize,
        data: &[T],
    ) -> Result<Fence> {
        let channel = &mut self.state.channel;
        commands::write(channel, (to.region(), index), data.as_bytes(), size_of::<T>())
            .map(|()| self.fence())
    }

    /// Changes element `index` atomically.
    ///
    /// # Errors
    ///
    /// Also on host memory without [`Device::has_host_atomics`], and on a copy engine for all but
    /// [`Atomic::Add`].
    pub fn atomic(
        &mut self,
        on: &mut impl Storage<u64>,
        index: usize,
        atomic: Atomic,
    ) -> Result<Fence> {
        commands::atomic(&mut self.state.channel, on.region(), index, atomic).map(|()| self.fence())
    }

    /// Holds all later work back until element `index` meets `condition`. What another queue or the
    /// host is to change meanwhile belongs in a [`SharedBuffer`](crate::SharedBuffer): their writes
    /// to any other buffer would wait for the poll.
    ///
    /// # Errors
    ///
    /// Also if the condition's value needs more than 32 bits.
    pub fn poll(
        &mut self,
        on: &impl Storage<u32>,
        index: usize,
        condition: Condition,
    ) -> Result<Fence> {
        commands::poll(&mut self.state.channel, on.region(), index, condition)
            .map(|()| self.fence())
    }

    /// Stores the GPU's clock in element `index` once all earlier work has finished.
    /// [`Device::info`] has its rate.
    pub fn timestamp(&mut self, to: &mut impl Storage<u64>, index: usize) -> Result<Fence> {
        commands::timestamp(&mut self.state.channel, to.region(), index).map(|()| self.fence())
    }

    /// Changes a signal and wakes its waiters, once all earlier work has finished.
    pub fn signal(&mut self, signal: &Signal, update: SignalUpdate) -> Result<Fence> {
        commands::signal(&mut self.state.channel, &signal.state, update).map(|()| self.fence())
    }

    /// Holds all later work back until a signal meets `condition`.
    ///
    /// # Errors
    ///
    /// Also, on a copy engine or GFX9, if the condition's value or the signal's needs more than 32 bits.
    pub fn wait_signal(&mut self, signal: &Signal, condition: Condition) -> Result<Fence> {
        commands::wait_signal(&mut self.state.channel, &signal.state, condition)
            .map(|()| self.fence())
    }

    /// An empty batch for this queue.
    pub fn batch(&self) -> Batch<E> {
        Batch::new(&self.state.shared)
    }

    /// Runs a batch. On a PM4 queue, the cost does not depend on its length; the others copy each
    /// command into the ring.
    ///
    /// # Errors
    ///
    /// Also if it is another queue's. An SDMA or AQL batch larger than half the ring goes in several
    /// parts; if a time-out comes between them, the next `submit` sends the rest.
    pub fn submit(&mut self, batch: &mut Batch<E>) -> Result<Fence> {
        self.state.replay(&mut batch.recording).map(|value| self.fence_at(value))
    }
}

impl ComputeQueue {
    /// Runs a kernel. While the ring has room, that costs no allocation and no system call.
    ///
    /// ```
    /// # use kfd::Grid;
    /// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
    /// # let saxpy = gpu.load(include_bytes!("../../generated/saxpy.hsaco"))?.kernel("saxpy")?;
    /// let (x, mut y) = (gpu.upload(&[1.0f32, 2.0])?, gpu.upload(&[10.0f32, 20.0])?);
    /// let mut queue = gpu.compute_queue()?;
    /// // SAFETY: the kernel touches the first two elements of `x` and `y`, and nothing else.
    /// unsafe { queue.launch(&saxpy, Grid::covering(2, 64), (&mut y, &x, 3.0f32, 2u32)) }?;
    /// assert_eq!(y.to_vec()?, [13.0, 26.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Arguments`](crate::ErrorKind::Arguments) if their number, a size or a kind differs from
    /// the kernel's metadata, and [`Geometry`](crate::ErrorKind::Geometry) if the grid does not
    /// fit. Nothing has then been submitted.
    ///
    /// # Safety
    ///
    /// A GPU can reach all memory that is mapped for it, this library's own included. So with this
    /// grid and these arguments, the kernel must:
    ///
    /// - stay inside the buffers passed or declared with [`Indirect`](crate::Indirect), its own
    ///   globals, its LDS and its stack, and any [SVM](crate::SvmRange) that outlives it;
    /// - write only to buffers given as `&mut`, and to [shared](crate::SharedBuffer) ones.
    #[inline(always)]
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<Fence> {
        self.state.launch_grid::<true>(&kernel.state, grid, arguments).map(|()| self.last_fence())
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
    ) -> Result<Fence> {
        self.state
            .launch_prepared(&launch.kernel.state, &launch.plan, launch.packet.as_ref(), arguments)
            .map(|()| self.last_fence())
    }

    #[inline(always)]
    fn last_fence(&self) -> Fence {
        self.fence_at(self.state.channel.last())
    }

    /// As [`launch`](Self::launch), with no fence, so that the GPU writes no cache back after it.
    /// Launches still run in order, and each starts as soon as it can.
    ///
    /// [`flush`](Self::flush), or any other submission, ends such a run of launches. Until then,
    /// whatever would have to wait for them fails with [`Invalid`](ErrorKind::Invalid): reading a
    /// buffer that they write, for example, on the host or on another queue.
    ///
    /// ```
    /// # use kfd::Grid;
    /// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
    /// # let saxpy = gpu.load(include_bytes!("../../generated/saxpy.hsaco"))?.kernel("saxpy")?;
    /// let (x, mut y) = (gpu.upload(&[1.0f32])?, gpu.zeroed::<f32>(1)?);
    /// let mut queue = gpu.compute_queue()?;
    /// for factor in [1.0f32, 10.0, 100.0] {
    ///     // SAFETY: the kernel touches the first element of `x` and `y`, and nothing else.
    ///     unsafe { queue.enqueue(&saxpy, Grid::new(1, 1), (&mut y, &x, factor, 1u32)) }?;
    /// }
    /// queue.flush()?;
    /// assert_eq!(y.to_vec()?, [111.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`launch`](Self::launch).
    ///
    /// # Safety
    ///
    /// As [`launch`](Self::launch).
    #[inline(always)]
    pub unsafe fn enqueue(
        &mut self,
        kernel: &Kernel,
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<()> {
        self.state.launch_grid::<false>(&kernel.state, grid, arguments)
    }

    /// Ends a run of [enqueued](Self::enqueue) launches, and returns the fence of all work so far,
    /// and of all that the queue was told to [wait for](Self::wait_fence).
    pub fn flush(&mut self) -> Result<Fence> {
        self.state.channel.flush().map(|()| self.fence())
    }

    /// Whether its launches go through [AQL](QueueOptions::aql), and so to every XCC.
    pub fn is_aql(&self) -> bool {
        self.state.shared.prefers_aql()
    }

    /// Lets the next launch, copy or fill start before the earlier ones have finished, whatever
    /// buffers they share. Its fence still covers them all. An AQL queue can do so only after an
    /// [`enqueue`](Self::enqueue), or inside a batch.
    #[inline]
    pub fn overlap(&mut self) -> Overlap<'_, Self> {
        Overlap::new(self)
    }

    /// Runs later kernels only on the compute units whose bits are set; bit 0 of `mask[0]` is the
    /// first. Consecutive bits go round the XCCs, then the shader engines. From GFX10 on, units
    /// work in pairs, so bits 2n and 2n + 1 must be equal. If an XCC is left with no unit, an AQL
    /// queue goes on through PM4, on the first XCC.
    ///
    /// # Errors
    ///
    /// If the mask splits a pair, or leaves this queue's XCC no unit.
    pub fn set_cu_mask(&mut self, mask: &[u32]) -> Result<()> {
        self.state.set_cu_mask(mask)
    }
}

impl Overlaps for ComputeQueue {
    #[inline(always)]
    fn set_overlap(&mut self, overlap: bool) {
        self.state.channel.set_overlap(overlap);
    }
}

impl<E: Engine> fmt::Debug for Queue<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if E::IS_COMPUTE { "ComputeQueue" } else { "SdmaQueue" };
        f.debug_struct(name)
            .field("device", self.device())
            .field("last", &self.state.channel.last())
            .finish_non_exhaustive()
    }
}
