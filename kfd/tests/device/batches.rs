//! Batches: replays, updates and conditions.

use std::panic::{self, AssertUnwindSafe};

use kfd::{Compute, Condition, Grid, Memory, Sdma};

use crate::harness::*;
use crate::launches::reversed;

pub(crate) const CASES: &[Case] = &[
    case!(a_batch_replays_grows_and_clears),
    case!(a_batch_may_be_larger_than_the_ring::<Compute>),
    case!(a_batch_may_be_larger_than_the_ring::<Sdma>),
    case!(an_update_never_changes_a_replay_in_flight),
    case!(more_updates_than_the_ring_holds_arrive).on(FEW),
    case!(buffers_grids_and_lds_can_be_replaced),
    case!(wrong_updates_are_named).once(),
    case!(the_gpu_decides_nested_conditions_each_time),
    case!(a_condition_covers_more_than_one_packet_can_skip).once(),
    case!(a_condition_cannot_be_left_open).once(),
    case!(a_batch_lets_go_of_a_buffer_that_no_launch_names).once().simulated(),
    case!(a_batch_survives_scratch_growth),
    case!(each_recorded_launch_has_its_own_stack_size),
    case!(replays_are_ordered_against_other_queues),
];

fn a_batch_replays_grows_and_clears(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut batch, data) = (queue.batch(), rig.gpu.upload(&counting(256))?);
    queue.submit(&mut batch)?.wait()?;
    let mut adds = Vec::new();
    for length in 1..4 {
        // Four independent launches, after those before them.
        kernels.bump(&mut batch, &data.slice(..64)?, length)?;
        for start in [64, 128, 192] {
            kernels.bump(&mut *batch.overlap(), &data.slice(start..start + 64)?, length)?;
        }
        queue.submit(&mut batch)?;
        queue.submit(&mut batch)?;
        adds.extend((1..=length).chain(1..=length));
    }
    batch.clear();
    assert_eq!(batch.dwords(), 0);
    kernels.bump(&mut batch, &data, 9)?;
    queue.submit(&mut batch)?;
    drop((batch, kernels));
    assert_eq!(data.to_vec()?, stepped(&counting(256), adds.into_iter().chain([9])));
    Ok(())
}

fn a_batch_may_be_larger_than_the_ring<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, mut chain) = (rig.small_queue::<E>()?, rig.gpu.zeroed::<u32>(201)?);
    let mut batch = queue.batch();
    for at in 0..200 {
        batch.copy(&mut chain.slice(at + 1..at + 2)?, &chain.slice(at..at + 1)?)?;
    }
    assert!(4 * batch.dwords() > queue.ring_bytes());
    for value in [5, 6] {
        chain.write(0, &[value])?;
        queue.submit(&mut batch)?;
        assert_eq!(chain.to_vec()?, [value; 201]);
    }
    Ok(())
}

fn an_update_never_changes_a_replay_in_flight(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (data, go) = (rig.gpu.upload(&counting(8))?, rig.context.signal(0)?);
    let mut batch = queue.batch();
    batch.wait_signal(&go, Condition::Equal(1))?;
    let launches = [kernels.bump(&mut batch, &data, 0)?, kernels.bump(&mut batch, &data, 0)?];
    let (mut now, mut adds) = ([0, 0], Vec::new());
    for round in 1..12 {
        now[round % 2] = round as u32;
        // SAFETY: any addend will do.
        unsafe { batch.set_argument(launches[round % 2], 2, round as u32) }?;
        queue.submit(&mut batch)?;
        adds.extend(now);
        // The first updates meet a stalled replay, and the last an idle batch.
        match round {
            5 => go.store(1)?,
            8.. => queue.finish()?,
            _ => {}
        }
    }
    assert_eq!(data.to_vec()?, stepped(&counting(8), adds));
    Ok(())
}

fn more_updates_than_the_ring_holds_arrive(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.small_queue::<Compute>()?);
    let (data, mut batch) = (rig.gpu.upload(&[1])?, queue.batch());
    let launches = (0..300).map(|add| kernels.bump(&mut batch, &data, add));
    let launches = launches.collect::<Result<Vec<_>, _>>()?;
    queue.submit(&mut batch)?;
    for (launch, add) in launches.into_iter().zip(300..600u32) {
        // SAFETY: any addend will do.
        unsafe { batch.set_argument(launch, 2, add) }?;
    }
    queue.submit(&mut batch)?;
    assert_eq!(data.to_vec()?, stepped(&[1], 0..600));
    Ok(())
}

fn buffers_grids_and_lds_can_be_replaced(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (reverse, go) = (kernels.code.kernel("reverse_dynamic")?, rig.context.signal(0)?);
    let (mut batch, mut outputs) = (queue.batch(), Vec::new());
    let mut ids = rig.gpu.zeroed(ids_of(Grid::new((3, 3), 4)).len())?;
    let shape = kernels.ids(&mut batch, Grid::new(1, 4), &mut ids)?;
    let mut first = rig.gpu.alloc::<u32>(1)?;
    // SAFETY: each workgroup writes `words` of its own, here one, and has as many of LDS.
    let launch =
        unsafe { batch.launch(&reverse, Grid::new(1, 64).with_lds_bytes(4), (&mut first, 1u32)) }?;
    queue.wait_signal(&go, Condition::Equal(1))?;
    queue.submit(&mut batch)?;
    drop(first);
    for (groups, words) in [(2, 1000), (0, 5), (3, 70)] {
        let mut out = rig.gpu.alloc::<u32>((groups * words) as usize)?;
        // SAFETY: as above, and `ids` has room for three by three workgroups.
        unsafe {
            batch.set_argument(launch, 0, &mut out)?;
            batch.set_argument(launch, 1, words)?;
            batch.set_grid(launch, Grid::new(groups, 64).with_lds_bytes(4 * words))?;
            batch.set_grid(shape, Grid::new((groups, groups), 4))?;
        }
        queue.submit(&mut batch)?;
        outputs.push((out, reversed(groups, words)));
    }
    go.store(1)?;
    for (out, expected) in outputs {
        assert_eq!(out.to_vec()?, expected);
    }
    assert_eq!(ids.to_vec()?, ids_of(Grid::new((3, 3), 4)));
    Ok(())
}

fn wrong_updates_are_named(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (data, mut batch, mut other) = (rig.gpu.upload(&[1])?, queue.batch(), queue.batch());
    let (launch, cleared) =
        (kernels.bump(&mut batch, &data, 1)?, kernels.bump(&mut other, &data, 1)?);
    other.clear();
    // SAFETY: each is refused, so nothing changes.
    unsafe {
        assert_refused!(batch.set_argument(launch, 4, 0u32), Arguments, "no argument 4");
        assert_refused!(batch.set_argument(launch, 2, 0u64), Arguments, "4 bytes", "8 bytes");
        assert_refused!(batch.set_argument(launch, 2, &data), Arguments, "a buffer was");
        assert_refused!(batch.set_argument(launch, 0, kfd::Lds(4)), Arguments, "Lds");
        assert_refused!(batch.set_grid(launch, Grid::new(1, 64)), Geometry, "not its block");
        assert_refused!(
            batch.set_grid(launch, Grid::new(1, 32).with_lds_bytes(1 << 20)),
            Geometry,
            "LDS"
        );
        assert_refused!(batch.set_argument(cleared, 2, 0u32), Invalid, "another batch");
        assert_refused!(other.set_grid(cleared, Grid::new(1, 64)), Invalid, "cleared");
    }
    queue.submit(&mut batch)?;
    assert_eq!(data.to_vec()?, [4]);
    Ok(())
}

fn the_gpu_decides_nested_conditions_each_time(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut flags, mut data) = (rig.gpu.alloc::<u32>(2)?, rig.gpu.alloc::<u32>(64)?);
    let (mut batch, mut stacks) = (queue.batch(), rig.gpu.alloc(64)?);
    // A kernel computes the flags, as three times what the host wrote.
    kernels.bump(&mut batch, &flags, 0)?;
    batch.fill(&mut data, 0)?;
    batch.when(&flags.slice(..)?, 0, |batch| {
        kernels.bump(batch, &data, 1)?;
        batch.write(&mut flags, 0, &[0])?;
        batch.when(&flags, 1, |batch| {
            kernels.stack(batch, 16, &mut stacks, 1)?;
            kernels.bump(batch, &data, 2)
        })?;
        kernels.bump(batch, &data, 3)
    })?;
    kernels.bump(&mut batch, &data, 4)?;
    let table: [(_, &[u32]); 4] =
        [([1, 1], &[1, 2, 3, 4]), ([0, 1], &[4]), ([1, 0], &[1, 3, 4]), ([0, 0], &[4])];
    for (values, adds) in table {
        flags.write(0, &values)?;
        queue.submit(&mut batch)?;
        assert_eq!(data.to_vec()?, stepped(&[0; 64], adds.iter().copied()), "{values:?}");
    }
    assert_eq!(stacks.to_vec()?, stacked(64, 1));
    Ok(())
}

fn a_condition_cannot_be_left_open(rig: &Rig) -> Outcome {
    let (mut queue, never) = (rig.queue::<Compute>()?, rig.gpu.zeroed::<u32>(1)?);
    let (mut batch, mut out) = (queue.batch(), rig.gpu.zeroed::<u32>(2)?);
    let unwind = || batch.when::<()>(&never, 0, |_| panic::resume_unwind(Box::new(())));
    assert!(panic::catch_unwind(AssertUnwindSafe(unwind)).is_err());
    batch.fill(&mut out, 3)?;
    queue.submit(&mut batch)?;
    assert_eq!(out.to_vec()?, [3, 3]);

    let mut taken = queue.batch();
    let swapped = batch.when(&never, 0, |batch| {
        std::mem::swap(batch, &mut taken);
        Ok(())
    });
    assert_refused!(swapped, Invalid, "replaced");
    assert_refused!(queue.submit(&mut taken), Invalid, "inside its `when`");
    let cleared = batch.when(&never, 0, |batch| {
        batch.clear();
        batch.fill(&mut out, 9)
    });
    assert_refused!(cleared, Invalid, "cleared");
    Ok(())
}

fn a_condition_covers_more_than_one_packet_can_skip(rig: &Rig) -> Outcome {
    let (mut queue, mut flag) = (rig.queue::<Compute>()?, rig.gpu.alloc::<u32>(1)?);
    let (mut batch, mut out) = (queue.batch(), rig.gpu.zeroed::<u32>(20_000)?);
    batch.when(&flag, 0, |batch| batch.write(&mut out, 0, &counting(20_000)))?;
    for (value, expected) in [(0, vec![0; 20_000]), (1, counting(20_000))] {
        flag.write(0, &[value])?;
        queue.submit(&mut batch)?;
        assert!(out.to_vec()? == expected);
    }
    Ok(())
}

fn a_batch_lets_go_of_a_buffer_that_no_launch_names(rig: &Rig) -> Outcome {
    const BYTES: usize = 4 << 20;
    let (kernels, mut batch) = (rig.basics()?, rig.queue::<Compute>()?.batch());
    let (mut large, mut small) = (rig.gpu.alloc(BYTES / 4)?, rig.gpu.alloc::<u32>(2)?);
    let launches = [(); 2].map(|()| kernels.ids(&mut batch, Grid::new(1, 1), &mut large));
    drop(large);
    let before = rig.sim().census().vram_bytes;
    for (launch, freed) in launches.into_iter().zip([0, BYTES as u64]) {
        // SAFETY: the one thread writes two words.
        unsafe { batch.set_argument(launch?, 0, &mut small) }?;
        assert_eq!(before - rig.sim().census().vram_bytes, freed);
    }
    Ok(())
}

fn a_batch_survives_scratch_growth(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let mut batch = queue.batch();
    let mut outputs = (0..5).map(|_| rig.gpu.alloc(128)).collect::<Result<Vec<_>, _>>()?;
    for (seed, words) in [16, 200, 16, 16].into_iter().enumerate() {
        kernels.stack(&mut *batch.overlap(), words, &mut outputs[seed], seed as u32)?;
    }
    queue.submit(&mut batch)?;
    kernels.stack(&mut *queue.overlap(), 2000, &mut outputs[4], 4)?;
    outputs[..4].iter_mut().try_for_each(|out| queue.fill(out, 0).map(drop))?;
    queue.finish()?;
    rig.context.trim()?;
    queue.submit(&mut batch)?;
    for (out, seed) in outputs.iter().zip(0..) {
        assert_eq!(out.to_vec()?, stacked(128, seed));
    }
    Ok(())
}

fn each_recorded_launch_has_its_own_stack_size(rig: &Rig) -> Outcome {
    let (recurse, mut queue) = (rig.basics()?.code.kernel("recurse")?, rig.queue::<Compute>()?);
    let (mut batch, mut outputs) = (queue.batch(), Vec::new());
    for depth in [1, 40, 3] {
        let (mut out, grid) = (rig.gpu.alloc::<u32>(128)?, Grid::new(2, 64));
        // SAFETY: each thread writes one word of its own, and a frame is under 64 bytes.
        unsafe {
            batch.overlap().launch(
                &recurse,
                grid.with_stack_bytes(64 * depth + 64),
                (&mut out, depth),
            )
        }?;
        outputs.push((out, depth));
    }
    queue.submit(&mut batch)?;
    for (out, depth) in outputs {
        assert_eq!(out.to_vec()?, recursed(128, depth));
    }
    Ok(())
}

fn replays_are_ordered_against_other_queues(rig: &Rig) -> Outcome {
    let (kernels, data) = (rig.basics()?, rig.gpu.upload_in(&counting(4), Memory::gtt())?);
    let mut queues = (0..3).map(|_| rig.queue::<Compute>()).collect::<Outcome<Vec<_>>>()?;
    let (mut random, mut adds, go) =
        (fastrand::Rng::with_seed(8), Vec::new(), rig.context.signal(0)?);
    let mut batches: Vec<_> = queues.iter().map(|queue| queue.batch()).collect();
    queues[0].wait_signal(&go, Condition::Equal(1))?;
    for add in 10..50 {
        let which = if add == 10 { 0 } else { random.usize(..3) };
        let (queue, batch) = (&mut queues[which], &mut batches[which]);
        if random.u8(..3) == 0 {
            kernels.bump(queue, &data, add)?;
            adds.push(add);
            continue;
        }
        if batch.dwords() == 0 || random.u8(..4) == 0 {
            batch.clear();
            kernels.bump(batch, &data, which as u32)?;
        }
        queue.submit(batch)?;
        adds.push(which as u32);
    }
    go.store(1)?;
    assert_eq!(data.to_vec()?, stepped(&counting(4), adds));
    Ok(())
}
