//! Queues.

mod argument_ring;
pub(crate) mod channel;
pub(crate) mod commands;
pub(crate) mod encoder;
#[cfg(test)]
mod epoch_tests;
mod frame;
pub(crate) mod hardware;
mod launch;
pub(crate) mod options;
pub(crate) mod overlap;
mod ring;
pub(crate) mod scratch;

use alloc::sync::Arc;
use alloc::vec;
use core::fmt;
use core::marker::PhantomData;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed};
use core::time::Duration;

use kfd_abi::GpuAddr;
use kfd_hal::{QueueId, QueueKind};
use kfd_pm4::scratch::ScratchLayout;

use self::argument_ring::ArgumentRing;
use self::channel::Channel;
use self::commands::Sink;
use self::encoder::{Command, Encoder};
use self::overlap::{Overlap, Overlaps};
use self::scratch::ScratchPool;
use crate::error::error;
use crate::lock::Mutex;
use crate::memory::region::Region;
use crate::process::faults::Awaited;
use crate::sync::uses::Access;
use crate::{
    Batch, Condition, Device, Element, ErrorKind, Fence, Memory, QueueOptions, Result, Signal,
    SignalUpdate, Storage,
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

/// What a queue's batches need of it, even while another thread has the queue.
pub(crate) struct Profile {
    pub(crate) device: Device,
    pub(crate) encoder: Encoder,
    pub(crate) queue_struct: GpuAddr,
    pub(crate) cooperative: bool,
    /// The compute units that the CU mask leaves it.
    pub(crate) compute_units: AtomicU32,
    pub(crate) scratch: Mutex<ScratchPool>,
}

impl Profile {
    /// Equals [`Plan::plain_key`](crate::code::plan::Plan::plain_key) for the launches that can
    /// take the shortest path on this queue, so that one comparison tells.
    pub(crate) fn plain_key(&self) -> usize {
        if self.cooperative { usize::MAX } else { self.device.key() }
    }
}

/// Work that one engine of a GPU does in order.
///
/// Each call is one submission: it returns at once with a [`Fence`], unless the ring is full.
/// Submissions run one after the other, and see all that the host or finished work wrote before
/// them. Put a queue in a mutex to share it among threads.
///
/// Dropping a queue waits for its work. If it finishes nothing for its
/// [timeout](Self::set_timeout), or else for ten seconds, it is [aborted](Self::abort).
///
/// # Errors
///
/// Any submission can fail with [`Timeout`](crate::ErrorKind::Timeout) while the ring is full, with the
/// [`Fault`](crate::Fault) that stopped the queue, or if the GPU cannot reach a buffer.
pub struct Queue<E: Engine> {
    // First, so that it drains before the memory below goes.
    pub(crate) channel: Channel,
    arguments: ArgumentRing,
    /// See [`Profile::plain_key`].
    plain_key: usize,
    /// What the launches since the last barrier may be using.
    pub(crate) scratch_layout: ScratchLayout,
    pub(crate) profile: Arc<Profile>,
    engine: PhantomData<E>,
}

impl<E: Engine> Queue<E> {
    pub(crate) fn new(device: &Device, mut options: QueueOptions) -> Result<Self> {
        let (process, gpu) = (device.process()?, device.index());
        options.timeout = options.timeout.or(device.timeout());
        let kind = match (E::IS_COMPUTE, options.xgmi) {
            (true, _) => QueueKind::Compute,
            (false, false) => QueueKind::Sdma,
            (false, true) => QueueKind::SdmaXgmi,
        };
        let open = || Channel::new(&device.0.process, gpu, kind, &options);
        let channel = match open() {
            // The device's own copy queue may hold the last slot.
            Err(error) if error.kind() == ErrorKind::NoQueue && device.release_mover() => open(),
            result => result,
        }?;
        let arguments = match E::IS_COMPUTE {
            true => ArgumentRing::new(process.allocate_object(
                gpu,
                options.argument_bytes,
                Memory::MAILBOX,
            )?),
            false => ArgumentRing::none(),
        };
        let profile = Arc::new(Profile {
            device: device.clone(),
            encoder: channel.encoder,
            queue_struct: channel.memory.queue_struct(),
            cooperative: options.cooperative,
            compute_units: AtomicU32::new(device.node().compute_units_per_xcc()),
            scratch: Mutex::default(),
        });
        let (plain_key, scratch_layout) = (profile.plain_key(), ScratchLayout::NONE);
        Ok(Self { channel, arguments, plain_key, scratch_layout, profile, engine: PhantomData })
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.profile.device
    }

    /// The driver's number for it, as kernel logs and the software GPU's reports give it.
    pub fn id(&self) -> Result<QueueId> {
        let mut id = QueueId(0);
        let mut read = |queue: &mut hardware::Registration| queue.id().map(|found| id = found);
        self.channel.process().reconfigure_queue(self.channel.timeline(), &mut read)?;
        Ok(id)
    }

    /// The size of its ring.
    pub fn ring_bytes(&self) -> usize {
        self.channel.ring().dwords() * size_of::<u32>()
    }

    /// Bytes of packets that the engine has yet to read.
    pub fn unread_bytes(&self) -> Result<usize> {
        self.channel.check().map(|()| self.channel.ring().unread() * size_of::<u32>())
    }

    /// The number of submissions that have not finished.
    pub fn depth(&self) -> Result<u64> {
        self.channel.check()?;
        let (completed, submitted) =
            (self.channel.timeline().completed(), self.channel.timeline().submitted());
        // Multiples of 2^32 are skipped.
        Ok(submitted - completed - ((submitted >> 32) - (completed >> 32)))
    }

    /// Limits how long a submission waits for room in the ring or for argument memory, and how long
    /// [`finish`](Self::finish) and dropping wait.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.channel.timeout = timeout;
    }

    /// Changes the priority: from 0, the lowest, to 15.
    pub fn set_priority(&mut self, priority: u8) -> Result<()> {
        options::check_priority(priority)?;
        let process = self.channel.process();
        process.reconfigure_queue(self.channel.timeline(), &mut |queue| {
            queue.set_priority(&process.link, priority)
        })
    }

    /// The fence of the latest submission.
    pub fn fence(&self) -> Fence {
        self.channel.fence()
    }

    /// Waits for all of its work.
    pub fn finish(&self) -> Result<()> {
        self.fence().wait_for(self.channel.timeout)
    }

    /// Destroys the queue at once, running kernels included. Its unfinished fences, and those of
    /// queues that wait for them, fail with [`Abandoned`](crate::ErrorKind::Abandoned).
    pub fn abort(mut self) {
        self.channel.abort();
    }

    /// Holds all later submissions back until `fence`, which may be of any queue or GPU. Buffers
    /// do this by themselves.
    ///
    /// # Errors
    ///
    /// The fence's own, if it has already failed.
    pub fn wait_fence(&mut self, fence: &Fence) -> Result<()> {
        self.channel.check()?;
        if !core::ptr::eq(&*fence.track.process, self.channel.process()) {
            return Err(error!(Invalid, "the fence belongs to a Context on another `Os`"));
        }
        if !fence.check()? {
            self.channel.waits.push(fence.point());
        }
        Ok(())
    }

    /// Copies between buffers of one length that do not overlap. Either may be on another GPU.
    ///
    /// # Errors
    ///
    /// Also the fault that cut the latest write to `from` short, as with
    /// [`Buffer::read`](crate::Buffer::read).
    pub fn copy<T: Element>(
        &mut self,
        to: &mut impl Storage<T>,
        from: &impl Storage<T>,
    ) -> Result<Fence> {
        if self.channel.process().has_losses.load(Acquire) {
            from.region().allocation.check_intact()?;
        }
        commands::copy(&mut self.channel, to.region(), from.region(), size_of::<T>())
            .map(|()| self.fence())
    }

    /// Sets every element to `value`, of up to 1,024 bytes. An engine fills with four, so a value
    /// whose bytes do not repeat that often takes several submissions.
    pub fn fill<T: Element>(&mut self, to: &mut impl Storage<T>, value: T) -> Result<Fence> {
        commands::fill(&mut self.channel, to.region(), value.as_bytes()).map(|()| self.fence())
    }

    /// Changes a signal and wakes its waiters, once all earlier work has finished.
    pub fn signal(&mut self, signal: &Signal, update: SignalUpdate) -> Result<Fence> {
        commands::signal(&mut self.channel, signal, update).map(|()| self.fence())
    }

    /// Holds all later work back until the low 32 bits of a signal meet `condition`.
    ///
    /// # Errors
    ///
    /// Also if the condition's value needs more than 32 bits.
    pub fn wait_signal(&mut self, signal: &Signal, condition: Condition) -> Result<Fence> {
        commands::wait_signal(&mut self.channel, signal, condition).map(|()| self.fence())
    }

    /// An empty batch for this queue.
    pub fn batch(&self) -> Batch<E> {
        Batch::new(&self.profile, &self.channel)
    }

    /// Runs a batch. For a compute queue, the cost does not depend on its length.
    ///
    /// # Errors
    ///
    /// Also if it is another queue's. An SDMA batch larger than half the ring goes in several
    /// parts, so after a time-out some may have been submitted.
    pub fn submit(&mut self, batch: &mut Batch<E>) -> Result<Fence> {
        if !Arc::ptr_eq(&self.profile, &batch.recording.profile) {
            return Err(error!(Invalid, "the batch was recorded for another queue"));
        }
        // The batch lays the scratch out in its own ways.
        self.scratch_layout = ScratchLayout::NONE;
        batch.recording.replay(&mut self.channel)
    }
}

impl ComputeQueue {
    /// Lets the next launch, copy or fill start before the earlier ones have finished, whatever
    /// buffers they share. Its fence still covers them all.
    #[inline]
    pub fn overlap(&mut self) -> Overlap<'_, Self> {
        Overlap::new(self)
    }

    /// Runs later kernels only on the compute units whose bits are set; bit 0 of `mask[0]` is the
    /// first. Consecutive bits go round the XCCs, then the shader engines. From GFX10 on, units
    /// work in pairs, so bits 2n and 2n + 1 must be equal.
    ///
    /// # Errors
    ///
    /// If the mask splits a pair, or leaves this queue's XCC no unit.
    pub fn set_cu_mask(&mut self, mask: &[u32]) -> Result<()> {
        let node = self.device().node();
        let (units, xccs) = (node.compute_units(), node.xccs());
        let is_set = |unit: u32| {
            mask.get(unit as usize / 32).is_some_and(|word| word >> (unit % 32) & 1 != 0)
        };
        // The driver gives the bits of a short mask's missing words to nobody, and ignores spare ones.
        let mut words = vec![0; units.div_ceil(32) as usize];
        (0..units)
            .filter(|&unit| is_set(unit))
            .for_each(|unit| words[unit as usize / 32] |= 1 << (unit % 32));
        let paired = node.target_properties().wave32;
        if let Some(unit) = (0..units).find(|&unit| paired && is_set(unit) != is_set(unit ^ 1)) {
            return Err(error!(
                Invalid,
                "compute units {unit} and {} work as a pair; set both bits or neither",
                unit ^ 1
            ));
        }
        let process = self.channel.process();
        process.reconfigure_queue(self.channel.timeline(), &mut |queue| {
            let own =
                (queue.xcc()..units).step_by(xccs as usize).filter(|&unit| is_set(unit)).count();
            if own == 0 {
                return Err(error!(
                    Invalid,
                    "the mask leaves this queue none of the GPU's {units} compute units"
                ));
            }
            queue.set_cu_mask(&process.link, &words)?;
            self.profile.compute_units.store(own as u32, Relaxed);
            Ok(())
        })
    }
}

impl Overlaps for ComputeQueue {
    #[inline(always)]
    fn set_overlap(&mut self, overlap: bool) {
        self.channel.overlap = overlap;
    }
}

impl<E: Engine> fmt::Debug for Queue<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if E::IS_COMPUTE { "ComputeQueue" } else { "SdmaQueue" };
        f.debug_struct(name)
            .field("device", self.device())
            .field("last", &self.channel.last())
            .finish_non_exhaustive()
    }
}

/// Each command is a submission of its own.
impl Sink for Channel {
    fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    fn push(&mut self, command: &Command<'_>, uses: &[(&Region, Access)]) -> Result<()> {
        self.ready()?;
        uses.iter().try_for_each(|&(region, access)| self.recorder().record(region, access))?;
        if let (Command::Await(..), [(signal, _)]) = (command, uses) {
            self.depend(Awaited::Signal(signal.allocation.clone()))?;
        }
        self.overlap &= command.may_overlap();
        self.submit_command(command).map(drop)
    }
}
