//! Global wave sync: barriers and semaphores across workgroups, for cooperative launches.

use std::collections::{BTreeMap, BTreeSet};

use kfd_sim_isa::WaveSync;

#[derive(Debug, Default)]
struct Barrier {
    counter: u32,
    waiting: BTreeSet<u64>,
}

/// The resources of a queue that `ALLOC_QUEUE_GWS` was called for.
#[derive(Debug, Default)]
pub(crate) struct WaveSyncResources(BTreeMap<u32, Barrier>);

impl WaveSyncResources {
    /// Returns whether the wave may go on.
    pub(super) fn perform(&mut self, resource: u32, operation: WaveSync) -> bool {
        let barrier = self.0.entry(resource).or_default();
        let counter = match operation {
            WaveSync::Released { ticket } => return !barrier.waiting.contains(&ticket),
            WaveSync::Arrive { ticket, .. } if barrier.counter > 0 => {
                barrier.counter -= 1;
                barrier.waiting.insert(ticket);
                return false;
            }
            WaveSync::Take { ticket } if barrier.counter == 0 => {
                barrier.waiting.insert(ticket);
                return false;
            }
            WaveSync::Take { .. } => barrier.counter - 1,
            WaveSync::Post(count) => {
                let released = (0..count).map_while(|_| barrier.waiting.pop_first()).count();
                barrier.counter = barrier.counter.saturating_add(count - released as u32);
                return true;
            }
            WaveSync::ReleaseAll => barrier.counter,
            WaveSync::Init(counter) | WaveSync::Arrive { reload: counter, .. } => counter,
        };
        *barrier = Barrier { counter, waiting: BTreeSet::new() };
        true
    }
}
