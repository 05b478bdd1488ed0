//! The work that has been submitted with timestamps.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Acquire;
use core::time::Duration;

use kfd_hal::RenderNode;

use super::timeline::{Span, SpanKind, Timeline};
use crate::driver::memory_kind::Memory;
use crate::error::{Result, error};
use crate::lock::Mutex;
use crate::memory::allocator::{Allocator, GpuAllocator};
use crate::memory::region::Region;
use crate::rank::Rank;
use crate::usage::Usage;

pub(crate) const STAMP_BYTES: usize = size_of::<u64>();

/// A span, but for where and when.
#[derive(Clone)]
pub(crate) struct Activity {
    pub(crate) kind: SpanKind,
    pub(crate) name: String,
    pub(crate) details: String,
}

impl Activity {
    pub(crate) fn new(kind: SpanKind, name: &str, details: String) -> Self {
        Self { kind, name: name.into(), details }
    }

    pub(crate) fn labelled(self, label: Option<String>) -> Self {
        let Some(name) = label else { return self };
        Self { name, details: [self.name, self.details].join(" ").trim_end().into(), ..self }
    }
}

/// Things that one queue does one after the other.
pub(crate) struct Entry {
    pub(crate) queue: Arc<str>,
    pub(crate) activities: Arc<Vec<Activity>>,
    /// The start of each, and the end of the last. One that was skipped has none.
    pub(crate) stamps: Region,
}

/// Room for `count` timestamps. It is not freed before the work that has been submitted by then.
pub(crate) fn new_stamps(gpu: &GpuAllocator, count: usize) -> Result<Region> {
    let stamps = Region::allocate(gpu, count, STAMP_BYTES, Memory::MAILBOX)?;
    // SAFETY: the bytes are mapped, and nobody else has them yet.
    unsafe { stamps.allocation.block().start().as_ptr::<u8>().write_bytes(0, stamps.bytes) };
    stamps.expose();
    Ok(stamps)
}

/// A GPU's counter at one moment of the recording.
struct Clock {
    ticks: u64,
    at: Duration,
    hz: u64,
}

impl Clock {
    fn time_of(&self, ticks: u64) -> Duration {
        let nanos = u128::from(ticks.saturating_sub(self.ticks)) * 1_000_000_000;
        let nanos = nanos / u128::from(self.hz.max(1));
        self.at + Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX))
    }
}

#[derive(Default)]
struct Entries {
    list: Vec<Entry>,
    spans: usize,
}

pub(crate) struct Log {
    entries: Mutex<Entries>,
    clocks: Vec<Clock>,
    started: Duration,
    all: Arc<Allocator>,
}

/// Noted before any queue is told to record.
pub(crate) static RECORDING: Usage = Usage::new();

impl Log {
    /// Makes every queue record, from its next submission on.
    pub(crate) fn start(all: &Arc<Allocator>) -> Result<Arc<Self>> {
        let (waiter, os) = (&all.waiter, all.waiter.os());
        waiter.connection.check()?;
        RECORDING.note();
        let started = os.now();
        let clocks = waiter.driver.gpus.iter().map(|gpu| {
            // SAFETY: the descriptor is this AMD GPU's render node, and is never closed.
            let hz = unsafe { RenderNode::from_fd(os, gpu.render).device_info() }?.counter_hz();
            let ticks = gpu.clocks(&waiter.connection)?.gpu_ticks;
            Ok(Clock { ticks, at: os.now().saturating_sub(started), hz })
        });
        let (clocks, entries) = (clocks.collect::<Result<_>>()?, Entries::default());
        let entries = Mutex::new(Rank::Recorder, entries);
        let log = Arc::new(Self { entries, clocks, started, all: all.clone() });
        let mut current = waiter.recorder.lock(os);
        if current.as_ref().is_some_and(|other| other.strong_count() != 0) {
            return Err(error!(Invalid, "a timeline is being recorded already; finish that first"));
        }
        *current = Some(Arc::<Self>::downgrade(&log));
        drop(current);
        all.timelines.refresh_all(os);
        Ok(log)
    }

    pub(crate) fn current(gpu: &GpuAllocator) -> Option<Arc<Self>> {
        let log = gpu.waiter().recorder.lock(gpu.os()).as_ref()?.upgrade()?;
        log.downcast().ok()
    }

    pub(crate) fn add(&self, entry: Entry) {
        let mut entries = self.entries.lock(self.all.waiter.os());
        entries.spans += entry.activities.len();
        if entries.spans <= Timeline::MAX_SPANS {
            entries.list.push(entry);
        }
    }

    pub(crate) fn read(&self) -> Result<Timeline> {
        let os = self.all.waiter.os();
        self.all.waiter.connection.check()?;
        let (entries, mut spans) = (self.entries.lock(os), Vec::new());
        let mut left_out = entries.spans as u64;
        for Entry { queue, activities, stamps } in &entries.list {
            left_out -= activities.len() as u64;
            let device = stamps.allocation.owner.index;
            let time = |index: usize| {
                let word = stamps.host()?.add(index * STAMP_BYTES);
                // SAFETY: the entry keeps a word for each activity and one more, all aligned.
                let ticks = unsafe { word.atomic_u64() }.load(Acquire);
                (ticks != 0).then(|| self.clocks[device].time_of(ticks))
            };
            for (index, Activity { kind, name, details }) in activities.iter().cloned().enumerate()
            {
                let Some(start) = time(index) else { continue };
                let end = (index + 1..=activities.len()).find_map(time).map(|end| end.max(start));
                spans.push(Span {
                    device,
                    queue: (**queue).into(),
                    kind,
                    name,
                    details,
                    start,
                    end,
                });
            }
        }
        Ok(Timeline { spans, length: os.now().saturating_sub(self.started), left_out })
    }
}
