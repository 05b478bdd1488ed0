//! The reports so far.

use std::sync::Mutex;

use crate::sync::lock;
use crate::{Cause, Report};

/// The most reports that are kept of one cause.
const MAX_REPORTS_PER_CAUSE: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Journal(Mutex<Vec<Report>>);

impl Journal {
    /// Keeps `report` as `complete` makes it, and returns that; unless it repeats an earlier one or
    /// there are too many.
    pub(crate) fn record(
        &self,
        report: &Report,
        complete: impl FnOnce(&mut Report),
    ) -> Option<Report> {
        let mut reports = lock(&self.0);
        // One wrong register of a dispatch would otherwise be reported at most of its instructions.
        let by_kernel = matches!(report.cause, Cause::WrongRsrc3 | Cause::RegisterBeyondAllocation);
        let is_same_place = |old: &Report| {
            (old.gpu, old.queue) == (report.gpu, report.queue)
                && if by_kernel { old.kernel == report.kernel } else { old.pc == report.pc }
        };
        let is_call = report.errno.is_some();
        let mut alike = 0;
        for old in reports.iter_mut().filter(|old| old.cause == report.cause) {
            let by_message = is_call || report.cause == Cause::NotModelled;
            if is_same_place(old) && (!by_message || old.message == report.message) {
                old.count += 1;
                return None;
            }
            alike += 1;
        }
        let mut report = (alike < MAX_REPORTS_PER_CAUSE).then(|| report.clone())?;
        complete(&mut report);
        reports.push(report.clone());
        Some(report)
    }

    pub(crate) fn all(&self) -> Vec<Report> {
        lock(&self.0).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_allocation_is_reported_once_for_each_kernel() {
        let journal = Journal::default();
        let is_new = |cause, kernel: &str, pc| {
            let place =
                Report { kernel: Some(kernel.into()), pc: Some(pc), ..*Report::new(cause, "") };
            journal.record(&place, |_| ()).is_some()
        };
        let places = [("a", 4), ("a", 8), ("a", 8), ("b", 256)];
        let news = |cause| places.map(|(kernel, pc)| is_new(cause, kernel, pc));
        assert_eq!(news(Cause::WrongRsrc3), [true, false, false, true]);
        assert_eq!(news(Cause::StaleL2), [true, true, false, true]);
    }
}
