//! A kernel, ready to launch.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;

use kfd_abi::hsa::hsa_kernel_dispatch_packet_t;
use kfd_abi::{GpuAddr, KernelDescriptor};
use kfd_elf_loader::{HiddenKind, HiddenLayout, Name, Slot};
use kfd_pm4::dispatch::{DispatchError, Geometry, Limits, Program};

use super::occupancy;
use super::packer::Parameter;
use super::plan::Plan;
use super::symbols::{Image, KernelEntry};
use crate::error::error;
use crate::memory::allocation::Allocation;
use crate::{Device, Error, Grid, PreparedLaunch, Result};

/// No two launches' arguments share a cache line.
const SLOT_ALIGN: usize = 64;
/// The room for the arguments of a kernel that does not say what it takes. GCC's read 56 bytes.
const UNLISTED_BYTES: usize = 512;

pub(crate) struct KernelState {
    pub(crate) program: Program,
    /// Empty if the metadata does not list them.
    pub(crate) parameters: Box<[Parameter]>,
    pub(crate) hidden: HiddenLayout,
    /// All that a launch keeps in argument memory, a multiple of [`SLOT_ALIGN`].
    pub(crate) slot_bytes: usize,
    pub(crate) explicit_bytes: usize,
    /// Where in the slot the dispatch packet goes, if the kernel reads one.
    pub(crate) packet_offset: Option<usize>,
    /// Its device's key if it is *plain*, and 0 if not. A plain kernel needs nothing but its
    /// arguments and a valid grid, and so takes the shortest path.
    pub(crate) plain_key: usize,
    pub(crate) image: Arc<Allocation>,
    device: Device,
    pub(crate) descriptor_address: GpuAddr,
    pub(crate) cooperative_program: Program,
    source: Arc<Image>,
    index: usize,
}

impl KernelState {
    pub(crate) fn entry(&self) -> &KernelEntry {
        &self.source.symbols.kernels[self.index]
    }

    pub(crate) fn lists_parameters(&self) -> bool {
        self.entry().slots.is_some()
    }

    pub(crate) fn name(&self) -> Name<'_> {
        Name::new(&self.entry().name)
    }

    #[inline(always)]
    pub(crate) fn check_device(&self, device: &Device) -> Result<()> {
        if self.device == *device { Ok(()) } else { Err(self.wrong_device(device)) }
    }

    #[cold]
    fn wrong_device(&self, device: &Device) -> Error {
        if !Arc::ptr_eq(&self.device.0.process, &device.0.process) {
            return error!(Invalid, "{} belongs to a Context on another `Os`", self.name());
        }
        error!(
            Invalid,
            "{} was loaded on {:?}, but the queue is on {device:?}; load it there too",
            self.name(),
            self.device
        )
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn refuse(&self, error: DispatchError) -> Error {
        error!(Geometry, "{}: {error}", self.name())
    }

    /// The workgroups that `compute_units` can hold at once.
    pub(crate) fn resident_groups(&self, geometry: &Geometry, compute_units: u32) -> u32 {
        occupancy::resident_groups(
            self.device.node(),
            &self.entry().descriptor,
            geometry,
            compute_units,
        )
    }
}

/// A kernel of an [`Executable`](crate::Executable). It keeps its code loaded, and clones are cheap.
#[derive(Clone)]
pub struct Kernel(pub(crate) Arc<KernelState>);

impl Kernel {
    pub(crate) fn new(source: &Arc<Image>, index: usize) -> Result<Self> {
        let (entry, image) = (&source.symbols.kernels[index], source.memory.clone());
        let (device, wants) = (image.device.clone(), entry.descriptor.properties());
        let descriptor_address = source.symbols.base.wrapping_add(entry.descriptor_offset);
        let limits = Limits::new(
            device.node().properties().lds_size_in_kb.saturating_mul(1024),
            entry.max_block,
        );
        let program = Program::new(device.target(), &entry.descriptor, descriptor_address, limits)
            .map_err(|error| error!(Unsupported, "{}: {error}", Name::new(&entry.name)))?;

        let explicit_bytes = match &entry.slots {
            Some(slots) => {
                slots.iter().map(|slot| (slot.offset + slot.size) as usize).max().unwrap_or(0)
            }
            None => UNLISTED_BYTES.max(entry.argument_bytes as usize),
        };
        let all_bytes =
            explicit_bytes.max(entry.argument_bytes as usize).max(program.preload().end * 4);
        let argument_bytes = all_bytes.max(1).next_multiple_of(SLOT_ALIGN);
        let packet_offset = wants.enable_sgpr_dispatch_ptr().then_some(argument_bytes);
        let per_queue = [HiddenKind::PrivateBase, HiddenKind::SharedBase, HiddenKind::QueuePtr];
        let is_plain = packet_offset.is_none()
            && !(wants.enable_sgpr_queue_ptr()
                || wants.enable_sgpr_dispatch_id()
                || wants.uses_dynamic_stack())
            && !program.uses_scratch()
            && program.preload().is_empty()
            && entry.required_block.is_none()
            && per_queue.iter().all(|&kind| entry.hidden.offset_of(kind).is_none());
        Ok(Self(Arc::new(KernelState {
            program,
            parameters: entry.slots().iter().map(Parameter::new).collect(),
            hidden: entry.hidden,
            slot_bytes: packet_offset
                .map_or(argument_bytes, |at| at + size_of::<hsa_kernel_dispatch_packet_t>()),
            explicit_bytes,
            packet_offset,
            plain_key: if is_plain { device.key() } else { 0 },
            image,
            device,
            descriptor_address,
            cooperative_program: program.cooperative(),
            source: source.clone(),
            index,
        })))
    }

    /// Its name, without `.kd`. It prints with control characters escaped.
    pub fn name(&self) -> Name<'_> {
        self.0.name()
    }

    /// The device on which it is loaded.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Its descriptor: registers, LDS, stack and wave size.
    pub fn descriptor(&self) -> &KernelDescriptor {
        &self.0.entry().descriptor
    }

    /// Where its descriptor lies, for building packets by hand.
    pub fn descriptor_address(&self) -> GpuAddr {
        self.0.image.expose();
        self.0.descriptor_address
    }

    /// Its explicit parameters; `None` if the code object does not list them.
    pub fn parameters(&self) -> Option<&[Slot]> {
        self.0.entry().slots.as_deref()
    }

    /// The most threads that a workgroup may have.
    pub fn max_block_threads(&self) -> u32 {
        self.0.program.max_block_threads()
    }

    /// The one block size that it was built for, if there is one.
    pub fn required_block(&self) -> Option<[u32; 3]> {
        self.0.entry().required_block
    }

    /// How many workgroups with the block and LDS of `grid` one compute queue can keep resident at
    /// once, given their registers, waves and LDS. It is the largest cooperative grid.
    ///
    /// # Errors
    ///
    /// [`Geometry`](crate::ErrorKind::Geometry).
    pub fn occupancy(&self, grid: Grid) -> Result<u32> {
        let plan = Plan::new(&self.0, &grid, 0)?;
        Ok(self.0.resident_groups(&plan.geometry, self.device().node().compute_units_per_xcc()))
    }

    /// Checks `grid` once, for many launches.
    ///
    /// # Errors
    ///
    /// [`Geometry`](crate::ErrorKind::Geometry).
    pub fn prepare(&self, grid: Grid) -> Result<PreparedLaunch> {
        Ok(PreparedLaunch { plan: Plan::new(&self.0, &grid, 0)?, kernel: self.clone() })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name()).field("device", self.device()).finish()
    }
}
