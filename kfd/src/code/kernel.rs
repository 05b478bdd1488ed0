//! A kernel, ready to launch.

use alloc::boxed::Box;
use alloc::sync::Arc;

use kfd_abi::GpuAddr;
use kfd_abi::hsa::hsa_kernel_dispatch_packet_t;
use kfd_elf_loader::{HiddenKind, HiddenLayout, Name, StandardLayout};
use kfd_hostcall::rocm::{Formats, GRID_SYNC_BYTES};

use super::image::{Image, KernelEntry};
use super::occupancy;
use super::packer::{self, Parameter};
use super::signature::Signature;
use crate::engine::blit::BlitArguments;
use crate::engine::launch::{CheckedShape, DispatchError, Programs};
use crate::error::{Error, Result, error};
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::service;
use crate::service::heap::DeviceHeap;

/// No two launches' arguments share a cache line.
const SLOT_ALIGN: usize = 64;
/// The room for the arguments of a kernel that does not say what it takes. GCC's read 56 bytes.
const UNLISTED_BYTES: usize = 512;

/// What a kernel's arguments must be aligned to.
const ARGUMENT_ALIGN: usize = 16;
/// Set in the [`plain_key`](KernelState::plain_key) of a kernel that may call the host.
pub(crate) const CALLS_HOST: usize = 1;
/// The same for one that uses scratch.
pub(crate) const USES_SCRATCH: usize = 2;

pub(crate) struct KernelState {
    pub(crate) programs: Programs,
    /// Empty if the metadata does not list them.
    pub(crate) parameters: Box<[Parameter]>,
    pub(crate) signature: Signature,
    pub(crate) hidden: HiddenLayout,
    /// The same, if it is the usual one. The slot then has all of its bytes.
    pub(crate) standard_hidden: Option<StandardLayout>,
    /// All that a launch keeps in argument memory, a multiple of [`SLOT_ALIGN`].
    pub(crate) slot_bytes: usize,
    pub(crate) explicit_bytes: usize,
    /// Where in the slot the dispatch packet goes, if the kernel reads one.
    pub(crate) packet_offset: Option<usize>,
    /// Where in the slot a cooperative launch keeps its grid barrier, if the kernel asks for one.
    pub(crate) grid_sync_offset: Option<usize>,
    /// The same for the arguments that set up a barrier in GWS, for which no kernel has to ask.
    pub(crate) gws_init_offset: Option<usize>,
    /// There if it may call the host.
    pub(crate) heap: Option<Arc<DeviceHeap>>,
    /// Its GPU's key if it is *plain*, and 0 if not. A plain kernel needs no packets but those of
    /// its launch, and so can take a queue's shortcut. [`CALLS_HOST`] and [`USES_SCRATCH`] are added.
    pub(crate) plain_key: usize,
    /// Any valid grid suits it, and none changes its stack.
    pub(crate) takes_any_grid: bool,
    /// Its registers need more of a launch than the address of its arguments.
    pub(crate) has_bindings: bool,
    /// They need more than that and scratch of a fixed size.
    pub(crate) binds_more: bool,
    /// It has no bindings and no hidden arguments but standard ones, and is not watched.
    pub(crate) is_simple: bool,
    /// Bytes of scratch for each thread, without a dynamic stack.
    pub(crate) private_bytes: u32,
    pub(crate) wave_lanes: u32,
    /// Its code, as a launch uses it.
    pub(crate) image: Region,
    pub(crate) descriptor_address: GpuAddr,
    /// A memory tool takes notes of its launches.
    pub(crate) is_watched: bool,
    source: Arc<Image>,
    index: usize,
}

impl KernelState {
    pub(crate) fn entry(&self) -> &KernelEntry {
        &self.source.kernels[self.index]
    }

    /// There if it has a printf buffer.
    pub(crate) fn formats(&self) -> Option<&Arc<Formats>> {
        (service::ARE_BUILT && self.entry().has_printf_buffer()).then_some(&self.source.formats)
    }

    pub(crate) fn lists_parameters(&self) -> bool {
        self.entry().slots.is_some()
    }

    pub(crate) fn name(&self) -> Name<'_> {
        Name::new(&self.entry().name)
    }

    pub(crate) fn gpu(&self) -> &GpuAllocator {
        &self.image.allocation.owner
    }

    pub(crate) fn check_gpu(&self, gpu: &GpuAllocator) -> Result<()> {
        let (own, name) = (self.gpu(), self.name());
        if !own.shares_context(gpu) {
            return Err(error!(Invalid, "{name} belongs to a Context on another `Os`"));
        }
        if own.index != gpu.index {
            return Err(error!(
                Invalid,
                "{name} was loaded on {own:?}, but the queue is on {gpu:?}; load it there too"
            ));
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn refuse(&self, error: DispatchError) -> Error {
        error!(Geometry, "{}: {error}", self.name())
    }

    /// The workgroups that `compute_units` can hold at once.
    pub(crate) fn resident_groups(&self, shape: &CheckedShape, compute_units: u32) -> u32 {
        occupancy::resident_groups(
            self.gpu().node(),
            &self.entry().descriptor,
            shape,
            compute_units,
        )
    }

    pub(crate) fn new(
        source: &Arc<Image>,
        index: usize,
        heap: Option<Arc<DeviceHeap>>,
    ) -> Result<Self> {
        let (entry, gpu) = (&source.kernels[index], &source.region.allocation.owner);
        let wants = entry.descriptor.properties();
        let descriptor_address = source.region.address.wrapping_add(entry.descriptor_offset);
        let programs =
            Programs::new(gpu.node(), (&entry.descriptor, descriptor_address), entry.max_block)
                .map_err(|error| error!(Unsupported, "{}: {error}", Name::new(&entry.name)))?;

        let explicit_bytes = match &entry.slots {
            Some(slots) => {
                slots.iter().map(|slot| (slot.offset + slot.size) as usize).max().unwrap_or(0)
            }
            None => UNLISTED_BYTES.max(entry.argument_bytes as usize),
        };
        let mut all_bytes =
            explicit_bytes.max(entry.argument_bytes as usize).max(programs.preload().end * 4);
        let standard_hidden = entry.hidden.standard();
        if let Some(hidden) = standard_hidden {
            all_bytes = all_bytes.max(hidden.start() + StandardLayout::BYTES);
        }
        let mut append = |bytes: usize| {
            all_bytes = all_bytes.next_multiple_of(ARGUMENT_ALIGN) + bytes;
            all_bytes - bytes
        };
        let grid_sync_offset =
            entry.hidden.offset_of(HiddenKind::MultigridSyncArg).map(|_| append(GRID_SYNC_BYTES));
        let has_gws_barrier = gpu.node().target_properties().gws_grid_barrier;
        let gws_init_offset = has_gws_barrier.then(|| append(size_of::<BlitArguments>()));
        let argument_bytes = all_bytes.max(1).next_multiple_of(SLOT_ALIGN);
        let packet_offset = wants.enable_sgpr_dispatch_ptr().then_some(argument_bytes);
        let per_queue = [HiddenKind::PrivateBase, HiddenKind::SharedBase, HiddenKind::QueuePtr];
        let is_plain = !entry.has_printf_buffer()
            && (standard_hidden.is_some()
                || per_queue.iter().all(|&kind| entry.hidden.offset_of(kind).is_none()));
        let binds_more = packet_offset.is_some()
            || !programs.preload().is_empty()
            || wants.enable_sgpr_queue_ptr()
            || wants.enable_sgpr_dispatch_id()
            || wants.uses_dynamic_stack();
        let has_bindings = binds_more || programs.uses_scratch();
        let is_watched = gpu.connection().tool().is_some();
        let needs = if heap.is_some() { CALLS_HOST } else { 0 }
            | if programs.uses_scratch() { USES_SCRATCH } else { 0 };
        let private_bytes =
            if programs.uses_scratch() { entry.descriptor.private_segment_fixed_size } else { 0 };
        Ok(Self {
            programs,
            parameters: entry.slots().iter().map(Parameter::new).collect(),
            signature: packer::signature(entry.slots()),
            hidden: entry.hidden,
            standard_hidden,
            slot_bytes: packet_offset
                .map_or(argument_bytes, |at| at + size_of::<hsa_kernel_dispatch_packet_t>()),
            explicit_bytes,
            packet_offset,
            grid_sync_offset,
            gws_init_offset,
            plain_key: if is_plain { gpu.key() | needs } else { 0 },
            takes_any_grid: entry.required_block.is_none() && !wants.uses_dynamic_stack(),
            has_bindings,
            binds_more,
            is_simple: !has_bindings
                && !is_watched
                && (standard_hidden.is_some() || entry.hidden.is_empty()),
            private_bytes,
            wave_lanes: entry.descriptor.wave_lanes(),
            heap,
            image: source.launched(),
            descriptor_address,
            is_watched,
            source: source.clone(),
            index,
        })
    }
}
