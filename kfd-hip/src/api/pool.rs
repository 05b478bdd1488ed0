//! Memory that is allocated and freed in a stream's order. Each device has one pool, which is the
//! runtime's own allocator.

use std::sync::atomic::Ordering::Relaxed;

use kfd::Memory;

use super::prelude::*;
use crate::memory::Kind;
use crate::runtime::PerDevice;
use crate::work::Work;

fn owner(runtime: &Runtime, pool: hipMemPool_t) -> Result<&PerDevice> {
    runtime.devices.get(pool.addr().wrapping_sub(1)).ok_or(hipErrorInvalidValue)
}

pub(crate) fn hipDeviceGetDefaultMemPool(
    runtime: &Runtime,
    pool: Out<hipMemPool_t>,
    device: c_int,
) -> Result {
    pool.check()?;
    pool.set(std::ptr::without_provenance_mut(runtime.device(device)?.gpu.ordinal + 1))
}

pub(crate) use hipDeviceGetDefaultMemPool as hipDeviceGetMemPool;

fn allocate(
    runtime: &Runtime,
    (pointer, bytes): (Out<*mut c_void>, usize),
    device: Option<&PerDevice>,
    stream: hipStream_t,
) -> Result {
    pointer.set(std::ptr::null_mut())?;
    let stream = runtime.stream(stream).or(Err(hipErrorInvalidHandle))?;
    if bytes == 0 {
        return Ok(());
    }
    let gpu = device.map_or(stream.gpu, |device| device.gpu);
    let allocation = runtime.memory.allocate(gpu, bytes, (Kind::Pooled, 0), Memory::vram())?;
    pointer.set(allocation.start.as_ptr())?;
    // Each launch of a graph finds it at the same address.
    stream.capture().map_or(Ok(()), |_| stream.submit(Work::Keep(allocation)))
}

pub(crate) fn hipMallocAsync(
    runtime: &Runtime,
    pointer: Out<*mut c_void>,
    bytes: usize,
    stream: hipStream_t,
) -> Result {
    allocate(runtime, (pointer, bytes), None, stream)
}

pub(crate) fn hipMallocFromPoolAsync(
    runtime: &Runtime,
    pointer: Out<*mut c_void>,
    bytes: usize,
    pool: hipMemPool_t,
    stream: hipStream_t,
) -> Result {
    allocate(runtime, (pointer, bytes), Some(owner(runtime, pool)?), stream)
}

pub(crate) fn hipFreeAsync(runtime: &Runtime, pointer: Address, stream: hipStream_t) -> Result {
    valid(!pointer.is_null())?;
    let stream = runtime.stream(stream).or(Err(hipErrorInvalidHandle))?;
    let allocation = runtime.memory.remove(pointer, Kind::is_allocated);
    stream.submit(Work::Keep(allocation.ok_or(hipErrorInvalidValue)?))
}

pub(crate) fn hipMemPoolTrimTo(runtime: &Runtime, pool: hipMemPool_t) -> Result {
    owner(runtime, pool)?;
    Ok(runtime.context.trim()?)
}

pub(crate) fn hipMemPoolGetAttribute(
    runtime: &Runtime,
    pool: hipMemPool_t,
    attribute: hipMemPoolAttr,
    value: Out<c_void>,
) -> Result {
    let device = owner(runtime, pool)?;
    let usage = runtime.memory.with_pool(device.gpu, |usage| *usage);
    let bytes = match attribute {
        hipMemPoolReuseFollowEventDependencies..=hipMemPoolReuseAllowInternalDependencies => {
            // SAFETY: these attributes are `int`s.
            return unsafe { value.cast::<c_int>() }.set(1);
        }
        hipMemPoolAttrReleaseThreshold => device.release_threshold.load(Relaxed),
        hipMemPoolAttrReservedMemCurrent | hipMemPoolAttrUsedMemCurrent => usage.now,
        hipMemPoolAttrReservedMemHigh | hipMemPoolAttrUsedMemHigh => usage.most,
        _ => return Err(hipErrorInvalidValue),
    };
    // SAFETY: the others have 64 bits.
    unsafe { value.cast() }.set(bytes)
}

/// Memory is reused only once its work is over, which every policy allows.
pub(crate) fn hipMemPoolSetAttribute(
    runtime: &Runtime,
    pool: hipMemPool_t,
    attribute: hipMemPoolAttr,
    value: Out<c_void>,
) -> Result {
    let device = owner(runtime, pool)?;
    // SAFETY: it is read only for the attributes that have 64 bits.
    let bytes = || unsafe { value.cast::<u64>() }.get();
    match attribute {
        hipMemPoolReuseFollowEventDependencies..=hipMemPoolReuseAllowInternalDependencies => {
            value.check()
        }
        hipMemPoolAttrReleaseThreshold => {
            bytes().map(|bytes| device.release_threshold.store(bytes, Relaxed))
        }
        hipMemPoolAttrReservedMemHigh | hipMemPoolAttrUsedMemHigh => valid(bytes()? == 0)
            .map(|()| runtime.memory.with_pool(device.gpu, |usage| usage.most = 0)),
        _ => Err(hipErrorInvalidValue),
    }
}
