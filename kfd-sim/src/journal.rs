//! The reports so far.

use std::sync::Mutex;

use crate::sync::lock;
use crate::{Cause, Report};

/// The most reports that are kept of one cause.
const MAX_REPORTS_PER_CAUSE: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Journal(Mutex<Vec<Report>>);

impl Journal {
    /// Keeps `report` and returns `true`, unless it repeats an earlier one or there are too many.
    pub(crate) fn record(&self, report: &Report) -> bool {
        let mut reports = lock(&self.0);
        let place = |report: &Report| (report.gpu, report.queue, report.pc);
        let is_call = report.errno.is_some();
        let mut alike = 0;
        for old in reports.iter().filter(|old| old.cause == report.cause) {
            let by_message = is_call || report.cause == Cause::NotModelled;
            if place(old) == place(report) && (!by_message || old.message == report.message) {
                return false;
            }
            alike += 1;
        }
        if alike < MAX_REPORTS_PER_CAUSE {
            reports.push(report.clone());
        }
        alike < MAX_REPORTS_PER_CAUSE
    }

    pub(crate) fn all(&self) -> Vec<Report> {
        lock(&self.0).clone()
    }
}
