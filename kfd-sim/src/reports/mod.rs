//! What a machine tells its user: reports, counts and the trace. The driver and the GPUs both write
//! here, and nothing here calls either.

mod debugger_list;
mod journal;
mod report;
mod source;
mod statistics;
mod text;

pub use report::{Cause, Class, Report};
pub(crate) use source::Code;
pub use source::SourceLine;
pub use statistics::Statistics;
pub(crate) use text::signed_offset;

use std::fmt;
use std::sync::{Arc, Mutex};

use journal::Journal;
use source::Sources;

pub(crate) type Sink<T> = Option<Arc<dyn Fn(&T) + Send + Sync>>;

pub(crate) struct Reports {
    trace: Sink<str>,
    on_report: Sink<Report>,
    pub(crate) journal: Journal,
    pub(crate) sources: Sources,
    pub(crate) statistics: Mutex<Statistics>,
}

impl Reports {
    pub(crate) fn new(trace: Sink<str>, on_report: Sink<Report>) -> Arc<Self> {
        Arc::new(Self {
            trace,
            on_report,
            journal: Journal::default(),
            sources: Sources::default(),
            statistics: Mutex::default(),
        })
    }

    pub(crate) fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    pub(crate) fn trace(&self, line: fmt::Arguments<'_>) {
        if let Some(sink) = &self.trace {
            sink(&line.to_string());
        }
    }

    /// Logs a report, with no effect on the client.
    pub(crate) fn record(&self, report: &Report) {
        let lines = |report: &mut Report| {
            report.source = report.pc.map(|pc| self.sources.lines_at(pc)).unwrap_or_default();
        };
        let new = self.journal.record(report, |report| {
            lines(report);
            report.other.as_deref_mut().map(lines);
        });
        if let Some((report, sink)) = new.zip(self.on_report.as_ref()) {
            sink(&report);
        }
    }
}
