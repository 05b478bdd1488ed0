//! Where the history of each line of global memory and of LDS is kept.

use kfd_sim_isa::LINE_BYTES;
use rustc_hash::FxHashMap;

use super::history::{History, Kind};
use super::order::Judge;
use crate::memory::PAGE;

const LINES: usize = (PAGE / LINE_BYTES) as usize;

/// The bytes of a line whose history a plain read by yet another workgroup would leave as it is.
#[derive(Clone, Copy, Debug, Default)]
struct Crowd {
    bytes: u64,
    /// The first workgroup of the launch that this holds for.
    launch: u32,
    /// The lowest and the highest of those whose reads are on record.
    readers: [u32; 2],
}

impl Crowd {
    fn of(history: &History, judge: &Judge<'_>) -> Self {
        let (mut bytes, mut others, mut readers) = (0, 0, [u32::MAX, 0]);
        for (index, record) in history.0.iter().enumerate() {
            match (record.kind, judge.siblings.contains(&record.group)) {
                (Kind::Read, true) => {
                    readers = [readers[0].min(record.group), readers[1].max(record.group)];
                    let apart = history.0[..index].iter().filter(|it| it.group != record.group);
                    let reads = apart.filter(|it| it.kind == Kind::Read);
                    bytes |= record.bytes & reads.fold(0, |all, it| all | it.bytes);
                }
                (kind, false) if kind != Kind::Read && judge.follows_launch_of(record) => {}
                _ => others |= record.bytes,
            }
        }
        Self { bytes: bytes & !others, launch: judge.siblings.start, readers }
    }
}

#[derive(Debug)]
pub(super) struct Page {
    lines: Box<[History]>,
    /// Only once some line has one.
    crowds: Option<Box<[Crowd; LINES]>>,
}

fn line_of(physical: u64) -> usize {
    (physical % PAGE / LINE_BYTES) as usize
}

impl Page {
    /// Lets `change` alter a line's history, and adds what that allocates to `bytes`.
    #[inline]
    pub(super) fn edit<T>(
        &mut self,
        physical: u64,
        bytes: &mut usize,
        change: impl FnOnce(&mut History) -> T,
    ) -> T {
        if let Some(crowds) = &mut self.crowds {
            crowds[line_of(physical)].bytes = 0;
        }
        let history = &mut self.lines[line_of(physical)];
        let before = history.heap_bytes();
        let outcome = change(history);
        *bytes += history.heap_bytes() - before;
        outcome
    }

    /// Whether a plain read of these `bytes` has nothing to find, and nothing to add.
    #[inline]
    pub(super) fn is_crowded(&self, bytes: u64, judge: &Judge<'_>) -> bool {
        self.crowds.as_ref().is_some_and(|crowds| {
            let Crowd { bytes: crowded, launch, readers } = crowds[line_of(judge.physical)];
            bytes & !crowded == 0
                && launch == judge.siblings.start
                && !(readers[0]..=readers[1]).contains(&judge.group)
                && judge.wave.view.read.is_empty()
        })
    }

    /// Works out what [`Self::is_crowded`] says of a line, until its next edit.
    #[inline]
    pub(super) fn find_crowd(&mut self, judge: &Judge<'_>, bytes: &mut usize) {
        let history = &self.lines[line_of(judge.physical)];
        if history.0.iter().all(|it| it.group == judge.group) {
            return;
        }
        let crowd = Crowd::of(history, judge);
        if crowd.bytes != 0 {
            let crowds = self.crowds.get_or_insert_with(|| {
                *bytes += size_of::<[Crowd; LINES]>();
                Box::new([Crowd::default(); LINES])
            });
            crowds[line_of(judge.physical)] = crowd;
        }
    }
}

/// The pages of global memory that have been touched, by physical address.
#[derive(Debug, Default)]
pub(super) struct Pages {
    all: Vec<Page>,
    places: FxHashMap<u64, usize>,
    /// The last one's number and place.
    last: Option<(u64, usize)>,
}

impl Pages {
    pub(super) fn history(&self, physical: u64) -> Option<&History> {
        Some(&self.all[*self.places.get(&(physical / PAGE))?].lines[line_of(physical)])
    }

    /// Adds the size of a new one to `bytes`.
    #[inline]
    pub(super) fn page(&mut self, physical: u64, bytes: &mut usize) -> &mut Page {
        let number = physical / PAGE;
        let place = match self.last {
            Some((last, place)) if last == number => place,
            _ => *self.places.entry(number).or_insert_with(|| {
                *bytes += size_of::<[History; LINES]>();
                let lines = (0..LINES).map(|_| History::default()).collect();
                self.all.push(Page { lines, crowds: None });
                self.all.len() - 1
            }),
        };
        self.last = Some((number, place));
        &mut self.all[place]
    }
}

#[derive(Debug, Default)]
pub(super) struct LdsLine {
    pub(super) history: History,
    /// The bytes that it may have.
    touched: u64,
    /// The most barriers that a wave had signalled when it touched the line.
    epoch: u32,
}

impl LdsLine {
    /// Forgets the history if all of it lies before one of the first `barriers`.
    #[inline]
    pub(super) fn retire(&mut self, barriers: u32) {
        if self.epoch < barriers {
            self.history.0.clear();
            self.touched = 0;
        }
    }

    /// Comes before an addition to the history. Returns whether it has none of these bytes.
    #[inline]
    pub(super) fn touch(&mut self, bytes: u64, signalled: u32) -> bool {
        let is_new = self.touched & bytes == 0;
        (self.touched, self.epoch) = (self.touched | bytes, self.epoch.max(signalled));
        is_new
    }
}
