//! Work follows the conflicting work of every call that returned before its own began.

use std::thread::{scope, sleep};

use kfd::{Atomic, Buffer, Compute, ComputeQueue, Condition, Grid, Memory, Queue, Sdma, Signal};

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(a_use_during_a_blocked_write_does_not_hide_it).once(),
    case!(a_batch_recorded_during_a_blocked_write_follows_it).once(),
    case!(a_refused_launch_waits_for_nothing_and_holds_nobody_back).once(),
    case!(a_replay_does_not_wait_for_unrelated_work).once(),
    case!(memory_is_freed_only_after_its_last_use).once(),
    case!(an_sdma_batch_runs_once_whenever_it_times_out).on(FEW),
    case!(edits_that_timed_out_do_not_undo_later_ones).once(),
    case!(a_dropped_queue_with_no_timeout_outwaits_a_long_kernel).once().ignored(),
];

/// Holds a queue back until `go` is 1, and fills its ring until about `free` bytes are left.
fn crowd<E: AnyEngine>(rig: &Rig, queue: &mut Queue<E>, go: &Signal, free: usize) -> Outcome {
    let mut filler = rig.gpu.alloc::<u32>(1)?;
    queue.wait_signal(go, Condition::AtLeast(1))?;
    queue.set_timeout(Some(BRIEF));
    while queue.ring_bytes() - queue.unread_bytes()? > free && queue.fill(&mut filler, 0).is_ok() {}
    Ok(())
}

/// A write of ones whose call blocks on a full ring, and whose work then waits to be released.
struct BlockedWrite {
    go: Signal,
    queues: [ComputeQueue; 2],
}

impl BlockedWrite {
    /// Runs `meanwhile` while another thread's call is blocked, and returns after that call.
    fn new(rig: &Rig, to: &Buffer<u32>, meanwhile: impl FnOnce() -> Outcome) -> Outcome<Self> {
        let (kernels, go) = (rig.basics()?, rig.context.signal(0)?);
        let (mut queue, mut gate) = (rig.small_queue::<Compute>()?, rig.queue::<Compute>()?);
        let mut zeroes = rig.gpu.alloc::<u32>(to.len())?;
        gate.wait_signal(&go, Condition::AtLeast(2))?;
        gate.fill(&mut zeroes, 0)?;
        crowd(rig, &mut queue, &go, 0)?;
        queue.set_timeout(Some(PATIENCE));
        scope(|threads| {
            let writer = threads.spawn(|| kernels.step(&mut queue, (to, &zeroes), 1));
            sleep(5 * BRIEF);
            meanwhile()?;
            go.store(1)?;
            Outcome::Ok(writer.join().unwrap()?)
        })?;
        Ok(Self { go, queues: [queue, gate] })
    }

    fn release(self) -> Outcome {
        self.go.store(2)?;
        Ok(self.queues.iter().try_for_each(Queue::finish)?)
    }
}

fn a_use_during_a_blocked_write_does_not_hide_it(rig: &Rig) -> Outcome {
    let (whole, mut out) = (rig.gpu.zeroed::<u32>(8)?, rig.gpu.zeroed::<u32>(4)?);
    let (first, mut queue) = (whole.slice(..4)?, rig.queue::<Compute>()?);
    let fill_the_rest = || Ok(queue.fill(&mut whole.slice(4..)?, 9).map(drop)?);
    let write = BlockedWrite::new(rig, &first, fill_the_rest)?;
    assert_refused!(queue.copy(&mut out, &first)?.wait_timeout(5 * BRIEF), Timeout);
    write.release()?;
    assert_eq!(out.to_vec()?, [1; 4]);
    Ok(())
}

fn a_batch_recorded_during_a_blocked_write_follows_it(rig: &Rig) -> Outcome {
    let (source, mut out) = (rig.gpu.zeroed::<u32>(4)?, rig.gpu.zeroed::<u32>(4)?);
    let mut queue = rig.queue::<Compute>()?;
    let mut batch = queue.batch();
    let write = BlockedWrite::new(rig, &source, || Ok(batch.copy(&mut out, &source)?))?;
    assert_refused!(queue.submit(&mut batch)?.wait_timeout(5 * BRIEF), Timeout);
    write.release()?;
    assert_eq!(out.to_vec()?, [1; 4]);
    Ok(())
}

fn a_refused_launch_waits_for_nothing_and_holds_nobody_back(rig: &Rig) -> Outcome {
    let (kernels, go) = (rig.basics()?, rig.context.signal(0)?);
    let (mut held, mut free) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    let (mut busy, mut idle) = (rig.gpu.alloc::<u32>(1)?, rig.gpu.upload(&[4u32])?);
    held.wait_signal(&go, Condition::Equal(1))?;
    held.fill(&mut busy, 1)?;
    for (queue, buffer) in [(&mut held, &mut idle), (&mut free, &mut busy)] {
        let (mut batch, grid) = (queue.batch(), Grid::new(1, 1));
        let null = kfd::GpuAddr::NULL;
        // SAFETY: both are refused, for their last argument.
        unsafe {
            assert_refused!(
                queue.launch(&kernels.step, grid, (&mut *buffer, null, 0u32, 0u8)),
                Arguments
            );
            assert_refused!(
                batch.launch(&kernels.step, grid, (&mut *buffer, null, 0u32, 0u8)),
                Arguments
            );
        }
        kernels.nothing(&mut batch, grid)?;
        queue.submit(&mut batch)?;
    }
    free.finish()?;
    assert_eq!(idle.to_vec()?, [4]);
    Ok(go.store(1)?)
}

/// The other queue shares a buffer with the batch, but is stalled on something else.
fn a_replay_does_not_wait_for_unrelated_work(rig: &Rig) -> Outcome {
    let (mut held, mut free) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    let (mut data, go) = (rig.gpu.alloc::<u32>(1)?, rig.context.signal(0)?);
    let mut batch = free.batch();
    rig.basics()?.bump(&mut batch, &data, 1)?;
    held.fill(&mut data, 2)?;
    held.wait_signal(&go, Condition::Equal(1))?;
    free.submit(&mut batch)?.wait_timeout(PATIENCE)?;
    assert_eq!(data.to_vec()?, stepped(&[2], [1]));
    Ok(go.store(1)?)
}

/// Two queues read a buffer that is dropped. One finishes, and the memory is then asked for again.
fn memory_is_freed_only_after_its_last_use(rig: &Rig) -> Outcome {
    for early in 0..2 {
        let source = rig.gpu.upload_in(&[5u32], Memory::gtt())?;
        let mut readers = Vec::new();
        for _ in 0..2 {
            let (mut queue, go) = (rig.queue::<Compute>()?, rig.context.signal(0)?);
            let mut out = rig.gpu.alloc::<u32>(1)?;
            queue.wait_signal(&go, Condition::Equal(1))?;
            queue.copy(&mut out, &source)?;
            readers.push((go, out, queue));
        }
        drop(source);
        let mut others = Vec::new();
        for (go, out, _) in [&readers[early], &readers[1 - early]] {
            // One of these takes the block if it is free.
            for _ in 0..8 {
                others.push(rig.gpu.upload_in(&[6u32], Memory::gtt())?);
            }
            go.store(1)?;
            assert_eq!(out.to_vec()?, [5]);
            rig.context.trim()?;
        }
    }
    Ok(())
}

/// The first batch has several chunks and fits in half the ring; the second is longer than the ring.
fn an_sdma_batch_runs_once_whenever_it_times_out(rig: &Rig) -> Outcome {
    for (adds, fits) in [(600, true), (2500, false)] {
        let mut queue = Sdma::open(&rig.gpu, kfd::QueueOptions::new().ring_bytes(64 << 10))?;
        let (mut batch, mut counter) = (queue.batch(), rig.gpu.zeroed::<u64>(1)?);
        (0..adds).try_for_each(|_| batch.atomic(&mut counter, 0, Atomic::Add(1)))?;
        let go = rig.context.signal(0)?;
        crowd(rig, &mut queue, &go, if fits { 18 << 10 } else { usize::MAX })?;
        let before = queue.depth()?;
        assert_refused!(queue.submit(&mut batch), Timeout);
        assert_eq!(queue.depth()? == before, fits);
        go.store(1)?;
        queue.set_timeout(Some(PATIENCE));
        for runs in 1..=2 {
            queue.submit(&mut batch)?;
            assert_eq!(counter.to_vec()?, [runs * adds]);
        }
    }
    Ok(())
}

/// Edits go through the ring while a replay runs, and are made at once when none does.
fn edits_that_timed_out_do_not_undo_later_ones(rig: &Rig) -> Outcome {
    let options = kfd::QueueOptions::new().ring_bytes(4096).xcc(0);
    let (kernels, mut queue) = (rig.basics()?, rig.gpu.compute_queue_with(options)?);
    let (mut batch, data) = (queue.batch(), rig.gpu.zeroed::<u32>(1)?);
    let ids =
        (0..300).map(|_| kernels.bump(&mut batch, &data, 0)).collect::<Result<Vec<_>, _>>()?;
    let set_all = |batch: &mut kfd::Batch, add: u32| {
        // SAFETY: the kernel's third argument does not decide what it touches.
        ids.iter().try_for_each(|&id| unsafe { batch.set_argument(id, 2, add) })
    };
    let go = rig.context.signal(0)?;
    queue.wait_signal(&go, Condition::AtLeast(1))?;
    let first = queue.submit(&mut batch)?;
    queue.wait_signal(&go, Condition::AtLeast(2))?;
    queue.set_timeout(Some(BRIEF));
    set_all(&mut batch, 1)?;
    assert_refused!(queue.submit(&mut batch), Timeout);
    go.store(1)?;
    first.wait()?;
    set_all(&mut batch, 2)?;
    queue.set_timeout(Some(PATIENCE));
    scope(|threads| {
        threads.spawn(|| {
            sleep(5 * BRIEF);
            go.store(2)
        });
        queue.submit(&mut batch)
    })?;
    assert_eq!(data.to_vec()?, stepped(&[0], [2; 300]));
    Ok(())
}

fn a_dropped_queue_with_no_timeout_outwaits_a_long_kernel(rig: &Rig) -> Outcome {
    let (kernels, gate, mut queue) = (rig.basics()?, Gate::new(&rig.gpu)?, rig.queue::<Compute>()?);
    queue.set_timeout(None);
    let fence = kernels.spin(&mut queue, &gate)?;
    scope(|threads| {
        threads.spawn(|| {
            sleep(std::time::Duration::from_secs(11));
            gate.open()
        });
        drop(queue);
    });
    assert!(fence.is_done()? && gate.was_passed()?);
    Ok(())
}
