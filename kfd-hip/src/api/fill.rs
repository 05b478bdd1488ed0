//! Fills. Each form without `Async` uses the null stream, and waits for it.

use kfd::Rows;

use super::copy::{locate, slices, waiting};
use super::prelude::*;
use crate::copy::{Size, fill_from_afar, in_mappings};
use crate::work::{Command, Pattern, Work};

/// The rows count patterns.
fn fill(
    runtime: &Runtime,
    to: Address,
    rows: Rows,
    pattern: Pattern,
    stream: hipStream_t,
) -> Result {
    let (handle, stream, Rows { width, height, pitch }) = (stream, runtime.stream(stream)?, rows);
    if width == 0 || height == 0 {
        return Ok(());
    }
    valid(width <= pitch)?;
    let bytes = Size { width, height }.span(pitch)?.saturating_mul(pattern.bytes());
    if runtime.memory.first_part(to, bytes).is_some() {
        let unit = pattern.bytes();
        valid(to.get().is_multiple_of(unit))?;
        let (end, width) = ((to, pitch.saturating_mul(unit)), width.saturating_mul(unit));
        return in_mappings(&runtime.memory, &[end], Size { width, height }, &|at, bytes| {
            fill(runtime, at[0], row(bytes / unit), pattern, handle)
        });
    }
    let to = runtime.memory.find(to).ok_or(hipErrorInvalidValue)?.buffer(bytes)?;
    let (owner, is_near) = (to.device().clone(), to.map_on(&stream.gpu.device).is_ok());
    let command = Command::Fill { to: to.into(), rows, pattern };
    stream.submit(if is_near { Work::Command(command) } else { fill_from_afar(owner, command) })
}

fn row(width: usize) -> Rows {
    Rows { width, height: 1, pitch: width }
}

pub(crate) fn hipMemsetAsync(
    runtime: &Runtime,
    to: Address,
    value: c_int,
    bytes: usize,
    stream: hipStream_t,
) -> Result {
    hipMemsetD8Async(runtime, to, value as u8, bytes, stream)
}

pub(crate) fn hipMemset(runtime: &Runtime, to: Address, value: c_int, bytes: usize) -> Result {
    hipMemsetD8(runtime, to, value as u8, bytes)
}

pub(crate) fn hipMemsetD8Async(
    runtime: &Runtime,
    to: Address,
    value: u8,
    count: usize,
    stream: hipStream_t,
) -> Result {
    fill(runtime, to, row(count), Pattern::Byte(value), stream)
}

pub(crate) fn hipMemsetD8(runtime: &Runtime, to: Address, value: u8, count: usize) -> Result {
    waiting(runtime, NULL_STREAM, || hipMemsetD8Async(runtime, to, value, count, NULL_STREAM))
}

pub(crate) fn hipMemsetD16Async(
    runtime: &Runtime,
    to: Address,
    value: u16,
    count: usize,
    stream: hipStream_t,
) -> Result {
    fill(runtime, to, row(count), Pattern::Half(value.to_ne_bytes()), stream)
}

pub(crate) fn hipMemsetD16(runtime: &Runtime, to: Address, value: u16, count: usize) -> Result {
    waiting(runtime, NULL_STREAM, || hipMemsetD16Async(runtime, to, value, count, NULL_STREAM))
}

pub(crate) fn hipMemsetD32Async(
    runtime: &Runtime,
    to: Address,
    value: c_int,
    count: usize,
    stream: hipStream_t,
) -> Result {
    fill(runtime, to, row(count), Pattern::Word(value.to_ne_bytes()), stream)
}

pub(crate) fn hipMemsetD32(runtime: &Runtime, to: Address, value: c_int, count: usize) -> Result {
    waiting(runtime, NULL_STREAM, || hipMemsetD32Async(runtime, to, value, count, NULL_STREAM))
}

pub(crate) fn hipMemset2DAsync(
    runtime: &Runtime,
    to: Address,
    pitch: usize,
    value: c_int,
    width: usize,
    height: usize,
    stream: hipStream_t,
) -> Result {
    fill(runtime, to, Rows { width, height, pitch }, Pattern::Byte(value as u8), stream)
}

pub(crate) fn hipMemset2D(
    runtime: &Runtime,
    to: Address,
    pitch: usize,
    value: c_int,
    width: usize,
    height: usize,
) -> Result {
    let submit = || hipMemset2DAsync(runtime, to, pitch, value, width, height, NULL_STREAM);
    waiting(runtime, NULL_STREAM, submit)
}

pub(crate) fn hipMemset3DAsync(
    runtime: &Runtime,
    to: hipPitchedPtr,
    value: c_int,
    extent: hipExtent,
    stream: hipStream_t,
) -> Result {
    valid(extent.depth <= 1 || extent.height <= to.ysize)?;
    let (depth, height) = slices(extent, &[to]);
    // The last comes first, so that a fill that leaves its memory changes nothing.
    (0..depth).rev().try_for_each(|z| {
        let slice = locate(to, hipPos { x: 0, y: 0, z })?;
        hipMemset2DAsync(runtime, slice, to.pitch, value, extent.width, height, stream)
    })
}

pub(crate) fn hipMemset3D(
    runtime: &Runtime,
    to: hipPitchedPtr,
    value: c_int,
    extent: hipExtent,
) -> Result {
    waiting(runtime, NULL_STREAM, || hipMemset3DAsync(runtime, to, value, extent, NULL_STREAM))
}
