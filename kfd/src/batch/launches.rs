//! Recording launches, and changing them afterwards.

use alloc::sync::Arc;
use alloc::vec::Vec;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;
use kfd_pm4::dispatch::{Bindings, Geometry, Program};
use kfd_pm4::scratch::ScratchLayout;
use zerocopy::IntoBytes;

use super::recording::Recording;
use super::retained::Retained;
use crate::code::arguments::Item;
use crate::code::packer::{Packed, Users, pack};
use crate::code::plan::{Dispatch, Plan};
use crate::error::error;
use crate::memory::region::Region;
use crate::sync::uses::Access;
use crate::{Arguments, Grid, Kernel, PreparedLaunch, Result};

/// In place of an index into [`Retained`], for a pointer that was given as an address.
const NO_BUFFER: usize = usize::MAX;

/// Names one launch of one [`Batch`](super::Batch).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchId {
    batch: u32,
    index: u32,
}

/// The registers that a run of launches shares.
struct Setup {
    kernel: Kernel,
    geometry: Geometry,
    private_size: u32,
    scratch: ScratchLayout,
}

#[derive(Clone, Copy)]
struct Launch {
    setup: usize,
    /// Where its own packets end in the stream.
    end: usize,
    packed: Packed,
    /// Where its pointers end in [`Launches::buffers`].
    buffers_end: usize,
}

#[derive(Default)]
pub(crate) struct Launches {
    all: Vec<Launch>,
    setups: Vec<Setup>,
    /// The registers still hold the last setup.
    setup_is_live: bool,
    /// For each pointer parameter of each launch, what it holds in [`Retained`].
    buffers: Vec<usize>,
}

impl Launches {
    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    pub(super) fn forget_registers(&mut self) {
        self.setup_is_live = false;
    }

    #[inline(always)]
    fn live_setup(&self, kernel: &Kernel, plan: &Plan) -> Option<&Setup> {
        let same = |setup: &&Setup| {
            Arc::ptr_eq(&setup.kernel.0, &kernel.0) && setup.geometry.same_setup(&plan.geometry)
        };
        self.setups.last().filter(|_| self.setup_is_live).filter(same)
    }
}

struct Holder<'a> {
    retained: &'a mut Retained,
    buffers: &'a mut Vec<usize>,
}

impl Users for Holder<'_> {
    #[inline(always)]
    fn pointer(&mut self, memory: Option<(&Region, Access)>) -> Result<()> {
        self.buffers.push(match memory {
            Some((region, access)) => self.retained.hold(region, access)?,
            None => NO_BUFFER,
        });
        Ok(())
    }

    #[inline(always)]
    fn indirect(&mut self, region: &Region, access: Access) -> Result<()> {
        self.retained.hold(region, access).map(drop)
    }
}

impl Recording {
    /// If the launch then fails, its buffers stay held, which is harmless.
    #[inline(always)]
    pub(super) fn pack(&mut self, kernel: &Kernel, arguments: &impl Arguments) -> Result<Packed> {
        self.check()?;
        let slot = self.slot(kernel.0.slot_bytes)?;
        let mut holder =
            Holder { retained: &mut self.retained, buffers: &mut self.launches.buffers };
        // SAFETY: the slot has the kernel's `slot_bytes`, and is this launch's alone.
        unsafe { pack(&kernel.0, arguments, slot, &mut holder) }
    }

    #[inline(never)]
    pub(super) fn launch(
        &mut self,
        kernel: &Kernel,
        grid: &Grid,
        packed: Packed,
    ) -> Result<LaunchId> {
        match Plan::usual(&kernel.0, grid) {
            Some(plan) if packed.lds == 0 && self.can_repeat(kernel, &plan) => {
                self.repeat(kernel, &plan, packed)
            }
            _ => self.launch_any(kernel, &Plan::new(&kernel.0, grid, packed.lds)?, packed),
        }
    }

    #[inline(always)]
    pub(super) fn launch_prepared(
        &mut self,
        launch: &PreparedLaunch,
        packed: Packed,
    ) -> Result<LaunchId> {
        let PreparedLaunch { kernel, grid, plan } = launch;
        match packed.lds {
            0 if !plan.is_empty && self.can_repeat(kernel, plan) => {
                self.repeat(kernel, plan, packed)
            }
            0 => self.launch_any(kernel, plan, packed),
            _ => self.launch(kernel, grid, packed),
        }
    }

    /// Whether the launch needs no packets but its own.
    #[inline(always)]
    fn can_repeat(&self, kernel: &Kernel, plan: &Plan) -> bool {
        self.needs_no_preamble()
            && kernel.0.is_plain
            && !self.profile.cooperative
            && self.launches.live_setup(kernel, plan).is_some()
    }

    #[inline(always)]
    fn repeat(&mut self, kernel: &Kernel, plan: &Plan, packed: Packed) -> Result<LaunchId> {
        let (kernel, bindings) = (&*kernel.0, Bindings::new(GpuAddr::new(packed.slot.addr())));
        // SAFETY: as in `pack`.
        unsafe { plan.write_hidden(kernel, packed.slot) };
        self.stream.append(
            Program::MAX_LAUNCH_DWORDS,
            #[inline(always)]
            |out| {
                kernel
                    .program
                    .write_launch(out, &plan.geometry, &bindings)
                    .map_err(|error| kernel.refuse(error))
            },
        )?;
        self.overlap = false;
        Ok(self.enrol(packed))
    }

    #[inline(never)]
    fn launch_any(&mut self, kernel: &Kernel, plan: &Plan, packed: Packed) -> Result<LaunchId> {
        kernel.0.check_device(&self.profile.device)?;
        let mut dispatch = Dispatch::new(&self.profile, &kernel.0, plan, packed.slot)?;
        if let Some((memory, layout)) = self.profile.scratch_for(&kernel.0, plan)? {
            self.retained.keep(&memory)?;
            // Waves of two layouts would share slots.
            self.overlap &= [Some(ScratchLayout::NONE), Some(layout)].contains(&self.wake.scratch);
            dispatch.scratch = layout;
        }
        self.retained.keep(&kernel.0.image)?;
        let (scratch, private_size) = (dispatch.scratch, plan.private_size);
        let live = self.launches.live_setup(kernel, plan);
        let shares_setup = live
            .is_some_and(|setup| (setup.scratch, setup.private_size) == (scratch, private_size));

        dispatch.id = self.launches.all.len() as u64;
        // SAFETY: as in `pack`.
        let preload = unsafe { dispatch.complete_slot() };
        let mut body = [0; Program::MAX_SETUP_DWORDS + Program::MAX_LAUNCH_DWORDS];
        let mut out = Cursor::new(&mut body);
        if !shares_setup {
            dispatch.write_setup(&mut out)?;
        }
        dispatch.write_launch(&mut out, &preload)?;
        self.command(out.written(), true)?;

        if scratch != ScratchLayout::NONE {
            self.wake.scratch = Some(scratch);
        }
        if !shares_setup {
            self.launches.setups.push(Setup {
                kernel: kernel.clone(),
                geometry: plan.geometry,
                private_size,
                scratch,
            });
            self.launches.setup_is_live = true;
        }
        Ok(self.enrol(packed))
    }

    /// Notes the launch that has just been written.
    #[inline(always)]
    fn enrol(&mut self, packed: Packed) -> LaunchId {
        let Launches { all, setups, buffers, .. } = &mut self.launches;
        let id = LaunchId { batch: self.serial, index: all.len() as u32 };
        all.push(Launch {
            setup: setups.len() - 1,
            end: self.stream.len(),
            packed,
            buffers_end: buffers.len(),
        });
        self.wake.busy = true;
        id
    }

    #[inline(always)]
    fn find(&self, id: LaunchId) -> Result<Launch> {
        self.check()?;
        match self.launches.all.get(id.index as usize) {
            Some(&launch) if id.batch == self.serial => Ok(launch),
            _ => Err(error!(
                Invalid,
                "the launch belongs to another batch, or to one that was cleared"
            )),
        }
    }

    #[inline(always)]
    pub(super) fn set_argument(
        &mut self,
        id: LaunchId,
        index: usize,
        item: Item<'_>,
    ) -> Result<()> {
        let launch = self.find(id)?;
        let kernel = &*self.launches.setups[launch.setup].kernel.0;
        let parameters = kernel.parameters.as_deref().unwrap_or_default();
        let Some(&parameter) = parameters.get(index) else {
            return Err(error!(
                Arguments,
                "{} has no argument {index}: it lists {}",
                kernel.name(),
                parameters.len()
            ));
        };
        let (address, memory) = match item {
            Item::Value(bytes) if parameter.takes(bytes) => {
                self.edit_argument(id, launch, parameter.offset as usize, bytes);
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
        let held =
            memory.map_or(Ok(NO_BUFFER), |(region, access)| self.retained.hold(region, access))?;
        match core::mem::replace(
            &mut self.launches.buffers[launch.buffers_end - later_pointers],
            held,
        ) {
            NO_BUFFER => {}
            replaced => self.retained.release(replaced),
        }
        self.edit_argument(id, launch, parameter.offset as usize, &address.get().to_le_bytes());
        Ok(())
    }

    #[inline(always)]
    fn edit_argument(&mut self, id: LaunchId, launch: Launch, offset: usize, bytes: &[u8]) {
        let kernel = &*self.launches.setups[launch.setup].kernel.0;
        // SAFETY: the slot is this launch's, and the batch keeps it.
        let (edit, copy) =
            unsafe { self.edits.open(id.index as usize, launch.packed.slot, kernel.slot_bytes) };
        edit.write(copy, offset, bytes);
        let preload = kernel.program.preload();
        if !preload.is_empty() {
            // Preloaded arguments are the last user data, just before the dispatch.
            let end = launch.end - size_of::<kfd_pm4::layout::dispatch_direct::Layout>() / 4;
            edit.in_stream.add(self.stream.rewrite(end, &copy[preload]));
        }
    }

    pub(super) fn set_grid(&mut self, id: LaunchId, grid: &Grid) -> Result<()> {
        let launch = self.find(id)?;
        let setup = &self.launches.setups[launch.setup];
        let (kernel, slot) = (&*setup.kernel.0, launch.packed.slot);
        let plan = Plan::new(kernel, grid, launch.packed.lds)?;
        if !plan.geometry.same_setup(&setup.geometry) || plan.private_size != setup.private_size {
            return Err(error!(
                Geometry,
                "{}: a recorded launch can change its workgroups and LDS, but not its block, start or stack",
                kernel.name()
            ));
        }
        let mut dispatch = Dispatch::new(&self.profile, kernel, &plan, slot)?;
        (dispatch.scratch, dispatch.id) = (setup.scratch, id.index.into());
        // SAFETY: the slot is this launch's, and the batch keeps it.
        let (edit, copy) = unsafe { self.edits.open(id.index as usize, slot, kernel.slot_bytes) };
        let preload = dispatch.complete(copy.as_mut_bytes());
        edit.in_slot.add(kernel.explicit_bytes / 4..copy.len());
        let mut packets = [0; Program::MAX_LAUNCH_DWORDS];
        let mut out = Cursor::new(&mut packets);
        dispatch.write_launch(&mut out, &preload)?;
        edit.in_stream.add(self.stream.rewrite(launch.end, out.written()));
        Ok(())
    }
}
