//! A channel with what launches need: argument memory and scratch.

use alloc::sync::Arc;
use alloc::vec;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_hal::QueueKind;

use super::argument_ring::ArgumentRing;
use super::batch::recording::Recording;
use super::channel::Channel;
use super::launch::{self, CheckedLaunch};
use super::options::QueueOptions;
use super::scratch::ScratchPool;
use super::uses::{AnyRegions, Regions};
use crate::code::arguments::{Arguments, each_region};
use crate::code::kernel::KernelState;
use crate::code::packer::{Packed, pack};
use crate::code::plan::Plan;
use crate::driver::memory_kind::Memory;
use crate::engine::Encoder;
use crate::engine::launch::{Launch, ScratchLayout};
use crate::error::{Result, error};
use crate::lock::Mutex;
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::rank::Rank;
use crate::sync::timeline::Timeline;
use crate::sync::uses::Access;

/// What a queue's batches need of it, even while another thread has the queue.
pub(crate) struct QueueShared {
    pub(super) gpu: GpuAllocator,
    pub(super) timeline: Arc<Timeline>,
    pub(super) encoder: Encoder,
    /// See [`Channel::max_body`].
    pub(super) max_body: usize,
    pub(super) queue_struct: GpuAddr,
    pub(super) cooperative: bool,
    /// The compute units that the CU mask leaves it.
    pub(super) compute_units: AtomicU32,
    pub(super) scratch: Mutex<ScratchPool>,
}

impl QueueShared {
    /// Equals [`Plan::plain_key`] for the launches that can take the shortest path on this queue,
    /// so that one comparison tells.
    pub(super) fn plain_key(&self) -> usize {
        if self.cooperative { usize::MAX } else { self.gpu.key() }
    }
}

pub(crate) struct QueueState {
    // First, so that it drains before the memory below goes.
    pub(crate) channel: Channel,
    arguments: ArgumentRing,
    /// See [`QueueShared::plain_key`].
    plain_key: usize,
    /// What the launches since the last barrier may be using.
    scratch_layout: ScratchLayout,
    pub(crate) shared: Arc<QueueShared>,
}

/// A kernel's code, and the memory among its arguments.
struct LaunchUses<'a, A>(&'a KernelState, &'a A);

impl<A: Arguments> Regions for LaunchUses<'_, A> {
    #[inline(always)]
    fn each(&self, mut visit: impl FnMut(&Region, Access)) {
        visit(&self.0.image, Access::Read);
        each_region(self.1, visit);
    }
}

impl QueueState {
    pub(crate) fn new(gpu: &GpuAllocator, kind: QueueKind, options: &QueueOptions) -> Result<Self> {
        let channel = Channel::new(gpu, kind, options)?;
        let arguments = match channel.encoder.is_compute() {
            true => ArgumentRing::new(gpu.object(options.argument_bytes, Memory::MAILBOX)?),
            false => ArgumentRing::none(),
        };
        let shared = Arc::new(QueueShared {
            gpu: gpu.clone(),
            timeline: channel.timeline().clone(),
            encoder: channel.encoder.clone(),
            max_body: channel.max_body(),
            queue_struct: channel.memory.queue_struct(),
            cooperative: options.cooperative,
            compute_units: AtomicU32::new(gpu.node().compute_units_per_xcc()),
            scratch: Mutex::new(Rank::Scratch, ScratchPool::default()),
        });
        let (plain_key, scratch_layout) = (shared.plain_key(), ScratchLayout::NONE);
        Ok(Self { channel, arguments, plain_key, scratch_layout, shared })
    }

    /// The path that the runtime is tuned for. Returns the submission's value.
    #[inline(always)]
    pub(crate) fn launch(
        &mut self,
        kernel: &KernelState,
        plan: &Plan,
        arguments: &impl Arguments,
    ) -> Result<u64> {
        self.channel.ready()?;
        let slot = self.arguments.take(kernel.slot_bytes, &self.channel)?;
        // SAFETY: the slot has the kernel's `slot_bytes`, and is this launch's alone.
        let packed = unsafe { pack(kernel, arguments, slot, &mut ()) }?;
        let mut uses = LaunchUses(kernel, arguments);
        if plan.plain_key != self.plain_key || packed.lds != 0 {
            return self.launch_any((kernel, plan, packed), &|visit| uses.each(visit));
        }
        // SAFETY: as above.
        dispatch(&mut self.channel, &unsafe { launch::plain(kernel, plan, slot) }, &mut uses)
    }

    #[inline(never)]
    fn launch_any(
        &mut self,
        asked: (&KernelState, &Plan, Packed),
        uses: AnyRegions<'_>,
    ) -> Result<u64> {
        let mut checked = CheckedLaunch::new(&self.shared, asked, self.channel.last() + 1, None)?;
        // SAFETY: as in `launch`.
        unsafe { checked.complete_slot() };
        let scratch = checked.scratch_memory.as_ref();
        // Waves of two layouts would share slots.
        if scratch.is_some() && checked.scratch != self.scratch_layout {
            self.channel.set_overlap(false);
        }
        let mut uses: AnyRegions<'_> = &|visit| {
            uses(visit);
            scratch.into_iter().for_each(|scratch| visit(scratch, Access::Read));
        };
        let value = dispatch(&mut self.channel, &checked.launch(), &mut uses)?;
        if scratch.is_some() {
            self.scratch_layout = checked.scratch;
        }
        Ok(value)
    }

    pub(crate) fn replay(&mut self, recording: &mut Recording) -> Result<u64> {
        if !Arc::ptr_eq(&self.shared, &recording.queue) {
            return Err(error!(Invalid, "the batch was recorded for another queue"));
        }
        // The batch lays the scratch out in its own ways.
        self.scratch_layout = ScratchLayout::NONE;
        recording.replay(&mut self.channel)
    }

    pub(crate) fn set_cu_mask(&mut self, mask: &[u32]) -> Result<()> {
        let node = self.shared.gpu.node();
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
        self.channel.waiter().faults.with_queue(
            self.channel.timeline(),
            &mut |connection, queue| {
                let own = (queue.xcc()..units)
                    .step_by(xccs as usize)
                    .filter(|&unit| is_set(unit))
                    .count();
                if own == 0 {
                    return Err(error!(
                        Invalid,
                        "the mask leaves this queue none of the GPU's {units} compute units"
                    ));
                }
                queue.set_cu_mask(connection, &words)?;
                self.shared.compute_units.store(own as u32, Relaxed);
                Ok(())
            },
        )
    }
}

#[inline(always)]
fn dispatch(channel: &mut Channel, launch: &Launch<'_>, uses: &mut impl Regions) -> Result<u64> {
    let mut submission = channel.prepare(uses, launch.dwords())?;
    let (encoder, mut body) = submission.encoder_and_body();
    encoder.launch(&mut body, launch, true)?;
    Ok(submission.commit())
}
