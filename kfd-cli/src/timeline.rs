//! `--timeline`: a trace for Perfetto.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kfd::{Device, Recorder, Span, SpanKind, Timeline};
use kfd_sim::__private::session::Session;

use crate::replacement::Replacement;

#[derive(Clone, clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Write the launches, copies and waits of each queue as a trace for Perfetto
    #[arg(long, value_name = "FILE.json")]
    timeline: Option<PathBuf>,
}

/// A recording that is under way, and the file that it is for. It is written however the work ends.
pub(crate) struct Recording(Option<(Source, Replacement)>);

enum Source {
    Runtime(Recorder),
    /// With the time at which it began.
    Session(Session, Duration),
}

fn now() -> Duration {
    kfd_hal::Os::now(&kfd_hal::Linux)
}

impl Args {
    fn begin(&self, source: impl FnOnce() -> Result<Source>) -> Result<Recording> {
        let Some(path) = &self.timeline else { return Ok(Recording(None)) };
        let file = Replacement::begin(path)?;
        Ok(Recording(Some((source().context("cannot record a timeline")?, file))))
    }

    /// Records this process's own work.
    pub(crate) fn record(&self, gpu: &Device) -> Result<Recording> {
        self.begin(|| Ok(Source::Runtime(gpu.context().record_timeline()?)))
    }

    /// Records what the software GPU's queues do for any client.
    pub(crate) fn record_session(&self, session: &Session) -> Result<Recording> {
        self.begin(|| {
            Ok(session.begin_timeline().map(|()| Source::Session(session.clone(), now()))?)
        })
    }

    /// The file, for a timeline that another process records.
    pub(crate) fn file(&self) -> Result<Option<Replacement>> {
        self.timeline.as_deref().map(Replacement::begin).transpose()
    }
}

impl Recording {
    pub(crate) fn write(self) -> Result<()> {
        let Some((source, mut file)) = self.0 else { return Ok(()) };
        let timeline = match source {
            Source::Runtime(recorder) => recorder.finish()?,
            Source::Session(session, began) => of_session(&session, began)?,
        };
        if timeline.left_out != 0 {
            let (kept, more) = (Timeline::MAX_SPANS, timeline.left_out);
            eprintln!("note: a timeline holds {kept} spans, so the last {more} are left out");
        }
        file.write(&|file| {
            let mut out = BufWriter::new(file);
            write!(out, "{timeline}").and_then(|()| out.flush())
        })?;
        file.commit()
    }
}

fn of_session(session: &Session, began: Duration) -> Result<Timeline> {
    let (mut timeline, activities) =
        (Timeline::default(), session.read_timeline(Timeline::MAX_SPANS));
    let (activities, left_out) = activities.context("cannot read what the queues did")?;
    (timeline.length, timeline.left_out) = (now().saturating_sub(began), left_out);
    let has_one_process = activities.iter().all(|it| it.process == activities[0].process);
    for it in activities {
        let kind = match &*it.kind {
            "launch" => SpanKind::Launch,
            "copy" => SpanKind::Copy,
            _ => SpanKind::Wait,
        };
        let queue = match has_one_process {
            true => it.queue,
            false => format!("{} of process {}", it.queue, it.process),
        };
        let mut span = Span::new(it.gpu, queue, kind, it.name, it.start.saturating_sub(began));
        (span.details, span.end) = (it.details, it.end.map(|end| end.saturating_sub(began)));
        timeline.spans.push(span);
    }
    Ok(timeline)
}
