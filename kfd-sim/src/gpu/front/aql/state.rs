//! A queue's `amd_queue_t`, and what firmware tells the runtime through it.

use std::mem::offset_of;

use kfd_abi::ioctl::*;
use kfd_aql::layout::amd_queue_t;
use zerocopy::IntoBytes;

use super::signal::Signal;
use crate::gpu::Step;
use crate::gpu::port::{Port, Route};

/// Why a packet cannot run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::gpu) enum PacketError {
    Dimensions,
    LdsSize,
    Code,
    Unsupported,
    GroupSize,
    Registers,
    Vendor,
}

impl PacketError {
    pub(in crate::gpu) fn exception(self) -> u32 {
        match self {
            Self::Dimensions => EC_QUEUE_PACKET_DISPATCH_DIM_INVALID,
            Self::LdsSize => EC_QUEUE_PACKET_DISPATCH_GROUP_SEGMENT_SIZE_INVALID,
            Self::Code => EC_QUEUE_PACKET_DISPATCH_CODE_INVALID,
            Self::Unsupported => EC_QUEUE_PACKET_UNSUPPORTED,
            Self::GroupSize => EC_QUEUE_PACKET_DISPATCH_WORK_GROUP_SIZE_INVALID,
            Self::Registers => EC_QUEUE_PACKET_DISPATCH_REGISTER_INVALID,
            Self::Vendor => EC_QUEUE_PACKET_VENDOR_UNSUPPORTED,
        }
    }
}

/// A value of the inactive signal. No header has these; ROCr's `DynamicQueueEventsHandler` does.
#[derive(Clone, Copy, Debug)]
pub(in crate::gpu) enum Notice {
    NeedsScratch { wave32: bool },
    ScratchIsFree,
    Error(PacketError),
}

impl Notice {
    fn value(self) -> u64 {
        match self {
            Self::NeedsScratch { wave32: false } => 1,
            Self::NeedsScratch { wave32: true } => 0x400,
            Self::ScratchIsFree => 0x200,
            Self::Error(error) => 2 << (error.exception() - EC_QUEUE_PACKET_DISPATCH_DIM_INVALID),
        }
    }
}

/// The address of an `amd_queue_t`. Its fields are read anew at each use.
#[derive(Clone, Copy, Debug)]
pub(in crate::gpu) struct QueueState(pub(super) u64);

impl QueueState {
    /// CREATE_QUEUE is not told of the structure, only of a field in it.
    pub(in crate::gpu) fn around(read_pointer: u64) -> Self {
        Self(read_pointer.wrapping_sub(offset_of!(amd_queue_t, read_dispatch_id) as u64))
    }

    pub(super) fn read(self, port: &mut Port<'_>) -> Step<amd_queue_t> {
        let mut fields = amd_queue_t::default();
        port.read(Route::Unwatched, self.0, fields.as_mut_bytes()).map(|()| fields)
    }

    pub(super) fn inactive_signal(self, port: &mut Port<'_>) -> Step<Option<Signal>> {
        Signal::at(self.read(port)?.queue_inactive_signal.handle)
    }

    /// Returns whether the queue has a signal to tell it by.
    pub(in crate::gpu) fn notify(self, port: &mut Port<'_>, notice: Notice) -> Step<bool> {
        let Some(signal) = self.inactive_signal(port)? else { return Ok(false) };
        signal.change(port, &|_| notice.value()).map(|()| true)
    }
}

/// The fields that firmware or kernels go by, for the trace. A dispatch's own line has the addresses.
pub(super) fn summary(queue: &amd_queue_t) -> String {
    let [_, word1, _, word3] = queue.scratch_resource_descriptor;
    let fields = [
        ("queue_properties", queue.queue_properties),
        ("max_cu_id", queue.max_cu_id),
        ("max_wave_id", queue.max_wave_id),
        ("group_segment_aperture_base_hi", queue.group_segment_aperture_base_hi),
        ("private_segment_aperture_base_hi", queue.private_segment_aperture_base_hi),
        ("scratch_wave64_lane_byte_size", queue.scratch_wave64_lane_byte_size),
        ("scratch_swizzle", word1 >> 16),
        ("scratch_format", word3),
        ("has_inactive_signal", (queue.queue_inactive_signal.handle != 0).into()),
    ];
    fields
        .iter()
        .fold("amd_queue_t".into(), |line, (name, value)| format!("{line} {name}={value:#x}"))
}
