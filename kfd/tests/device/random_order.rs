//! Random work from several threads, against a model that does it in order.
//!
//! Each thread owns a slice of every buffer, so its own work has one order while all the threads
//! share the use records. A fault spoils whole buffers, so each thread also has some of its own.

use std::ops::Range;

use fastrand::Rng;
use kfd::{Batch, Buffer, Compute, ComputeQueue, Condition, Grid, LaunchId, Memory};
use kfd_sim::Cause;

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(threads_agree_with_a_sequential_model).on(FEW).provokes(&[Cause::WaveHalted]),
    case!(threads_agree_with_a_sequential_model_for_long)
        .once()
        .provokes(&[Cause::WaveHalted])
        .ignored(),
];

const THREADS: usize = 3;
const SHARED: usize = 3;
const BUFFERS: usize = SHARED + 2;
const LEN: usize = 4;

/// Elements of one of a thread's buffers.
#[derive(Clone)]
struct Part(usize, Range<usize>);

#[derive(Clone)]
enum Op {
    Fill(Part, u32),
    Copy(Part, Part),
    Step(Part, Part, u32),
}

/// `None` is an element that a fault has spoilt.
#[derive(Clone)]
struct Model([[Option<u32>; LEN]; BUFFERS]);

impl Model {
    fn get(&self, Part(buffer, range): &Part) -> Option<Vec<u32>> {
        self.0[*buffer][range.clone()].iter().copied().collect()
    }

    fn set(&mut self, Part(buffer, range): &Part, values: &[u32]) {
        self.0[*buffer][range.clone()]
            .iter_mut()
            .zip(values)
            .for_each(|(it, value)| *it = Some(*value));
    }

    /// The state after `ops`, unless one of them would read what is spoilt.
    fn after<'a>(&self, ops: impl IntoIterator<Item = &'a Op>) -> Option<Self> {
        let mut next = self.clone();
        for op in ops {
            match op {
                Op::Fill(to, value) => next.set(to, &[*value; LEN]),
                Op::Copy(to, from) => next.set(to, &next.get(from)?),
                Op::Step(to, from, add) => next
                    .get(to)
                    .and(next.get(from))
                    .map(|it| next.set(to, &stepped(&it, [*add])))?,
            }
        }
        Some(next)
    }

    fn is_intact(&self) -> bool {
        self.0.as_flattened().iter().all(Option::is_some)
    }
}

struct Stream {
    queue: ComputeQueue,
    batch: Batch,
    recorded: Vec<(Op, Option<LaunchId>)>,
}

impl Stream {
    fn new(rig: &Rig) -> Outcome<Self> {
        let queue = rig.small_queue::<Compute>()?;
        Ok(Self { batch: queue.batch(), queue, recorded: Vec::new() })
    }
}

struct Worker<'a> {
    rig: &'a Rig,
    kernels: &'a Basics,
    random: Rng,
    buffers: Vec<Buffer<u32>>,
    model: Model,
    streams: [Stream; 2],
    copier: Option<kfd::SdmaQueue>,
    /// Reads that gave data, and calls that gave a fault.
    tally: [u32; 2],
}

impl Worker<'_> {
    fn part(&mut self, len: usize, avoid: Option<&Part>) -> Part {
        let buffer =
            avoid.map_or(0, |it| it.0) + self.random.usize(usize::from(avoid.is_some())..BUFFERS);
        let start = self.random.usize(..=LEN - len);
        Part(buffer % BUFFERS, start..start + len)
    }

    fn view(&self, Part(buffer, range): &Part) -> Buffer<u32> {
        self.buffers[*buffer].slice(range.clone()).unwrap()
    }

    fn op(&mut self) -> Op {
        let len = self.random.usize(1..=LEN);
        let to = self.part(len, None);
        let from = self.part(len, Some(&to));
        match self.random.u8(..5) {
            0 => Op::Fill(to, self.random.u32(..)),
            1 => Op::Copy(to, from),
            2 => Op::Step(to.clone(), to, self.random.u32(..)),
            _ => Op::Step(to, from, self.random.u32(..)),
        }
    }

    /// Takes the model on if the call succeeded, which it must exactly if the model can.
    #[track_caller]
    fn settle<T>(&mut self, result: kfd::Result<T>, next: Option<Model>) {
        match (result, next) {
            (Ok(_), Some(next)) => self.model = next,
            (Ok(_), None) => panic!("work that reads a spoilt buffer was taken"),
            (Err(error), Some(_)) => panic!("good work was refused: {error}"),
            (Err(_), None) => self.tally[1] += 1,
        }
    }

    fn submit(&mut self, stream: usize) {
        let op = self.op();
        let copier = self.copier.as_mut().filter(|_| self.random.bool());
        let (buffers, queue) = (&self.buffers, &mut self.streams[stream].queue);
        let view = |Part(buffer, range): &Part| buffers[*buffer].slice(range.clone()).unwrap();
        let result = match (&op, copier) {
            (Op::Fill(to, value), Some(copier)) => copier.fill(&mut view(to), *value),
            (Op::Fill(to, value), None) => queue.fill(&mut view(to), *value),
            (Op::Copy(to, from), Some(copier)) => copier.copy(&mut view(to), &view(from)),
            (Op::Copy(to, from), None) => queue.copy(&mut view(to), &view(from)),
            (Op::Step(to, from, add), _) => {
                self.kernels.step(queue, (&view(to), &view(from)), *add)
            }
        };
        self.settle(result, self.model.after([&op]));
    }

    fn record(&mut self, stream: usize) -> Outcome {
        let op = self.op();
        let (Op::Fill(to, _) | Op::Copy(to, _) | Op::Step(to, ..)) = &op;
        let (Op::Fill(from, _) | Op::Copy(_, from) | Op::Step(_, from, _)) = &op;
        let (mut to, from, batch) =
            (self.view(to), self.view(from), &mut self.streams[stream].batch);
        let id = match op {
            Op::Fill(_, value) => batch.fill(&mut to, value).map(|()| None),
            Op::Copy(..) => batch.copy(&mut to, &from).map(|()| None),
            Op::Step(.., add) => self.kernels.step(batch, (&to, &from), add).map(Some),
        }?;
        self.streams[stream].recorded.push((op, id));
        Ok(())
    }

    fn edit(&mut self, stream: usize) -> Outcome {
        let index = self.random.usize(..8);
        let Some((Op::Step(old, ..), Some(id))) = self.streams[stream].recorded.get(index).cloned()
        else {
            return Ok(());
        };
        let (to, add) = (self.part(old.1.len(), None), self.random.u32(..));
        let from = self.part(old.1.len(), Some(&to));
        let (mut out, input, batch) =
            (self.view(&to), self.view(&from), &mut self.streams[stream].batch);
        // SAFETY: both buffers are as long as those that they replace.
        unsafe {
            batch.set_argument(id, 0, &mut out)?;
            batch.set_argument(id, 1, &input)?;
            batch.set_argument(id, 2, add)?;
        }
        self.streams[stream].recorded[index].0 = Op::Step(to, from, add);
        Ok(())
    }

    fn replay(&mut self, stream: usize) {
        let Stream { queue, batch, recorded } = &mut self.streams[stream];
        let next = self.model.after(recorded.iter().map(|(op, _)| op));
        let result = queue.submit(batch);
        // A batch that reads any of a buffer is taken to read all of it.
        let may_be_refused = result.is_err() && !self.model.is_intact();
        self.settle(result, next.filter(|_| !may_be_refused));
    }

    fn refuse(&mut self, stream: usize) {
        let part = self.part(1, None);
        let (mut buffer, Stream { queue, batch, .. }) =
            (self.view(&part), &mut self.streams[stream]);
        let (step, grid, null) = (&self.kernels.step, Grid::new(1, 1), kfd::GpuAddr::NULL);
        // SAFETY: both are refused, for their last argument.
        unsafe {
            assert_refused!(queue.launch(step, grid, (&mut buffer, null, 0u32, 0u8)), Arguments);
            assert_refused!(batch.launch(step, grid, (&mut buffer, null, 0u32, 0u8)), Arguments);
        }
    }

    /// A new queue is to write one of the thread's own buffers, and traps or is aborted.
    fn fault(&mut self) -> Outcome {
        let (buffer, mut queue) =
            (self.random.usize(SHARED..BUFFERS), self.rig.small_queue::<Compute>()?);
        let mut victim = self.view(&Part(buffer, 0..1));
        queue.fill(&mut victim, 0)?;
        if self.random.bool() {
            assert_refused!(self.kernels.trap(&mut queue, "aborts", &mut victim)?.wait(), Fault);
        } else {
            queue.wait_signal(&self.rig.context.signal(0)?, Condition::Equal(1))?;
            queue.fill(&mut victim, 1)?;
            queue.abort();
        }
        self.model.0[buffer] = [None; LEN];
        Ok(())
    }

    fn read(&mut self, part: &Part) {
        let (got, expected) = (self.view(part).to_vec(), self.model.get(part));
        assert_eq!(got.as_ref().ok(), expected.as_ref(), "{got:?}");
        self.tally[usize::from(got.is_err())] += 1;
    }

    fn act(&mut self) -> Outcome {
        let (stream, len) = (self.random.usize(..2), self.random.usize(1..=LEN));
        let part = self.part(len, None);
        match self.random.u8(..100) {
            0..6 => self.read(&part),
            6..9 => {
                let values: Vec<_> = (0..len).map(|_| self.random.u32(..)).collect();
                self.view(&part).write(0, &values)?;
                self.model.set(&part, &values);
            }
            9 => self.fault()?,
            10 => self.streams[stream] = Stream::new(self.rig)?,
            11..15 => {
                self.streams[stream].batch.clear();
                self.streams[stream].recorded.clear();
            }
            // Unrelated work, so that the queues run at uneven speeds.
            15..20 => {
                drop(self.kernels.nothing(&mut self.streams[stream].queue, Grid::new(3000, 64))?)
            }
            20..26 => self.refuse(stream),
            26..38 => self.record(stream)?,
            38..46 => self.edit(stream)?,
            46..60 => self.replay(stream),
            _ => self.submit(stream),
        }
        Ok(())
    }
}

fn run(rig: &Rig, seed: u64, steps: usize) -> Outcome {
    let (kernels, kinds) = (rig.basics()?, [Memory::gtt(), Memory::vram()]);
    let zeroed = |index: usize, len| rig.gpu.zeroed_in::<u32>(len, kinds[index % 2]);
    let shared =
        (0..SHARED).map(|index| zeroed(index, THREADS * LEN)).collect::<Result<Vec<_>, _>>()?;
    on_threads(THREADS, |thread| {
        let slices = shared.iter().map(|whole| whole.slice(thread * LEN..(thread + 1) * LEN));
        let mut worker = Worker {
            rig,
            kernels: &kernels,
            random: Rng::with_seed(seed + thread as u64),
            buffers: slices
                .chain((SHARED..BUFFERS).map(|index| zeroed(index, LEN)))
                .collect::<Result<_, _>>()?,
            model: Model([[Some(0); LEN]; BUFFERS]),
            streams: [Stream::new(rig)?, Stream::new(rig)?],
            copier: rig.gpu.sdma_queue().ok(),
            tally: [0; 2],
        };
        (0..steps).try_for_each(|_| worker.act())?;
        (0..BUFFERS * LEN).for_each(|at| worker.read(&Part(at / LEN, at % LEN..at % LEN + 1)));
        assert!(worker.tally.iter().all(|&count| count > 10), "{:?}", worker.tally);
        Ok(())
    })
}

fn threads_agree_with_a_sequential_model(rig: &Rig) -> Outcome {
    run(rig, 1, 800)
}

fn threads_agree_with_a_sequential_model_for_long(rig: &Rig) -> Outcome {
    run(rig, 100, 8_000)
}
