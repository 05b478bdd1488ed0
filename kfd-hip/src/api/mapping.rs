//! Addresses and memory, each got by itself and then joined.

use kfd::Memory;

use super::prelude::*;
use crate::memory::{Kind, Place};
use crate::pointers::FromC;

/// The driver's page.
const GRANULE: usize = 4096;
/// VRAM at a multiple of this is mapped with large pages.
const LARGE_PAGE: usize = 2 << 20;

type Handle = hipMemGenericAllocationHandle_t;

pub(crate) fn hipMemGetAllocationGranularity(
    runtime: &Runtime,
    bytes: Out<usize>,
    kind: Option<hipMemAllocationProp>,
    flags: hipMemAllocationGranularity_flags,
) -> Result {
    device_of(runtime, kind)?;
    bytes.set(match flags {
        hipMemAllocationGranularityMinimum => GRANULE,
        hipMemAllocationGranularityRecommended => LARGE_PAGE,
        _ => return Err(hipErrorInvalidValue),
    })
}

fn device_at(runtime: &Runtime, location: hipMemLocation) -> Result<&kfd::Device> {
    valid(location.type_ == hipMemLocationTypeDevice)?;
    Ok(&runtime.device(location.id).or(Err(hipErrorInvalidValue))?.gpu.device)
}

fn device_of(runtime: &Runtime, kind: Option<hipMemAllocationProp>) -> Result<&kfd::Device> {
    let kind = kind.filter(|kind| kind.type_ == hipMemAllocationTypePinned);
    device_at(runtime, kind.ok_or(hipErrorInvalidValue)?.location)
}

/// The address that the program would like is only a hint.
pub(crate) fn hipMemAddressReserve(
    runtime: &Runtime,
    pointer: Out<*mut c_void>,
    bytes: usize,
    alignment: usize,
    _hint: Address,
    flags: u64,
) -> Result {
    valid(!pointer.is_null() && flags == 0 && alignment.count_ones() <= 1)?;
    pointer.set(runtime.memory.reserve(bytes, alignment.max(LARGE_PAGE))?.as_ptr())
}

pub(crate) fn hipMemAddressFree(runtime: &Runtime, pointer: Address, bytes: usize) -> Result {
    runtime.memory.unreserve(pointer, bytes)
}

pub(crate) fn hipMemCreate(
    runtime: &Runtime,
    handle: Out<Handle>,
    bytes: usize,
    kind: Option<hipMemAllocationProp>,
    flags: u64,
) -> Result {
    valid(!handle.is_null() && flags == 0 && bytes != 0 && bytes.is_multiple_of(GRANULE))?;
    let memory = device_of(runtime, kind)?.alloc_in(bytes, Memory::vram().dedicated())?;
    handle.set(runtime.unmapped.insert(memory))
}

/// The memory lasts as long as it is mapped.
pub(crate) fn hipMemRelease(runtime: &Runtime, handle: Handle) -> Result {
    runtime.unmapped.remove(handle).map(drop).ok_or(hipErrorInvalidValue)
}

/// Its own device can use it at once.
pub(crate) fn hipMemMap(
    runtime: &Runtime,
    pointer: Address,
    bytes: usize,
    offset: usize,
    handle: Handle,
    flags: u64,
) -> Result {
    let memory = runtime.unmapped.get(handle).ok_or(hipErrorInvalidValue)?;
    valid(flags == 0 && offset == 0 && bytes == memory.len())?;
    runtime.memory.map(pointer, &memory)
}

/// The mappings that make up exactly these addresses.
fn mappings(runtime: &Runtime, start: Address, bytes: usize) -> Result<Vec<Place>> {
    let (mut all, mut covered) = (Vec::new(), 0);
    while covered < bytes {
        let place = runtime.memory.find(start.add(covered)?).ok_or(hipErrorInvalidValue)?;
        valid(place.offset == 0 && place.allocation.kind == Kind::Mapped)?;
        covered += place.allocation.buffer.len();
        all.push(place);
    }
    valid(covered == bytes && bytes != 0).map(|()| all)
}

pub(crate) fn hipMemUnmap(runtime: &Runtime, pointer: Address, bytes: usize) -> Result {
    let starts: Vec<_> =
        mappings(runtime, pointer, bytes)?.iter().map(|it| it.allocation.start).collect();
    let is_mapped = |kind| kind == Kind::Mapped;
    let unmap = |start| super::allocate::release(runtime, start, is_mapped, hipErrorInvalidValue);
    starts.into_iter().map(unmap).fold(Ok(()), Result::and)
}

/// A device that may read may write too, and keeps its access until the memory is unmapped.
pub(crate) fn hipMemSetAccess(
    runtime: &Runtime,
    pointer: Address,
    bytes: usize,
    rights: *const hipMemAccessDesc,
    count: usize,
) -> Result {
    let mappings = mappings(runtime, pointer, bytes)?;
    valid(count != 0)?;
    for index in 0..count {
        // SAFETY: the program passes so many, and a null pointer ends the first round.
        let right: Option<hipMemAccessDesc> = unsafe { FromC::from_c(rights.wrapping_add(index)) };
        let hipMemAccessDesc { location, flags } = right.ok_or(hipErrorInvalidValue)?;
        let device = device_at(runtime, location)?;
        if flags != hipMemAccessFlagsProtNone {
            mappings.iter().try_for_each(|place| place.allocation.buffer.map_on(device))?;
        }
    }
    Ok(())
}
