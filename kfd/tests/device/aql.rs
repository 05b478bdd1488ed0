//! What is particular to AQL queues. All other cases run on them too.

use std::collections::BTreeSet;

use kfd::{Buffer, Compute, ComputeQueue, Condition, Grid, QueueOptions, Target};
use kfd_sim::Cause;

use crate::harness::*;

const SOME: &[Target] = &[Target::GFX1100, Target::GFX950, Target::GFX942];
const MI300: &[Target] = &[Target::GFX942];

pub(crate) const CASES: &[Case] = &[
    case!(one_queue_uses_every_xcc).on(SOME),
    case!(what_aql_cannot_express_runs_in_order_through_pm4).on(SOME),
    case!(a_trap_through_pm4_stops_the_whole_queue).on(SOME).provokes(&[Cause::WaveHalted]),
    case!(an_overlapped_launch_waits_for_other_queues_on_every_xcc).on(MI300),
    case!(a_mask_that_empties_an_xcc_turns_to_pm4).on(MI300),
    case!(a_batch_longer_than_the_ring_runs_once_despite_time_outs).on(SOME),
    case!(scratch_grows_under_launches_that_have_yet_to_start).on(SOME),
    case!(a_cooperative_grid_for_all_xccs_is_never_run_on_one).on(MI300),
    case!(options_that_contradict_aql_are_refused).once(),
];

fn aql_queue(rig: &Rig) -> Outcome<ComputeQueue> {
    Compute::open(&rig.gpu, QueueOptions::new().aql())
}

fn xccs_in(out: &Buffer<u32>) -> Outcome<Vec<u32>> {
    Ok(BTreeSet::from_iter(out.to_vec()?).into_iter().collect())
}

fn one_queue_uses_every_xcc(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (xccs, mut out) = (rig.gpu.node().xccs(), rig.gpu.alloc(64)?);
    assert!(queue.is_aql() || xccs == 1);
    kernels.chiplet(&mut queue, Grid::new(64, 1), &mut out)?;
    assert_eq!(xccs_in(&out)?, counting(xccs as usize));
    let (mut batch, mut out) = (queue.batch(), rig.gpu.alloc(64)?);
    kernels.chiplet(&mut batch, Grid::new(64, 1), &mut out)?;
    queue.submit(&mut batch)?;
    assert_eq!(xccs_in(&out)?, counting(xccs as usize));
    let mut last = rig.gpu.compute_queue_with(QueueOptions::new().xcc(xccs - 1))?;
    kernels.chiplet(&mut last, Grid::new(64, 1), &mut out)?;
    assert_eq!((xccs_in(&out)?, last.is_aql()), (vec![xccs - 1], false));
    Ok(())
}

/// The buffer is unordered, so only the queue's own order keeps the steps apart.
fn what_aql_cannot_express_runs_in_order_through_pm4(rig: &Rig) -> Outcome {
    let (kernels, mut queue, go) = (rig.basics()?, aql_queue(rig)?, rig.context.signal(0)?);
    let (data, flag) = (rig.gpu.upload(&counting(64))?.unordered(), rig.gpu.upload(&[1])?);
    let (mut conditional, mut raw) = (queue.batch(), queue.batch());
    kernels.bump(&mut conditional, &data, 1)?;
    conditional.when(&flag, 0, |batch| kernels.bump(batch, &data, 2))?;
    kernels.bump(&mut raw, &data, 4)?;
    // SAFETY: there are none.
    unsafe { raw.raw(&[]) }?;
    queue.wait_signal(&go, Condition::Equal(1))?;
    for _ in 0..2 {
        kernels.bump(&mut Enqueue(&mut queue), &data, 0)?;
        queue.submit(&mut conditional)?;
        kernels.bump(&mut queue, &data, 3)?;
        queue.submit(&mut raw)?;
        kernels.bump(&mut queue, &data, 5)?;
        for start in 0..2 {
            let (part, arguments) = (
                Grid::new(2, 32).with_part([start, 0, 0], 1),
                (&mut data.slice(..)?, &data, 6u32, 64u32),
            );
            // SAFETY: it touches the buffer's 64 words.
            unsafe { queue.launch(&kernels.step, part, arguments) }?;
        }
    }
    assert_refused!(queue.fence().wait_timeout(BRIEF), Timeout);
    go.store(1)?;
    assert_eq!(data.to_vec()?, stepped(&counting(64), (0..7).chain(0..7)));
    Ok(())
}

fn a_trap_through_pm4_stops_the_whole_queue(rig: &Rig) -> Outcome {
    let (kernels, mut queue, go) = (rig.basics()?, aql_queue(rig)?, rig.context.signal(0)?);
    let (mut batch, flag, mut word) = (queue.batch(), rig.gpu.upload(&[1])?, rig.gpu.alloc(1)?);
    batch.when(&flag, 0, |batch| kernels.trap(batch, "aborts", &mut word))?;
    queue.wait_signal(&go, Condition::Equal(1))?;
    queue.submit(&mut batch)?;
    let later = kernels.nothing(&mut queue, Grid::new(1, 1))?;
    go.store(1)?;
    assert_refused!(later.wait(), Fault, "abort");
    assert_refused!(kernels.nothing(&mut queue, Grid::new(1, 1)), Fault, "abort");
    Ok(())
}

fn an_overlapped_launch_waits_for_other_queues_on_every_xcc(rig: &Rig) -> Outcome {
    let (kernels, mut queue, mut other) = (rig.basics()?, aql_queue(rig)?, aql_queue(rig)?);
    let (mut data, go) = (rig.gpu.zeroed::<u32>(1024)?, rig.context.signal(0)?);
    other.wait_signal(&go, Condition::Equal(1))?;
    other.fill(&mut data, 1)?;
    kernels.nothing(&mut Enqueue(&mut queue), Grid::new(1, 1))?;
    kernels.bump(&mut Enqueue(&mut queue.overlap()), &data, 2)?;
    assert_refused!(queue.flush()?.wait_timeout(BRIEF), Timeout);
    go.store(1)?;
    assert_eq!(data.to_vec()?, stepped(&[1; 1024], [2]));
    Ok(())
}

fn a_mask_that_empties_an_xcc_turns_to_pm4(rig: &Rig) -> Outcome {
    let (kernels, mut queue, mut out) = (rig.basics()?, aql_queue(rig)?, rig.gpu.alloc(64)?);
    let xccs = rig.gpu.node().xccs() as usize;
    need(xccs > 1, "several XCCs")?;
    let mut batch = queue.batch();
    kernels.chiplet(&mut batch, Grid::new(64, 1), &mut out)?;
    for (mask, used) in [(1, 1), ((1 << xccs) - 1, xccs), (3, 1)] {
        queue.set_cu_mask(&[mask])?;
        assert_eq!(queue.is_aql(), used > 1);
        kernels.chiplet(&mut queue, Grid::new(64, 1), &mut out)?;
        assert_eq!(xccs_in(&out)?, counting(used));
        queue.fill(&mut out, 99)?;
        queue.submit(&mut batch)?;
        assert_eq!(xccs_in(&out)?, counting(used));
    }
    Ok(())
}

fn a_batch_longer_than_the_ring_runs_once_despite_time_outs(rig: &Rig) -> Outcome {
    let options = QueueOptions::new().aql().ring_bytes(4096);
    let (kernels, mut queue) = (rig.basics()?, rig.gpu.compute_queue_with(options)?);
    let (mut batch, data, go) = (queue.batch(), rig.gpu.upload(&[1])?, rig.context.signal(0)?);
    (0..150).try_for_each(|add| kernels.bump(&mut batch, &data, add).map(drop))?;
    queue.wait_signal(&go, Condition::Equal(1))?;
    queue.set_timeout(Some(BRIEF));
    for _ in 0..2 {
        assert_refused!(queue.submit(&mut batch), Timeout);
    }
    go.store(1)?;
    queue.set_timeout(Some(PATIENCE));
    for runs in 1..=2 {
        queue.submit(&mut batch)?;
        assert_eq!(data.to_vec()?, stepped(&[1], (0..150 * runs).map(|it| it % 150)));
    }
    Ok(())
}

fn scratch_grows_under_launches_that_have_yet_to_start(rig: &Rig) -> Outcome {
    let (kernels, mut queue, gate) = (rig.basics()?, aql_queue(rig)?, Gate::new(&rig.gpu)?);
    kernels.spin(&mut queue, &gate)?;
    gate.await_arrival()?;
    let mut outs = Vec::new();
    for words in [16, 2000, 200] {
        let mut out = rig.gpu.alloc(16 * 64)?;
        kernels.stack(&mut queue, words, &mut out, words)?;
        outs.push((words, out));
    }
    gate.open()?;
    for (words, out) in outs {
        assert!(out.to_vec()? == stacked(out.len(), words), "{words} words");
    }
    assert!(gate.was_passed()?);
    Ok(())
}

fn a_cooperative_grid_for_all_xccs_is_never_run_on_one(rig: &Rig) -> Outcome {
    need(rig.gpu.node().xccs() > 1, "several XCCs")?;
    let mut queue = rig.gpu.compute_queue_with(QueueOptions::new().cooperative())?;
    let (kernel, mut arrived) =
        (rig.basics()?.code.kernel("rendezvous")?, rig.gpu.zeroed::<u32>(1)?);
    let grid = |groups| Grid::new(groups, 64).with_lds_bytes(60 << 10);
    let (most, mut batch) = (kernel.occupancy(grid(1))?, queue.batch());
    // SAFETY: it touches one word, and there are no raw packets.
    unsafe {
        let part = grid(most).with_part([0; 3], most);
        assert_refused!(queue.launch(&kernel, part, (&mut arrived, most)), Geometry, "resident");
        batch.launch(&kernel, grid(most), (&mut arrived, most))?;
        queue.submit(&mut batch)?;
        batch.raw(&[])?;
    }
    assert_refused!(queue.submit(&mut batch), Geometry, "needs every XCC");
    assert_eq!(arrived.to_vec()?, [most]);
    Ok(())
}

fn options_that_contradict_aql_are_refused(rig: &Rig) -> Outcome {
    let aql = QueueOptions::new().aql();
    assert_refused!(rig.gpu.compute_queue_with(aql.xcc(0)), Invalid, "cannot choose one");
    assert_refused!(rig.gpu.sdma_queue_with(aql), Invalid, "only a compute queue");
    Ok(())
}
