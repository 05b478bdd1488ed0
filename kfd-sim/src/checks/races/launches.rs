//! Which launches are ordered with which.
//!
//! A launch follows another if that one had ended at its *horizon*: when its packet was submitted,
//! since the host may have waited, or when its queue last got past a wait for memory. It also
//! follows those of its own queue that had ended at the last barrier there.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rustc_hash::FxHashMap;

use super::knowledge::Releases;

/// How many launches are remembered while the GPU is never idle. Older ones count as ordered.
const MAX_LAUNCHES: usize = 4096;

/// The ticks of one queue.
#[derive(Debug, Default)]
pub(crate) struct QueueOrder {
    pub(crate) horizon: AtomicU64,
    pub(crate) barrier: AtomicU64,
}

/// What a report says of a launch.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(crate) gpu: usize,
    pub(crate) queue: u32,
    pub(crate) kernel: Arc<str>,
    pub(crate) entry: u64,
    pub(crate) wave64: bool,
    pub(crate) first_group: [u32; 3],
    pub(crate) groups: [u32; 3],
}

impl Identity {
    pub(super) fn number(&self, id: [u32; 3]) -> u32 {
        (0..3).rev().fold(0, |number, axis| {
            number * self.groups[axis] + (id[axis] - self.first_group[axis])
        })
    }

    pub(super) fn id(&self, mut number: u32) -> [u32; 3] {
        std::array::from_fn(|axis| {
            let id = self.first_group[axis] + number % self.groups[axis];
            number /= self.groups[axis];
            id
        })
    }
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) identity: Identity,
    /// The number of its first workgroup.
    pub(super) base: u32,
    pub(super) ended: u64,
    pub(super) horizon: u64,
    pub(super) barrier: u64,
    pub(super) releases: FxHashMap<u32, Releases>,
}

impl Entry {
    pub(super) fn follows(&self, other: &Self) -> bool {
        other.ended < self.horizon
            || other.ended < self.barrier && other.identity.queue == self.identity.queue
    }
}

/// The launches that may still race with something, oldest first.
#[derive(Debug, Default)]
pub(super) struct Launches {
    pub(super) entries: VecDeque<Entry>,
    pub(super) next_group: u32,
}

impl Launches {
    /// The workgroups below this number are of launches that have been forgotten.
    #[inline]
    pub(super) fn oldest_group(&self) -> u32 {
        self.entries.front().map_or(self.next_group, |entry| entry.base)
    }

    fn position(&self, group: u32) -> Option<usize> {
        self.entries.partition_point(|entry| entry.base <= group).checked_sub(1)
    }

    pub(super) fn of(&self, group: u32) -> Option<&Entry> {
        self.entries.get(self.position(group)?)
    }

    pub(super) fn of_mut(&mut self, group: u32) -> Option<&mut Entry> {
        let position = self.position(group)?;
        self.entries.get_mut(position)
    }

    /// Forgets the oldest launches that have ended: all of them if the GPUs are `idle`.
    pub(super) fn prune(&mut self, idle: bool) {
        while self.entries.front().is_some_and(|it| it.ended != u64::MAX)
            && (idle || self.entries.len() > MAX_LAUNCHES)
        {
            self.entries.pop_front();
        }
    }
}
