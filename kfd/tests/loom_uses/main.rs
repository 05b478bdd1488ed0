//! The runtime's own use records, with up to two preemptions and under weak memory.
//!
//! Every submission checks the contract: it has waited for each conflicting one whose call had
//! returned when its own began. After the threads have ended, each queue submits once more, which
//! shows any shortcut that a race has left wrong.

extern crate alloc;

mod parts;

#[path = "../../src/usage.rs"]
mod usage;

use parts::{error, lock, primitives, rank};

#[expect(dead_code, unreachable_pub, reason = "the models need only part of it")]
#[path = "../../src/sync"]
mod sync {
    pub(crate) use crate::parts::counter;
    pub(crate) mod batch_record;
    pub(crate) mod batch_uses;
    pub(crate) mod ranges;
    pub(crate) mod timeline;
    pub(crate) mod uses;
    pub(crate) mod waits;
}

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use loom::sync::atomic::AtomicU64;

use crate::error::{Error, Result};
use crate::sync::batch_uses::BatchUses;
use crate::sync::timeline::Timeline;
use crate::sync::uses::Access::{Read, Write};
use crate::sync::uses::{Access, Use, UseRecord};
use crate::sync::waits::Waits;

struct Buffer {
    record: UseRecord,
    /// For each queue, its latest write and its latest use whose calls have returned.
    returned: Vec<[AtomicU64; 2]>,
    timelines: Vec<Arc<Timeline>>,
}

impl AsRef<UseRecord> for Buffer {
    fn as_ref(&self) -> &UseRecord {
        &self.record
    }
}

/// The steps of `Channel::prepare` and `Submission::commit`.
struct Queue {
    number: usize,
    buffer: Arc<Buffer>,
    timeline: Arc<Timeline>,
    last: u64,
    is_owner: bool,
    waits: Waits,
    /// For each queue, the latest value that this one's ring waits for.
    waited: Vec<u64>,
    batch: BatchUses<Buffer>,
    linked: Option<(u32, Access)>,
}

fn queues<const N: usize>() -> [Queue; N] {
    let buffer = Arc::new(Buffer {
        record: UseRecord::new(0..8, false),
        returned: (0..N).map(|_| Default::default()).collect(),
        timelines: (0..N).map(|_| Arc::new(Timeline::new(Arc::default(), 0))).collect(),
    });
    std::array::from_fn(|number| Queue {
        number,
        buffer: buffer.clone(),
        timeline: buffer.timelines[number].clone(),
        last: 0,
        is_owner: false,
        waits: Waits::default(),
        waited: vec![0; N],
        batch: BatchUses::new(number as u64, buffer.timelines[number].clone()),
        linked: None,
    })
}

fn usage(access: Access) -> Use {
    Use { access, ordered: true, addresses: 0..8 }
}

impl Queue {
    fn submit(
        &mut self,
        access: Access,
        prepare: fn(&mut Self, Access) -> Result<()>,
        mark: fn(&Self, Access),
    ) -> Result<()> {
        let kind = usize::from(access.writes());
        let earlier: Vec<_> =
            self.buffer.returned.iter().map(|it| it[kind].load(Acquire)).collect();
        self.waits.wanted.clear();
        prepare(self, access)?;
        while let Some(point) = self.waits.wanted.pop() {
            let other = self.buffer.timelines.iter().position(|it| point.is_on(it)).unwrap();
            self.waited[other] = point.value;
            self.waits.note_sent(point);
        }
        for (other, &value) in earlier.iter().enumerate().filter(|(other, _)| *other != self.number)
        {
            assert!(self.waited[other] >= value, "{} missed {value} of {other}", self.number);
        }
        self.last += 1;
        mark(self, access);
        self.timeline.set_submitted(self.last);
        self.buffer.returned[self.number][1 - kind..]
            .iter()
            .for_each(|it| it.store(self.last, Release));
        Ok(())
    }

    fn prepare_launch(&mut self, access: Access) -> Result<()> {
        self.is_owner = self.buffer.record.is_owned(self.timeline.key(), access);
        match self.is_owner {
            true => Ok(()),
            false => self.buffer.record.check(&(), &self.timeline, &usage(access), &mut self.waits),
        }
    }

    fn try_launch(&mut self, access: Access) -> Result<()> {
        self.submit(access, Self::prepare_launch, |queue, access| {
            let Self { buffer, timeline, last, is_owner, .. } = queue;
            if *is_owner {
                buffer.record.mark_owned(timeline.key(), *last, access);
            }
            if !is_owner || timeline.take_revocation() {
                buffer.record.mark(&(), timeline, *last, access);
            }
        })
    }

    fn launch(&mut self, access: Access) {
        self.try_launch(access).unwrap();
    }

    /// Launches until the next needs no lock.
    fn warm(&mut self, access: Access) {
        (0..2).for_each(|_| self.launch(access));
        assert!(self.buffer.record.is_owned(self.timeline.key(), access));
    }

    fn link(&mut self, access: Access) {
        self.linked = Some((self.batch.link(&(), &self.buffer, &usage(access)).0, access));
    }

    fn unlink(&mut self) {
        self.batch.unlink(&(), self.linked.take().unwrap().0);
    }

    fn try_replay(&mut self) -> Result<()> {
        let prepare = |queue: &mut Self, _| match queue.batch.are_checked() {
            true => Ok(()),
            false => queue.batch.check(&(), &mut queue.waits),
        };
        self.submit(self.linked.unwrap().1, prepare, |queue, _| queue.batch.mark(queue.last))
    }

    fn replay(&mut self) {
        self.try_replay().unwrap();
    }

    /// Its work finishes and it goes, so nobody need wait for it any more.
    fn retire(self) {
        self.buffer.returned[self.number].iter().for_each(|it| it.store(0, Release));
        self.timeline.retire();
    }
}

/// Gives each of `start`'s queues to a thread. Then, each time with another queue first, `end`s them.
fn explore<const N: usize>(
    start: fn() -> [Queue; N],
    threads: [fn(&mut Queue); N],
    end: fn(&mut Queue),
) {
    for first in 0..N {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let spawn = |(mut queue, work): (Queue, fn(&mut Queue))| {
                loom::thread::spawn(move || {
                    work(&mut queue);
                    queue
                })
            };
            let started: Vec<_> = start().into_iter().zip(threads).map(spawn).collect();
            let mut queues: Vec<_> = started.into_iter().map(|it| it.join().unwrap()).collect();
            queues.rotate_left(first);
            queues.iter_mut().for_each(end);
        });
    }
}

/// What the queue does most: replay its batch, or write.
fn again(queue: &mut Queue) {
    if queue.linked.is_some() { queue.replay() } else { queue.launch(Write) }
}

fn first_is_warm<const N: usize>() -> [Queue; N] {
    let mut queues = queues();
    queues[0].warm(Write);
    queues
}

fn second_has_replayed() -> [Queue; 2] {
    let mut queues = first_is_warm();
    queues[1].link(Write);
    (0..2).for_each(|_| queues[1].replay());
    assert!(queues[1].batch.are_checked());
    queues
}

#[test]
fn a_launch_against_a_launch() {
    let twice: fn(&mut Queue) = |queue| (0..2).for_each(|_| queue.launch(Write));
    explore(first_is_warm, [twice, again], again);
}

/// The second finds nothing to wait for, and so takes over while the first may be about to mark.
#[test]
fn a_launch_against_a_new_owner() {
    let start = || {
        let mut queues = queues();
        queues[0].prepare_launch(Write).unwrap();
        queues
    };
    explore(start, [again, again], again);
    explore(start, [again, |queue| queue.prepare_launch(Read).unwrap()], |queue| {
        queue.launch(Read)
    });
}

#[test]
fn a_write_against_a_warm_read() {
    let start = || {
        let mut queues = queues();
        queues.iter_mut().for_each(|queue| queue.warm(Read));
        queues
    };
    let read: fn(&mut Queue) = |queue| (0..2).for_each(|_| queue.launch(Read));
    explore(start, [read, |queue| queue.launch(Write)], |queue| queue.launch(Read));
    explore(start, [read, |queue| queue.launch(Write)], again);
}

#[test]
fn a_launch_against_a_link() {
    let link_and_replay = |queue: &mut Queue| {
        queue.link(Read);
        queue.replay();
    };
    explore(first_is_warm, [again, link_and_replay], again);
    explore(queues, [again, link_and_replay], again);
}

#[test]
fn a_launch_against_an_unlink() {
    let replay_and_unlink = |queue: &mut Queue| {
        queue.replay();
        queue.unlink();
    };
    explore(
        second_has_replayed,
        [|queue| (0..2).for_each(|_| again(queue)), replay_and_unlink],
        again,
    );
}

#[test]
fn a_launch_against_a_replay() {
    explore(second_has_replayed, [again, |queue| (0..2).for_each(|_| queue.replay())], again);
}

#[test]
fn a_link_and_a_replay_against_the_same() {
    let both = |queue: &mut Queue| {
        queue.link(Write);
        queue.replay();
    };
    explore(queues, [both, both], again);
}

#[test]
fn a_refused_launch_is_never_waited_for() {
    let refused = |queue: &mut Queue| queue.prepare_launch(Write).unwrap();
    explore(queues, [refused, again], |queue| {
        assert!(queue.waited[0] == 0 && queue.buffer.record.pending(&()).len() == 1);
    });
}

#[test]
fn a_launch_against_one_that_has_no_slot() {
    let start = || {
        let [mut first, mut others @ .., fifth] = queues::<5>();
        others.iter_mut().for_each(|queue| queue.prepare_launch(Read).unwrap());
        first.warm(Write);
        [first, fifth]
    };
    explore(start, [|queue| (0..2).for_each(|_| again(queue)), again], again);
}

#[test]
fn a_launch_against_the_freeing_of_a_slot() {
    let start = || {
        let [mut first, mut second, mut gone] = queues();
        gone.launch(Read);
        second.prepare_launch(Read).unwrap();
        first.warm(Write);
        second.launch(Read);
        gone.retire();
        [first, second]
    };
    explore(start, [again, |queue| queue.buffer.record.clear_fault(&())], again);
}

/// Whoever reads has a wait for the write, and so is stopped with it, or else is refused.
#[test]
fn a_read_against_the_loss_of_a_write() {
    let lose = |queue: &mut Queue| {
        queue.timeline.break_off(&(), Error);
        queue.timeline.retire();
    };
    let start = || {
        let mut queues = first_is_warm();
        queues[1].link(Read);
        queues
    };
    let is_refused = |queue: &mut Queue| {
        if queue.number == 1 && queue.waited[0] == 0 {
            assert_eq!((queue.try_replay(), queue.try_launch(Read)), (Err(Error), Err(Error)));
        }
    };
    explore(start, [lose, |queue| drop(queue.try_launch(Read))], is_refused);
    explore(start, [lose, |queue| drop(queue.try_replay())], is_refused);
}
