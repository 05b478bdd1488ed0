//! The live timelines, and the counters that wait for a queue.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{AcqRel, Release};

use kfd_hal::Os;

use super::counter::Counter;
use super::timeline::{Point, Timeline};
use super::uses::SLOTS;
use crate::error::Result;
use crate::lock::Mutex;
use crate::rank::Rank;

#[derive(Default)]
struct State {
    live: Vec<Arc<Timeline>>,
    /// The GPU and the home slot of each.
    homes: Vec<(usize, u8)>,
    /// Free counters, each with the GPU that it is mapped on and the value at which it stands.
    idle: Vec<(usize, Arc<Counter>, u64)>,
}

pub(crate) struct Timelines(Mutex<State>);

impl Timelines {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Rank::Timelines, State::default()))
    }

    /// A timeline for a new queue on `gpu`. `make` is called if no counter is free there.
    pub(crate) fn open(
        &self,
        os: &dyn Os,
        gpu: usize,
        make: &dyn Fn() -> Result<Counter>,
    ) -> Result<Arc<Timeline>> {
        let free = {
            let idle = &mut self.0.lock(os).idle;
            idle.iter().position(|&(on, ..)| on == gpu).map(|index| idle.swap_remove(index))
        };
        let mut timeline = match free {
            Some((_, counter, start)) => Timeline::new(counter, start),
            None => Timeline::new(Arc::new(make()?), 0),
        };
        let mut state = self.0.lock(os);
        // The queues of one GPU are those that share memory most.
        let rivals = |&slot: &u8| state.homes.iter().filter(|&&home| home == (gpu, slot)).count();
        timeline.home_slot = (0..SLOTS as u8).min_by_key(rivals).unwrap_or(0);
        state.homes.push((gpu, timeline.home_slot));
        let timeline = Arc::new(timeline);
        state.live.push(timeline.clone());
        Ok(timeline)
    }

    /// Its queue is gone, and all of its work is settled.
    pub(crate) fn retire(&self, os: &dyn Os, gpu: usize, timeline: &Timeline) {
        timeline.retire();
        let mut state = self.0.lock(os);
        state.live.retain(|live| live.key() != timeline.key());
        if let Some(index) = state.homes.iter().position(|&it| it == (gpu, timeline.home_slot)) {
            state.homes.swap_remove(index);
        }
        state.idle.push((gpu, timeline.counter.clone(), timeline.submitted()));
    }

    /// Makes every queue look at what has changed in the process before its next submission.
    pub(crate) fn refresh_all(&self, os: &dyn Os) {
        self.0.lock(os).live.iter().for_each(|live| live.needs_refresh.store(true, Release));
    }

    /// Sets `flag`, and returns only once every queue is bound to see it.
    pub(crate) fn note_untracked(&self, os: &dyn Os, flag: &AtomicBool) {
        let state = self.0.lock(os);
        if !flag.swap(true, AcqRel) {
            state.live.iter().for_each(|live| live.needs_refresh.store(true, Release));
        }
    }

    /// The latest submission of every queue that has unfinished work.
    pub(crate) fn all_pending(&self, os: &dyn Os) -> Vec<Point> {
        let state = self.0.lock(os);
        let latest =
            |live: &Arc<Timeline>| Point { timeline: live.clone(), value: live.submitted() };
        state.live.iter().map(latest).filter(|point| !point.is_settled()).collect()
    }
}
