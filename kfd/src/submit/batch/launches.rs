//! Recording launches, and changing them afterwards.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use kfd_abi::packet::Cursor;
use zerocopy::IntoBytes;

use super::edits::Edits;
use super::recording::{Path, Recording};
use super::retained::Retained;
use crate::code::arguments::{Arguments, Item, Visitor};
use crate::code::declare::Declaration;
use crate::code::grid::Grid;
use crate::code::kernel::{CALLS_HOST, KernelState};
use crate::code::packer::{Packed, Pointers, pack};
use crate::code::plan::{Plan, QueueArguments};
use crate::driver::mapped::Mapped;
use crate::engine::aql::Work;
use crate::engine::command::HAND_OVER_DWORDS;
use crate::engine::launch::{CheckedShape, MAX_BARE_DWORDS, MAX_LAUNCH_DWORDS, ScratchLayout};
use crate::error::{Result, error};
use crate::memory::region::Region;
use crate::submit::activities;
use crate::submit::commands::Sink;
use crate::submit::launch::{self, CheckedLaunch, Preload};
use crate::sync::uses::Access;

/// In place of an index into [`Retained`], for a pointer that was given as an address.
const NO_BUFFER: u32 = u32::MAX;
/// Room for so many pointers is made at once, so that few batches ever move their list.
const USUAL_POINTERS: usize = 4096;

/// Names one launch of one [`Batch`](crate::Batch).
// It holds all that an update needs, so a launch whose id is dropped costs no bookkeeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchId {
    batch: u64,
    index: usize,
    /// Where its packets end in the stream, with a printf buffer's.
    end: Mapped,
    slot: Mapped,
    setup: usize,
    /// Where its pointers end in [`Launches::buffers`].
    buffers_end: usize,
}

/// The registers that a run of launches shares.
struct Setup {
    kernel: Arc<KernelState>,
    shape: CheckedShape,
    private_size: u32,
    /// What [`Lds`](crate::Lds) arguments add.
    argument_lds: u32,
    scratch: ScratchLayout,
}

#[derive(Default)]
pub(crate) struct Launches {
    count: usize,
    setups: Vec<Setup>,
    /// The registers still hold the last setup.
    setup_is_live: bool,
    /// If the last command was a plain launch that another like it can follow with no packets but
    /// its own: the address of its kernel. Otherwise 0.
    pub(super) repeatable: usize,
    /// The [`Plan::block_key`] of that launch.
    repeatable_block: u64,
    repeatable_arguments: QueueArguments,
    /// For each pointer parameter of each launch, its index in [`Retained`].
    buffers: Vec<u32>,
    /// So many of them have been counted there. Only replacing a buffer needs that.
    counted: usize,
}

impl Launches {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn forget_registers(&mut self) {
        (self.setup_is_live, self.repeatable) = (false, 0);
    }
}

/// Notes the index of each pointer's buffer, while the launch may still be refused.
struct Indices<'a> {
    retained: &'a mut Retained,
    buffers: &'a mut Vec<u32>,
    /// No memory is left for [`Linker`].
    are_linked: bool,
}

impl Pointers for Indices<'_> {
    #[inline(always)]
    fn pointer(&mut self, memory: Option<(&Region, Access)>) -> Result<()> {
        let index = match memory {
            Some((region, access)) => match self.retained.linked(region, access) {
                Some(index) => index,
                None => self.indirect(region, access).map(|()| NO_BUFFER)?,
            },
            None => NO_BUFFER,
        };
        self.buffers.push(index);
        Ok(())
    }

    #[inline(always)]
    fn indirect(&mut self, region: &Region, access: Access) -> Result<()> {
        self.are_linked = false;
        self.retained.admit(region, access)
    }
}

/// Links the memory of a launch that has been recorded.
struct Linker<'a> {
    retained: &'a mut Retained,
    /// The places of its pointers in [`Launches::buffers`].
    buffers: core::slice::IterMut<'a, u32>,
}

impl Visitor for Linker<'_> {
    #[inline(never)]
    fn visit(&mut self, item: Item<'_>) -> Result<()> {
        match item {
            Item::Buffer(region, access) => {
                let index = self.retained.link(region, access);
                self.buffers.next().into_iter().for_each(|place| *place = index);
            }
            Item::Address(_) => drop(self.buffers.next()),
            Item::Indirect(region, access) => self.retained.hold(region, access),
            Item::Value(_) | Item::Lds(_) | Item::Block(_) => {}
        }
        Ok(())
    }
}

impl Recording {
    #[inline(always)]
    pub(crate) fn launch(
        &mut self,
        kernel: &Arc<KernelState>,
        plan: &Plan,
        arguments: &impl Arguments,
    ) -> Result<LaunchId> {
        self.check()?;
        let slot = self.slots.take(kernel.slot_bytes, &mut self.retained)?;
        let first = self.launches.buffers.len();
        // SAFETY: the slot has the kernel's `slot_bytes`, and is this launch's alone.
        match unsafe { self.record_launch(kernel, plan, arguments, slot) } {
            Ok(true) => {}
            Ok(false) => {
                let buffers = self.launches.buffers[first..].iter_mut();
                arguments.describe_all(&mut Linker { retained: &mut self.retained, buffers })?;
            }
            Err(error) => {
                self.launches.buffers.truncate(first);
                return Err(error);
            }
        }
        let Launches { count, setups, buffers, .. } = &mut self.launches;
        let (index, setup, buffers_end) = (*count, setups.len().wrapping_sub(1), buffers.len());
        *count += 1;
        Ok(LaunchId { batch: self.serial, index, end: self.stream.end(), slot, setup, buffers_end })
    }

    /// Returns whether all of the arguments' memory is linked already.
    ///
    /// # Safety
    ///
    /// `slot` has the kernel's `slot_bytes`, which nothing else uses.
    #[inline(always)]
    unsafe fn record_launch(
        &mut self,
        kernel: &Arc<KernelState>,
        plan: &Plan,
        arguments: &impl Arguments,
        slot: Mapped,
    ) -> Result<bool> {
        let (retained, buffers) = (&mut self.retained, &mut self.launches.buffers);
        let mut indices = Indices { retained, buffers, are_linked: true };
        // SAFETY: the caller's promise.
        let packed = unsafe { pack(kernel, arguments, slot, &mut indices) }?;
        if kernel.is_watched {
            Declaration::launch(kernel, plan, packed, arguments);
        }
        let are_linked = indices.are_linked;
        let repeats = self.launches.repeatable == Arc::as_ptr(kernel).addr()
            && self.launches.repeatable_block == plan.block_key
            && self.overlap
            && packed.lds == 0;
        if !repeats {
            return self.launch_any(kernel, plan, packed).map(|()| are_linked);
        }
        // SAFETY: as above.
        let launch =
            unsafe { launch::plain(kernel, plan, slot, &self.launches.repeatable_arguments) };
        self.stream.append(
            MAX_BARE_DWORDS,
            &mut self.retained,
            #[inline(always)]
            |out| launch.write_pm4(out, false),
        )?;
        self.overlap = false;
        Ok(are_linked)
    }

    #[inline(never)]
    fn launch_any(&mut self, kernel: &Arc<KernelState>, plan: &Plan, packed: Packed) -> Result<()> {
        let (queue, id) = (self.queue.clone(), self.launches.count as u64);
        let on_aql = self.steps.is_some() && plan.grid.part.is_none();
        let mut checked = CheckedLaunch::new(&queue, (kernel, plan, packed), id, on_aql)?;
        let scratch_memory = checked.take_scratch()?;
        // SAFETY: `record_launch`'s contract.
        unsafe { checked.complete_slot() };
        self.prepare_services(kernel, &checked)?;
        self.stamp()?;
        let ordered = !self.overlap;
        let hand_over = checked.served.prints.as_ref().map(|prints| &prints.hand_over[..]);
        let (plan, scratch, argument_lds) = (&*checked.plan, checked.scratch, packed.lds);
        if scratch_memory.is_some() {
            // Waves of two layouts would share slots.
            self.overlap &=
                [Some(ScratchLayout::NONE), Some(scratch)].contains(&self.pipeline.scratch);
        }
        let shares_setup = self.launches.setups.last().is_some_and(|setup| {
            self.launches.setup_is_live
                && Arc::ptr_eq(&setup.kernel, kernel)
                && setup.shape.same_setup(&plan.shape)
                && (setup.scratch, setup.private_size, setup.argument_lds)
                    == (scratch, plan.private_size, argument_lds)
        });
        let mut body = [0; MAX_LAUNCH_DWORDS + HAND_OVER_DWORDS];
        let mut out = Cursor::new(&mut body);
        checked.launch().write_pm4(&mut out, !shares_setup)?;
        out.extend(hand_over.unwrap_or_default())?;
        self.command(out.written(), Path::Kernel)?;
        self.note(|| activities::launch(kernel, &plan.grid));

        match &mut self.steps {
            Some(steps) if on_aql => {
                steps.push_launch(&checked.dispatch(), checked.scratch_need, ordered);
                hand_over.into_iter().for_each(|packets| steps.push(Work::Pm4(packets), true));
            }
            steps => *steps = None,
        }
        self.needs_all_xccs |= checked.needs_all_xccs;
        self.retained.hold(&kernel.image, Access::Read);
        self.pipeline.busy = true;
        if let Some(memory) = &scratch_memory {
            self.retained.hold(memory, Access::Read);
            self.pipeline.scratch = Some(scratch);
        }
        let is_plain = plan.plain_key & !CALLS_HOST == queue.plain_key()
            && !kernel.has_bindings
            && argument_lds == 0;
        if is_plain && plan.block_key != 0 && !self.is_conditional() && self.stamps.is_none() {
            self.launches.repeatable = Arc::as_ptr(kernel).addr();
            self.launches.repeatable_block = plan.block_key;
            self.launches.repeatable_arguments = queue.arguments(checked.served.buffers);
        }
        let Launches { count, setups, buffers, setup_is_live, .. } = &mut self.launches;
        if *count == 0 {
            buffers.reserve(USUAL_POINTERS);
        }
        if !shares_setup {
            let (kernel, shape, private_size) = (kernel.clone(), plan.shape, plan.private_size);
            setups.push(Setup { kernel, shape, private_size, argument_lds, scratch });
            *setup_is_live = true;
        }
        Ok(())
    }

    /// Records what must precede a launch. It does no harm if that is then refused.
    fn prepare_services(
        &mut self,
        kernel: &KernelState,
        checked: &CheckedLaunch<'_>,
    ) -> Result<()> {
        if let Some(init) = checked.gws_init() {
            (self.overlap, self.needs_gws) = (false, true);
            match (self.queue.encoder.dispatch_for(init), &mut self.steps) {
                (None, _) => self.push(init, &[])?,
                // An AQL queue's stream never runs, as its port has no GWS.
                (Some(dispatch), Some(steps)) => steps.push(Work::Dispatch(&dispatch), true),
                (Some(_), None) => {}
            }
        }
        let Some((prints, formats)) = checked.served.prints.as_ref().zip(kernel.formats()) else {
            return Ok(());
        };
        prints.announce(formats, &mut |command| self.push(command, &[]))
    }

    #[inline(always)]
    fn check_id(&self, launch: LaunchId) -> Result<()> {
        self.check()?;
        if launch.batch == self.serial {
            return Ok(());
        }
        Err(error!(Invalid, "the launch belongs to another batch, or to one that was cleared"))
    }

    #[inline(always)]
    pub(crate) fn set_argument(
        &mut self,
        launch: LaunchId,
        index: usize,
        item: Item<'_>,
    ) -> Result<()> {
        self.check_id(launch)?;
        let kernel = &*self.launches.setups[launch.setup].kernel;
        let parameters = &*kernel.parameters;
        let Some(&parameter) = parameters.get(index) else {
            return Err(error!(
                Arguments,
                "{} has no argument {}: it lists {}",
                kernel.name(),
                { index },
                parameters.len()
            ));
        };
        let (address, memory) = match item {
            Item::Value(bytes) if parameter.takes(bytes) => {
                launch.edit_argument(&mut self.edits, kernel, parameter.offset as usize, bytes);
                return Ok(());
            }
            Item::Address(address) if parameter.is_pointer() => (address, None),
            Item::Buffer(region, access) if parameter.is_pointer() => {
                (region.address, Some((region, access)))
            }
            Item::Lds(_) => {
                return Err(error!(Arguments, "the size of an Lds argument cannot be changed"));
            }
            _ => return Err(kernel.mismatch(index, item.given())),
        };
        let later_pointers =
            parameters[index..].iter().filter(|parameter| parameter.is_pointer()).count();
        let (buffers, counted) = (&mut self.launches.buffers, &mut self.launches.counted);
        let held =
            memory.map(|(region, access)| self.retained.replace(region, access, self.has_signals));
        let held = held.transpose()?;
        if kernel.is_watched {
            Declaration::of(kernel, launch.slot).inspect(|it| it.argument(Some(index), item));
        }
        let uncounted = buffers[*counted..].iter().copied().filter(|&index| index != NO_BUFFER);
        uncounted.chain(held).for_each(|index| self.retained.count(index));
        *counted = buffers.len();
        let held = held.unwrap_or(NO_BUFFER);
        match core::mem::replace(&mut buffers[launch.buffers_end - later_pointers], held) {
            NO_BUFFER => {}
            replaced => self.retained.release(replaced),
        }
        launch.edit_argument(
            &mut self.edits,
            kernel,
            parameter.offset as usize,
            &address.get().to_le_bytes(),
        );
        Ok(())
    }

    pub(crate) fn set_grid(&mut self, launch: LaunchId, grid: &Grid) -> Result<()> {
        self.check_id(launch)?;
        let setup = &self.launches.setups[launch.setup];
        let kernel = &*setup.kernel;
        let plan = Plan::new(kernel, grid, setup.argument_lds)?;
        if !plan.shape.same_setup(&setup.shape) || plan.private_size != setup.private_size {
            return Err(error!(
                Geometry,
                "{}: a recorded launch can change its workgroups and LDS, but not its block, start or stack",
                kernel.name()
            ));
        }
        let asked = (kernel, &plan, Packed { slot: launch.slot, lds: 0 });
        let on_aql = self.steps.is_some() && grid.part.is_none();
        let mut checked = CheckedLaunch::new(&self.queue, asked, launch.index as u64, on_aql)?;
        checked.scratch = setup.scratch;
        Declaration::of(kernel, launch.slot).inspect(|it| it.sizes(&plan, setup.argument_lds));
        match &mut self.steps {
            Some(steps) if on_aql => steps.replace_launch(launch.index, checked.dispatch()),
            steps => *steps = None,
        }
        self.needs_all_xccs |= checked.needs_all_xccs;
        // A packet cannot write nothing, so this has at least the last dword.
        let hidden = kernel.explicit_bytes.min(kernel.slot_bytes - 4) / 4..kernel.slot_bytes / 4;
        checked.complete(launch.open_slot(&mut self.edits, kernel, hidden).as_mut_bytes());
        let mut out = Cursor::new(launch.open_packets(&mut self.edits, kernel));
        checked.launch().write_pm4(&mut out, false)
    }
}

impl LaunchId {
    #[inline(always)]
    fn open_slot<'a>(
        self,
        edits: &'a mut Edits,
        kernel: &KernelState,
        changing: Range<usize>,
    ) -> &'a mut [u32] {
        // SAFETY: the slot is this launch's, and the batch keeps it.
        unsafe { edits.open(2 * self.index, (self.slot, kernel.slot_bytes), changing) }
    }

    fn open_packets<'a>(self, edits: &'a mut Edits, kernel: &KernelState) -> &'a mut [u32] {
        let dwords = kernel.programs.bare_dwords();
        let hands_over = kernel.formats().is_some() && kernel.gpu().node().has_host_atomics();
        let start = self.end.back(4 * (dwords + if hands_over { HAND_OVER_DWORDS } else { 0 }));
        // SAFETY: the packets are this launch's, within one chunk that the batch keeps.
        unsafe { edits.open(2 * self.index + 1, (start, 4 * dwords), 0..dwords) }
    }

    #[inline(always)]
    fn edit_argument(self, edits: &mut Edits, kernel: &KernelState, offset: usize, bytes: &[u8]) {
        let Some(last) = bytes.len().checked_sub(1).map(|more| offset + more) else { return };
        let slot = self.open_slot(edits, kernel, offset / 4..last / 4 + 1);
        slot.as_mut_bytes()[offset..][..bytes.len()].copy_from_slice(bytes);
        if !kernel.programs.preload().is_empty() {
            self.edit_preload(edits, kernel);
        }
    }

    /// Preloaded arguments are in the packets too.
    #[cold]
    fn edit_preload(self, edits: &mut Edits, kernel: &KernelState) {
        let (mut preload, range) = (Preload::default(), kernel.programs.preload());
        let preload = &mut preload[..range.len()];
        preload.copy_from_slice(&self.open_slot(edits, kernel, range.clone())[range]);
        kernel.programs.patch_preload(self.open_packets(edits, kernel), preload);
    }
}
