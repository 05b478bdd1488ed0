//! Launches.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use kfd::Grid;

use super::event::hipEventRecord;
use super::prelude::*;
use crate::code::{Function, registry};
use crate::properties::{MAX_BLOCK_THREADS, MAX_GRID};
use crate::stream::Stream;
use crate::work::{Launch, Work};

/// Arguments up to this size are laid out on the stack.
const STACK_BYTES: usize = 1024;

/// An array of pointers.
type Pointers = Out<*mut c_void>;

/// A pointer to each argument, or a list that names one buffer with all of them.
#[derive(Clone, Copy)]
struct Arguments {
    each: Pointers,
    extra: Pointers,
}

impl Arguments {
    fn each(each: Pointers) -> Self {
        Self { each, extra: Out::NULL }
    }

    /// Calls `then` with them as the kernel reads them.
    #[inline]
    fn lay_out(self, function: &Function, then: impl FnOnce(&[u8]) -> Result) -> Result {
        let (mut small, mut large) = ([const { MaybeUninit::uninit() }; STACK_BYTES], Vec::new());
        let bytes = match small.get_mut(..function.argument_bytes) {
            Some(small) => {
                small.fill(MaybeUninit::new(0u8));
                // SAFETY: they have just been set.
                unsafe { std::slice::from_raw_parts_mut(small.as_mut_ptr().cast(), small.len()) }
            }
            None => {
                large.resize(function.argument_bytes, 0);
                &mut large[..]
            }
        };
        if !self.extra.is_null() {
            valid(self.each.is_null())?;
            let buffer = self.buffer()?;
            if function.kernel.parameters().is_none() {
                return then(buffer);
            }
            let common = buffer.len().min(bytes.len());
            bytes[..common].copy_from_slice(&buffer[..common]);
            return then(bytes);
        }
        for (index, slot) in function.kernel.parameters().unwrap_or_default().iter().enumerate() {
            // SAFETY: the program passes a pointer for each of the kernel's parameters.
            let value = Address::of(unsafe { self.each.element(index) }.get()?);
            valid(!value.is_null())?;
            let place = &mut bytes[slot.offset as usize..][..slot.size as usize];
            // SAFETY: it points to a value of that parameter's type.
            let value = unsafe { value.bytes(place.len()) };
            // The usual sizes are spared a call of `memcpy`.
            if !(copy_if::<8>(place, value) || copy_if::<4>(place, value)) {
                place.copy_from_slice(value);
            }
        }
        then(bytes)
    }

    fn buffer<'a>(self) -> Result<&'a [u8]> {
        // SAFETY: the list is pairs of a key and a value, and is read only up to its end.
        let at = |index| unsafe { self.extra.element(index) }.get();
        let is_key = |index, key| valid(at(index)?.addr() == key);
        is_key(0, LAUNCH_BUFFER_POINTER)?;
        is_key(2, LAUNCH_BUFFER_SIZE)?;
        is_key(4, LAUNCH_END)?;
        let (buffer, size) = (at(1)?, at(3)?.cast::<u32>());
        valid(!size.is_null())?;
        // SAFETY: the values are the buffer and a pointer to its size. That is a `size_t`, but AMD's
        // library never reads it, and so programs pass an `int` too.
        unsafe {
            match size.read_unaligned() {
                0 => Ok(&[]),
                size => valid(!buffer.is_null()).map(|()| Address::of(buffer).bytes(size as usize)),
            }
        }
    }
}

/// Copies, if both have `N` bytes.
#[inline]
fn copy_if<const N: usize>(to: &mut [u8], from: &[u8]) -> bool {
    let both = <&mut [u8; N]>::try_from(to).ok().zip(from.try_into().ok());
    both.map(|(to, from)| *to = from).is_some()
}

fn axes(dim3 { x, y, z }: dim3) -> [u32; 3] {
    [x, y, z]
}

/// The runtime checks all this too, but HIP has a code for each mistake.
#[inline]
fn grid(function: &Function, groups: [u32; 3], block: [u32; 3], lds_bytes: usize) -> Result<Grid> {
    let [x, y, z] = [0, 1, 2].map(|axis| u64::from(groups[axis]) * u64::from(block[axis]));
    ensure(x | y | z <= u32::MAX.into(), hipErrorInvalidConfiguration)?;
    let too_large = by_release(hipErrorInvalidValue, hipErrorInvalidConfiguration);
    let is_empty = x == 0 || y == 0 || z == 0;
    ensure(!is_empty, by_release(hipErrorInvalidConfiguration, hipErrorInvalidValue))?;
    valid(lds_bytes <= function.free_lds_bytes as usize)?;
    let threads = block.into_iter().fold(1, u32::saturating_mul);
    ensure(threads <= MAX_BLOCK_THREADS, too_large)?;
    ensure(threads <= function.max_block_threads, hipErrorLaunchFailure)?;
    let grid = Grid::new(groups, block).with_lds_bytes(lds_bytes as u32);
    Ok(grid.with_stack_bytes(function.gpu.stack_bytes.load(Relaxed)))
}

#[inline]
fn find_stream(runtime: &Runtime, stream: hipStream_t) -> Result<Cow<'static, Arc<Stream>>> {
    runtime.stream(stream).map_err(|error| by_release(hipErrorInvalidValue, error))
}

fn find_function(runtime: &Runtime, function: hipFunction_t, on: &Stream) -> Result<Arc<Function>> {
    let function = runtime.functions.get(function).ok_or(hipErrorInvalidHandle)?;
    ensure(function.gpu.ordinal == on.gpu.ordinal, hipErrorInvalidDevice).map(|()| function)
}

pub(crate) fn hipLaunchKernel(
    runtime: &Runtime,
    symbol: Address,
    groups: dim3,
    block: dim3,
    arguments: Pointers,
    lds_bytes: usize,
    stream: hipStream_t,
) -> Result {
    let stream = find_stream(runtime, stream)?;
    let function = registry::function(symbol, stream.gpu)?;
    let grid = grid(&function, axes(groups), axes(block), lds_bytes)?;
    Arguments::each(arguments).lay_out(&function, |bytes| stream.launch(&function, grid, bytes))
}

pub(crate) fn hipModuleLaunchKernel(
    runtime: &Runtime,
    function: hipFunction_t,
    groups_x: c_uint,
    groups_y: c_uint,
    groups_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    lds_bytes: c_uint,
    stream: hipStream_t,
    each: Pointers,
    extra: Pointers,
) -> Result {
    let (stream, groups) = (find_stream(runtime, stream)?, [groups_x, groups_y, groups_z]);
    valid(groups.iter().zip(MAX_GRID).all(|(&groups, most)| groups <= most))?;
    let function = find_function(runtime, function, &stream)?;
    let grid = grid(&function, groups, [block_x, block_y, block_z], lds_bytes as usize)?;
    Arguments { each, extra }.lay_out(&function, |bytes| stream.launch(&function, grid, bytes))
}

/// Records whichever of the two events is given, before and after `launch`.
fn timed(
    (runtime, stream): (&Runtime, hipStream_t),
    events: [hipEvent_t; 2],
    launch: impl FnOnce() -> Result,
) -> Result {
    valid(events.iter().all(|&event| event.is_null() || runtime.events.get(event).is_some()))?;
    let record = |event: hipEvent_t| match event.is_null() {
        true => Ok(()),
        false => hipEventRecord(runtime, event, stream),
    };
    record(events[0]).and_then(|()| launch()).and_then(|()| record(events[1]))
}

/// Its flag only allows the kernel to start early.
pub(crate) fn hipExtLaunchKernel(
    runtime: &Runtime,
    symbol: Address,
    groups: dim3,
    block: dim3,
    arguments: Pointers,
    lds_bytes: usize,
    stream: hipStream_t,
    start: hipEvent_t,
    end: hipEvent_t,
) -> Result {
    timed((runtime, stream), [start, end], || {
        hipLaunchKernel(runtime, symbol, groups, block, arguments, lds_bytes, stream)
    })
}

/// Its grid counts threads, and must be whole workgroups unless it is less than one.
pub(crate) fn hipExtModuleLaunchKernel(
    runtime: &Runtime,
    function: hipFunction_t,
    threads_x: u32,
    threads_y: u32,
    threads_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    lds_bytes: usize,
    handle: hipStream_t,
    each: Pointers,
    extra: Pointers,
    start: hipEvent_t,
    end: hipEvent_t,
) -> Result {
    let stream = find_stream(runtime, handle)?;
    let function = find_function(runtime, function, &stream)?;
    let (threads, block) = ([threads_x, threads_y, threads_z], [block_x, block_y, block_z]);
    valid(!threads.contains(&0))?;
    ensure(!block.contains(&0), hipErrorInvalidConfiguration)?;
    let block = [0, 1, 2].map(|axis| block[axis].min(threads[axis]));
    valid((0..3).all(|axis| threads[axis] % block[axis] == 0))?;
    let grid =
        grid(&function, [0, 1, 2].map(|axis| threads[axis] / block[axis]), block, lds_bytes)?;
    Arguments { each, extra }.lay_out(&function, |bytes| {
        timed((runtime, handle), [start, end], || stream.launch(&function, grid, bytes))
    })
}

pub(crate) use hipExtModuleLaunchKernel as hipHccModuleLaunchKernel;

fn launch_cooperative(
    stream: &Arc<Stream>,
    function: &Arc<Function>,
    (groups, block, lds_bytes): ([u32; 3], [u32; 3], c_uint),
    arguments: Pointers,
) -> Result {
    let threads = block.into_iter().fold(1, u32::saturating_mul);
    ensure(threads <= MAX_BLOCK_THREADS, hipErrorInvalidConfiguration)?;
    ensure(lds_bytes <= function.gpu.lds_bytes(), hipErrorCooperativeLaunchTooLarge)?;
    let grid = grid(function, groups, block, lds_bytes as usize)?;
    let is_resident =
        groups.into_iter().fold(1, u32::saturating_mul) <= function.kernel.occupancy(grid)?;
    ensure(is_resident, hipErrorCooperativeLaunchTooLarge)?;
    Arguments::each(arguments).lay_out(function, |bytes| {
        let launch = Launch { function: function.clone(), grid, arguments: bytes.into() };
        stream.submit(Work::Cooperative(launch))
    })
}

pub(crate) fn hipLaunchCooperativeKernel(
    runtime: &Runtime,
    symbol: Address,
    groups: dim3,
    block: dim3,
    arguments: Pointers,
    lds_bytes: c_uint,
    stream: hipStream_t,
) -> Result {
    let stream =
        runtime.stream(stream).map_err(|error| by_release(error, hipErrorInvalidHandle))?;
    let function = registry::function(symbol, stream.gpu)?;
    launch_cooperative(&stream, &function, (axes(groups), axes(block), lds_bytes), arguments)
}

pub(crate) fn hipModuleLaunchCooperativeKernel(
    runtime: &Runtime,
    function: hipFunction_t,
    groups_x: c_uint,
    groups_y: c_uint,
    groups_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    lds_bytes: c_uint,
    stream: hipStream_t,
    arguments: Pointers,
) -> Result {
    let stream = find_stream(runtime, stream)?;
    let shape = ([groups_x, groups_y, groups_z], [block_x, block_y, block_z], lds_bytes);
    launch_cooperative(&stream, &find_function(runtime, function, &stream)?, shape, arguments)
}
