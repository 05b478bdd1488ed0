//! Devices, their properties and their peers.

use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use crate::memory::Allocations;
use crate::properties::capability;
use crate::runtime::PerDevice;

/// The most that CLR takes (`kMaxStackSize`).
const MAX_STACK_BYTES: usize = (128 << 10) - 16;

/// Programs read the count even if the call fails.
pub(crate) fn hipGetDeviceCount(count: Out<c_int>) -> hipError_t {
    let found = Runtime::get().map(|runtime| runtime.devices.len() as c_int);
    crate::boundary::finish(count.set(found.unwrap_or(0)).and(found.map(drop)))
}

pub(crate) fn hipGetDevice(runtime: &Runtime, device: Out<c_int>) -> Result {
    device.set(runtime.current().gpu.ordinal as c_int)
}

pub(crate) fn hipSetDevice(runtime: &Runtime, device: c_int) -> Result {
    runtime.device(device).map(|it| THREAD.with(|thread| thread.device.set(it.gpu.ordinal)))
}

pub(crate) fn hipDeviceGet(runtime: &Runtime, device: Out<hipDevice_t>, ordinal: c_int) -> Result {
    device.check()?;
    runtime.device(ordinal).and_then(|_| device.set(ordinal))
}

pub(crate) fn hipDeviceSynchronize(runtime: &Runtime) -> Result {
    let device = runtime.current();
    let is_here = |capture: &crate::capture::Capture| capture.device == device.gpu.ordinal;
    runtime.captures.forbid(is_here, hipErrorStreamCaptureUnsupported)?;
    device.streams.synchronize()
}

pub(crate) fn hipDeviceReset(runtime: &Runtime) -> Result {
    runtime.reset(runtime.current());
    Ok(())
}

pub(crate) fn hipGetDevicePropertiesR0600(
    runtime: &Runtime,
    properties: Out<hipDeviceProp_tR0600>,
    device: c_int,
) -> Result {
    properties.check()?;
    properties.set(runtime.device(device)?.properties()?.public)
}

pub(crate) fn hipGetDevicePropertiesR0000(
    runtime: &Runtime,
    properties: Out<hipDeviceProp_tR0000>,
    device: c_int,
) -> Result {
    properties.check()?;
    properties.set(runtime.device(device)?.properties()?.old())
}

pub(crate) use hipGetDevicePropertiesR0000 as hipGetDeviceProperties;

pub(crate) fn hipDeviceGetAttribute(
    runtime: &Runtime,
    value: Out<c_int>,
    attribute: hipDeviceAttribute_t,
    device: c_int,
) -> Result {
    value.check()?;
    value.set(runtime.device(device)?.properties()?.attribute(attribute)?)
}

pub(crate) fn hipDeviceComputeCapability(
    runtime: &Runtime,
    major: Out<c_int>,
    minor: Out<c_int>,
    device: hipDevice_t,
) -> Result {
    let version = capability(runtime.device(device)?.gpu);
    major.set(version.0).and(minor.set(version.1))
}

pub(crate) fn hipDeviceTotalMem(runtime: &Runtime, bytes: Out<usize>, device: c_int) -> Result {
    bytes.set(runtime.device(device)?.gpu.device.node().vram_bytes() as usize)
}

pub(crate) fn hipMemGetInfo(runtime: &Runtime, free: Out<usize>, total: Out<usize>) -> Result {
    let device = &runtime.current().gpu.device;
    let all = device.node().vram_bytes();
    free.set_if_wanted(device.available_memory()?.min(all) as usize);
    total.set_if_wanted(all as usize);
    Ok(())
}

pub(crate) fn hipDeviceGetUuid(runtime: &Runtime, uuid: Out<hipUUID>, device: c_int) -> Result {
    uuid.set(runtime.device(device)?.properties()?.public.uuid)
}

/// Writes as much of `text` as fits before a zero.
fn write_text(to: Out<c_char>, room: c_int, text: impl Iterator<Item = c_char>) -> Result {
    valid(room > 0)?;
    let mut bytes = text.take(room as usize - 1).chain([0]).enumerate();
    // SAFETY: the program says that there is this much room.
    bytes.try_for_each(|(index, byte)| unsafe { to.element(index) }.set(byte))
}

pub(crate) fn hipDeviceGetName(
    runtime: &Runtime,
    name: Out<c_char>,
    room: c_int,
    device: hipDevice_t,
) -> Result {
    let text = runtime.device(device)?.properties()?.public.name;
    write_text(name, room, text.into_iter().take_while(|&byte| byte != 0))
}

fn pci_address(device: &PerDevice) -> Result<[u32; 4]> {
    let all = device.properties()?;
    let hipDeviceProp_tR0600 { pciDomainID, pciBusID, pciDeviceID, .. } = all.public;
    Ok([pciDomainID as u32, pciBusID as u32, pciDeviceID as u32, all.pci_function])
}

pub(crate) fn hipDeviceGetPCIBusId(
    runtime: &Runtime,
    id: Out<c_char>,
    room: c_int,
    device: c_int,
) -> Result {
    let [domain, bus, slot, function] = pci_address(runtime.device(device)?)?;
    let text = format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}");
    write_text(id, room, text.bytes().map(|byte| byte as c_char))?;
    valid(text.len() < room as usize)
}

pub(crate) fn hipDeviceGetByPCIBusId(
    runtime: &Runtime,
    device: Out<c_int>,
    id: Option<&CStr>,
) -> Result {
    let id = id.unwrap_or_default().to_string_lossy();
    let numbers: Vec<_> = id.split([':', '.']).map(|it| u32::from_str_radix(it, 16).ok()).collect();
    let is_it = |device| pci_address(device).is_ok_and(|address| numbers == address.map(Some));
    device.set(runtime.devices.iter().position(is_it).ok_or(hipErrorInvalidValue)? as c_int)
}

pub(crate) fn hipGetDeviceFlags(runtime: &Runtime, flags: Out<c_uint>) -> Result {
    flags.set(runtime.current().gpu.flags.load(Relaxed))
}

/// Every wait spins briefly and then sleeps, whichever way is asked for.
pub(crate) fn hipSetDeviceFlags(runtime: &Runtime, flags: c_uint) -> Result {
    let known = hipDeviceScheduleMask | hipDeviceMapHost | hipDeviceLmemResizeToMax;
    valid(flags & !known == 0 && (flags & hipDeviceScheduleMask).count_ones() <= 1)?;
    runtime.current().gpu.flags.store(flags & hipDeviceScheduleMask, Relaxed);
    Ok(())
}

pub(crate) fn hipDeviceGetLimit(runtime: &Runtime, value: Out<usize>, limit: hipLimit_t) -> Result {
    valid(!value.is_null() && limit < hipLimitRange)?;
    let gpu = runtime.current().gpu;
    value.set(match limit {
        hipLimitStackSize => gpu.stack_bytes.load(Relaxed) as usize,
        hipLimitMallocHeapSize => gpu.heap_bytes.load(Relaxed),
        _ => return Err(hipErrorUnsupportedLimit),
    })
}

/// The heap grows as it is needed, whatever its limit.
pub(crate) fn hipDeviceSetLimit(runtime: &Runtime, limit: hipLimit_t, value: usize) -> Result {
    let gpu = runtime.current().gpu;
    match limit {
        hipLimitStackSize => {
            valid(value <= MAX_STACK_BYTES).map(|()| gpu.stack_bytes.store(value as u32, Relaxed))
        }
        hipLimitMallocHeapSize => valid((value as u64) < gpu.device.node().vram_bytes())
            .map(|()| gpu.heap_bytes.store(value, Relaxed)),
        hipLimitRange.. => Err(hipErrorInvalidValue),
        _ => Err(hipErrorUnsupportedLimit),
    }
}

/// AMD's GPUs have one arrangement of caches and of LDS banks.
pub(crate) fn hipDeviceSetCacheConfig(_: &Runtime, config: hipFuncCache_t) -> Result {
    valid(config <= hipFuncCachePreferEqual)
}

pub(crate) fn hipDeviceGetCacheConfig(_: &Runtime, config: Out<hipFuncCache_t>) -> Result {
    config.set(hipFuncCachePreferNone)
}

pub(crate) fn hipDeviceSetSharedMemConfig(_: &Runtime, config: hipSharedMemConfig) -> Result {
    valid(config <= hipSharedMemBankSizeEightByte)
}

pub(crate) fn hipDeviceGetSharedMemConfig(_: &Runtime, config: Out<hipSharedMemConfig>) -> Result {
    config.set(hipSharedMemBankSizeFourByte)
}

pub(crate) fn hipDeviceCanAccessPeer(
    runtime: &Runtime,
    can: Out<c_int>,
    device: c_int,
    peer: c_int,
) -> Result {
    can.check()?;
    can.set(Allocations::can_reach(runtime.device(device)?.gpu, runtime.device(peer)?.gpu)?.into())
}

fn set_peer_access(runtime: &Runtime, peer: c_int, is_on: bool) -> Result {
    let (own, peer) = (runtime.current().gpu, runtime.device(peer)?.gpu);
    ensure(Allocations::can_reach(own, peer)?, hipErrorInvalidDevice)?;
    runtime.memory.set_peer(own, peer, is_on)
}

pub(crate) fn hipDeviceEnablePeerAccess(runtime: &Runtime, peer: c_int, flags: c_uint) -> Result {
    valid(flags == 0).and_then(|()| set_peer_access(runtime, peer, true))
}

pub(crate) fn hipDeviceDisablePeerAccess(runtime: &Runtime, peer: c_int) -> Result {
    set_peer_access(runtime, peer, false)
}
