//! Telling a copy of padding from a copy of data that was never written.
//!
//! Both move unwritten bytes to global memory. But padding lies beside a field, which the same lane
//! stores a moment earlier or later; or, if lanes share the copy, it comes again and again.

use std::collections::VecDeque;

use crate::memory::{Provenance, Segment};
use crate::report::{Origin, Site};
use crate::row::lanes_of;

/// How many stores, before and after, may hold the field.
const STORES: usize = 8;
/// How far from it padding may be.
const REACH: u64 = 16;

#[derive(Clone, Debug)]
struct Store {
    addresses: [u64; 64],
    /// The lanes that stored anything defined.
    defined: u64,
}

impl Store {
    fn excuses(&self, lane: usize, address: u64) -> bool {
        self.defined >> lane & 1 != 0 && self.addresses[lane].abs_diff(address) <= REACH
    }
}

/// A lane's store of nothing but unwritten bytes.
#[derive(Clone, Debug)]
pub(crate) struct Suspect {
    pub(crate) site: Site,
    pub(crate) from: Provenance,
    lane: usize,
    address: u64,
    stores_left: usize,
}

/// One wave's last stores.
#[derive(Debug, Default)]
pub(crate) struct Copies {
    recent: VecDeque<Store>,
    suspects: Vec<Suspect>,
}

impl Copies {
    pub(crate) fn clear(&mut self) {
        self.recent.clear();
        self.suspects.clear();
    }

    /// Files a store by the `active` lanes, of which `blank` store only unwritten bytes. Returns an
    /// earlier one that nothing has excused in time.
    pub(crate) fn store(
        &mut self,
        addresses: &[u64; 64],
        (active, blank): (u64, u64),
        origin: Origin<'_>,
        from: impl Fn(usize) -> Option<Provenance>,
    ) -> Option<Suspect> {
        let store = Store { addresses: *addresses, defined: active & !blank };
        self.suspects.retain(|suspect| !store.excuses(suspect.lane, suspect.address));
        self.suspects.iter_mut().for_each(|suspect| suspect.stores_left -= 1);
        let overdue =
            self.suspects.extract_if(.., |it| it.stores_left == 0).reduce(|first, _| first);

        let follows_field = |&lane: &usize| lane > 0 && store.excuses(lane - 1, addresses[lane]);
        let shift = |lane: usize| {
            from(lane)
                .filter(|it| it.segment != Segment::Scratch)
                .map(|it| it.address.wrapping_sub(addresses[lane]))
        };
        let mut holes = lanes_of(blank).filter(follows_field).map(shift);
        let is_shared_copy =
            holes.next().flatten().is_some_and(|first| holes.next() == Some(Some(first)));
        if !is_shared_copy {
            for lane in lanes_of(blank) {
                let address = addresses[lane];
                if !self.recent.iter().any(|store| store.excuses(lane, address))
                    && let Some(from) = from(lane)
                {
                    let site = origin.site(Some(lane as u32));
                    self.suspects.push(Suspect { site, from, lane, address, stores_left: STORES });
                }
            }
        }
        self.remember(store.addresses, store.defined);
        overdue
    }

    pub(crate) fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// All that [`Self::store`] does while there are no suspects, and no lane is blank.
    #[inline(always)]
    pub(crate) fn remember(&mut self, addresses: [u64; 64], defined: u64) {
        self.recent.truncate(STORES - 1);
        self.recent.push_front(Store { addresses, defined });
    }

    /// The wave ends, so nothing more can excuse these.
    pub(crate) fn end(&mut self) -> Vec<Suspect> {
        std::mem::take(&mut self.suspects)
    }
}
