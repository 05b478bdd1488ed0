//! Launching one kernel: the path that the runtime is tuned for.

use kfd_abi::GpuAddr;
use kfd_pm4::dispatch::Bindings;
use kfd_pm4::scratch::ScratchLayout;

use super::channel::Channel;
use crate::code::kernel::KernelState;
use crate::code::packer::{Packed, Users, pack};
use crate::code::plan::{Dispatch, Plan};
use crate::memory::mapped::Mapped;
use crate::memory::region::Region;
use crate::sync::uses::Access;
use crate::{Arguments, ComputeQueue, Fence, Grid, Kernel, PreparedLaunch, Result};

impl Users for Channel {
    #[inline(always)]
    fn pointer(&mut self, memory: Option<(&Region, Access)>) -> Result<()> {
        memory.map_or(Ok(()), |(region, access)| self.record(region, access))
    }

    #[inline(always)]
    fn indirect(&mut self, region: &Region, access: Access) -> Result<()> {
        self.record(region, access)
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
    /// [`Error::Arguments`](crate::Error::Arguments) if their number, a size or a kind differs from
    /// the kernel's metadata, and [`Error::Geometry`](crate::Error::Geometry) if the grid does not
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
    #[inline]
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        grid: Grid,
        arguments: impl Arguments,
    ) -> Result<Fence> {
        let packed = self.pack(&kernel.0, &arguments)?;
        self.dispatch(&kernel.0, &grid, packed)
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
    #[inline]
    pub unsafe fn launch_prepared(
        &mut self,
        launch: &PreparedLaunch,
        arguments: impl Arguments,
    ) -> Result<Fence> {
        let kernel = &*launch.kernel.0;
        match self.pack(kernel, &arguments)? {
            Packed { slot, lds: 0 } => self.dispatch_prepared(kernel, &launch.plan, slot),
            packed => self.dispatch(kernel, &launch.grid, packed),
        }
    }

    #[inline(always)]
    fn pack(&mut self, kernel: &KernelState, arguments: &impl Arguments) -> Result<Packed> {
        self.channel.ready()?;
        kernel.check_device(&self.profile.device)?;
        let Some(ring) = &mut self.arguments else {
            unreachable!("a compute queue has argument memory")
        };
        let slot = ring.take(kernel.slot_bytes, &self.channel)?;
        self.channel.keep(&kernel.image)?;
        // SAFETY: the slot has the kernel's `slot_bytes`, and is this launch's alone.
        unsafe { pack(kernel, arguments, slot, &mut self.channel) }
    }

    #[inline(never)]
    fn dispatch(&mut self, kernel: &KernelState, grid: &Grid, packed: Packed) -> Result<Fence> {
        match Plan::usual(kernel, grid) {
            Some(plan) if kernel.is_plain && packed.lds == 0 && !self.profile.cooperative => {
                self.dispatch_plain(kernel, &plan, packed.slot)
            }
            _ => self.dispatch_any(kernel, &Plan::new(kernel, grid, packed.lds)?, packed.slot),
        }
    }

    #[inline(never)]
    fn dispatch_prepared(
        &mut self,
        kernel: &KernelState,
        plan: &Plan,
        slot: Mapped,
    ) -> Result<Fence> {
        match kernel.is_plain && !plan.is_empty && !self.profile.cooperative {
            true => self.dispatch_plain(kernel, plan, slot),
            false => self.dispatch_any(kernel, plan, slot),
        }
    }

    /// For a kernel that needs nothing but its arguments.
    #[inline(always)]
    fn dispatch_plain(&mut self, kernel: &KernelState, plan: &Plan, slot: Mapped) -> Result<Fence> {
        // SAFETY: as in `pack`.
        unsafe { plan.write_hidden(kernel, slot) };
        let (program, bindings) = (&kernel.program, Bindings::new(GpuAddr::new(slot.addr())));
        self.channel.submit(
            program.setup_dwords() + program.launch_dwords(),
            #[inline(always)]
            |out| {
                let written = program.write_setup(out, &plan.geometry, &ScratchLayout::NONE);
                let written =
                    written.and_then(|()| program.write_launch(out, &plan.geometry, &bindings));
                written.map_err(|error| kernel.refuse(error))
            },
        )
    }

    #[inline(never)]
    fn dispatch_any(&mut self, kernel: &KernelState, plan: &Plan, slot: Mapped) -> Result<Fence> {
        let mut dispatch = Dispatch::new(&self.profile, kernel, plan, slot)?;
        if let Some((memory, layout)) = self.profile.scratch_for(kernel, plan)? {
            self.channel.keep(&memory)?;
            // Waves of two layouts would share slots.
            self.channel.overlap &= layout == self.scratch_layout;
            dispatch.scratch = layout;
        }
        dispatch.id = self.channel.last() + 1;
        // SAFETY: as in `pack`.
        let preload = unsafe { dispatch.complete_slot() };
        let fence = self.channel.submit(dispatch.dwords(), |out| {
            dispatch.write_setup(out)?;
            dispatch.write_launch(out, &preload)
        })?;
        if dispatch.scratch != ScratchLayout::NONE {
            self.scratch_layout = dispatch.scratch;
        }
        Ok(fence)
    }
}
