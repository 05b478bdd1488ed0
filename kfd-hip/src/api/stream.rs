//! Streams and host functions.

use super::prelude::*;
use crate::queues::PRIORITIES;
use crate::stream::Stream;
use crate::work::Work;

pub(crate) fn hipStreamCreateWithPriority(
    runtime: &Runtime,
    stream: Out<hipStream_t>,
    flags: c_uint,
    priority: c_int,
) -> Result {
    valid(!stream.is_null() && flags & !hipStreamNonBlocking == 0)?;
    let priority = priority.clamp(*PRIORITIES.start(), *PRIORITIES.end());
    stream.set(runtime.streams.insert(Stream::new(runtime.current().streams, flags, priority)))
}

pub(crate) fn hipStreamCreateWithFlags(
    runtime: &Runtime,
    stream: Out<hipStream_t>,
    flags: c_uint,
) -> Result {
    hipStreamCreateWithPriority(runtime, stream, flags, 0)
}

pub(crate) fn hipStreamCreate(runtime: &Runtime, stream: Out<hipStream_t>) -> Result {
    hipStreamCreateWithFlags(runtime, stream, hipStreamDefault)
}

pub(crate) fn hipStreamDestroy(runtime: &Runtime, stream: hipStream_t) -> Result {
    ensure(stream.addr() > STREAM_PER_THREAD, hipErrorInvalidHandle)?;
    runtime.streams.remove(stream).map(|stream| stream.retire()).ok_or(hipErrorContextIsDestroyed)
}

pub(crate) fn hipDeviceGetStreamPriorityRange(
    _: &Runtime,
    least: Out<c_int>,
    greatest: Out<c_int>,
) -> Result {
    least.set_if_wanted(*PRIORITIES.end());
    greatest.set_if_wanted(*PRIORITIES.start());
    Ok(())
}

pub(crate) fn hipStreamGetFlags(
    runtime: &Runtime,
    stream: hipStream_t,
    flags: Out<c_uint>,
) -> Result {
    valid(!(stream.is_null() && Runtime::is_null_stream(stream)))?;
    flags.set(runtime.stream(stream)?.flags)
}

pub(crate) fn hipStreamGetPriority(
    runtime: &Runtime,
    stream: hipStream_t,
    priority: Out<c_int>,
) -> Result {
    priority.set(runtime.stream(stream)?.priority)
}

pub(crate) fn hipStreamGetDevice(
    runtime: &Runtime,
    stream: hipStream_t,
    device: Out<hipDevice_t>,
) -> Result {
    device.set(runtime.stream(stream)?.gpu.ordinal as c_int)
}

pub(crate) fn hipGetStreamDeviceId(stream: hipStream_t) -> c_int {
    let stream = Runtime::get().and_then(|runtime| runtime.stream(stream));
    stream.map_or(-1, |stream| stream.gpu.ordinal as c_int)
}

pub(crate) fn hipStreamSynchronize(runtime: &Runtime, stream: hipStream_t) -> Result {
    runtime.stream(stream)?.synchronize()
}

pub(crate) fn hipStreamQuery(runtime: &Runtime, stream: hipStream_t) -> Result {
    ensure(runtime.stream(stream)?.is_idle()?, hipErrorNotReady)
}

pub(crate) fn hipLaunchHostFunc(
    runtime: &Runtime,
    stream: hipStream_t,
    function: hipHostFn_t,
    data: Address,
) -> Result {
    let function = function.ok_or(hipErrorInvalidValue)?;
    // SAFETY: the program gave the function for this call.
    let call = move |earlier: Result| earlier.map(|()| unsafe { function(data.as_ptr()) });
    runtime.stream(stream)?.submit(Work::Host(Arc::new(call)))
}

pub(crate) fn hipStreamAddCallback(
    runtime: &Runtime,
    stream: hipStream_t,
    callback: hipStreamCallback_t,
    data: Address,
    flags: c_uint,
) -> Result {
    let (callback, handle) = (callback.filter(|_| flags == 0), stream.addr());
    let callback = callback.ok_or(hipErrorInvalidValue)?;
    runtime.stream(stream)?.submit(Work::Host(Arc::new(move |earlier| {
        let status = earlier.err().unwrap_or(hipSuccess);
        // SAFETY: the program gave the function for this call.
        unsafe { callback(std::ptr::without_provenance_mut(handle), status, data.as_ptr()) };
        earlier
    })))
}
