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

use crate::builder::Config;
use journal::Journal;
use source::Sources;

pub(crate) struct Reports {
    config: Arc<Config>,
    pub(crate) journal: Journal,
    pub(crate) sources: Sources,
    pub(crate) statistics: Mutex<Statistics>,
}

impl Reports {
    pub(crate) fn new(config: Arc<Config>) -> Arc<Self> {
        Arc::new(Self {
            config,
            journal: Journal::default(),
            sources: Sources::default(),
            statistics: Mutex::default(),
        })
    }

    pub(crate) fn is_tracing(&self) -> bool {
        self.config.options.trace.is_some()
    }

    pub(crate) fn trace(&self, line: fmt::Arguments<'_>) {
        if let Some(sink) = &self.config.options.trace {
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
        if let Some((report, sink)) = new.zip(self.config.options.on_report.as_ref()) {
            sink(&report);
        }
    }
}
