//! Filling `amd_queue_t`, which firmware and kernels read, and `amd_signal_t`.
//!
//! ```
//! # use kfd_abi::{GpuAddr, Target};
//! # use kfd_aql::queue::{self, QueueSetup};
//! # use kfd_pm4::scratch::{DeviceShape, ScratchNeed};
//! let shape = DeviceShape::new(304, 32).with_xccs(8);
//! let mut state = QueueSetup::new(GpuAddr::new(0x10_0000), 1024, 304, 32).build()?;
//!
//! let need = ScratchNeed::new(Target::GFX942, shape, 144, 64, 4)?;
//! let share = need.layout(GpuAddr::new(0x1_0000_0000), need.full_bytes())?;
//! // The allocation holds `share.bytes()` for each XCC, one after another.
//! queue::set_scratch(Target::GFX942, &mut state, &share)?;
//! assert_eq!(state.compute_tmpring_size, 0x9500);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use core::mem::offset_of;
use core::ops::Range;

use kfd_abi::packet::EncodeError;
use kfd_abi::{GpuAddr, Target};
use kfd_pm4::scratch::ScratchLayout;

use crate::layout::*;
use crate::signal::{check_signal, handle};

/// Where `amd_queue_t` counts the packets that producers have claimed: CREATE_QUEUE's write pointer.
pub const WRITE_INDEX_OFFSET: usize = offset_of!(amd_queue_t, write_dispatch_id);

/// Where it counts the slots that the GPU has given back: CREATE_QUEUE's read pointer.
pub const READ_INDEX_OFFSET: usize = offset_of!(amd_queue_t, read_dispatch_id);

/// The bytes that [`set_scratch`] changes. Copy only these into the structure of a live queue.
pub const SCRATCH_BYTES: Range<usize> =
    offset_of!(amd_queue_t, compute_tmpring_size)..offset_of!(amd_queue_t, queue_properties);

/// What an `amd_queue_t` holds before CREATE_QUEUE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSetup {
    /// The ring.
    pub ring: GpuAddr,
    /// Its slots: a power of two.
    pub packets: u32,
    /// Over all XCCs.
    pub compute_units: u32,
    /// `max_waves_per_simd * simd_per_cu`.
    pub waves_per_cu: u32,
    /// Where LDS starts among generic addresses. Old code objects read it here.
    pub lds_aperture: GpuAddr,
    /// The same for scratch.
    pub scratch_aperture: GpuAddr,
    /// Whether packets write their start and end times to their signals.
    pub profiling: bool,
    /// The `amd_signal_t` through which firmware asks for scratch, or null.
    pub inactive_signal: GpuAddr,
}

impl QueueSetup {
    /// With no apertures, profiling or inactive signal.
    pub const fn new(ring: GpuAddr, packets: u32, compute_units: u32, waves_per_cu: u32) -> Self {
        Self {
            ring,
            packets,
            compute_units,
            waves_per_cu,
            lds_aperture: GpuAddr::NULL,
            scratch_aperture: GpuAddr::NULL,
            profiling: false,
            inactive_signal: GpuAddr::NULL,
        }
    }

    /// Sets the bases that GET_PROCESS_APERTURES_NEW gave.
    #[must_use]
    pub const fn with_apertures(self, lds_aperture: GpuAddr, scratch_aperture: GpuAddr) -> Self {
        Self { lds_aperture, scratch_aperture, ..self }
    }

    /// The structure, with no scratch.
    pub fn build(&self) -> Result<amd_queue_t, EncodeError> {
        let count = |what, value: u32| EncodeError::within(what, value.into(), 1, 1 << 31);
        let packets = count("a ring's number of packets", self.packets)?;
        EncodeError::aligned(
            "a ring's number of packets",
            packets.into(),
            packets.next_power_of_two(),
        )?;
        check_signal(self.inactive_signal)?;
        let profiling = if self.profiling { AMD_QUEUE_PROPERTIES_ENABLE_PROFILING } else { 0 };
        Ok(amd_queue_t {
            hsa_queue: hsa_queue_t {
                type_: HSA_QUEUE_TYPE_MULTI,
                features: HSA_QUEUE_FEATURE_KERNEL_DISPATCH,
                base_address: self.ring.get(),
                size: packets,
                ..Default::default()
            },
            group_segment_aperture_base_hi: self.lds_aperture.hi(),
            private_segment_aperture_base_hi: self.scratch_aperture.hi(),
            max_cu_id: count("the number of compute units", self.compute_units)? - 1,
            max_wave_id: count("a compute unit's number of waves", self.waves_per_cu)? - 1,
            read_dispatch_id_field_base_byte_offset: READ_INDEX_OFFSET as u32,
            queue_properties: AMD_QUEUE_PROPERTIES_IS_PTR64 | profiling,
            queue_inactive_signal: handle(self.inactive_signal),
            ..Default::default()
        })
    }
}

/// Gives the queue scratch. `share` is the first XCC's; those of the others follow it in memory.
///
/// Firmware may work from a copy of these fields. So change them only when it asks, or drain the
/// queue, change them, and call UPDATE_QUEUE.
pub fn set_scratch(
    target: Target,
    queue: &mut amd_queue_t,
    share: &ScratchLayout,
) -> Result<(), EncodeError> {
    queue.scratch_resource_descriptor = share.queue_descriptor(target)?;
    queue.compute_tmpring_size = share.tmpring_size().into();
    queue.scratch_backing_memory_location = share.base().get();
    queue.scratch_backing_memory_byte_size = share.bytes();
    queue.scratch_wave64_lane_byte_size = share.wave_bytes() / 64;
    Ok(())
}

/// A signal at `value`. With an `event`, its slot in the event page and its id, each change that the
/// GPU makes raises that event.
pub fn signal(value: i64, event: Option<(GpuAddr, u32)>) -> amd_signal_t {
    let (mailbox, event_id) = event.unwrap_or_default();
    let mut signal = amd_signal_t {
        kind: AMD_SIGNAL_KIND_USER.into(),
        event_mailbox_ptr: mailbox.get(),
        event_id,
        ..Default::default()
    };
    signal.set_value(value);
    signal
}
