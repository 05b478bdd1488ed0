//! Copies. Each form without `Async` uses the null stream, and waits for it.

use super::prelude::*;
use crate::code::registry;
use crate::copy::{Size, copy};

/// Has `submit` use a stream, and waits for that.
pub(super) fn waiting(
    runtime: &Runtime,
    stream: hipStream_t,
    submit: impl Fn() -> Result,
) -> Result {
    let stream = runtime.stream(stream)?;
    if let Some(capture) = stream.capture() {
        return Err(capture.refuse(hipErrorStreamCaptureUnsupported));
    }
    submit().and_then(|()| stream.synchronize())
}

pub(crate) fn hipMemcpyAsync(
    runtime: &Runtime,
    to: Address,
    from: Address,
    bytes: usize,
    kind: hipMemcpyKind,
    stream: hipStream_t,
) -> Result {
    hipMemcpy2DAsync(runtime, to, bytes, from, bytes, bytes, 1, kind, stream)
}

pub(crate) fn hipMemcpyWithStream(
    runtime: &Runtime,
    to: Address,
    from: Address,
    bytes: usize,
    kind: hipMemcpyKind,
    stream: hipStream_t,
) -> Result {
    waiting(runtime, stream, || hipMemcpyAsync(runtime, to, from, bytes, kind, stream))
}

pub(crate) fn hipMemcpy(
    runtime: &Runtime,
    to: Address,
    from: Address,
    bytes: usize,
    kind: hipMemcpyKind,
) -> Result {
    hipMemcpyWithStream(runtime, to, from, bytes, kind, NULL_STREAM)
}

/// The pointers tell the direction. This kind only rules out that both are the host's.
const ON_A_DEVICE: hipMemcpyKind = hipMemcpyDeviceToDevice;

pub(crate) fn hipMemcpyDtoD(runtime: &Runtime, to: Address, from: Address, bytes: usize) -> Result {
    hipMemcpy(runtime, to, from, bytes, ON_A_DEVICE)
}

pub(crate) use hipMemcpyDtoD as hipMemcpyDtoH;

pub(crate) use hipMemcpyDtoD as hipMemcpyHtoD;

pub(crate) fn hipMemcpyDtoDAsync(
    runtime: &Runtime,
    to: Address,
    from: Address,
    bytes: usize,
    stream: hipStream_t,
) -> Result {
    hipMemcpyAsync(runtime, to, from, bytes, ON_A_DEVICE, stream)
}

pub(crate) use hipMemcpyDtoDAsync as hipMemcpyDtoHAsync;

pub(crate) use hipMemcpyDtoDAsync as hipMemcpyHtoDAsync;

pub(crate) fn hipMemcpyPeerAsync(
    runtime: &Runtime,
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: usize,
    stream: hipStream_t,
) -> Result {
    runtime.device(to_device).and(runtime.device(from_device))?;
    hipMemcpyDtoDAsync(runtime, to, from, bytes, stream)
}

/// It follows the work of both devices.
pub(crate) fn hipMemcpyPeer(
    runtime: &Runtime,
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: usize,
) -> Result {
    for device in [runtime.device(to_device)?, runtime.device(from_device)?] {
        device.streams.null().synchronize()?;
    }
    hipMemcpyDtoD(runtime, to, from, bytes)
}

pub(crate) fn hipMemcpy2DAsync(
    runtime: &Runtime,
    to: Address,
    to_pitch: usize,
    from: Address,
    from_pitch: usize,
    width: usize,
    height: usize,
    kind: hipMemcpyKind,
    stream: hipStream_t,
) -> Result {
    let (stream, ends) = (runtime.stream(stream)?, ((to, to_pitch), (from, from_pitch)));
    ensure(width <= to_pitch.min(from_pitch), hipErrorInvalidPitchValue)?;
    copy((&stream, &runtime.memory), ends, Size { width, height }, kind)
}

pub(crate) fn hipMemcpy2D(
    runtime: &Runtime,
    to: Address,
    to_pitch: usize,
    from: Address,
    from_pitch: usize,
    width: usize,
    height: usize,
    kind: hipMemcpyKind,
) -> Result {
    waiting(runtime, NULL_STREAM, || {
        hipMemcpy2DAsync(runtime, to, to_pitch, from, from_pitch, width, height, kind, NULL_STREAM)
    })
}

/// Where a point of pitched memory lies.
pub(super) fn locate(memory: hipPitchedPtr, hipPos { x, y, z }: hipPos) -> Result<Address> {
    valid(!memory.ptr.is_null())?;
    let row = z.saturating_mul(memory.ysize).saturating_add(y);
    Address::of(memory.ptr).add(row.saturating_mul(memory.pitch).saturating_add(x))
}

/// The number of slices, and the rows of each. Slices that follow each other are one.
pub(super) fn slices(extent: hipExtent, in_each: &[hipPitchedPtr]) -> (usize, usize) {
    match in_each.iter().all(|memory| memory.ysize == extent.height) {
        _ if extent.width == 0 || extent.height == 0 => (0, 0),
        true => (1, extent.height.saturating_mul(extent.depth)),
        false => (extent.depth, extent.height),
    }
}

pub(crate) fn hipMemcpy3DAsync(
    runtime: &Runtime,
    parameters: Option<hipMemcpy3DParms>,
    stream: hipStream_t,
) -> Result {
    let all = parameters.ok_or(hipErrorInvalidValue)?;
    ensure(all.dstArray.is_null() && all.srcArray.is_null(), hipErrorNotSupported)?;
    let (to, from, width) = (all.dstPtr, all.srcPtr, all.extent.width);
    for (memory, corner) in [(to, all.dstPos), (from, all.srcPos)] {
        ensure(memory.xsize <= memory.pitch, hipErrorInvalidPitchValue)?;
        valid(corner.x.saturating_add(width) <= memory.pitch)?;
        valid(all.extent.depth <= 1 || all.extent.height <= memory.ysize)?;
    }
    let (depth, height) = slices(all.extent, &[to, from]);
    // The last comes first, so that a copy that leaves its memory changes nothing.
    (0..depth).rev().try_for_each(|slice| {
        let at =
            |memory, it: hipPos| locate(memory, hipPos { z: it.z.saturating_add(slice), ..it });
        let (target, source) = (at(to, all.dstPos)?, at(from, all.srcPos)?);
        hipMemcpy2DAsync(
            runtime, target, to.pitch, source, from.pitch, width, height, all.kind, stream,
        )
    })
}

pub(crate) fn hipMemcpy3D(runtime: &Runtime, parameters: Option<hipMemcpy3DParms>) -> Result {
    waiting(runtime, NULL_STREAM, || hipMemcpy3DAsync(runtime, parameters, NULL_STREAM))
}

pub(crate) fn hipMemcpyParam2DAsync(
    runtime: &Runtime,
    parameters: Option<hip_Memcpy2D>,
    stream: hipStream_t,
) -> Result {
    let all = parameters.ok_or(hipErrorInvalidValue)?;
    let (width, height) = (all.WidthInBytes, all.Height);
    let end = |kind, host: *const c_void, device, pitch: usize, (x, y)| {
        ensure(kind != hipMemoryTypeArray, hipErrorNotSupported)?;
        let ptr = if kind == hipMemoryTypeHost { host.cast_mut() } else { device };
        let pitch = if pitch == 0 { width } else { pitch };
        let memory = hipPitchedPtr { ptr, pitch, ..Default::default() };
        locate(memory, hipPos { x, y, z: 0 }).map(|start| (start, pitch))
    };
    let (to, from) = ((all.dstXInBytes, all.dstY), (all.srcXInBytes, all.srcY));
    let to = end(all.dstMemoryType, all.dstHost, all.dstDevice, all.dstPitch, to)?;
    let from = end(all.srcMemoryType, all.srcHost, all.srcDevice, all.srcPitch, from)?;
    hipMemcpy2DAsync(runtime, to.0, to.1, from.0, from.1, width, height, hipMemcpyDefault, stream)
}

pub(crate) fn hipMemcpyParam2D(runtime: &Runtime, parameters: Option<hip_Memcpy2D>) -> Result {
    waiting(runtime, NULL_STREAM, || hipMemcpyParam2DAsync(runtime, parameters, NULL_STREAM))
}

/// Where some bytes of a variable start. `wrong` is the kind of copy that goes the other way.
fn in_variable(
    runtime: &Runtime,
    (symbol, offset, bytes): (Address, usize, usize),
    (kind, wrong): (hipMemcpyKind, hipMemcpyKind),
) -> Result<Address> {
    ensure(kind != wrong && kind != hipMemcpyHostToHost, hipErrorInvalidMemcpyDirection)?;
    let variable = registry::variable(symbol, runtime.current().gpu)?;
    Ok(variable.slice(offset..offset.saturating_add(bytes))?.address().into())
}

pub(crate) fn hipMemcpyToSymbolAsync(
    runtime: &Runtime,
    symbol: Address,
    from: Address,
    bytes: usize,
    offset: usize,
    kind: hipMemcpyKind,
    stream: hipStream_t,
) -> Result {
    let to = in_variable(runtime, (symbol, offset, bytes), (kind, hipMemcpyDeviceToHost))?;
    hipMemcpyAsync(runtime, to, from, bytes, kind, stream)
}

pub(crate) fn hipMemcpyToSymbol(
    runtime: &Runtime,
    symbol: Address,
    from: Address,
    bytes: usize,
    offset: usize,
    kind: hipMemcpyKind,
) -> Result {
    let to = in_variable(runtime, (symbol, offset, bytes), (kind, hipMemcpyDeviceToHost))?;
    hipMemcpy(runtime, to, from, bytes, kind)
}

pub(crate) fn hipMemcpyFromSymbolAsync(
    runtime: &Runtime,
    to: Address,
    symbol: Address,
    bytes: usize,
    offset: usize,
    kind: hipMemcpyKind,
    stream: hipStream_t,
) -> Result {
    let from = in_variable(runtime, (symbol, offset, bytes), (kind, hipMemcpyHostToDevice))?;
    hipMemcpyAsync(runtime, to, from, bytes, kind, stream)
}

pub(crate) fn hipMemcpyFromSymbol(
    runtime: &Runtime,
    to: Address,
    symbol: Address,
    bytes: usize,
    offset: usize,
    kind: hipMemcpyKind,
) -> Result {
    let from = in_variable(runtime, (symbol, offset, bytes), (kind, hipMemcpyHostToDevice))?;
    hipMemcpy(runtime, to, from, bytes, kind)
}
