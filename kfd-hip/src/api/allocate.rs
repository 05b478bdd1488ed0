//! Allocating and freeing.

use kfd::Memory;

use super::prelude::*;
use crate::memory::{FINE_GRAINED, Kind};
use crate::properties::ALIGNMENT;

fn allocate(
    runtime: &Runtime,
    (pointer, bytes): (Out<*mut c_void>, usize),
    kind: (Kind, c_uint),
    memory: Memory,
) -> Result {
    runtime.captures.forbid_side_effect()?;
    pointer.set(std::ptr::null_mut())?;
    if bytes == 0 {
        return Ok(());
    }
    pointer.set(runtime.memory.allocate(runtime.current().gpu, bytes, kind, memory)?.start.as_ptr())
}

pub(crate) fn hipMalloc(runtime: &Runtime, pointer: Out<*mut c_void>, bytes: usize) -> Result {
    hipExtMallocWithFlags(runtime, pointer, bytes, hipDeviceMallocDefault)
}

pub(crate) fn hipExtMallocWithFlags(
    runtime: &Runtime,
    pointer: Out<*mut c_void>,
    bytes: usize,
    flags: c_uint,
) -> Result {
    let memory = match flags {
        hipDeviceMallocDefault => Memory::vram(),
        hipDeviceMallocFinegrained => Memory::vram().coherent(),
        hipDeviceMallocUncached => Memory::vram().coherent().uncached(),
        hipDeviceMallocContiguous => Memory::vram().uncached().contiguous(),
        _ => return Err(hipErrorInvalidValue),
    };
    allocate(runtime, (pointer, bytes), (Kind::Device, flags), memory)
}

pub(crate) fn hipMallocPitch(
    runtime: &Runtime,
    pointer: Out<*mut c_void>,
    pitch: Out<usize>,
    width: usize,
    height: usize,
) -> Result {
    let padded = width.checked_next_multiple_of(ALIGNMENT).ok_or(hipErrorInvalidValue)?;
    pitch.set(padded)?;
    hipMalloc(runtime, pointer, padded.saturating_mul(height))
}

pub(crate) use hipMallocPitch as hipMemAllocPitch;

pub(crate) fn hipMalloc3D(runtime: &Runtime, out: Out<hipPitchedPtr>, extent: hipExtent) -> Result {
    out.check()?;
    let mut made =
        hipPitchedPtr { xsize: extent.width, ysize: extent.height, ..Default::default() };
    let (pointer, pitch) = (Out::to(&mut made.ptr), Out::to(&mut made.pitch));
    hipMallocPitch(
        runtime,
        pointer,
        pitch,
        extent.width,
        extent.height.saturating_mul(extent.depth),
    )?;
    out.set(made)
}

pub(crate) fn hipHostMalloc(
    runtime: &Runtime,
    pointer: Out<*mut c_void>,
    bytes: usize,
    flags: c_uint,
) -> Result {
    let is_coherent = flags & hipHostMallocNonCoherent == 0;
    valid(is_coherent || flags & hipHostMallocCoherent == 0)?;
    let memory = if is_coherent { FINE_GRAINED } else { Memory::pinned() };
    allocate(runtime, (pointer, bytes), (Kind::Host, flags), memory)
}

pub(crate) use hipHostMalloc as hipHostAlloc;

pub(crate) fn hipMallocHost(runtime: &Runtime, pointer: Out<*mut c_void>, bytes: usize) -> Result {
    hipHostMalloc(runtime, pointer, bytes, hipHostMallocDefault)
}

pub(crate) use hipMallocHost as hipMemAllocHost;

/// It stays on the host, where every device reaches it.
pub(crate) fn hipMallocManaged(
    runtime: &Runtime,
    pointer: Out<*mut c_void>,
    bytes: usize,
    flags: c_uint,
) -> Result {
    valid(bytes != 0 && [hipMemAttachGlobal, hipMemAttachHost].contains(&flags))?;
    allocate(runtime, (pointer, bytes), (Kind::Managed, 0), FINE_GRAINED)
}

/// Forgets an allocation, and waits for every device that may be using it.
pub(super) fn release(
    runtime: &Runtime,
    pointer: Address,
    is_right: fn(Kind) -> bool,
    otherwise: hipError_t,
) -> Result {
    // A host function cannot wait for the work behind it, which may need the memory.
    ensure(!THREAD.with(|thread| thread.runs_host_functions.get()), hipErrorIllegalState)?;
    let allocation = runtime.memory.remove(pointer, is_right).ok_or(otherwise)?;
    for other in runtime.devices.iter().filter(|it| runtime.memory.is_shared(&allocation, it.gpu)) {
        // Its faults are for its own calls to report.
        let _ = other.streams.synchronize();
    }
    runtime.devices[allocation.gpu.ordinal].streams.synchronize()
}

pub(crate) fn hipFree(runtime: &Runtime, pointer: Address) -> Result {
    runtime.captures.forbid_side_effect()?;
    if pointer.is_null() {
        return Ok(());
    }
    release(runtime, pointer, Kind::is_allocated, hipErrorInvalidValue)
}

pub(crate) use hipFree as hipFreeHost;

pub(crate) use hipFree as hipHostFree;

pub(crate) fn hipHostRegister(
    runtime: &Runtime,
    pointer: Address,
    bytes: usize,
    flags: c_uint,
) -> Result {
    let known = hipHostRegisterPortable
        | hipHostRegisterMapped
        | hipHostRegisterIoMemory
        | hipHostRegisterReadOnly;
    valid(bytes != 0 && flags & !known == 0)?;
    runtime.memory.register(runtime.current().gpu, (pointer, bytes), flags)
}

pub(crate) fn hipHostUnregister(runtime: &Runtime, pointer: Address) -> Result {
    valid(!pointer.is_null())?;
    release(runtime, pointer, |kind| kind == Kind::Registered, hipErrorHostMemoryNotRegistered)
}
