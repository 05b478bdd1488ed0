//! Events.

use std::ffi::c_uint;
use std::sync::atomic::Ordering::Acquire;
use std::sync::{Arc, Mutex};

use kfd::SharedBuffer;

use crate::capture::{Capture, Progress};
use crate::error::{Result, ensure, unpoisoned};
use crate::gpu::Gpu;
use crate::stream::Stream;
use crate::sys::*;
use crate::work::{Mark, Work};

pub(crate) struct Event {
    pub(crate) gpu: &'static Gpu,
    flags: c_uint,
    record: Mutex<Option<Record>>,
}

#[derive(Clone)]
enum Record {
    /// With the word that gets the GPU's clock, unless timing is off.
    Submitted(Mark, Option<SharedBuffer<u64>>),
    Captured(Arc<Capture>, Progress),
}

impl Event {
    pub(crate) fn new(gpu: &'static Gpu, flags: c_uint) -> Self {
        Self { gpu, flags, record: Mutex::default() }
    }

    pub(crate) fn record(&self, stream: &Arc<Stream>) -> Result {
        let record = if let Some(capture) = stream.capture() {
            let progress = capture.progress(stream.id)?;
            Record::Captured(capture, progress)
        } else {
            ensure(stream.gpu.ordinal == self.gpu.ordinal, hipErrorInvalidHandle)?;
            let is_timed = self.flags & hipEventDisableTiming == 0;
            let time = is_timed.then(|| self.gpu.device.shared(1)).transpose()?;
            time.clone().map_or(Ok(()), |word| stream.submit(Work::Timestamp(word)))?;
            Record::Submitted(stream.mark()?, time)
        };
        *unpoisoned(self.record.lock()) = Some(record);
        Ok(())
    }

    /// One of a capture that has ended counts as none.
    fn latest(&self) -> Option<Record> {
        unpoisoned(self.record.lock()).clone().filter(|record| match record {
            Record::Captured(capture, _) => capture.status() != hipStreamCaptureStatusNone,
            Record::Submitted(..) => true,
        })
    }

    /// `None` if it was never recorded, which counts as done.
    pub(crate) fn mark(&self) -> Result<Option<Mark>> {
        match self.latest() {
            Some(Record::Submitted(mark, _)) => Ok(Some(mark)),
            Some(Record::Captured(capture, _)) => Err(capture.refuse(hipErrorCapturedEvent)),
            None => Ok(None),
        }
    }

    /// Has the stream's later work wait for it.
    pub(crate) fn hold_back(&self, stream: &Arc<Stream>) -> Result {
        match self.latest() {
            Some(Record::Submitted(mark, _)) => stream.submit(Work::Wait(mark)),
            Some(Record::Captured(capture, progress)) => {
                if stream.is_null() {
                    return Err(capture.refuse(hipErrorStreamCaptureImplicit));
                }
                if stream.gpu.ordinal != capture.device {
                    return Err(capture.refuse(hipErrorStreamCaptureUnsupported));
                }
                let joined = stream.join_capture(|| capture.clone());
                ensure(joined.id == capture.id, hipErrorStreamCaptureMerge)?;
                capture.follow(stream.id, &progress)
            }
            None => Ok(()),
        }
    }

    /// The ticks of the GPU's clock from this event to `end`.
    pub(crate) fn ticks_until(&self, end: &Self) -> Result<i64> {
        let timed = |event: &Self| match event.latest() {
            Some(Record::Submitted(mark, Some(time))) => Ok((mark, time)),
            _ => Err(hipErrorInvalidHandle),
        };
        let read = |(mark, time): (Mark, SharedBuffer<u64>)| -> Result<u64> {
            ensure(mark.is_reached()?, hipErrorNotReady)?;
            Ok(time.atomics()?[0].load(Acquire))
        };
        ensure(self.gpu.ordinal == end.gpu.ordinal, hipErrorInvalidHandle)?;
        let (start, end) = (timed(self)?, timed(end)?);
        Ok(read(end)?.wrapping_sub(read(start)?).cast_signed())
    }
}
