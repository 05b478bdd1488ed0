//! What one queue has waited for, and what it has yet to.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::timeline::{Point, Timeline};

/// At most one point of each other timeline, in each list.
#[derive(Default)]
pub(crate) struct Waits {
    /// In the ring already, and so ahead of every later submission.
    sent: Vec<Point>,
    /// Wanted by the submission that is being prepared.
    pub(crate) wanted: Vec<Point>,
}

impl Waits {
    /// Whether the queue's next submission follows `value` with no further wait.
    pub(crate) fn covers(&self, timeline: &Timeline, value: u64) -> bool {
        timeline.is_settled(value)
            || self.sent.iter().any(|sent| sent.is_on(timeline) && sent.value >= value)
    }

    pub(crate) fn want(&mut self, timeline: &Arc<Timeline>, value: u64) {
        match self.wanted.iter_mut().find(|wanted| wanted.is_on(timeline)) {
            Some(wanted) => wanted.value = wanted.value.max(value),
            None => self.wanted.push(Point { timeline: timeline.clone(), value }),
        }
    }

    /// A wait for `point`, which was not covered, is now in the ring.
    pub(crate) fn note_sent(&mut self, point: Point) {
        self.sent.retain(|sent| !(sent.is_on(&point.timeline) || sent.is_settled()));
        self.sent.push(point);
    }
}
