//! What a machine tells its user: reports, counts and the trace. The driver and the GPUs both write
//! here, and nothing here calls either.

mod journal;
mod report;
mod statistics;

pub use report::{Cause, Class, Report};
pub use statistics::Statistics;

use std::fmt;
use std::sync::{Arc, Mutex};

use crate::builder::Config;
use journal::Journal;

pub(crate) struct Reports {
    config: Arc<Config>,
    pub(crate) journal: Journal,
    pub(crate) statistics: Mutex<Statistics>,
}

impl Reports {
    pub(crate) fn new(config: Arc<Config>) -> Arc<Self> {
        Arc::new(Self { config, journal: Journal::default(), statistics: Mutex::default() })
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
        if self.journal.record(report)
            && let Some(sink) = &self.config.options.on_report
        {
            sink(report);
        }
    }
}
