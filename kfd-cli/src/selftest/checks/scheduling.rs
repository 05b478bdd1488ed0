//! Where and when work runs: several queues, chiplets, CU masks, and kernels that wait.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kfd::{Compute, ComputeQueue, Condition, Grid, QueueOptions, Sdma, SharedBuffer, SignalUpdate};

use crate::selftest::rig::{
    BLOCK, Rig, WORDS, expect, expect_values, finish, read_shared, require, run, stuck, usual_grid,
    word,
};
use crate::selftest::worker::step;

pub(super) fn signals(rig: &Rig) -> Result<()> {
    const TURNS: u64 = 8;
    let baton = rig.device().context().signal(0)?;
    let mut queues = [rig.queue::<Compute>()?, rig.queue()?];
    for turn in 1..=TURNS {
        let queue = &mut queues[turn as usize % 2];
        queue.wait_signal(&baton, Condition::Equal(turn))?;
        queue.signal(&baton, SignalUpdate::Set(turn + 1))?;
    }
    step("passing a signal between two queues");
    ensure!(baton.load()? == 0, "a queue did not wait for the host");
    baton.store(1)?;
    match baton.wait_timeout(Condition::Greater(TURNS), rig.timeout) {
        Err(error) if error.is_timeout() => {
            let turn = baton.load()?;
            queues.iter_mut().for_each(|queue| queue.set_timeout(Some(Default::default())));
            return Err(stuck(&mut queues[turn as usize % 2], format!("{error} at turn {turn}")));
        }
        waited => waited?,
    };
    queues.iter_mut().try_for_each(finish)
}

pub(super) fn cross_queue(rig: &Rig) -> Result<()> {
    let (add, input, mut out) = (rig.kernel("add")?, rig.input(8)?, rig.results(WORDS)?);
    let (mut sdma, mut compute) = (rig.queue::<Sdma>()?, rig.queue::<Compute>()?);
    let (mut here, mut there) =
        (rig.device().alloc(input.len())?, rig.device().alloc::<u32>(input.len())?);
    sdma.copy(&mut here, &input)?;
    for _ in 0..3 {
        // SAFETY: both buffers have a word for each thread.
        unsafe { compute.launch(&add, usual_grid(), (&mut there, &here, 1u32)) }?;
        sdma.copy(&mut here, &there)?;
    }
    sdma.copy(&mut out, &here)?;
    finish(&mut compute).and(finish(&mut sdma))?;
    expect(&out.to_vec()?, |index| word(8, index).wrapping_add(3))
}

pub(super) fn host_atomics(rig: &Rig) -> Result<()> {
    require(rig.device().has_host_atomics(), "the link to the host has no PCIe atomics")?;
    let (count, mut queue) = (rig.kernel("count")?, rig.queue()?);
    let (counter, signal) = (rig.device().shared::<u32>(1)?, rig.device().context().signal(40)?);
    // SAFETY: every thread adds to the one word.
    unsafe { run(&mut queue, &count, usual_grid(), (&counter,)) }?;
    expect_values(&read_shared(&counter)?, &[(0..WORDS).sum()]).context("a kernel's adds")?;
    queue.signal(&signal, SignalUpdate::Add(2))?;
    finish(&mut queue)?;
    expect_values(&[signal.load()?], &[42]).context("a queue's add")
}

pub(super) fn xccs(rig: &Rig) -> Result<()> {
    let xccs = rig.device().node().xccs();
    require(xccs > 1, "this GPU has one chiplet")?;
    let (pattern, unused) = (rig.kernel("pattern")?, rig.input(0)?);
    (0..xccs).try_for_each(|xcc| {
        let mut queue = rig.queue_with(QueueOptions::new().xcc(xcc))?;
        (rig.map(&mut queue, &pattern, &unused, xcc))
            .and_then(|got| expect(&got, |index| word(xcc, index)))
            .with_context(|| format!("on XCC {xcc}"))
    })
}

pub(super) fn all_xccs(rig: &Rig) -> Result<()> {
    let xccs = rig.device().node().xccs();
    require(xccs > 1, "this GPU has one chiplet")?;
    let ids = rig.map(&mut rig.queue()?, &rig.kernel("chiplet")?, &rig.input(0)?, 0)?;
    let ids = BTreeSet::from_iter(ids);
    ensure!(ids.len() == xccs as usize, "of {xccs} chiplets, workgroups ran on {ids:?}");
    Ok(())
}

pub(super) fn enqueue(rig: &Rig) -> Result<()> {
    let (pattern, unused, mut queue) =
        (rig.kernel("pattern")?, rig.input(0)?, rig.queue::<Compute>()?);
    let mut out = rig.results(WORDS)?;
    for seed in 1..=16u32 {
        // SAFETY: each thread writes a word of its own.
        unsafe { queue.enqueue(&pattern, usual_grid(), (&mut out, &unused, seed)) }?;
    }
    queue.flush()?;
    finish(&mut queue)?;
    expect(&out.to_vec()?, |index| word(16, index))
}

pub(super) fn cu_mask(rig: &Rig) -> Result<()> {
    let (kernel, unused, mut queue) = (rig.kernel("whereabouts")?, rig.input(0)?, rig.queue()?);
    let places =
        |queue: &mut ComputeQueue| rig.map(queue, &kernel, &unused, 0).map(BTreeSet::from_iter);
    let unmasked = places(&mut queue)?;
    step("setting the mask");
    // One unit, or one pair.
    queue.set_cu_mask(&[if rig.device().node().target_properties().wave32 {
        0b11
    } else {
        0b1
    }])?;
    let masked = places(&mut queue)?;
    step("comparing the units' ids");
    ensure!(masked.len() == 1, "with one unit enabled, workgroups ran on {masked:x?} (hex)");
    require(unmasked.len() > 1, "the mask was accepted, but waves report one unit even without it")
}

/// Runs `meanwhile` between the start of kernels that wait on `flags`, and their leave to end.
fn while_held(
    rig: &Rig,
    queue: &mut ComputeQueue,
    flags: &SharedBuffer<u32>,
    meanwhile: impl FnOnce(&mut ComputeQueue) -> Result<()>,
) -> Result<()> {
    let (flags, fence) = (flags.atomics()?, queue.fence());
    step("watching for the running kernel's flag");
    let started = rig.watch(|| flags[0].load(Acquire) == 1 || fence.is_done().is_err());
    let outcome = if started { meanwhile(queue) } else { Ok(()) };
    let ended_early = fence.is_done();
    // Whatever went wrong, do not leave a kernel spinning.
    flags[1].store(1, Release);
    outcome?;
    ensure!(!ended_early?, "the kernel ended before the host let it");
    finish(queue)?;
    ensure!(started, "the host did not see the kernel's write while it ran");
    Ok(())
}

fn hold_kernel(rig: &Rig, meanwhile: impl FnOnce(&mut ComputeQueue) -> Result<()>) -> Result<()> {
    let (hold, mut out, mut queue) =
        (rig.kernel("hold")?, rig.results(BLOCK)?, rig.queue::<Compute>()?);
    let flags = rig.device().shared::<u32>(2)?;
    // SAFETY: the kernel touches the two flags, and a word of `out` for each thread.
    unsafe { queue.launch(&hold, Grid::new(1, BLOCK), (&mut out, &flags, 3u32)) }?;
    while_held(rig, &mut queue, &flags, meanwhile)?;
    expect(&out.to_vec()?, |index| {
        word(3, index).wrapping_sub(word(3, 255 - index).wrapping_mul(2))
    })
}

pub(super) fn live_memory(rig: &Rig) -> Result<()> {
    hold_kernel(rig, |_| Ok(()))
}

/// To update a queue, the driver takes it off the GPU, and its waves go to the save area.
fn preempt(queue: &mut ComputeQueue) -> Result<()> {
    step("changing the priority of a busy queue");
    [3, 11].into_iter().try_for_each(|priority| Ok(queue.set_priority(priority)?))
}

pub(super) fn preemption(rig: &Rig) -> Result<()> {
    hold_kernel(rig, preempt)
}

/// GFX10's control stack is too small for some PM4 work, though not for any AQL work. This is the
/// likeliest such shape: as many small dispatches in flight as the GPU takes.
pub(super) fn preempt_many(rig: &Rig) -> Result<()> {
    const LAUNCHES: usize = 1024;
    const GROUPS: u32 = 3;
    const THREADS: u32 = 32;
    const EACH: usize = (GROUPS * THREADS) as usize;
    let (crowd, mut queue) = (rig.kernel("crowd")?, rig.queue::<Compute>()?);
    let (out, flags) = (rig.results((LAUNCHES * EACH) as u32)?, rig.device().shared::<u32>(2)?);
    let mut batch = queue.batch();
    for first in (0..out.len()).step_by(EACH) {
        let arguments = (&mut out.slice(first..first + EACH)?, &flags, first as u32);
        // SAFETY: each launch touches the two flags, and a word of its own slice for each thread.
        unsafe { batch.overlap().launch(&crowd, Grid::new(GROUPS, THREADS), arguments) }?;
    }
    queue.submit(&mut batch)?;
    while_held(rig, &mut queue, &flags, |queue| {
        // Time for the GPU to fill up.
        std::thread::sleep(Duration::from_millis(10));
        preempt(queue)
    })?;
    expect(&out.to_vec()?, |index| word(0, index))
}

pub(super) fn cooperative(rig: &Rig) -> Result<()> {
    let kernel = rig.kernel("rendezvous")?;
    let mut queue = rig.queue_with(QueueOptions::new().cooperative())?;
    // One for each unit fits with room to spare, even beside a desktop's own work.
    let groups =
        kernel.occupancy(Grid::new(1, BLOCK))?.min(rig.device().node().compute_units_per_xcc());
    let (mut out, mut arrived) = (rig.results(groups * BLOCK)?, rig.device().upload(&[0u32])?);
    // SAFETY: the kernel touches the counter, and a word of `out` for each thread.
    unsafe {
        run(&mut queue, &kernel, Grid::new(groups, BLOCK), (&mut out, &mut arrived, groups))
    }?;
    expect(&out.to_vec()?, |_| groups)
}
