//! Which submissions use a piece of memory.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use kfd_hal::Os;

use super::replays::Replays;
use super::timeline::{Point, Stamp, Timeline};
use crate::lock::Mutex;

/// Queues whose uses are recorded without the lock.
const INLINE: usize = 4;

/// How a submission uses memory. Two reads need no order between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// It only reads.
    Read,
    /// It may write too.
    Write,
}

/// The latest values at which one timeline used the memory; zero for never.
#[derive(Default)]
struct Latest {
    any: AtomicU64,
    write: AtomicU64,
}

impl Latest {
    /// The latest use that must be over before `access`.
    fn before(&self, access: Access) -> u64 {
        match access {
            Access::Read => self.write.load(Acquire),
            Access::Write => self.any.load(Acquire),
        }
    }

    fn raise(&self, value: u64, access: Access) {
        self.any.fetch_max(value, Release);
        if access == Access::Write {
            self.write.fetch_max(value, Release);
        }
    }
}

/// A batch that uses the memory in every replay.
struct Link {
    replays: Arc<Replays>,
    access: Access,
    /// What the replays up to this value wrote does not matter: they came before the link, or were
    /// lost and then overwritten.
    void_until: u64,
    /// Where the batch keeps the memory.
    index: u32,
}

impl Link {
    fn has_written(&self) -> bool {
        self.access == Access::Write && self.replays.latest().1 > self.void_until
    }

    fn conflicts_with(&self, access: Access) -> bool {
        self.access == Access::Write || access == Access::Write
    }
}

#[derive(Default)]
struct Users {
    /// The owner of each inline entry. An entry never changes hands.
    inline: [Option<Arc<Timeline>>; INLINE],
    spilled: Vec<(Arc<Timeline>, Latest)>,
    links: Vec<Link>,
}

/// The use record of one allocation.
#[derive(Default)]
pub(crate) struct Uses {
    /// A pass says that a timeline has nobody to wait for. It is the timeline's key plus the index
    /// of its inline entry, and a conflicting use by another timeline takes it away. Several
    /// timelines can read at once, each at its own [`Stamp::lane`].
    read_passes: [AtomicUsize; Timeline::LANES],
    write_pass: AtomicUsize,
    inline: [Latest; INLINE],
    users: Mutex<Users>,
}

impl Uses {
    /// Records a use if that needs no wait and no check, as on nearly every launch.
    #[inline(always)]
    pub(crate) fn try_record(&self, stamp: Stamp, value: u64, access: Access) -> bool {
        let pass = match access {
            Access::Read => &self.read_passes[stamp.lane()],
            Access::Write => &self.write_pass,
        };
        let index = pass.load(Acquire) ^ stamp.key;
        let Some(latest) = self.inline.get(index) else { return false };
        latest.any.store(value, Release);
        if access == Access::Write {
            latest.write.store(value, Release);
        }
        true
    }

    /// Records a use. If `wait_for` is given, it gets the work on other queues that must finish
    /// first.
    pub(crate) fn record(
        &self,
        os: &dyn Os,
        (timeline, value): (&Arc<Timeline>, u64),
        access: Access,
        wait_for: Option<&mut Vec<Point>>,
    ) {
        let mut users = self.users.lock(os);
        self.revoke_passes(access);
        let elsewhere =
            |other: &Timeline, value| other.key() != timeline.key() && !other.is_settled(value);
        let mut conflicts = self.conflicts(&users, access, &elsewhere);
        let mut clear = conflicts.is_empty();
        if let Some(wait_for) = wait_for {
            wait_for.append(&mut conflicts);
            clear = true;
            for link in users.links.iter().filter(|link| link.conflicts_with(access)) {
                link.replays.wait_once_for(os, timeline, value);
            }
        }
        if access == Access::Write {
            self.forget_lost_writes(&mut users);
        }
        clear &= !users
            .links
            .iter()
            .any(|link| link.conflicts_with(access) && !link.replays.is_on(timeline));
        let index = self.raise(&mut users, timeline, value, access);
        if let Some(index) = index.filter(|_| clear) {
            self.read_passes[timeline.stamp().lane()].store(timeline.key() | index, Release);
            if access == Access::Write {
                self.write_pass.store(timeline.key() | index, Release);
            }
        }
    }

    /// Returns the index of the timeline's entry if it is an inline one.
    fn raise(
        &self,
        users: &mut Users,
        timeline: &Arc<Timeline>,
        value: u64,
        access: Access,
    ) -> Option<usize> {
        for (index, owner) in users.inline.iter_mut().enumerate() {
            if Arc::ptr_eq(owner.get_or_insert_with(|| timeline.clone()), timeline) {
                self.inline[index].raise(value, access);
                return Some(index);
            }
        }
        match users.spilled.iter().find(|(owner, _)| Arc::ptr_eq(owner, timeline)) {
            Some((_, latest)) => latest.raise(value, access),
            None => {
                let latest = Latest::default();
                latest.raise(value, access);
                users.spilled.push((timeline.clone(), latest));
            }
        }
        None
    }

    /// Sends every later use that conflicts with `access` through [`Self::record`] again.
    pub(crate) fn revoke_passes(&self, access: Access) {
        self.write_pass.store(0, Relaxed);
        if access == Access::Write {
            self.read_passes.iter().for_each(|pass| pass.store(0, Relaxed));
        }
    }

    fn entries<'a>(
        &'a self,
        users: &'a Users,
    ) -> impl Iterator<Item = (&'a Arc<Timeline>, &'a Latest)> {
        let spilled = users.spilled.iter().map(|(timeline, latest)| (timeline, latest));
        users.inline.iter().flatten().zip(&self.inline).chain(spilled)
    }

    /// The uses that conflict with `access` and that `keep` accepts.
    fn conflicts(
        &self,
        users: &Users,
        access: Access,
        keep: &dyn Fn(&Timeline, u64) -> bool,
    ) -> Vec<Point> {
        let direct =
            self.entries(users).map(|(timeline, latest)| (timeline, latest.before(access)));
        let links = users.links.iter().filter(|link| link.conflicts_with(access));
        direct
            .chain(links.map(|link| link.replays.latest()))
            .filter(|&(timeline, value)| keep(timeline, value.min(timeline.submitted())))
            .map(|(timeline, value)| Point::at_most(timeline, value))
            .collect()
    }

    fn unsettled(&self, users: &Users, access: Access) -> Vec<Point> {
        self.conflicts(users, access, &|timeline, value| !timeline.is_settled(value))
    }

    /// Every use that the GPU may still be making.
    pub(crate) fn pending(&self, os: &dyn Os) -> Vec<Point> {
        self.unsettled(&self.users.lock(os), Access::Write)
    }

    /// The latest writes on timelines that have lost work. The fault log says which were lost.
    pub(crate) fn doubtful_writes(&self, os: &dyn Os) -> Vec<Point> {
        let users = self.users.lock(os);
        let direct =
            self.entries(&users).map(|(timeline, latest)| (timeline, latest.before(Access::Read)));
        let links = users.links.iter().filter(|link| link.has_written());
        direct
            .chain(links.map(|link| link.replays.latest()))
            .filter(|(timeline, _)| timeline.has_losses())
            .map(|(timeline, value)| Point::at_most(timeline, value))
            .collect()
    }

    /// The host has written the memory, so writes that a fault cut short no longer matter.
    pub(crate) fn overwritten(&self, os: &dyn Os) {
        self.forget_lost_writes(&mut self.users.lock(os));
    }

    fn forget_lost_writes(&self, users: &mut Users) {
        for link in users.links.iter_mut().filter(|link| link.replays.latest().0.has_losses()) {
            let replay = link.replays.latest_point();
            if replay.is_settled() {
                link.void_until = replay.value;
            }
        }
        for (timeline, latest) in self.entries(users).filter(|(timeline, _)| timeline.has_losses())
        {
            let value = latest.write.load(Acquire);
            // A refused launch leaves a value that was never submitted, and stands for the last one.
            if timeline.is_settled(value) || timeline.ends_in_loss() {
                // Its queue may be recording a new write just now, which must stay.
                let _ = latest.write.compare_exchange(value, 0, Release, Relaxed);
            }
        }
    }

    /// The index with which `replays` was linked.
    pub(crate) fn link_index(&self, os: &dyn Os, replays: &Arc<Replays>) -> Option<u32> {
        let users = self.users.lock(os);
        users.links.iter().find(|link| Arc::ptr_eq(&link.replays, replays)).map(|link| link.index)
    }

    /// Counts every replay of a batch as a use, in place of any earlier link to it.
    pub(crate) fn link(
        &self,
        os: &dyn Os,
        replays: &Arc<Replays>,
        (access, ordered): (Access, bool),
        index: u32,
    ) {
        let mut users = self.users.lock(os);
        self.revoke_passes(access);
        let earlier = users.links.extract_if(.., |link| Arc::ptr_eq(&link.replays, replays)).last();
        let earlier = earlier.filter(|link| link.access == Access::Write);
        let void_until = earlier.map_or(replays.latest_point().value, |link| link.void_until);
        if ordered {
            for point in self.unsettled(&users, access) {
                replays.wait_once_for(os, &point.timeline, point.value);
            }
            for link in users.links.iter().filter(|link| link.conflicts_with(access)) {
                replays.always_wait_for(os, &link.replays);
                link.replays.always_wait_for(os, replays);
            }
        }
        users.links.push(Link { replays: replays.clone(), access, void_until, index });
    }

    /// Ends a link. The batch's latest replay stays on record.
    pub(crate) fn unlink(&self, os: &dyn Os, replays: &Arc<Replays>) {
        let mut users = self.users.lock(os);
        let found = users.links.iter().position(|link| Arc::ptr_eq(&link.replays, replays));
        if let Some(link) = found.map(|index| users.links.swap_remove(index)) {
            let (timeline, value) = replays.latest();
            let access = if link.has_written() { Access::Write } else { Access::Read };
            self.raise(&mut users, timeline, value, access);
        }
    }
}
