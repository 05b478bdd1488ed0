//! Launching one kernel: the path that the runtime is tuned for.

use kfd_abi::GpuAddr;
use kfd_pm4::dispatch::Bindings;
use kfd_pm4::scratch::ScratchLayout;

use super::channel::Recorder;
use crate::code::kernel::KernelState;
use crate::code::packer::{Packed, Users, pack};
use crate::code::plan::{Dispatch, Plan};
use crate::memory::region::Region;
use crate::sync::uses::Access;
use crate::{Arguments, ComputeQueue, Fence, Grid, Kernel, PreparedLaunch, Result};

impl Users for Recorder<'_> {
    #[inline(always)]
    fn pointer(&mut self, memory: Option<(&Region, Access)>) -> Result<()> {
        match memory {
            Some((region, access)) => self.record(region, access),
            None => Ok(()),
        }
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
        match Plan::plain(&kernel.0, grid) {
            Some(ref plan) => self.launch_planned(&kernel.0, plan, arguments),
            None => self.launch_planned(&kernel.0, &Plan::new(&kernel.0, &{ grid }, 0)?, arguments),
        }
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
        self.launch_planned(&launch.kernel.0, &launch.plan, arguments)
    }

    #[inline(never)]
    fn launch_planned(
        &mut self,
        kernel: &KernelState,
        plan: &Plan,
        arguments: impl Arguments,
    ) -> Result<Fence> {
        self.channel.ready()?;
        let slot = self.arguments.take(kernel.slot_bytes, &self.channel)?;
        let mut recorder = self.channel.recorder();
        recorder.keep(&kernel.image, || kernel.check_device(&self.profile.device))?;
        // SAFETY: the slot has the kernel's `slot_bytes`, and is this launch's alone.
        let packed = unsafe { pack(kernel, &arguments, slot, &mut recorder) }?;
        if plan.plain_key != self.plain_key || packed.lds != 0 {
            return self.dispatch_any(kernel, plan, packed);
        }

        // SAFETY: as above.
        unsafe { plan.write_hidden(kernel, slot) };
        let (program, bindings) = (&kernel.program, Bindings::new(GpuAddr::new(slot.addr())));
        self.channel.submit(
            // Once it is known to be small, no sum with it needs a check.
            program.setup_dwords() + usize::from(program.launch_dwords() as u8),
            #[inline(always)]
            |out| {
                program
                    .write_setup(out, &plan.geometry, &ScratchLayout::NONE)
                    .map_err(|error| kernel.refuse(error))?;
                program
                    .write_launch(out, &plan.geometry, &bindings)
                    .map_err(|error| kernel.refuse(error))
            },
        )
    }

    #[inline(never)]
    fn dispatch_any(&mut self, kernel: &KernelState, plan: &Plan, packed: Packed) -> Result<Fence> {
        let plan = &*plan.with_argument_lds(kernel, packed.lds)?;
        let mut dispatch = Dispatch::new(&self.profile, kernel, plan, packed.slot)?;
        if let Some((memory, layout)) = self.profile.scratch_for(kernel, plan)? {
            self.channel.recorder().keep(&memory, || Ok(()))?;
            // Waves of two layouts would share slots.
            self.channel.overlap &= layout == self.scratch_layout;
            dispatch.scratch = layout;
        }
        dispatch.id = self.channel.last() + 1;
        // SAFETY: as in `launch_planned`.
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
