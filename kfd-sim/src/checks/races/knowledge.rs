//! What a wave knows to have happened: the happens-before relation, from its side.
//!
//! Within a workgroup this is a vector clock. A grid has too many waves for that, so between
//! workgroups a wave knows which places it has read with an atomic, and up to what time; and each
//! workgroup logs what it has released to which place. Where either grows too long, it is blurred
//! towards "ordered": that can hide a race, but not invent one.

use smallvec::SmallVec;

/// The most waves in a workgroup.
const WAVES: usize = 32;
const MAX_PLACES: usize = 16;
const MAX_RELEASES: usize = 64;

/// The physical address of a word through which waves synchronise.
pub(super) type Place = u64;

/// The releases that a wave has acquired, directly or through others.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Acquired {
    /// All those up to this tick, to whatever place.
    floor: u64,
    /// Those to a place, up to a tick.
    places: SmallVec<[(Place, u64); 1]>,
}

impl Acquired {
    pub(super) fn everything_until(tick: u64) -> Self {
        Self { floor: tick, ..Self::default() }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.floor == 0 && self.places.is_empty()
    }

    pub(super) fn newest(&self) -> u64 {
        self.places.iter().map(|it| it.1).fold(self.floor, u64::max)
    }

    /// Whether it has read such a place. `or_any` counts those that have been blurred.
    pub(super) fn has_place(&self, is_place: impl Fn(Place) -> bool, or_any: bool) -> bool {
        or_any && self.floor != 0 || self.places.iter().any(|it| is_place(it.0))
    }

    pub(super) fn add(&mut self, place: Place, tick: u64) {
        match self.places.iter_mut().find(|it| it.0 == place) {
            Some(known) => known.1 = known.1.max(tick),
            None if tick <= self.floor => {}
            None => self.places.push((place, tick)),
        }
        if self.places.len() > MAX_PLACES {
            self.raise_floor(self.places.iter().map(|it| it.1).min().unwrap_or(0));
        }
    }

    fn raise_floor(&mut self, floor: u64) {
        if floor > self.floor {
            self.floor = floor;
            self.places.retain(|it| it.1 > floor);
        }
    }

    #[inline]
    pub(super) fn join(&mut self, other: &Self) {
        self.raise_floor(other.floor);
        other.places.iter().for_each(|&(place, tick)| self.add(place, tick));
    }

    fn has(&self, release: &Release) -> bool {
        release.tick <= self.floor
            || self.places.iter().any(|&(place, tick)| {
                release.tick <= tick && release.place.is_none_or(|it| it == place)
            })
    }
}

/// When in its workgroup an access was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Moment {
    /// The wave's own clock.
    pub(super) time: u32,
    /// How many barriers it had passed.
    pub(super) phase: u32,
    pub(super) wave: u8,
}

#[derive(Clone, Copy, Debug)]
struct Release {
    /// It covers that wave's earlier times, and every wave's earlier phases.
    until: Moment,
    /// `None` stands for several.
    place: Option<Place>,
    tick: u64,
}

/// What one workgroup has released.
#[derive(Debug, Default)]
pub(super) struct Releases {
    log: Vec<Release>,
    /// What its waves have acquired, for a release that is only recognised when it is read.
    pub(super) acquired: Acquired,
}

impl Releases {
    /// Returns whether that is new.
    pub(super) fn add(&mut self, until: Moment, place: Place, tick: u64) -> bool {
        if self.log.iter().any(|it| it.until == until && it.place.is_none_or(|it| it == place)) {
            return false;
        }
        if self.log.len() >= MAX_RELEASES {
            // The sort keeps each wave's in order, and two that merge count from the earlier's tick.
            self.log.sort_by_key(|it| it.until.wave);
            self.log.dedup_by(|later, earlier| {
                let merges = later.until.wave == earlier.until.wave;
                if merges {
                    earlier.until.time = earlier.until.time.max(later.until.time);
                    earlier.until.phase = earlier.until.phase.max(later.until.phase);
                    earlier.place = earlier.place.filter(|&it| later.place == Some(it));
                }
                merges
            });
        }
        self.log.push(Release { until, place: Some(place), tick });
        true
    }

    /// Whether an access at `moment` has reached whoever has `acquired`.
    pub(super) fn cover(&self, moment: Moment, acquired: &Acquired) -> bool {
        let follows = |until: Moment| {
            moment.phase < until.phase || moment.wave == until.wave && moment.time < until.time
        };
        self.log.iter().any(|release| follows(release.until) && acquired.has(release))
    }
}

/// All that a wave knows, and that a barrier or a flag in its workgroup passes on.
#[derive(Clone, Debug, Default)]
pub(super) struct View {
    /// For each wave, the time before which its accesses have happened.
    pub(super) clock: [u32; WAVES],
    /// What it has read with atomics. That orders its writes, and loads that pass the caches by.
    pub(super) read: Acquired,
    /// The part of that after which the caches were invalidated. That orders plain loads too.
    pub(super) visible: Acquired,
}

impl View {
    pub(super) fn join(&mut self, other: &Self) {
        self.clock.iter_mut().zip(other.clock).for_each(|(own, other)| *own = other.max(*own));
        self.read.join(&other.read);
        self.visible.join(&other.visible);
    }
}
