//! Events.

use super::prelude::*;
use crate::event::Event;

fn find(runtime: &Runtime, event: hipEvent_t) -> Result<Arc<Event>> {
    runtime.events.get(event).ok_or(hipErrorInvalidHandle)
}

/// Every event releases to the system, which satisfies the flags that ask for less.
pub(crate) fn hipEventCreateWithFlags(
    runtime: &Runtime,
    event: Out<hipEvent_t>,
    flags: c_uint,
) -> Result {
    let releases = hipEventReleaseToDevice | hipEventReleaseToSystem | hipEventDisableSystemFence;
    let known = releases | hipEventBlockingSync | hipEventDisableTiming | hipEventInterprocess;
    valid(!event.is_null() && flags & !known == 0 && (flags & releases).count_ones() <= 1)?;
    valid(flags & hipEventInterprocess == 0 || flags & hipEventDisableTiming != 0)?;
    event.set(runtime.events.insert(Event::new(runtime.current().gpu, flags)))
}

pub(crate) fn hipEventCreate(runtime: &Runtime, event: Out<hipEvent_t>) -> Result {
    hipEventCreateWithFlags(runtime, event, hipEventDefault)
}

pub(crate) fn hipEventDestroy(runtime: &Runtime, event: hipEvent_t) -> Result {
    ensure(!event.is_null(), hipErrorInvalidHandle)?;
    runtime.events.remove(event).map(drop).ok_or(hipErrorContextIsDestroyed)
}

pub(crate) fn hipEventRecord(runtime: &Runtime, event: hipEvent_t, stream: hipStream_t) -> Result {
    find(runtime, event)?.record(&*runtime.stream(stream)?)
}

pub(crate) fn hipEventRecordWithFlags(
    runtime: &Runtime,
    event: hipEvent_t,
    stream: hipStream_t,
    flags: c_uint,
) -> Result {
    // The one flag asks for a node of a graph that records the event.
    valid(flags <= hipEventRecordExternal)?;
    ensure(flags == 0 || runtime.stream(stream)?.capture().is_none(), hipErrorNotSupported)?;
    hipEventRecord(runtime, event, stream)
}

pub(crate) fn hipStreamWaitEvent(
    runtime: &Runtime,
    stream: hipStream_t,
    event: hipEvent_t,
    flags: c_uint,
) -> Result {
    let (event, stream) = (find(runtime, event)?, runtime.stream(stream));
    valid(flags == 0)?;
    event.hold_back(&*stream.or(Err(hipErrorInvalidHandle))?)
}

pub(crate) fn hipEventSynchronize(runtime: &Runtime, event: hipEvent_t) -> Result {
    find(runtime, event)?.mark()?.map_or(Ok(()), |mark| mark.wait())
}

pub(crate) fn hipEventQuery(runtime: &Runtime, event: hipEvent_t) -> Result {
    let is_done = find(runtime, event)?.mark()?.map_or(Ok(true), |mark| mark.is_reached());
    ensure(is_done?, hipErrorNotReady)
}

pub(crate) fn hipEventElapsedTime(
    runtime: &Runtime,
    milliseconds: Out<f32>,
    start: hipEvent_t,
    end: hipEvent_t,
) -> Result {
    milliseconds.check()?;
    let start = find(runtime, start)?;
    let ticks = start.ticks_until(&*find(runtime, end)?)?;
    let hz = runtime.devices[start.gpu.ordinal].properties()?.counter_hz;
    milliseconds.set((ticks as f64 * 1e3 / hz as f64) as f32)
}
