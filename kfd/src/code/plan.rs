//! A grid that has been checked against a kernel.

use alloc::borrow::Cow;

use kfd_abi::GpuAddr;
use kfd_elf_loader::{HiddenConstants, HiddenValues, ServiceBuffers};

use super::grid::Grid;
use super::kernel::KernelState;
use crate::driver::mapped::Mapped;
use crate::engine::aql::{Dispatch, Packet};
use crate::engine::launch::CheckedShape;
use crate::error::{Result, error};

/// The hidden arguments that come from the queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct QueueArguments {
    pub(crate) standard: HiddenConstants,
    /// For a kernel with another layout, which is plain only if it wants no more.
    pub(crate) services: ServiceBuffers,
}

impl QueueArguments {
    /// Writes these and a launch's own `values`, if the kernel has the standard layout.
    ///
    /// # Safety
    ///
    /// `slot` has the kernel's `slot_bytes`, which nothing else uses.
    #[inline(always)]
    pub(crate) unsafe fn write_standard(
        &self,
        kernel: &KernelState,
        slot: Mapped,
        values: &HiddenValues,
    ) {
        if let Some(layout) = kernel.standard_hidden {
            // SAFETY: the caller's promise, and the slot has all of a standard layout's bytes. The
            // GPU reads it only after a later doorbell.
            let block = unsafe { &mut *slot.add(layout.start()).as_ptr() };
            layout.fill(block, values, &self.standard);
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Plan {
    /// For an empty grid, that of one workgroup.
    pub(crate) shape: CheckedShape,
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
    /// The plan for a whole, valid grid, if the kernel takes any. Inline, constant dimensions fold away.
    #[inline(always)]
    pub(crate) fn plain(kernel: &KernelState, grid: Grid) -> Option<Self> {
        let shape =
            kernel.programs.check_shape(([0; 3], grid.groups), grid.block, grid.lds).ok()?;
        (kernel.takes_any_grid && grid.part.is_none())
            .then(|| Self::of(kernel, grid, shape, grid.lds))
    }

    /// The plan for any launch, by the short way if there is one.
    #[inline(always)]
    pub(crate) fn for_grid(kernel: &KernelState, grid: Grid) -> Result<Self> {
        Self::plain(kernel, grid).map_or_else(|| Self::new(kernel, &grid, 0), Ok)
    }

    #[inline(always)]
    fn of(kernel: &KernelState, grid: Grid, shape: CheckedShape, dynamic_lds: u32) -> Self {
        let hidden = grid.hidden().with_dynamic_lds(dynamic_lds);
        let [x, y, z] = grid.block.map(u64::from);
        let block_key = if grid.part.is_none() { x | y << 16 | z << 32 } else { 0 };
        let (plain_key, private_size) = (kernel.plain_key, kernel.private_bytes);
        Self { shape, hidden, plain_key, block_key, private_size, grid }
    }

    /// The AQL packet of a whole grid, without its arguments.
    #[inline(always)]
    pub(crate) fn packet(&self, kernel: &KernelState) -> Option<Packet> {
        self.grid.part.is_none().then(|| self.dispatch(kernel, GpuAddr::NULL).packet())
    }

    /// For AQL, which can only run the whole grid.
    #[inline(always)]
    pub(crate) fn dispatch(&self, kernel: &KernelState, arguments: GpuAddr) -> Dispatch {
        let Self { grid, shape, private_size, .. } = self;
        let addresses = (kernel.descriptor_address, arguments);
        Dispatch::new(addresses, (grid.groups, grid.block), (*private_size, shape.lds_bytes()))
    }

    /// The workgroups that run.
    pub(crate) fn groups_run(&self) -> u64 {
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
            let part = (start, groups.map(|groups| groups.max(1)));
            kernel.programs.check_shape(part, grid.block, lds).map_err(|error| kernel.refuse(error))
        };
        // The kernel computes its ids from the whole grid, so that must be valid too.
        if grid.part.is_some() {
            check([0; 3], grid.groups)?;
        }
        let mut plan = Self::of(kernel, *grid, check(start, count)?, lds);
        if count.contains(&0) {
            (plan.plain_key, plan.block_key) = (0, 0);
        }
        if entry.descriptor.properties().uses_dynamic_stack() {
            plan.private_size = plan.private_size.saturating_add(grid.stack);
        }
        Ok(plan)
    }

    /// # Safety
    ///
    /// `slot` has the kernel's `slot_bytes`, which nothing else uses. `IS_SIMPLE` is set only for a
    /// [simple](KernelState::is_simple) kernel.
    #[inline(always)]
    pub(crate) unsafe fn write_hidden<const IS_SIMPLE: bool>(
        &self,
        kernel: &KernelState,
        slot: Mapped,
        queue: &QueueArguments,
    ) {
        // SAFETY: the caller's promise.
        unsafe { queue.write_standard(kernel, slot, &self.hidden) };
        if !IS_SIMPLE && kernel.standard_hidden.is_none() && !kernel.hidden.is_empty() {
            // SAFETY: the caller's promise. The GPU reads it only after a later doorbell.
            let all = unsafe { core::slice::from_raw_parts_mut(slot.as_ptr(), kernel.slot_bytes) };
            self.write_scattered(kernel, all, &queue.services);
        }
    }

    #[cold]
    fn write_scattered(&self, kernel: &KernelState, slot: &mut [u8], services: &ServiceBuffers) {
        let filled = kernel.hidden.fill_with(slot, &self.hidden, services);
        debug_assert!(filled.is_ok(), "a slot holds all of its kernel's arguments");
    }
}
