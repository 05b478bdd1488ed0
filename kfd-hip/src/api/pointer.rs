//! Questions about a pointer, and hints about its memory.

use super::prelude::*;
use crate::memory::{Kind, Place};

fn find(runtime: &Runtime, pointer: Address) -> Result<Place> {
    runtime.memory.find(pointer).ok_or(hipErrorInvalidValue)
}

fn describe(Place { allocation, offset }: &Place) -> Result<hipPointerAttribute_t> {
    let is_managed = [Kind::Managed, Kind::Variable].contains(&allocation.kind);
    let (kind, on_host) = match allocation.is_on_host() {
        true => (hipMemoryTypeHost, allocation.start.add(*offset)?.as_ptr()),
        false => (hipMemoryTypeDevice, std::ptr::null_mut()),
    };
    Ok(hipPointerAttribute_t {
        type_: if is_managed { hipMemoryTypeManaged } else { kind },
        device: allocation.gpu.ordinal as c_int,
        devicePointer: allocation.device_start.add(*offset)?.as_ptr(),
        hostPointer: on_host,
        isManaged: is_managed.into(),
        allocationFlags: allocation.flags,
    })
}

pub(crate) fn hipPointerGetAttributes(
    runtime: &Runtime,
    attributes: Out<hipPointerAttribute_t>,
    pointer: Address,
) -> Result {
    valid(by_release(!attributes.is_null() && !pointer.is_null(), true))?;
    let (type_, device) = (hipMemoryTypeUnregistered, INVALID_DEVICE);
    attributes.set_if_wanted(match runtime.memory.find(pointer) {
        Some(place) => describe(&place)?,
        None => hipPointerAttribute_t { type_, device, ..Default::default() },
    });
    Ok(())
}

pub(crate) fn hipPointerGetAttribute(
    runtime: &Runtime,
    value: Out<c_void>,
    attribute: hipPointer_attribute,
    pointer: Address,
) -> Result {
    let place = find(runtime, pointer)?;
    let (all, allocation) = (describe(&place)?, &place.allocation);
    let is_on_host = allocation.is_on_host();
    // SAFETY: each attribute has the type that AMD's library writes for it.
    unsafe {
        match attribute {
            HIP_POINTER_ATTRIBUTE_MEMORY_TYPE => {
                value.cast().set(if is_on_host { hipMemoryTypeHost } else { hipMemoryTypeDevice })
            }
            HIP_POINTER_ATTRIBUTE_DEVICE_POINTER => value.cast().set(all.devicePointer),
            HIP_POINTER_ATTRIBUTE_HOST_POINTER => {
                value.cast().set(all.hostPointer).and(valid(is_on_host))
            }
            HIP_POINTER_ATTRIBUTE_BUFFER_ID => value.cast().set(allocation.id as u32),
            HIP_POINTER_ATTRIBUTE_IS_MANAGED => value.cast().set(all.isManaged != 0),
            HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL => value.cast().set(all.device),
            HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR => value.cast().set(allocation.start),
            HIP_POINTER_ATTRIBUTE_RANGE_SIZE => value.cast().set(allocation.buffer.len() as u32),
            HIP_POINTER_ATTRIBUTE_MAPPED => value.cast().set(true),
            HIP_POINTER_ATTRIBUTE_ACCESS_FLAGS => value.cast().set(all.allocationFlags),
            HIP_POINTER_ATTRIBUTE_CONTEXT..=HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => {
                Err(hipErrorNotSupported)
            }
            _ => Err(hipErrorInvalidValue),
        }
    }
}

pub(crate) fn hipMemGetAddressRange(
    runtime: &Runtime,
    start: Out<hipDeviceptr_t>,
    bytes: Out<usize>,
    pointer: Address,
) -> Result {
    let Place { allocation, .. } = runtime.memory.find(pointer).ok_or(hipErrorNotFound)?;
    start.set_if_wanted(allocation.device_start.as_ptr());
    bytes.set_if_wanted(allocation.buffer.len());
    Ok(())
}

pub(crate) fn hipMemPtrGetInfo(runtime: &Runtime, pointer: Address, bytes: Out<usize>) -> Result {
    bytes.set(find(runtime, pointer)?.allocation.buffer.len())
}

pub(crate) fn hipHostGetDevicePointer(
    runtime: &Runtime,
    on_device: Out<*mut c_void>,
    pointer: Address,
    flags: c_uint,
) -> Result {
    valid(flags == 0)?;
    on_device.set(describe(&find(runtime, pointer)?)?.devicePointer)
}

pub(crate) fn hipHostGetFlags(runtime: &Runtime, flags: Out<c_uint>, pointer: Address) -> Result {
    let Place { allocation, .. } = find(runtime, pointer)?;
    valid([Kind::Host, Kind::Managed].contains(&allocation.kind))?;
    flags.set(allocation.flags)
}

/// Managed memory never moves, so a hint is only checked.
fn check_hint(runtime: &Runtime, pointer: Address, bytes: usize, device: c_int) -> Result {
    valid(!pointer.is_null() && bytes != 0)?;
    runtime.memory.find(pointer).map(|place| place.buffer(bytes)).transpose()?;
    if device == CPU_DEVICE { Ok(()) } else { runtime.device(device).map(drop) }
}

pub(crate) fn hipMemAdvise(
    runtime: &Runtime,
    pointer: Address,
    bytes: usize,
    advice: hipMemoryAdvise,
    device: c_int,
) -> Result {
    let device = match advice {
        hipMemAdviseSetReadMostly | hipMemAdviseUnsetReadMostly => CPU_DEVICE,
        hipMemAdviseSetPreferredLocation..=hipMemAdviseUnsetAccessedBy
        | hipMemAdviseSetCoarseGrain
        | hipMemAdviseUnsetCoarseGrain => device,
        _ => return Err(hipErrorInvalidValue),
    };
    check_hint(runtime, pointer, bytes, device)
}

pub(crate) fn hipMemPrefetchAsync(
    runtime: &Runtime,
    pointer: Address,
    bytes: usize,
    device: c_int,
    stream: hipStream_t,
) -> Result {
    runtime.stream(stream)?;
    check_hint(runtime, pointer, bytes, device)?;
    ensure(device == CPU_DEVICE || runtime.memory.find(pointer).is_some(), hipErrorNotSupported)
}

pub(crate) fn hipStreamAttachMemAsync(
    runtime: &Runtime,
    stream: hipStream_t,
    pointer: Address,
    bytes: usize,
    flags: c_uint,
) -> Result {
    runtime.stream(stream)?;
    valid([0, find(runtime, pointer)?.allocation.buffer.len()].contains(&bytes))?;
    let is_single = flags == hipMemAttachSingle && !stream.is_null();
    valid(is_single || [hipMemAttachGlobal, hipMemAttachHost].contains(&flags))
}
