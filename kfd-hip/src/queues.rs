//! A few hardware queues, shared by any number of streams.
//!
//! A queue is only ever told to wait for work that some queue already has. So streams that share
//! one may delay each other, but cannot deadlock.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use kfd::{ComputeQueue, Device, ErrorKind, Fence, QueueOptions, Result};

use crate::error::unpoisoned;
use crate::handles::unique_id;

/// As many as AMD's library makes (`GPU_MAX_HW_QUEUES`).
const QUEUES_PER_PRIORITY: usize = 4;

/// HIP's priorities, from the highest.
pub(crate) const PRIORITIES: std::ops::RangeInclusive<i32> = -1..=1;
/// The driver's for each, as ROCr gives them.
const DRIVER_PRIORITIES: [u8; 3] = [15, 7, 0];

struct Shared {
    id: u64,
    priority: i32,
    state: Mutex<State>,
}

struct State {
    queue: ComputeQueue,
    /// The user whose work is the last in the queue, and may have no fence yet.
    latest: Option<u64>,
    /// Where each other user's work ends, so that none waits for later work of another.
    ends: BTreeMap<u64, Fence>,
}

/// One GPU's queues, each made when first needed.
#[derive(Default)]
pub(crate) struct Queues(Mutex<Vec<Arc<Shared>>>);

impl Queues {
    /// A place on the queue with the fewest users.
    pub(crate) fn join(&self, device: &Device, priority: i32) -> Result<QueueUser> {
        let mut all = unpoisoned(self.0.lock());
        let users = |shared: &&Arc<Shared>| Arc::strong_count(shared) - 1;
        let fitting = || all.iter().filter(|shared| shared.priority == priority);
        let is_full = fitting().count() == QUEUES_PER_PRIORITY;
        let shared = match fitting().min_by_key(users).filter(|it| is_full || users(it) == 0) {
            Some(shared) => shared.clone(),
            None => match Shared::new(device, priority) {
                Ok(shared) => {
                    all.push(shared.clone());
                    shared
                }
                Err(error) if error.kind() == ErrorKind::NoQueue => {
                    all.iter().min_by_key(users).ok_or(error)?.clone()
                }
                Err(error) => return Err(error),
            },
        };
        Ok(QueueUser { shared, id: unique_id() })
    }

    /// Waits for all that they have been given.
    pub(crate) fn finish(&self) -> Result<()> {
        let all = unpoisoned(self.0.lock()).clone();
        let fences = all.iter().map(|shared| unpoisoned(shared.state.lock()).queue.flush());
        fences.collect::<Vec<_>>().into_iter().try_for_each(|fence| fence?.wait())
    }

    /// Later users get new queues.
    pub(crate) fn forget(&self) {
        unpoisoned(self.0.lock()).clear();
    }
}

impl Shared {
    fn new(device: &Device, priority: i32) -> Result<Arc<Self>> {
        let level = DRIVER_PRIORITIES[priority.abs_diff(*PRIORITIES.start()) as usize];
        let queue = device.compute_queue_with(QueueOptions::new().priority(level))?;
        let state = Mutex::new(State { queue, latest: None, ends: BTreeMap::new() });
        Ok(Arc::new(Self { id: unique_id(), priority, state }))
    }
}

/// One stream's share of a queue.
pub(crate) struct QueueUser {
    shared: Arc<Shared>,
    id: u64,
}

impl QueueUser {
    /// Tells the hardware queues apart.
    pub(crate) fn queue_id(&self) -> u64 {
        self.shared.id
    }

    #[inline]
    pub(crate) fn submit<T>(&self, work: impl FnOnce(&mut ComputeQueue) -> Result<T>) -> Result<T> {
        let state = &mut *unpoisoned(self.shared.state.lock());
        if state.latest != Some(self.id) {
            if let Some(other) = state.latest {
                state.ends.insert(other, state.queue.flush()?);
            }
            state.latest = Some(self.id);
        }
        work(&mut state.queue)
    }

    /// The end of its work so far, if it has had any.
    pub(crate) fn fence(&self) -> Result<Option<Fence>> {
        let mut state = unpoisoned(self.shared.state.lock());
        match state.latest == Some(self.id) {
            true => state.queue.flush().map(Some),
            false => Ok(state.ends.get(&self.id).cloned()),
        }
    }
}

impl Drop for QueueUser {
    fn drop(&mut self) {
        let mut state = unpoisoned(self.shared.state.lock());
        state.ends.remove(&self.id);
        if state.latest.take_if(|latest| *latest == self.id).is_some() {
            // A queue that refuses is stopped, and says so to its next user.
            let _ = state.queue.flush();
        }
    }
}
