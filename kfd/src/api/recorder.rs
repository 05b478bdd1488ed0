//! Recording a timeline.

use alloc::sync::Arc;
use core::fmt;

use crate::profile::log::Log;
use crate::{Batch, Context, Engine, Queue, Result, Timeline};

/// Records the launches, copies and waits of every queue in the process, for as long as it lives.
///
/// ```
/// # let context = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?;
/// # let gpu = context.device(0)?;
/// let (mut queue, mut buffer) = (gpu.compute_queue()?, gpu.alloc::<u32>(1000)?);
/// let recorder = context.record_timeline()?;
/// queue.label("clear").fill(&mut buffer, 0)?.wait()?;
/// let timeline = recorder.finish()?;
/// assert_eq!(timeline.spans[0].name, "clear");
/// assert!(timeline.to_string().starts_with(r#"{"traceEvents":["#));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping it ends the recording"]
pub struct Recorder(Arc<Log>);

impl Context {
    /// Has each GPU take timestamps around its work, from each queue's next submission on. Work
    /// then no longer overlaps within a queue. A [`Batch`] that is made or cleared meanwhile keeps
    /// a timestamp before each command; an older one shows as a whole.
    ///
    /// # Errors
    ///
    /// If another [`Recorder`] lives, or the driver refuses to read a GPU's clock.
    pub fn record_timeline(&self) -> Result<Recorder> {
        Log::start(&self.process.allocator).map(Recorder)
    }
}

impl Recorder {
    /// Ends the recording, and waits for nothing: work that is under way has no end, and work that
    /// has not begun is left out.
    ///
    /// # Errors
    ///
    /// [`Forked`](crate::ErrorKind::Forked).
    pub fn finish(self) -> Result<Timeline> {
        self.0.read()
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").finish_non_exhaustive()
    }
}

impl<E: Engine> Queue<E> {
    /// Names the next submission in a [timeline](Context::record_timeline). While none is being
    /// recorded, it does nothing.
    pub fn label(&mut self, label: &str) -> &mut Self {
        self.state.channel.set_label(label);
        self
    }
}

impl<E: Engine> Batch<E> {
    /// Names the next launch, copy or wait, as [`Queue::label`] does.
    pub fn label(&mut self, label: &str) -> &mut Self {
        self.recording.stamps.iter_mut().for_each(|stamps| stamps.label = Some(label.into()));
        self
    }
}
