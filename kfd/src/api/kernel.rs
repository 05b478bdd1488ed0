//! A kernel, ready to launch.

use alloc::sync::Arc;
use core::fmt;

use kfd_abi::{GpuAddr, KernelDescriptor};
use kfd_elf_loader::{Name, Slot};

use super::device::Device;
use crate::code::grid::Grid;
use crate::code::image::Image;
use crate::code::kernel::KernelState;
use crate::code::plan::Plan;
use crate::engine::aql::Packet;
use crate::error::{Result, error};
use crate::service;

/// A kernel of an [`Executable`](crate::Executable). It keeps its code loaded, and clones are cheap.
#[derive(Clone)]
pub struct Kernel {
    pub(super) state: Arc<KernelState>,
    device: Device,
}

impl Kernel {
    pub(super) fn new(device: &Device, image: &Arc<Image>, index: usize) -> Result<Self> {
        let entry = &image.kernels[index];
        if !service::ARE_BUILT && (entry.may_call_host() || entry.has_printf_buffer()) {
            return Err(error!(
                Unsupported,
                "{} declares printf, assert or malloc; build the crate kfd with its feature `services`",
                Name::new(&entry.name)
            ));
        }
        let heap =
            (service::ARE_BUILT && entry.may_call_host()).then(|| device.heap()).transpose()?;
        if heap.is_some() || entry.has_printf_buffer() {
            device.listen()?;
        }
        Ok(Self { state: Arc::new(KernelState::new(image, index, heap)?), device: device.clone() })
    }

    /// Its name, without `.kd`. It prints with control characters escaped.
    pub fn name(&self) -> Name<'_> {
        self.state.name()
    }

    /// The device on which it is loaded.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its descriptor: registers, LDS, stack and wave size.
    pub fn descriptor(&self) -> &KernelDescriptor {
        &self.state.entry().descriptor
    }

    /// Where its descriptor lies, for building packets by hand.
    pub fn descriptor_address(&self) -> GpuAddr {
        self.state.image.allocation.expose();
        self.state.descriptor_address
    }

    /// Its explicit parameters; `None` if the code object does not list them.
    pub fn parameters(&self) -> Option<&[Slot]> {
        self.state.entry().slots.as_deref()
    }

    /// The most threads that a workgroup may have.
    pub fn max_block_threads(&self) -> u32 {
        self.state.programs.max_block_threads()
    }

    /// The one block size that it was built for, if there is one.
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.state.entry().required_block
    }

    /// How many workgroups with the block and LDS of `grid` a compute queue can keep resident at
    /// once, given their registers, waves and LDS. It is the largest cooperative grid. A queue
    /// that [chooses an XCC](crate::QueueOptions::xcc) has only that one's share.
    ///
    /// # Errors
    ///
    /// [`Geometry`](crate::ErrorKind::Geometry).
    pub fn occupancy(&self, grid: Grid) -> Result<u32> {
        let plan = Plan::new(&self.state, &grid, 0)?;
        let node = self.device().node();
        Ok(self.state.resident_groups(&plan.shape, node.compute_units_per_xcc()) * node.xccs())
    }

    /// Checks `grid` once, for many launches.
    ///
    /// # Errors
    ///
    /// [`Geometry`](crate::ErrorKind::Geometry).
    pub fn prepare(&self, grid: Grid) -> Result<PreparedLaunch> {
        let plan = Plan::new(&self.state, &grid, 0)?;
        Ok(PreparedLaunch { packet: plan.packet(&self.state), plan, kernel: self.clone() })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name()).field("device", self.device()).finish()
    }
}

/// A kernel and a grid that were checked once, for
/// [`launch_prepared`](crate::Queue::launch_prepared). Make it with [`Kernel::prepare`].
#[derive(Clone)]
pub struct PreparedLaunch {
    pub(super) kernel: Kernel,
    pub(super) plan: Plan,
    pub(super) packet: Option<Packet>,
}

impl fmt::Debug for PreparedLaunch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedLaunch")
            .field("kernel", &self.kernel)
            .field("grid", &self.plan.grid)
            .finish()
    }
}
