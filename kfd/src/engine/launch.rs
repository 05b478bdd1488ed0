//! A kernel as an engine sees it, and one launch of it.

use core::ops::Range;

use kfd_abi::packet::Cursor;
use kfd_abi::{GpuAddr, KernelDescriptor};
use kfd_pm4::dispatch::{Bindings, LaunchShape, Limits, Program};
pub(crate) use kfd_pm4::dispatch::{DispatchError, Geometry as CheckedShape};
use kfd_pm4::scratch::DeviceShape;
pub(crate) use kfd_pm4::scratch::{ScratchLayout, ScratchNeed};

use crate::error::{Error, Result, error};

/// The longest launch, without and with its setup.
pub(crate) const MAX_BARE_DWORDS: usize = Program::MAX_LAUNCH_DWORDS;
pub(crate) const MAX_LAUNCH_DWORDS: usize = Program::MAX_DISPATCH_DWORDS;
pub(crate) const REPEAT_DWORDS: usize = Program::REPEAT_DWORDS;

/// A kernel, encoded once for each kind of queue.
pub(crate) struct Programs {
    usual: Program,
    cooperative: Program,
}

impl Programs {
    pub(crate) fn new(
        node: &kfd_hal::Gpu,
        (descriptor, address): (&KernelDescriptor, GpuAddr),
        max_block_threads: u32,
    ) -> Result<Self, DispatchError> {
        let lds_bytes = node.properties().lds_size_in_kb.saturating_mul(1024);
        let limits = Limits::new(lds_bytes, max_block_threads);
        let usual = Program::new(node.target(), descriptor, address, limits)?;
        Ok(Self { usual, cooperative: usual.cooperative() })
    }

    /// Checks `groups` workgroups from `start`, each with `block` threads and this dynamic LDS.
    #[inline(always)]
    pub(crate) fn check_shape(
        &self,
        (start, groups): ([u32; 3], [u32; 3]),
        block: [u32; 3],
        lds_bytes: u32,
    ) -> Result<CheckedShape, DispatchError> {
        self.usual.geometry(
            &LaunchShape::new(groups, block).with_start(start).with_dynamic_lds(lds_bytes),
        )
    }

    pub(crate) fn max_block_threads(&self) -> u32 {
        self.usual.max_block_threads()
    }

    /// The dwords of the arguments that go in SGPRs.
    #[inline]
    pub(crate) fn preload(&self) -> Range<usize> {
        self.usual.preload()
    }

    #[inline]
    pub(crate) fn uses_scratch(&self) -> bool {
        self.usual.uses_scratch()
    }

    pub(crate) fn scratch_need(
        &self,
        node: &kfd_hal::Gpu,
        shape: &CheckedShape,
        private_bytes: u32,
    ) -> Result<ScratchNeed, DispatchError> {
        let device = DeviceShape::new(node.compute_units(), node.engines_per_xcc() * node.xccs())
            .with_xccs(node.xccs())
            .with_slots_per_cu(node.properties().max_slots_scratch_cu);
        self.usual.scratch_need(device, shape, private_bytes)
    }

    /// The length of every launch, with its setup.
    #[inline(always)]
    pub(crate) fn launch_dwords(&self) -> usize {
        self.usual.setup_dwords() + self.bare_dwords()
    }

    /// The length of every launch, without its setup.
    #[inline(always)]
    pub(crate) fn bare_dwords(&self) -> usize {
        // Once it is known to be small, no sum with it needs a check.
        usize::from(self.usual.launch_dwords() as u8)
    }

    /// Writes a plain launch with its setup, and leaves the rest of `out` unspecified.
    #[inline(always)]
    pub(crate) fn write_dispatch(
        &self,
        out: &mut [u32; MAX_LAUNCH_DWORDS],
        shape: &CheckedShape,
        arguments: GpuAddr,
    ) {
        self.usual.write_dispatch(out, shape, arguments);
    }

    /// Adds scratch that has served such a launch before to what [`Self::write_dispatch`] wrote.
    #[inline(always)]
    pub(crate) fn bind_scratch(&self, out: &mut [u32; MAX_LAUNCH_DWORDS], scratch: &ScratchLayout) {
        self.usual.bind_scratch(out, scratch);
    }

    /// Runs the queue's last launch again, which was of a whole grid of this kernel.
    #[inline(always)]
    pub(crate) fn repeat(&self, groups: [u32; 3], arguments: GpuAddr) -> [u32; REPEAT_DWORDS] {
        self.usual.repeat(groups, arguments)
    }

    /// Replaces the preloaded arguments in the [`bare_dwords`](Self::bare_dwords) of a launch.
    pub(crate) fn patch_preload(&self, packets: &mut [u32], preload: &[u32]) {
        // They are the last user data, just before the dispatch.
        let end = packets.len() - size_of::<kfd_pm4::layout::dispatch_direct::Layout>() / 4;
        packets[end - preload.len()..end].copy_from_slice(preload);
    }
}

/// One launch, checked against its kernel and its queue.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'a> {
    pub(crate) programs: &'a Programs,
    pub(crate) shape: &'a CheckedShape,
    /// It has no workgroups.
    pub(crate) is_empty: bool,
    pub(crate) cooperative: bool,
    pub(crate) arguments: GpuAddr,
    pub(crate) preload: &'a [u32],
    /// What the kernel finds at its dispatch pointer, and at its queue pointer.
    pub(crate) packet: GpuAddr,
    pub(crate) queue: GpuAddr,
    pub(crate) id: u64,
    pub(crate) scratch: &'a ScratchLayout,
    pub(crate) private_bytes: u32,
}

impl<'a> Launch<'a> {
    /// Of a kernel that needs nothing but its arguments.
    #[inline(always)]
    pub(crate) fn plain(
        programs: &'a Programs,
        shape: &'a CheckedShape,
        arguments: GpuAddr,
    ) -> Self {
        Self {
            programs,
            shape,
            is_empty: false,
            cooperative: false,
            arguments,
            preload: &[],
            packet: GpuAddr::NULL,
            queue: GpuAddr::NULL,
            id: 0,
            scratch: &ScratchLayout::NONE,
            private_bytes: 0,
        }
    }

    /// Appends it. Without `setup`, it relies on the registers of the launch before it.
    #[inline(always)]
    pub(crate) fn write_pm4(&self, out: &mut Cursor<'_>, setup: bool) -> Result<()> {
        let Programs { usual, cooperative } = self.programs;
        let program = if self.cooperative { cooperative } else { usual };
        if setup {
            program.write_setup(out, self.shape, self.scratch).map_err(refused)?;
        }
        if self.is_empty {
            // Padding of the same length, so that a batch can change the grid later.
            return Ok(kfd_pm4::sequence::pad(out, program.launch_dwords())?);
        }
        program.write_launch(out, self.shape, &self.bindings()).map_err(refused)
    }

    /// Adds to what [`Programs::write_dispatch`] wrote all that a plain launch lacks. Its scratch
    /// has served such a launch before.
    pub(crate) fn bind(&self, out: &mut [u32; MAX_LAUNCH_DWORDS]) {
        self.programs.usual.bind(out, &self.bindings());
    }

    #[inline(always)]
    fn bindings(&self) -> Bindings<'a> {
        let mut bindings = Bindings::new(self.arguments);
        (bindings.dispatch_packet, bindings.queue) = (self.packet, self.queue);
        (bindings.dispatch_id, bindings.preload) = (self.id, self.preload);
        (bindings.scratch, bindings.private_bytes) = (self.scratch, self.private_bytes);
        bindings
    }
}

#[cold]
#[inline(never)]
pub(crate) fn refused(error: DispatchError) -> Error {
    error!(Geometry, "{error}")
}
