//! Global wave sync: barriers and semaphores across workgroups, for cooperative launches.

use std::collections::{BTreeSet, HashMap};

use kfd_sim_isa::WaveSync;

#[derive(Debug, Default)]
struct Barrier {
    counter: u32,
    waiting: BTreeSet<u64>,
}

/// The resources of a queue that `ALLOC_QUEUE_GWS` was called for.
#[derive(Debug, Default)]
pub(crate) struct WaveSyncResources(HashMap<u32, Barrier>);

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

#[cfg(test)]
mod tests {
    use super::WaveSync::{Init, Post, ReleaseAll, Released, Take};
    use super::WaveSyncResources;

    #[test]
    fn a_semaphore_lets_as_many_pass_as_were_posted() {
        let mut resources = WaveSyncResources::default();
        for (step, (operation, goes_on)) in [
            (Init(1), true),
            (Take { ticket: 1 }, true),
            (Take { ticket: 2 }, false),
            (Take { ticket: 3 }, false),
            (Post(1), true),
            (Released { ticket: 2 }, true),
            (Released { ticket: 3 }, false),
            (Post(2), true),
            (Released { ticket: 3 }, true),
            (Take { ticket: 4 }, true),
            (Take { ticket: 5 }, false),
            (ReleaseAll, true),
            (Released { ticket: 5 }, true),
            (Take { ticket: 6 }, false),
        ]
        .into_iter()
        .enumerate()
        {
            assert_eq!(resources.perform(0, operation), goes_on, "step {step}");
        }
    }
}
