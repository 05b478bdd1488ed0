//! Data races: conflicting accesses of which neither happens before the other.
//!
//! The order that counts is the program's, not the one in which the model happened to run the waves.
//! One thread runs all workgroups while this is on, so an access and its record are a single step.

mod group;
mod history;
mod knowledge;
mod launches;
mod order;
mod shadow;
mod sweeps;

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use kfd_sim_isa::{LINE_BYTES, Lanes, Line, Scope, Segment, Synchronisation, Verb};
use rustc_hash::FxHashMap;

pub(crate) use group::Group;
pub(crate) use launches::{Identity, QueueOrder};

use crate::sync::lock;
use history::{Kind, Record};
use knowledge::{Acquired, Place};
use launches::Entry;
use order::{Judge, Order};
use shadow::Pages;

/// The most that is kept between two moments at which the GPUs are idle.
pub(crate) const MAX_BYTES: usize = 4 << 30;

/// Stands for the resources of the global wave sync.
const WAVE_SYNC: Place = u64::MAX;

/// What the detector asks of the memory behind an access to global memory.
pub(crate) trait Memory {
    /// `None` if the access will fault, or the memory is not the program's.
    fn locate(&mut self, address: u64) -> Option<Located>;
    fn read(&mut self, address: u64, bytes: &mut [u8]);
    /// An atomic store at agent scope differs from a plain one, as on gfx942 and GFX12.
    fn marks_atomic_stores(&self) -> bool;
    /// A release must write L2 back, as on gfx942.
    fn has_xccs(&self) -> bool;
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Located {
    pub(crate) physical: u64,
    pub(crate) is_cached: bool,
    pub(crate) is_on_host: bool,
}

/// The earlier side of a race.
#[derive(Debug)]
pub(crate) struct Race {
    pub(crate) address: u64,
    /// What this side and that one do.
    pub(crate) accesses: [&'static str; 2],
    pub(crate) launch: Identity,
    pub(crate) is_same_launch: bool,
    pub(crate) pc: u64,
    pub(crate) group: [u32; 3],
    pub(crate) wave: u32,
    pub(crate) lane: Option<u32>,
}

#[derive(Debug)]
pub(crate) enum Finding {
    Race(Box<Race>),
    /// [`MAX_BYTES`] are in use.
    Limit,
}

#[derive(Debug, Default)]
struct State {
    order: Order,
    pages: Pages,
}

#[derive(Debug, Default)]
pub(crate) struct Detector {
    state: Mutex<State>,
    clock: AtomicU64,
}

/// The bytes of `line` that a store writes, and that hold those values already.
fn unchanged(lanes: &Lanes<'_>, line: Line, memory: &mut impl Memory) -> u64 {
    let mut old = [0; LINE_BYTES as usize];
    match lanes.lds.get(line.address as usize..).and_then(<[u8]>::first_chunk) {
        Some(bytes) if lanes.segment == Segment::Lds => old = *bytes,
        _ => memory.read(line.address, &mut old),
    }
    let mut changed = 0;
    for (lane, start) in lanes.each() {
        for byte in 0..lanes.bytes {
            let offset = (start + byte as u64).wrapping_sub(line.address) as usize;
            if offset < old.len()
                && lanes.stored.get(lane * lanes.bytes + byte) != Some(&old[offset])
            {
                changed |= 1 << offset;
            }
        }
    }
    line.bytes & !changed
}

fn kind(lanes: &Lanes<'_>) -> Kind {
    let is_coherent = lanes.scope != Scope::ComputeUnit;
    match lanes.verb {
        Verb::Load if !is_coherent => Kind::Read,
        Verb::Load | Verb::Poll => Kind::AtomicRead,
        Verb::Store if is_coherent => Kind::AtomicWrite,
        Verb::Store => Kind::Write,
        Verb::Update => Kind::Update,
        Verb::Exchange => Kind::Exchange,
    }
}

impl Detector {
    /// A new, higher number. The first is 1.
    pub(crate) fn tick(&self) -> u64 {
        self.clock.fetch_add(1, SeqCst) + 1
    }

    /// Returns the number of the launch's first workgroup, unless the numbers have run out.
    pub(crate) fn begin(&self, identity: Identity, queue: &QueueOrder) -> Option<u32> {
        let launches = &mut lock(&self.state).order.launches;
        let base = launches.next_group;
        launches.next_group =
            identity.groups.into_iter().try_fold(1, u32::checked_mul)?.checked_add(base)?;
        let (horizon, barrier) = (queue.horizon.load(SeqCst), queue.barrier.load(SeqCst));
        launches.entries.push_back(Entry {
            identity,
            base,
            ended: u64::MAX,
            horizon,
            barrier,
            releases: FxHashMap::default(),
        });
        launches.prune(false);
        Some(base)
    }

    pub(crate) fn end(&self, base: u32, queue: &QueueOrder) {
        let Some(tick) = lock(&self.state).order.launches.of_mut(base).map(|launch| {
            launch.ended = self.tick();
            launch.releases.values().map(|it| it.acquired.newest()).max().unwrap_or(0)
        }) else {
            return;
        };
        // What it has waited for comes before the queue's later work too.
        queue.horizon.fetch_max(tick, SeqCst);
    }

    /// The launches of a queue that is gone.
    pub(crate) fn end_queue(&self, queue: u32) {
        let entries = &mut lock(&self.state).order.launches.entries;
        let cut_short =
            entries.iter_mut().filter(|it| it.identity.queue == queue && it.ended == u64::MAX);
        cut_short.for_each(|launch| launch.ended = self.tick());
    }

    /// No queue has anything that it could do, so all later work follows all that has ended.
    pub(crate) fn settle(&self) {
        let mut state = lock(&self.state);
        state.order.launches.prune(true);
        if state.order.launches.entries.is_empty() && state.order.launches.next_group != 0 {
            *state = State::default();
        }
    }

    pub(crate) fn group(&self, base: u32, id: [u32; 3], waves: u32) -> Option<Group> {
        let state = lock(&self.state);
        let identity = &state.order.launches.of(base)?.identity;
        Some(Group::new(
            base + identity.number(id),
            base..base + identity.groups.iter().product::<u32>(),
            waves,
        ))
    }

    pub(crate) fn synchronise(&self, group: &mut Group, wave: u32, step: Synchronisation) {
        let index = wave as usize;
        match step {
            Synchronisation::ArriveGlobally => {
                group.waves[index].tick();
                lock(&self.state).order.release(group, index, WAVE_SYNC, self.tick());
            }
            Synchronisation::PassGlobally => {
                lock(&self.state).order.acquire(group, index, WAVE_SYNC, &Acquired::default())
            }
            _ => group.synchronise(index, step),
        }
    }

    /// Files an access to LDS or global memory.
    pub(crate) fn access(
        &self,
        group: &mut Group,
        lanes: &Lanes<'_>,
        memory: &mut impl Memory,
    ) -> Option<Finding> {
        let (state, kind, index) = (&mut *lock(&self.state), kind(lanes), lanes.wave() as usize);
        let is_lds = lanes.segment == Segment::Lds;
        if is_lds {
            group.reserve_lds(lanes.lds.len() as u64);
        } else if kind.writes() {
            group.waves[index].begin_write();
        } else if kind == Kind::Read && !lanes.is_scalar {
            group.waves[index].note_loads(1);
        }
        let (pc, width) = (lanes.pc() as u32, lanes.bytes as u8);
        let new = Record { pc, width, ..Record::new(group.number, group.waves[index].now, kind) };
        if kind == Kind::AtomicRead || kind.writes() && lanes.returns {
            self.acquire(state, group, (lanes, &new), memory);
        }

        let (mut found, wave) = (None, &group.waves[index]);
        let mut judge = Judge {
            launches: (!is_lds).then_some(&state.order.launches),
            group: group.number,
            siblings: &group.siblings,
            wave,
            physical: 0,
            needs_invalidation: false,
            marks_atomic_stores: memory.marks_atomic_stores(),
        };
        for &line in lanes.lines {
            let new = Record { bytes: line.bytes, first_lane: line.first_lane, ..new };
            let race = if is_lds {
                let Some(lds) = group.lds.get_mut((line.address / LINE_BYTES) as usize) else {
                    continue;
                };
                lds.touch(line.bytes, wave.signalled);
                lds.history.add(new, &judge, || unchanged(lanes, line, memory))
            } else {
                let Some(Located { physical, is_cached, .. }) = memory.locate(line.address) else {
                    continue;
                };
                if kind == Kind::Write && is_cached && memory.has_xccs() {
                    group.in_l2[index].get_or_insert(new.moment());
                }
                (judge.physical, judge.needs_invalidation) =
                    (physical, kind == Kind::Read && is_cached);
                let kept = &mut state.order.bytes;
                state.pages.page(physical, kept).edit(physical, kept, |history| {
                    history.add(new, &judge, || unchanged(lanes, line, memory))
                })
            };
            found = found.or(race.map(|(old, byte)| (old, line.address, byte)));
        }

        match kind {
            Kind::Write if is_lds => group.waves[index].note_lds_store(lanes.lines.len(), width),
            Kind::Read | Kind::AtomicRead | Kind::Write => {}
            _ => self.release(state, group, lanes, memory),
        }
        if state.order.bytes > MAX_BYTES {
            return Some(Finding::Limit);
        }
        let (old, line, byte) = found?;
        let launch = state.order.launches.of(old.group)?;
        let entry = launch.identity.entry;
        Some(Finding::Race(Box::new(Race {
            address: line + u64::from(byte),
            accesses: [kind.name(), old.kind.name()],
            is_same_launch: group.siblings.contains(&old.group),
            pc: entry.wrapping_add_signed((old.pc.wrapping_sub(entry as u32) as i32).into()),
            group: launch.identity.id(old.group - launch.base),
            launch: launch.identity.clone(),
            wave: old.wave.into(),
            lane: old.lane_at(byte),
        })))
    }

    #[inline(never)]
    fn acquire(
        &self,
        state: &mut State,
        group: &mut Group,
        (lanes, new): (&Lanes<'_>, &Record),
        memory: &mut impl Memory,
    ) {
        let (index, is_lds) = (lanes.wave() as usize, lanes.segment == Segment::Lds);
        for address in words(lanes) {
            let located = if is_lds { None } else { memory.locate(address) };
            let place = located.map_or(address, |it| it.physical);
            let history = match is_lds {
                true => group.lds.get((address / LINE_BYTES) as usize).map(|it| &it.history),
                false => state.pages.history(place),
            };
            let is_flag = |old: &&Record| {
                old.bytes >> (address % LINE_BYTES) & 1 != 0
                    && old.may_be_flag(new, memory.marks_atomic_stores())
            };
            let mut learnt = group.places.get(&(is_lds, place)).cloned();
            for store in history.into_iter().flat_map(|it| &it.0).filter(is_flag) {
                let writer = usize::from(store.wave);
                if store.group != group.number {
                    state.order.release_late(store, place, self.tick());
                } else if store.time >= group.waves[index].view.clock[writer] {
                    let mut view = group.waves[writer].view.clone();
                    view.clock[writer] = store.time + 1;
                    learnt.get_or_insert_default().join(&view);
                }
            }
            if let Some(view) = learnt {
                let wave = &mut group.waves[index];
                let before = wave.view.clock;
                wave.view.join(&view);
                wave.has_read_flags |= wave.view.clock != before;
            }
            if let Some(located) = located {
                // The host may have waited for anything before it wrote the word.
                let from_host =
                    Acquired::everything_until(if located.is_on_host { self.tick() } else { 0 });
                state.order.acquire(group, index, place, &from_host);
            }
        }
    }

    #[inline(never)]
    fn release(
        &self,
        state: &mut State,
        group: &mut Group,
        lanes: &Lanes<'_>,
        memory: &mut impl Memory,
    ) {
        let (index, is_lds) = (lanes.wave() as usize, lanes.segment == Segment::Lds);
        group.waves[index].tick();
        for address in words(lanes) {
            let located = if is_lds { None } else { memory.locate(address) };
            let place = located.map_or(address, |it| it.physical);
            if group.waves.len() > 1 {
                group.places.entry((is_lds, place)).or_default().join(&group.waves[index].view);
            }
            if located.is_some() {
                state.order.release(group, index, place, self.tick());
            }
        }
    }
}

/// The lanes' addresses, with neighbours' repeats left out.
fn words(lanes: &Lanes<'_>) -> impl Iterator<Item = u64> {
    let mut last = None;
    lanes
        .each()
        .map(|(_, address)| address)
        .filter(move |&address| last.replace(address) != Some(address))
}
