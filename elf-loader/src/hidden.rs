//! Hidden arguments: laid out once for a kernel, filled at every launch.

use core::mem::offset_of;

use kfd_abi::GpuAddr;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{Immutable, IntoBytes};

use crate::{ArgumentError, ArgumentKind, HiddenKind, Slot};

/// The first hidden arguments as code object versions 5 and 6 arrange them. Whether a kernel
/// really has this arrangement is read from its metadata.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(C)]
struct Geometry {
    block_count: [U32; 3],
    group_size: [U16; 3],
    remainder: [U16; 3],
    reserved: [u8; 16],
    global_offset: [U64; 3],
    /// 16 bits wide in the kernel; the rest is padding.
    grid_dims: U64,
}

/// Each field of [`Geometry`], in the order of [`HiddenKind`]: its offset and its size.
const GEOMETRY_FIELDS: [(usize, usize); 13] = {
    let vectors = [
        (offset_of!(Geometry, block_count), 4),
        (offset_of!(Geometry, group_size), 2),
        (offset_of!(Geometry, remainder), 2),
        (offset_of!(Geometry, global_offset), 8),
    ];
    let mut fields = [(offset_of!(Geometry, grid_dims), 2); 13];
    let mut index = 0;
    while index < HiddenKind::GridDims as usize {
        let (start, size) = vectors[index / 3];
        fields[index] = (start + index % 3 * size, size);
        index += 1;
    }
    fields
};

/// All hidden arguments as code object versions 5 and 6 arrange them (LLVM's AMDGPU user guide).
#[repr(C)]
struct Standard {
    geometry: Geometry,
    services: Services,
    dynamic_lds_bytes: U32,
    reserved: [u8; 68],
    queue: Queue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(C)]
struct Services {
    printf: U64,
    hostcall: U64,
    grid_sync: U64,
    heap: U64,
    default_queue: U64,
    completion_action: U64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, IntoBytes, Immutable)]
#[repr(C)]
struct Queue {
    private_base: U32,
    shared_base: U32,
    address: U64,
}

/// The offset and size in [`Standard`] of a kind that is not part of its geometry.
fn standard_field(kind: HiddenKind) -> Option<(usize, usize)> {
    Some(match kind {
        HiddenKind::PrintfBuffer => (offset_of!(Standard, services.printf), 8),
        HiddenKind::HostcallBuffer => (offset_of!(Standard, services.hostcall), 8),
        HiddenKind::MultigridSyncArg => (offset_of!(Standard, services.grid_sync), 8),
        HiddenKind::HeapV1 => (offset_of!(Standard, services.heap), 8),
        HiddenKind::DefaultQueue => (offset_of!(Standard, services.default_queue), 8),
        HiddenKind::CompletionAction => (offset_of!(Standard, services.completion_action), 8),
        HiddenKind::DynamicLdsSize => (offset_of!(Standard, dynamic_lds_bytes), 4),
        HiddenKind::PrivateBase => (offset_of!(Standard, queue.private_base), 4),
        HiddenKind::SharedBase => (offset_of!(Standard, queue.shared_base), 4),
        HiddenKind::QueuePtr => (offset_of!(Standard, queue.address), 8),
        _ => return None,
    })
}

/// The hidden arguments that all launches on one queue share, laid out for
/// [`StandardLayout::fill`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HiddenConstants {
    services: Services,
    queue: Queue,
}

impl HiddenConstants {
    /// With where scratch and LDS lie among flat addresses, and the address of an `amd_queue_t`.
    pub fn new(scratch: GpuAddr, lds: GpuAddr, queue: GpuAddr, services: &ServiceBuffers) -> Self {
        Self {
            services: Services {
                printf: services.printf.get().into(),
                hostcall: services.hostcall.get().into(),
                grid_sync: services.grid_sync.get().into(),
                heap: services.heap.get().into(),
                ..Services::default()
            },
            queue: Queue {
                private_base: scratch.hi().into(),
                shared_base: lds.hi().into(),
                address: queue.get().into(),
            },
        }
    }
}

/// A [`HiddenLayout`] that has every argument where code object versions 5 and 6 put it, so that
/// filling it takes a few whole copies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandardLayout {
    start: u32,
    has_only_geometry: bool,
}

impl StandardLayout {
    /// The bytes from [`start`](Self::start) that [`fill`](Self::fill) may write.
    pub const BYTES: usize = size_of::<Standard>();

    /// Where the hidden arguments start in the argument segment.
    #[inline]
    pub const fn start(self) -> usize {
        self.start as usize
    }

    /// Writes the kernel's hidden arguments, and perhaps some that it lacks. The apertures and the
    /// queue are those of `constants`.
    #[inline(always)]
    pub fn fill(
        self,
        block: &mut [u8; Self::BYTES],
        values: &HiddenValues,
        constants: &HiddenConstants,
    ) {
        let mut put = |at: usize, bytes: &[u8]| block[at..at + bytes.len()].copy_from_slice(bytes);
        put(offset_of!(Standard, geometry), values.geometry.as_bytes());
        if !self.has_only_geometry {
            put(offset_of!(Standard, services), constants.services.as_bytes());
            put(offset_of!(Standard, dynamic_lds_bytes), &values.dynamic_lds_bytes.to_le_bytes());
            put(offset_of!(Standard, queue), constants.queue.as_bytes());
        }
    }
}

/// What a launch tells a kernel through its hidden arguments. All that is not set is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HiddenValues {
    geometry: Geometry,
    dynamic_lds_bytes: u32,
    private_base: u32,
    shared_base: u32,
    queue: GpuAddr,
}

impl HiddenValues {
    /// A grid of `workgroups` whole workgroups, each of `workgroup_size` work-items. It has as
    /// many dimensions as reach the last one that is larger than 1.
    #[inline]
    pub fn new(workgroups: [u32; 3], workgroup_size: [u16; 3]) -> Self {
        let is_used = |axis: usize| workgroups[axis] | u32::from(workgroup_size[axis]) > 1;
        let dimensions = if is_used(2) { 3 } else { 1 + u64::from(is_used(1)) };
        // With `map`, the sizes travel as one 48-bit number, and constants no longer fold.
        let [x, y, z] = workgroup_size;
        let geometry = Geometry {
            block_count: workgroups.map(U32::new),
            group_size: [U16::new(x), U16::new(y), U16::new(z)],
            grid_dims: dimensions.into(),
            ..Geometry::default()
        };
        Self {
            geometry,
            dynamic_lds_bytes: 0,
            private_base: 0,
            shared_base: 0,
            queue: GpuAddr::NULL,
        }
    }

    /// Sets the size of a last, partial workgroup in each dimension.
    #[inline]
    #[must_use]
    pub fn with_remainder(mut self, work_items: [u16; 3]) -> Self {
        self.geometry.remainder = work_items.map(U16::new);
        self
    }

    /// Sets what OpenCL adds to each global ID.
    #[inline]
    #[must_use]
    pub fn with_global_offset(mut self, work_items: [u64; 3]) -> Self {
        self.geometry.global_offset = work_items.map(U64::new);
        self
    }

    /// Sets the number of dimensions, 1 to 3.
    #[inline]
    #[must_use]
    pub fn with_dimensions(mut self, dimensions: u16) -> Self {
        self.geometry.grid_dims = u64::from(dimensions).into();
        self
    }

    /// Sets the bytes of LDS that the launch adds to the kernel's own.
    #[inline]
    #[must_use]
    pub fn with_dynamic_lds(self, dynamic_lds_bytes: u32) -> Self {
        Self { dynamic_lds_bytes, ..self }
    }

    /// Sets where scratch and LDS lie among flat addresses.
    #[inline]
    #[must_use]
    pub fn with_apertures(self, scratch: GpuAddr, lds: GpuAddr) -> Self {
        Self { private_base: scratch.hi(), shared_base: lds.hi(), ..self }
    }

    /// Sets the address of an `amd_queue_t`.
    #[inline]
    #[must_use]
    pub fn with_queue(self, queue: GpuAddr) -> Self {
        Self { queue, ..self }
    }
}

/// The memory through which ROCm's device libraries reach the host. What is not set is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceBuffers {
    /// For [`HiddenKind::HostcallBuffer`].
    pub hostcall: GpuAddr,
    /// For [`HiddenKind::PrintfBuffer`].
    pub printf: GpuAddr,
    /// For [`HiddenKind::HeapV1`].
    pub heap: GpuAddr,
    /// For [`HiddenKind::MultigridSyncArg`].
    pub grid_sync: GpuAddr,
}

impl ServiceBuffers {
    const NONE: Self = Self {
        hostcall: GpuAddr::NULL,
        printf: GpuAddr::NULL,
        heap: GpuAddr::NULL,
        grid_sync: GpuAddr::NULL,
    };
}

/// Where one kernel's hidden arguments go; from [`Kernel::hidden_layout`](crate::Kernel::hidden_layout).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HiddenLayout {
    /// The part of the argument segment that is written. No explicit argument lies in it.
    start: u32,
    size: u32,
    shape: Shape,
    is_standard: bool,
    /// From `start`, by kind.
    offsets: [u16; HiddenKind::COUNT],
}

const ABSENT: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    /// A [`Geometry`] and nothing else, as in nearly every optimised kernel.
    Geometry,
    /// A [`Geometry`], then more.
    Extended,
    Scattered,
    Empty,
}

impl HiddenLayout {
    /// The layout of a kernel with no hidden arguments.
    const EMPTY: Self = Self {
        start: 0,
        size: 0,
        shape: Shape::Empty,
        is_standard: false,
        offsets: [ABSENT; HiddenKind::COUNT],
    };

    /// Whether the kernel has no hidden arguments.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape == Shape::Empty
    }

    /// The quicker way to fill it, if there is one.
    pub fn standard(&self) -> Option<StandardLayout> {
        let has_only_geometry = self.shape == Shape::Geometry;
        self.is_standard.then_some(StandardLayout { start: self.start, has_only_geometry })
    }

    /// Where the argument of this kind lies in the argument segment, if the kernel has one; for a
    /// launcher that supplies more kinds than [`fill`](Self::fill) does.
    #[inline]
    pub fn offset_of(&self, kind: HiddenKind) -> Option<u32> {
        let offset = *self.offsets.get(kind as usize).filter(|&&offset| offset != ABSENT)?;
        Some(self.start + u32::from(offset))
    }

    /// Writes every hidden argument into `kernarg`, the whole argument segment. Kinds that
    /// `values` does not cover become zero. Explicit arguments are left alone, and nothing is read.
    ///
    /// # Errors
    ///
    /// If the hidden arguments end past `kernarg`; never if that has the kernel's `kernarg_bytes`.
    #[inline]
    pub fn fill(&self, kernarg: &mut [u8], values: &HiddenValues) -> Result<(), ArgumentError> {
        self.fill_with(kernarg, values, &ServiceBuffers::NONE)
    }

    /// As [`fill`](Self::fill), for a launcher that offers services.
    ///
    /// # Errors
    ///
    /// As [`fill`](Self::fill).
    #[inline]
    pub fn fill_with(
        &self,
        kernarg: &mut [u8],
        values: &HiddenValues,
        services: &ServiceBuffers,
    ) -> Result<(), ArgumentError> {
        let (start, available) = (self.start as usize, kernarg.len());
        let too_small = |needed| ArgumentError::BufferTooSmall { needed, available };
        if self.shape == Shape::Geometry {
            let needed = start + size_of::<Geometry>();
            let block = kernarg.get_mut(start..needed).ok_or(too_small(needed))?;
            block.copy_from_slice(values.geometry.as_bytes());
            return Ok(());
        }
        let needed = start + self.size as usize;
        let block = kernarg.get_mut(start..needed).ok_or(too_small(needed))?;
        if self.shape != Shape::Empty {
            // Passing a copy keeps `values` in registers on the path above.
            self.fill_any(block, *values, services);
        }
        Ok(())
    }

    #[inline(never)]
    fn fill_any(&self, block: &mut [u8], values: HiddenValues, services: &ServiceBuffers) {
        let geometry = values.geometry.as_bytes();
        if self.shape == Shape::Extended {
            let (head, rest) = block.split_at_mut(geometry.len());
            head.copy_from_slice(geometry);
            rest.fill(0);
        } else {
            block.fill(0);
            for (index, (start, size)) in GEOMETRY_FIELDS.into_iter().enumerate() {
                self.put(block, index, &geometry[start..start + size]);
            }
        }
        self.put(
            block,
            HiddenKind::DynamicLdsSize as usize,
            &values.dynamic_lds_bytes.to_le_bytes(),
        );
        self.put(block, HiddenKind::PrivateBase as usize, &values.private_base.to_le_bytes());
        self.put(block, HiddenKind::SharedBase as usize, &values.shared_base.to_le_bytes());
        for (kind, address) in [
            (HiddenKind::QueuePtr, values.queue),
            (HiddenKind::HostcallBuffer, services.hostcall),
            (HiddenKind::PrintfBuffer, services.printf),
            (HiddenKind::HeapV1, services.heap),
            (HiddenKind::MultigridSyncArg, services.grid_sync),
        ] {
            self.put(block, kind as usize, &address.get().to_le_bytes());
        }
    }

    #[inline]
    fn put(&self, block: &mut [u8], kind: usize, bytes: &[u8]) {
        // `ABSENT` lies past the end of every block.
        let offset = usize::from(self.offsets[kind]);
        if let Some(place) = block.get_mut(offset..offset + bytes.len()) {
            place.copy_from_slice(bytes);
        }
    }
}

impl Default for HiddenLayout {
    fn default() -> Self {
        Self::EMPTY
    }
}

/// Works out a [`HiddenLayout`] from a kernel's arguments.
pub(crate) struct HiddenSurvey {
    offsets: [Option<u32>; HiddenKind::COUNT],
    start: u32,
    end: u32,
    explicit_end: u32,
    /// Some argument after the geometry is not where [`Standard`] has it.
    has_stray: bool,
}

impl HiddenSurvey {
    pub(crate) fn new() -> Self {
        Self {
            offsets: [None; HiddenKind::COUNT],
            start: u32::MAX,
            end: 0,
            explicit_end: 0,
            has_stray: false,
        }
    }

    pub(crate) fn add(&mut self, slot: &Slot) -> Result<(), &'static str> {
        let end = slot.offset.saturating_add(slot.size);
        let ArgumentKind::Hidden(kind) = slot.kind else {
            self.explicit_end = self.explicit_end.max(end);
            return Ok(());
        };
        if slot.offset < self.end {
            return Err("its hidden arguments overlap, or are out of order");
        }
        (self.start, self.end) = (self.start.min(slot.offset), end);
        let field = ((slot.offset - self.start) as usize, slot.size as usize);
        self.has_stray |=
            kind as usize >= GEOMETRY_FIELDS.len() && standard_field(kind) != Some(field);
        match self.offsets.get_mut(kind as usize).and_then(|offset| offset.replace(slot.offset)) {
            Some(_) => Err("it lists a hidden argument twice"),
            None => Ok(()),
        }
    }

    pub(crate) fn finish(self, kernarg_bytes: u32) -> Result<HiddenLayout, &'static str> {
        const GEOMETRY_SIZE: u32 = size_of::<Geometry>() as u32;
        let Self { start, .. } = self;
        let Some(size) = self.end.checked_sub(start) else { return Ok(HiddenLayout::EMPTY) };
        if start < self.explicit_end {
            return Err("a hidden argument comes before the end of an explicit one");
        }
        if size >= u32::from(ABSENT) {
            return Err("its hidden arguments span 64 KiB or more");
        }
        let offsets =
            self.offsets.map(|offset| offset.map_or(ABSENT, |offset| (offset - start) as u16));
        let (basic, further) = offsets.split_at(GEOMETRY_FIELDS.len());
        let has_geometry = start + GEOMETRY_SIZE <= kernarg_bytes
            && basic
                .iter()
                .zip(GEOMETRY_FIELDS)
                .all(|(&offset, field)| usize::from(offset) == field.0)
            && further.iter().all(|&offset| u32::from(offset) >= GEOMETRY_SIZE);
        let (shape, size) = match has_geometry {
            true if size <= GEOMETRY_SIZE => (Shape::Geometry, GEOMETRY_SIZE),
            true => (Shape::Extended, size),
            false => (Shape::Scattered, size),
        };
        let is_standard = has_geometry && !self.has_stray;
        Ok(HiddenLayout { start, size, shape, is_standard, offsets })
    }
}
