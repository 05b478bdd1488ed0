//! A grid that has been checked against a kernel, and the rest of what a dispatch needs.

use alloc::borrow::Cow;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_abi::hsa::{self, hsa_kernel_dispatch_packet_t};
use kfd_abi::packet::Cursor;
use kfd_elf_loader::HiddenValues;
use kfd_pm4::dispatch::{self, Bindings, Geometry, Program};
use kfd_pm4::scratch::ScratchLayout;
use zerocopy::IntoBytes;

use super::kernel::KernelState;
use crate::error::error;
use crate::memory::mapped::Mapped;
use crate::queue::Profile;
use crate::{Grid, Kernel, Result};

/// The arguments that go in SGPRs.
pub(crate) type Preload = [u32; 16];

#[derive(Clone, Copy)]
pub(crate) struct Plan {
    /// For an empty grid, that of one workgroup.
    pub(crate) geometry: Geometry,
    pub(crate) hidden: HiddenValues,
    /// The kernel's, or 0 if the grid is empty.
    pub(crate) plain_key: usize,
    /// Equal for whole grids with the same block; 0 for a part or an empty grid.
    pub(crate) block_key: u64,
    /// Bytes of scratch for each thread.
    pub(crate) private_size: u32,
    pub(crate) grid: Grid,
}

impl Plan {
    /// The plan for a plain kernel on a whole, valid grid. Inline, constant dimensions fold away.
    #[inline(always)]
    pub(crate) fn plain(kernel: &KernelState, grid: Grid) -> Option<Self> {
        let asked = dispatch::LaunchShape::new(grid.groups, grid.block).with_dynamic_lds(grid.lds);
        let geometry = kernel.program.geometry(&asked).ok()?;
        (kernel.plain_key != 0 && grid.part.is_none())
            .then(|| Self::of(kernel, grid, geometry, grid.lds))
    }

    #[inline(always)]
    fn of(kernel: &KernelState, grid: Grid, geometry: Geometry, dynamic_lds: u32) -> Self {
        let hidden = HiddenValues::new(grid.groups, grid.block.map(|threads| threads as u16));
        let hidden = hidden.with_dynamic_lds(dynamic_lds);
        let [x, y, z] = grid.block.map(u64::from);
        let block_key = if grid.part.is_none() { x | y << 16 | z << 32 } else { 0 };
        Self { geometry, hidden, plain_key: kernel.plain_key, block_key, private_size: 0, grid }
    }

    /// The workgroups that run.
    fn groups_run(&self) -> u64 {
        let count = self.grid.part.map_or(self.grid.groups, |(_, count)| count);
        count.iter().fold(1, |all, &groups| all.saturating_mul(groups.into()))
    }

    /// This plan with the LDS that the launch's arguments add.
    pub(crate) fn with_argument_lds(
        &self,
        kernel: &KernelState,
        bytes: u32,
    ) -> Result<Cow<'_, Self>> {
        Ok(if bytes == 0 {
            Cow::Borrowed(self)
        } else {
            Cow::Owned(Self::new(kernel, &self.grid, bytes)?)
        })
    }

    /// `argument_lds` is what the launch's arguments add.
    pub(crate) fn new(kernel: &KernelState, grid: &Grid, argument_lds: u32) -> Result<Self> {
        let (entry, name) = (kernel.entry(), kernel.name());
        if let Some([x, y, z]) = entry.required_block.filter(|&required| required != grid.block) {
            let [gx, gy, gz] = grid.block;
            return Err(error!(
                Geometry,
                "{name} was built for blocks of {x}x{y}x{z} threads, not {gx}x{gy}x{gz}"
            ));
        }
        let (start, count) = grid.part.unwrap_or(([0; 3], grid.groups));
        for (axis, letter) in ['x', 'y', 'z'].into_iter().enumerate() {
            let (start, count, groups) = (start[axis], count[axis], grid.groups[axis]);
            if u64::from(start) + u64::from(count) > groups.into() {
                return Err(error!(
                    Geometry,
                    "{count} workgroups from {letter} = {start} are not part of a grid of {groups}"
                ));
            }
        }
        let lds = grid.lds.saturating_add(argument_lds);
        let check = |start, groups: [u32; 3]| {
            let asked = dispatch::LaunchShape::new(groups.map(|groups| groups.max(1)), grid.block);
            kernel
                .program
                .geometry(&asked.with_start(start).with_dynamic_lds(lds))
                .map_err(|error| kernel.refuse(error))
        };
        // The kernel computes its ids from the whole grid, so that must be valid too.
        if grid.part.is_some() {
            check([0; 3], grid.groups)?;
        }
        let mut plan = Self::of(kernel, *grid, check(start, count)?, lds);
        if count.contains(&0) {
            (plan.plain_key, plan.block_key) = (0, 0);
        }
        if kernel.program.uses_scratch() {
            plan.private_size = entry.descriptor.private_segment_fixed_size;
        }
        if entry.descriptor.properties().uses_dynamic_stack() {
            plan.private_size = plan.private_size.saturating_add(grid.stack);
        }
        Ok(plan)
    }

    /// # Safety
    ///
    /// `slot` has the kernel's `slot_bytes`, which nothing else uses.
    #[inline(always)]
    pub(crate) unsafe fn write_hidden(&self, kernel: &KernelState, slot: Mapped) {
        // SAFETY: the caller's promise; the GPU reads the slot only after a later doorbell.
        let arguments =
            unsafe { core::slice::from_raw_parts_mut(slot.as_ptr(), kernel.slot_bytes) };
        let filled = kernel.hidden.fill(arguments, &self.hidden);
        debug_assert!(filled.is_ok(), "a slot holds all of its kernel's arguments");
    }
}

/// A kernel and a grid that were checked once, for
/// [`launch_prepared`](crate::Queue::launch_prepared). Make it with [`Kernel::prepare`].
#[derive(Clone)]
pub struct PreparedLaunch {
    pub(crate) kernel: Kernel,
    pub(crate) plan: Plan,
}

impl core::fmt::Debug for PreparedLaunch {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("PreparedLaunch")
            .field("kernel", &self.kernel)
            .field("grid", &self.plan.grid)
            .finish()
    }
}

/// A launch of any kernel on one queue.
pub(crate) struct Dispatch<'a> {
    profile: &'a Profile,
    kernel: &'a KernelState,
    program: &'a Program,
    plan: &'a Plan,
    slot: Mapped,
    pub(crate) scratch: ScratchLayout,
    pub(crate) id: u64,
}

impl<'a> Dispatch<'a> {
    pub(crate) fn new(
        profile: &'a Profile,
        kernel: &'a KernelState,
        plan: &'a Plan,
        slot: Mapped,
    ) -> Result<Self> {
        kernel.check_device(&profile.device)?;
        let mut program = &kernel.program;
        if profile.cooperative {
            program = &kernel.cooperative_program;
            let most = kernel.resident_groups(&plan.geometry, profile.compute_units.load(Relaxed));
            let groups = plan.groups_run();
            if groups > most.into() {
                return Err(error!(
                    Geometry,
                    "a cooperative grid must be resident at once, but only {most} of {}'s {groups} workgroups fit",
                    kernel.name()
                ));
            }
        }
        Ok(Self { profile, kernel, program, plan, slot, scratch: ScratchLayout::NONE, id: 0 })
    }

    fn address(&self, offset: usize) -> GpuAddr {
        GpuAddr::new(self.slot.addr() + offset as u64)
    }

    /// Adds the hidden arguments and the dispatch packet to the explicit arguments, in a copy of
    /// the slot.
    pub(crate) fn complete(&self, slot: &mut [u8]) -> Preload {
        let (kernel, plan, apertures) =
            (self.kernel, self.plan, self.profile.device.gpu().apertures);
        let hidden = plan
            .hidden
            .with_apertures(apertures.scratch, apertures.lds)
            .with_queue(self.profile.queue_struct);
        let filled = kernel.hidden.fill(slot, &hidden);
        debug_assert!(filled.is_ok(), "a slot holds all of its kernel's arguments");
        if let Some(offset) = kernel.packet_offset {
            let packet = self.packet();
            slot[offset..][..size_of_val(&packet)].copy_from_slice(packet.as_bytes());
        }
        let (mut preload, range) = (Preload::default(), self.program.preload());
        preload[..range.len()]
            .as_mut_bytes()
            .copy_from_slice(&slot[range.start * 4..range.end * 4]);
        preload
    }

    /// [`Self::complete`], in the slot itself.
    ///
    /// # Safety
    ///
    /// The slot has the kernel's `slot_bytes`, which nothing else uses.
    pub(crate) unsafe fn complete_slot(&self) -> Preload {
        // SAFETY: the caller's promise; the GPU reads the slot only after a later doorbell.
        self.complete(unsafe {
            core::slice::from_raw_parts_mut(self.slot.as_ptr(), self.kernel.slot_bytes)
        })
    }

    /// What the command processor would have read from an AQL queue.
    fn packet(&self) -> hsa_kernel_dispatch_packet_t {
        let Grid { groups, block, .. } = self.plan.grid;
        let [grid_size_x, grid_size_y, grid_size_z] =
            [0, 1, 2].map(|axis| groups[axis] * block[axis]);
        let [workgroup_size_x, workgroup_size_y, workgroup_size_z] =
            block.map(|threads| threads as u16);
        hsa_kernel_dispatch_packet_t {
            header: hsa::HSA_PACKET_TYPE_KERNEL_DISPATCH as u16,
            setup: if grid_size_z > 1 { 3 } else { 1 + u16::from(grid_size_y > 1) },
            workgroup_size_x,
            workgroup_size_y,
            workgroup_size_z,
            grid_size_x,
            grid_size_y,
            grid_size_z,
            private_segment_size: self.plan.private_size,
            group_segment_size: self.plan.geometry.lds_bytes(),
            kernel_object: self.kernel.descriptor_address.get(),
            kernarg_address: self.address(0).get(),
            ..Default::default()
        }
    }

    pub(crate) fn dwords(&self) -> usize {
        self.program.setup_dwords() + self.program.launch_dwords()
    }

    pub(crate) fn write_setup(&self, out: &mut Cursor<'_>) -> Result<()> {
        self.program
            .write_setup(out, &self.plan.geometry, &self.scratch)
            .map_err(|error| self.kernel.refuse(error))
    }

    /// An empty grid is padding of the same length, so that a batch can change it later.
    pub(crate) fn write_launch(&self, out: &mut Cursor<'_>, preload: &Preload) -> Result<()> {
        if self.plan.groups_run() == 0 {
            return Ok(kfd_pm4::sequence::pad(out, self.program.launch_dwords())?);
        }
        let mut bindings = Bindings::new(self.address(0));
        bindings.dispatch_packet = self.address(self.kernel.packet_offset.unwrap_or(0));
        (bindings.queue, bindings.dispatch_id) = (self.profile.queue_struct, self.id);
        (bindings.scratch, bindings.private_bytes) = (&self.scratch, self.plan.private_size);
        bindings.preload = &preload[..self.program.preload().len()];
        self.program
            .write_launch(out, &self.plan.geometry, &bindings)
            .map_err(|error| self.kernel.refuse(error))
    }
}
