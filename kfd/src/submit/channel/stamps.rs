//! Timestamps around a queue's work, while a timeline is being recorded.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Acquire;

use kfd_abi::GpuAddr;
use kfd_abi::packet::Cursor;

use super::{Channel, Unusual};
use crate::engine::Encoder;
use crate::engine::aql::Aql;
use crate::engine::command::{Command, MAX_STAMP_DWORDS};
use crate::error::Result;
use crate::memory::region::Region;
use crate::profile::log::{Activity, Entry, Log, RECORDING, STAMP_BYTES, new_stamps};

const CHUNK_STAMPS: usize = 512;

pub(super) struct Stamps {
    log: Weak<Log>,
    queue: Arc<str>,
    label: Option<String>,
    /// What the coming submissions are. With none, they get no stamps.
    activity: Option<Activity>,
    /// Inside [`Channel::described`].
    is_described: bool,
    /// The last has the next free words. Those before it wait for a fence after their stamps.
    chunks: Vec<Region>,
    used: usize,
    /// The submission that is being written.
    open: Option<(Activity, Region)>,
}

/// Stores the clock once the earlier packets have finished.
pub(super) fn write_stamp(encoder: &Encoder, out: &mut Cursor<'_>, word: GpuAddr) -> Result<()> {
    if !encoder.is_compute() {
        encoder.barrier(out, GpuAddr::NULL, 0)?;
    }
    encoder.command(out, Command::Timestamp(word))
}

impl Channel {
    /// What stamps add to a submission.
    pub(super) fn stamp_dwords(&self) -> usize {
        match self.encoder() {
            Encoder::Aql(_) => 2 * Aql::dwords_for(MAX_STAMP_DWORDS),
            _ => 2 * MAX_STAMP_DWORDS,
        }
    }

    /// Joins or leaves a recording.
    pub(super) fn look_for_recorder(&mut self) -> Result<()> {
        if !RECORDING.is_noted() {
            return Ok(());
        }
        let log = Log::current(&self.user.gpu);
        if let Some(log) = log.as_ref().map(Arc::downgrade) {
            let engine = if self.encoder().is_compute() { "compute" } else { "SDMA" };
            let queue = format!("{engine} queue {}", self.id()?.0).into();
            let new = || Stamps {
                log: Weak::new(),
                queue,
                label: None,
                activity: None,
                is_described: false,
                chunks: Vec::new(),
                used: CHUNK_STAMPS,
                open: None,
            };
            self.stamps.get_or_insert_with(|| Box::new(new())).log = log;
        }
        self.unusual.set(Unusual::STAMPS, log.is_some());
        Ok(())
    }

    fn stamps(&mut self) -> Option<&mut Stamps> {
        if self.is_recorded() { self.stamps.as_deref_mut() } else { None }
    }

    #[inline(always)]
    pub(crate) fn is_recorded(&self) -> bool {
        self.unusual.contains(Unusual::STAMPS) && RECORDING.is_noted()
    }

    /// False only if it is sure not to be, even once it is [ready](Self::ready).
    #[inline(always)]
    pub(crate) fn may_be_recorded(&self) -> bool {
        self.is_recorded() || self.timeline().needs_refresh.load(Acquire)
    }

    /// Names the next thing that is [described](Self::described).
    pub(crate) fn set_label(&mut self, label: &str) {
        // The next submission reports a failure.
        if self.ready().is_ok() {
            self.stamps().into_iter().for_each(|stamps| stamps.label = Some(label.into()));
        }
    }

    /// Records each submission of `work` as `activity`, unless an outer call has decided. The
    /// channel must be [ready](Self::ready).
    #[inline(always)]
    pub(crate) fn described<T>(
        &mut self,
        activity: impl FnOnce() -> Option<Activity>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let is_outermost = self.is_recorded() && self.begin_description(activity());
        let result = work(self);
        if is_outermost && let Some(stamps) = &mut self.stamps {
            (stamps.activity, stamps.open, stamps.is_described) = (None, None, false);
        }
        result
    }

    #[cold]
    fn begin_description(&mut self, activity: Option<Activity>) -> bool {
        let Some(stamps) = self.stamps().filter(|stamps| !stamps.is_described) else {
            return false;
        };
        if stamps.log.strong_count() == 0 {
            self.unusual -= Unusual::STAMPS;
            return false;
        }
        let label = stamps.label.take();
        (stamps.activity, stamps.is_described) = (activity.map(|it| it.labelled(label)), true);
        // A stamp is taken once all earlier work has finished, so none may overlap.
        self.set_overlap(false);
        true
    }

    /// The words for a start and an end.
    pub(super) fn take_stamps(&mut self) -> Result<Option<Region>> {
        let gpu = self.user.gpu.clone();
        let Some(stamps) = self.stamps() else { return Ok(None) };
        if stamps.used == CHUNK_STAMPS {
            stamps.chunks.push(new_stamps(&gpu, CHUNK_STAMPS)?);
            stamps.used = 0;
        }
        stamps.used += 2;
        stamps
            .chunks
            .last()
            .map(|it| it.slice(stamps.used - 2..stamps.used, STAMP_BYTES))
            .transpose()
    }

    /// Returns where the start goes of the submission that is about to be written, if it has one.
    pub(super) fn open_span(&mut self, is_empty: bool) -> Result<Option<GpuAddr>> {
        if !RECORDING.is_noted() {
            return Ok(None);
        }
        let activity = self.stamps().filter(|_| !is_empty).and_then(|it| it.activity.clone());
        let words = activity.as_ref().map(|_| self.take_stamps()).transpose()?.flatten();
        let start = words.as_ref().map(|words| words.address);
        self.stamps.iter_mut().for_each(|stamps| stamps.open = activity.clone().zip(words.clone()));
        Ok(start)
    }

    /// Returns where its end goes. Nothing can stop the submission any more.
    pub(super) fn close_span(&mut self) -> Option<GpuAddr> {
        let stamps = self.stamps.as_deref_mut().filter(|_| RECORDING.is_noted())?;
        let (activity, words) = stamps.open.take()?;
        // The last submission that counts must lie behind every stamp in a chunk that is let go.
        stamps.chunks.drain(..stamps.chunks.len().saturating_sub(2));
        let end = words.address.wrapping_add(STAMP_BYTES as u64);
        self.log(Arc::new([activity].into()), words);
        Some(end)
    }

    pub(crate) fn log(&self, activities: Arc<Vec<Activity>>, stamps: Region) {
        if let Some((log, own)) = self.stamps.as_ref().and_then(|it| Some((it.log.upgrade()?, it)))
        {
            log.add(Entry { queue: own.queue.clone(), activities, stamps });
        }
    }
}
