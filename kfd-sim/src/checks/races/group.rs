//! One workgroup's clocks, and its history of LDS.

use kfd_sim_isa::{LINE_BYTES, Synchronisation};
use rustc_hash::FxHashMap;

use super::knowledge::{Moment, View};
use super::shadow::LdsLine;

/// How many loads may lie between an invalidation and the read of a flag that it serves.
const LOADS_AFTER_FENCE: usize = 2;

#[derive(Clone, Debug, Default)]
pub(super) struct Wave {
    pub(super) view: View,
    pub(super) now: Moment,
    /// How many barriers it has signalled, and how many of those lie before its next access.
    pub(super) signalled: u32,
    barriers_behind: u32,
    /// The time of its first write to global memory that it has not waited for.
    writing_since: Option<u32>,
    /// How many more it may make, if it has invalidated its caches lately.
    loads_left: Option<usize>,
    /// It has learnt of other waves' accesses in other ways than by barriers.
    pub(super) has_read_flags: bool,
}

impl Wave {
    /// Starts a new time, after all of its accesses so far.
    pub(super) fn tick(&mut self) {
        self.now.time = self.now.time.saturating_add(1);
        self.view.clock[usize::from(self.now.wave)] = self.now.time;
    }

    pub(super) fn note_loads(&mut self, count: usize) {
        self.loads_left = self.loads_left.and_then(|left| left.checked_sub(count));
    }

    /// A small one may be a flag, and what follows it is not released with it.
    pub(super) fn note_lds_store(&mut self, lines: usize, width: u8) {
        if lines == 1 && width <= 8 {
            self.tick();
        }
    }

    /// AMD's `grid.sync()`, and `__threadfence()` before a counter, invalidate just before they read
    /// the flag and not after it. That works, since the caches are still empty.
    pub(super) fn credit_early_fence(&mut self) {
        if self.loads_left.is_some() {
            self.view.visible = self.view.read.clone();
        }
    }

    /// It is about to write global memory.
    pub(super) fn begin_write(&mut self) {
        if self.writing_since.is_none() {
            self.tick();
            self.writing_since = Some(self.now.time);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Group {
    /// Its number among the workgroups of all launches.
    pub(super) number: u32,
    /// That of its launch's first, and the end of those.
    pub(super) siblings: std::ops::Range<u32>,
    pub(super) waves: Vec<Wave>,
    /// What has been brought to the barrier, in even and in odd phases.
    barriers: [View; 2],
    /// What has been released to each word of LDS (`true`) or global memory.
    pub(super) places: FxHashMap<(bool, u64), View>,
    pub(super) lds: Vec<LdsLine>,
    /// At least this many barriers lie before every access that is still to come.
    pub(super) barriers_behind: u32,
    /// Each wave's first plain store that its XCC's L2 has not written back.
    pub(super) in_l2: Vec<Option<Moment>>,
}

impl Group {
    pub(super) fn new(number: u32, siblings: std::ops::Range<u32>, waves: u32) -> Self {
        let wave = |index| Wave {
            now: Moment { wave: index as u8, ..Moment::default() },
            ..Wave::default()
        };
        let (waves, in_l2) = ((0..waves).map(wave).collect(), vec![None; waves as usize]);
        Self { number, siblings, waves, in_l2, ..Self::default() }
    }

    #[inline]
    pub(super) fn reserve_lds(&mut self, bytes: u64) {
        let lines = bytes.div_ceil(LINE_BYTES) as usize;
        if self.lds.len() < lines {
            self.lds.resize_with(lines, LdsLine::default);
        }
    }

    /// Takes any step but those of the global wave sync.
    pub(super) fn synchronise(&mut self, index: usize, step: Synchronisation) {
        let wave = &mut self.waves[index];
        let barrier = &mut self.barriers[wave.now.phase as usize % 2];
        match step {
            Synchronisation::Arrive | Synchronisation::End => {
                wave.tick();
                wave.signalled = wave.signalled.saturating_add(1);
                barrier.join(&wave.view);
                if step == Synchronisation::End {
                    wave.barriers_behind = u32::MAX;
                }
            }
            Synchronisation::Wait => {
                wave.barriers_behind = wave.signalled.min(wave.now.phase.saturating_add(1));
                self.barriers_behind =
                    self.waves.iter().map(|it| it.barriers_behind).min().unwrap_or(0);
            }
            Synchronisation::Pass => {
                wave.view.join(barrier);
                wave.credit_early_fence();
                wave.now.phase = wave.now.phase.saturating_add(1);
            }
            Synchronisation::StoresDone => wave.writing_since = None,
            Synchronisation::WriteBack => self.in_l2.fill(None),
            Synchronisation::Invalidate => {
                wave.loads_left = Some(LOADS_AFTER_FENCE);
                wave.credit_early_fence();
            }
            Synchronisation::ArriveGlobally | Synchronisation::PassGlobally => {}
        }
    }

    /// The end of what other workgroups can see once they have seen the write that a wave begins.
    pub(super) fn complete_until(&self, index: usize) -> Moment {
        let Wave { now, writing_since, .. } = self.waves[index];
        let times = [writing_since, self.in_l2[index].map(|it| it.time)];
        Moment {
            time: times.into_iter().flatten().fold(now.time, u32::min),
            phase: self.in_l2.iter().flatten().map(|it| it.phase).fold(now.phase, u32::min),
            ..now
        }
    }
}
