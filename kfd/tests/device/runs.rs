//! Launches that are enqueued, and have no fence until a flush.

use kfd::{Compute, Condition, Grid, Sdma};
use kfd_sim::Cause;

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(enqueued_launches_run_in_order),
    case!(a_run_may_be_longer_than_the_ring_and_the_argument_memory).on(FEW),
    case!(a_run_starts_at_once_and_may_overlap).on(FEW),
    case!(nothing_waits_for_a_run_that_has_no_end).on(FEW),
    case!(dropping_a_queue_ends_its_run_and_aborting_loses_it).on(FEW),
    case!(a_trap_spoils_what_a_run_writes).on(FEW).provokes(&[Cause::WaveHalted]),
];

fn enqueued_launches_run_in_order(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (data, mut copy) = (rig.gpu.upload(&counting(300))?, rig.gpu.alloc(300)?);
    // Each kind of submission ends a run, and follows it.
    for way in 0..4 {
        (0..5).try_for_each(|add| kernels.bump(&mut Enqueue(&mut queue), &data, add))?;
        let mut batch = queue.batch();
        batch.copy(&mut copy, &data)?;
        match way {
            0 => queue.flush().and_then(|_| queue.submit(&mut batch)),
            1 => queue.submit(&mut batch),
            2 => queue.copy(&mut copy, &data),
            _ => kernels.step(&mut queue, (&copy, &data), 0),
        }?;
        let adds = (0..5 * (way + 1)).map(|it| it % 5).chain((way == 3).then_some(0));
        assert_eq!(copy.to_vec()?, stepped(&counting(300), adds), "way {way}");
    }
    Ok(())
}

fn a_run_may_be_longer_than_the_ring_and_the_argument_memory(rig: &Rig) -> Outcome {
    let (kernels, data) = (rig.basics()?, rig.gpu.upload(&[1])?);
    let small_ring = rig.gpu.compute_queue_with(kfd::QueueOptions::new().ring_bytes(4096))?;
    for mut queue in [small_ring, rig.small_queue()?] {
        (0..200).try_for_each(|add| kernels.bump(&mut Enqueue(&mut queue), &data, add))?;
        queue.flush()?;
    }
    assert_eq!(data.to_vec()?, stepped(&[1], (0..200).chain(0..200)));
    Ok(())
}

fn a_run_starts_at_once_and_may_overlap(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (gate, words) = (Gate::new(&rig.gpu)?, [rig.gpu.shared::<u32>(1)?, rig.gpu.shared(1)?]);
    kernels.spin(&mut Enqueue(&mut queue), &gate)?;
    // SAFETY: each touches one word.
    unsafe {
        let arguments = |index: usize| (&words[index], &words[index], 1u32, 1u32);
        queue.overlap().enqueue(&kernels.step, Grid::new(1, 1), arguments(0))?;
        queue.enqueue(&kernels.step, Grid::new(1, 1), arguments(1))?;
    }
    await_word(&words[0], 0)?;
    std::thread::sleep(BRIEF);
    assert_eq!(load(&words[1], 0)?, 0);
    gate.open()?;
    queue.flush()?.wait()?;
    assert_eq!(load(&words[1], 0)?, 1);
    Ok(())
}

fn nothing_waits_for_a_run_that_has_no_end(rig: &Rig) -> Outcome {
    let (kernels, mut queue, mut copier) =
        (rig.basics()?, rig.queue::<Compute>()?, rig.queue::<Sdma>()?);
    let (mut data, mut copy) = (rig.gpu.upload(&[1])?, rig.gpu.alloc::<u32>(1)?);
    kernels.bump(&mut Enqueue(&mut queue), &data, 5)?;
    assert_refused!(data.to_vec(), Invalid, "call `flush`");
    assert_refused!(data.write(0, &[0]), Invalid, "call `flush`");
    assert_refused!(copier.copy(&mut copy, &data), Invalid, "call `flush`");
    assert_refused!(copier.wait_fence(&queue.fence()), Invalid, "call `flush`");
    assert_refused!(queue.finish(), Invalid, "call `flush`");
    let fence = queue.flush()?;
    assert_eq!(queue.flush()?.value(), fence.value());
    copier.copy(&mut copy, &data)?;
    assert_eq!(copy.to_vec()?, stepped(&[1], [5]));
    Ok(())
}

fn dropping_a_queue_ends_its_run_and_aborting_loses_it(rig: &Rig) -> Outcome {
    let (kernels, data, never) = (rig.basics()?, rig.gpu.upload(&[1])?, rig.context.signal(0)?);
    kernels.bump(&mut Enqueue(&mut rig.queue()?), &data, 5)?;
    assert_eq!(data.to_vec()?, stepped(&[1], [5]));

    let mut queue = rig.queue::<Compute>()?;
    queue.wait_signal(&never, Condition::Equal(1))?;
    kernels.bump(&mut Enqueue(&mut queue), &data, 5)?;
    queue.abort();
    assert_refused!(data.to_vec(), Abandoned);
    Ok(())
}

fn a_trap_spoils_what_a_run_writes(rig: &Rig) -> Outcome {
    let (kernels, mut queue, data) =
        (rig.basics()?, rig.queue::<Compute>()?, rig.gpu.upload(&[1])?);
    let gate = Gate::new(&rig.gpu)?;
    kernels.spin(&mut Enqueue(&mut queue), &gate)?;
    kernels.bump(&mut Enqueue(&mut queue), &data, 5)?;
    kernels.trap(&mut Enqueue(&mut queue), "aborts", &mut rig.gpu.alloc(1)?)?;
    let fence = queue.flush()?;
    gate.open()?;
    assert_refused!(fence.wait(), Fault, "abort");
    assert_refused!(data.to_vec(), Fault, "abort");
    Ok(())
}
