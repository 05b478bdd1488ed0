//! Recording launches, and changing them afterwards.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Range;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use kfd_pm4::dispatch::{Bindings, Geometry, Program};
use kfd_pm4::scratch::ScratchLayout;
use zerocopy::IntoBytes;

use super::edits::Edits;
use super::recording::Recording;
use super::retained::Retained;
use crate::code::arguments::Item;
use crate::code::kernel::KernelState;
use crate::code::packer::{Packed, Users, pack};
use crate::code::plan::{Dispatch, Plan, Preload};
use crate::error::error;
use crate::memory::mapped::Mapped;
use crate::memory::region::Region;
use crate::sync::uses::Access;
use crate::{Arguments, Grid, Kernel, Result};

/// In place of an index into [`Retained`], for a pointer that was given as an address.
const NO_BUFFER: u32 = u32::MAX;
/// Room for so many pointers is made at once, so that few batches ever move their list.
const USUAL_POINTERS: usize = 4096;

/// Names one launch of one [`Batch`](super::Batch).
// It holds all that an update needs, so a launch whose id is dropped costs no bookkeeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchId {
    batch: u64,
    index: usize,
    /// Where its own packets end in the stream.
    end: Mapped,
    slot: Mapped,
    setup: usize,
    /// Where its pointers end in [`Launches::buffers`].
    buffers_end: usize,
}

/// The registers that a run of launches shares.
struct Setup {
    kernel: Kernel,
    geometry: Geometry,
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

struct Holder<'a> {
    retained: &'a mut Retained,
    buffers: &'a mut Vec<u32>,
}

impl Users for Holder<'_> {
    #[inline(always)]
    fn pointer(&mut self, memory: Option<(&Region, Access)>) -> Result<()> {
        self.buffers.push(match memory {
            Some((region, access)) => self.retained.link(region, access)?,
            None => NO_BUFFER,
        });
        Ok(())
    }

    #[inline(always)]
    fn indirect(&mut self, region: &Region, access: Access) -> Result<()> {
        self.retained.hold(region, access)
    }
}

impl Recording {
    /// If the launch fails, some of its buffers may stay held, which is harmless.
    #[inline(always)]
    pub(super) fn launch(
        &mut self,
        kernel: &Kernel,
        plan: &Plan,
        arguments: impl Arguments,
    ) -> Result<LaunchId> {
        self.check()?;
        let state = &*kernel.0;
        let slot = self.slots.take(state.slot_bytes, &mut self.retained)?;
        let mut holder =
            Holder { retained: &mut self.retained, buffers: &mut self.launches.buffers };
        // SAFETY: the slot has the kernel's `slot_bytes`, and is this launch's alone.
        let packed = unsafe { pack(state, &arguments, slot, &mut holder) }?;
        let repeats = self.launches.repeatable == Arc::as_ptr(&kernel.0).addr()
            && self.launches.repeatable_block == plan.block_key
            && self.overlap
            && packed.lds == 0;
        if repeats {
            // SAFETY: as above.
            unsafe { plan.write_hidden(state, slot) };
            let bindings = Bindings::new(GpuAddr::new(slot.addr()));
            self.stream.append(
                Program::MAX_LAUNCH_DWORDS,
                &mut self.retained,
                #[inline(always)]
                |out| {
                    state
                        .program
                        .write_launch(out, &plan.geometry, &bindings)
                        .map_err(|error| state.refuse(error))
                },
            )?;
            self.overlap = false;
        } else {
            self.launch_any(kernel, plan, packed)?;
        }
        let Launches { count, setups, buffers, .. } = &mut self.launches;
        let (index, setup, buffers_end) = (*count, setups.len().wrapping_sub(1), buffers.len());
        *count += 1;
        Ok(LaunchId { batch: self.serial, index, end: self.stream.end(), slot, setup, buffers_end })
    }

    #[inline(never)]
    fn launch_any(&mut self, kernel: &Kernel, plan: &Plan, packed: Packed) -> Result<()> {
        let plan = &*plan.with_argument_lds(&kernel.0, packed.lds)?;
        let mut dispatch = Dispatch::new(&self.profile, &kernel.0, plan, packed.slot)?;
        if let Some((memory, layout)) = self.profile.scratch_for(&kernel.0, plan)? {
            self.retained.keep(&memory)?;
            // Waves of two layouts would share slots.
            self.overlap &= [Some(ScratchLayout::NONE), Some(layout)].contains(&self.wake.scratch);
            dispatch.scratch = layout;
        }
        self.retained.keep(&kernel.0.image)?;
        let (scratch, private_size, argument_lds) =
            (dispatch.scratch, plan.private_size, packed.lds);
        let shares_setup = self.launches.setups.last().is_some_and(|setup| {
            self.launches.setup_is_live
                && Arc::ptr_eq(&setup.kernel.0, &kernel.0)
                && setup.geometry.same_setup(&plan.geometry)
                && (setup.scratch, setup.private_size, setup.argument_lds)
                    == (scratch, private_size, argument_lds)
        });

        dispatch.id = self.launches.count as u64;
        // SAFETY: as in `launch`.
        let preload = unsafe { dispatch.complete_slot() };
        let mut body = [0; Program::MAX_SETUP_DWORDS + Program::MAX_LAUNCH_DWORDS];
        let mut out = Cursor::new(&mut body);
        if !shares_setup {
            dispatch.write_setup(&mut out)?;
        }
        dispatch.write_launch(&mut out, &preload)?;
        self.command(out.written(), true)?;

        self.wake.busy = true;
        if scratch != ScratchLayout::NONE {
            self.wake.scratch = Some(scratch);
        }
        let is_plain = plan.plain_key == self.profile.plain_key() && argument_lds == 0;
        if is_plain && plan.block_key != 0 && !self.is_conditional() {
            self.launches.repeatable = Arc::as_ptr(&kernel.0).addr();
            self.launches.repeatable_block = plan.block_key;
        }
        let Launches { count, setups, buffers, setup_is_live, .. } = &mut self.launches;
        if *count == 0 {
            buffers.reserve(USUAL_POINTERS);
        }
        if !shares_setup {
            let (kernel, geometry) = (kernel.clone(), plan.geometry);
            setups.push(Setup { kernel, geometry, private_size, argument_lds, scratch });
            *setup_is_live = true;
        }
        Ok(())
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
    pub(super) fn set_argument(
        &mut self,
        launch: LaunchId,
        index: usize,
        item: Item<'_>,
    ) -> Result<()> {
        self.check_id(launch)?;
        let kernel = &*self.launches.setups[launch.setup].kernel.0;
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
        let held = memory.map(|(region, access)| self.retained.link(region, access)).transpose()?;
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

    pub(super) fn set_grid(&mut self, launch: LaunchId, grid: &Grid) -> Result<()> {
        self.check_id(launch)?;
        let setup = &self.launches.setups[launch.setup];
        let kernel = &*setup.kernel.0;
        let plan = Plan::new(kernel, grid, setup.argument_lds)?;
        if !plan.geometry.same_setup(&setup.geometry) || plan.private_size != setup.private_size {
            return Err(error!(
                Geometry,
                "{}: a recorded launch can change its workgroups and LDS, but not its block, start or stack",
                kernel.name()
            ));
        }
        let mut dispatch = Dispatch::new(&self.profile, kernel, &plan, launch.slot)?;
        (dispatch.scratch, dispatch.id) = (setup.scratch, launch.index as u64);
        // A packet cannot write nothing, so this has at least the last dword.
        let hidden = kernel.explicit_bytes.min(kernel.slot_bytes - 4) / 4..kernel.slot_bytes / 4;
        let preload =
            dispatch.complete(launch.open_slot(&mut self.edits, kernel, hidden).as_mut_bytes());
        dispatch
            .write_launch(&mut Cursor::new(launch.open_packets(&mut self.edits, kernel)), &preload)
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
        let dwords = kernel.program.launch_dwords();
        // SAFETY: the packets are this launch's, within one chunk that the batch keeps.
        unsafe {
            edits.open(2 * self.index + 1, (self.end.back(4 * dwords), 4 * dwords), 0..dwords)
        }
    }

    #[inline(always)]
    fn edit_argument(self, edits: &mut Edits, kernel: &KernelState, offset: usize, bytes: &[u8]) {
        let Some(last) = bytes.len().checked_sub(1).map(|more| offset + more) else { return };
        let slot = self.open_slot(edits, kernel, offset / 4..last / 4 + 1);
        slot.as_mut_bytes()[offset..][..bytes.len()].copy_from_slice(bytes);
        if !kernel.program.preload().is_empty() {
            self.edit_preload(edits, kernel);
        }
    }

    /// Preloaded arguments are also the last user data, just before the dispatch.
    #[cold]
    fn edit_preload(self, edits: &mut Edits, kernel: &KernelState) {
        let (mut preload, range) = (Preload::default(), kernel.program.preload());
        let preload = &mut preload[..range.len()];
        preload.copy_from_slice(&self.open_slot(edits, kernel, range.clone())[range]);
        let packets = self.open_packets(edits, kernel);
        let end = packets.len() - size_of::<kfd_pm4::layout::dispatch_direct::Layout>() / 4;
        packets[end - preload.len()..end].copy_from_slice(preload);
    }
}
