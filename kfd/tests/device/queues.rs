//! Queues: their options, their rings, and the order between them.

use kfd::{Compute, Condition, Grid, Memory, QueueOptions, Sdma, SignalUpdate};

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(queues_come_and_go_and_fences_outlive_them::<Compute>),
    case!(queues_come_and_go_and_fences_outlive_them::<Sdma>),
    case!(a_full_ring_times_out_and_loses_nothing::<Compute>),
    case!(a_full_ring_times_out_and_loses_nothing::<Sdma>),
    case!(argument_memory_runs_out_and_recovers),
    case!(wrong_options_are_named).once(),
    case!(priority_and_cu_mask_change_under_a_running_wave),
    case!(a_buffer_orders_the_queues_that_use_it::<Compute>),
    case!(a_buffer_orders_the_queues_that_use_it::<Sdma>),
    case!(many_queues_take_turns_on_one_buffer).on(FEW),
    case!(reads_and_unordered_uses_do_not_wait).once(),
    case!(a_fence_holds_another_queue_back::<Compute>),
    case!(a_fence_holds_another_queue_back::<Sdma>),
    case!(a_refused_command_does_not_hand_its_overlap_on).once(),
];

fn queues_come_and_go_and_fences_outlive_them<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut out, mut fences) = (rig.gpu.alloc_in::<u32>(3, Memory::gtt())?, Vec::new());
    for round in 0..6 {
        let mut queue = E::open(&rig.gpu, QueueOptions::new().priority(3 * round as u8))?;
        assert!(queue.fence().is_done()?);
        fences.push(queue.fill(&mut out, round)?);
        drop(queue);
        assert!(fences.iter().all(|fence| fence.is_done().unwrap()));
        assert_eq!(out.to_vec()?, [round; 3]);
    }
    Ok(())
}

fn a_full_ring_times_out_and_loses_nothing<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, go) = (rig.small_queue::<E>()?, rig.context.signal(0)?);
    let out = rig.gpu.zeroed::<u32>(200)?;
    let put =
        |queue: &mut kfd::Queue<E>, at: usize| queue.fill(&mut out.slice(at..=at)?, at as u32);
    queue.wait_signal(&go, Condition::Equal(1))?;
    queue.set_timeout(Some(BRIEF));
    let taken = (0..200).find(|&at| put(&mut queue, at).is_err()).expect("the ring never filled");
    assert_refused!(put(&mut queue, taken), Timeout, "room in a queue's ring");
    assert_refused!(queue.finish(), Timeout);
    assert_eq!(queue.depth()?, taken as u64 + 1);
    assert!((2048..queue.ring_bytes()).contains(&queue.unread_bytes()?));

    queue.set_timeout(Some(PATIENCE));
    go.store(1)?;
    (taken..200).try_for_each(|at| put(&mut queue, at).map(drop))?;
    assert_eq!(out.to_vec()?, counting(200));
    assert_eq!(queue.depth()?, 0);
    Ok(())
}

fn argument_memory_runs_out_and_recovers(rig: &Rig) -> Outcome {
    let mut queue = rig.gpu.compute_queue_with(QueueOptions::new().argument_bytes(4096))?;
    let (kernels, data, go) = (rig.basics()?, rig.gpu.upload(&[1])?, rig.context.signal(0)?);
    queue.wait_signal(&go, Condition::Equal(1))?;
    queue.set_timeout(Some(BRIEF));
    let taken = (0..80).find(|&add| kernels.bump(&mut queue, &data, add).is_err());
    let taken = taken.expect("the argument memory never filled");
    assert_refused!(kernels.bump(&mut queue, &data, 0), Timeout, "argument memory");
    queue.set_timeout(Some(PATIENCE));
    go.store(1)?;
    (taken..80).try_for_each(|add| kernels.bump(&mut queue, &data, add).map(drop))?;
    assert_eq!(data.to_vec()?, stepped(&[1], 0..80));
    Ok(())
}

fn wrong_options_are_named(rig: &Rig) -> Outcome {
    let usual = QueueOptions::new();
    for (options, words) in [
        (usual.ring_bytes(5000), "ring of 5000 bytes is not a power of two"),
        (usual.ring_bytes(2048), "from 4 KiB"),
        (usual.ring_bytes(1 << 31), "to 1 GiB"),
        (usual.argument_bytes(0), "argument memory of 0 bytes"),
        (usual.priority(16), "priority 16"),
        (usual.xcc(8), "no XCC 8"),
        (usual.xgmi(), "only an SDMA queue"),
    ] {
        assert_refused!(rig.gpu.compute_queue_with(options), Invalid, words);
    }
    assert_refused!(rig.gpu.sdma_queue_with(usual.cooperative()), Invalid, "only a compute queue");
    let mut queue = rig.queue::<Compute>()?;
    assert_refused!(queue.set_priority(200), Invalid, "priority 200");
    assert_refused!(queue.set_cu_mask(&[]), Invalid, "none of the GPU's");
    if rig.gpu.node().target_properties().wave32 {
        assert_refused!(queue.set_cu_mask(&[0b0111]), Invalid, "2 and 3 work as a pair");
    }
    Ok(())
}

/// Each of these calls makes the driver save the running waves and restore them.
fn priority_and_cu_mask_change_under_a_running_wave(rig: &Rig) -> Outcome {
    let (kernels, gate) = (rig.basics()?, Gate::new(&rig.gpu)?);
    let mut queue = rig.queue::<Compute>()?;
    kernels.spin(&mut queue, &gate)?;
    gate.await_arrival()?;
    for priority in [0, 15, 7] {
        queue.set_priority(priority)?;
        drop(rig.queue::<Compute>()?);
    }
    queue.set_cu_mask(&[u32::MAX; 20])?;
    queue.set_cu_mask(&[0b11])?;
    gate.open()?;
    let mut out = rig.gpu.alloc(640)?;
    kernels.stack(&mut queue, 16, &mut out, 3)?;
    assert_eq!(out.to_vec()?, stacked(640, 3));
    assert!(gate.was_passed()?);
    Ok(())
}

/// Two producers, a kernel and a reader, all held back at first so that only waits order them.
fn a_buffer_orders_the_queues_that_use_it<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (kernels, go) = (rig.basics()?, rig.context.signal(0)?);
    let (mut input, mut output) = (rig.gpu.alloc::<u32>(100)?, rig.gpu.alloc::<u32>(100)?);
    let (source, back) = (rig.gpu.upload(&counting(50))?, rig.gpu.alloc_in(400, Memory::gtt())?);
    let (mut filler, mut copier) = (rig.queue::<E>()?, rig.queue::<E>()?);
    let mut compute = rig.queue::<Compute>()?;
    filler.wait_signal(&go, Condition::Equal(1))?;
    for round in 0..4 {
        filler.fill(&mut input, round as u32)?;
        copier.copy(&mut input.slice(50..)?, &source)?;
        kernels.step(&mut compute, (&output, &input), 1)?;
        copier.copy(&mut back.slice(100 * round..100 * (round + 1))?, &output)?;
        filler.fill(&mut output, 0)?;
    }
    assert_refused!(back.wait_idle(Some(BRIEF)), Timeout, "a buffer's last use");
    go.store(1)?;
    let expected = |round| stepped(&[vec![round; 50], counting(50)].concat(), [1]);
    assert_eq!(back.to_vec()?, (0..4).flat_map(expected).collect::<Vec<_>>());
    Ok(())
}

fn many_queues_take_turns_on_one_buffer(rig: &Rig) -> Outcome {
    let (kernels, data) = (rig.basics()?, rig.gpu.upload(&counting(9))?);
    let mut queues = (0..7).map(|_| rig.small_queue::<Compute>()).collect::<Outcome<Vec<_>>>()?;
    let (mut random, mut copies) = (fastrand::Rng::with_seed(4), Vec::new());
    for add in 0..150 {
        kernels.bump(&mut queues[random.usize(..7)], &data, add)?;
        for _ in 0..random.usize(..3) {
            let mut copy = rig.gpu.alloc_in::<u32>(9, Memory::gtt())?;
            queues[random.usize(..7)].copy(&mut copy, &data)?;
            copies.push((copy, add));
        }
    }
    for (copy, last) in copies {
        assert_eq!(copy.to_vec()?, stepped(&counting(9), 0..=last));
    }
    Ok(())
}

fn reads_and_unordered_uses_do_not_wait(rig: &Rig) -> Outcome {
    let (mut held, mut free) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    let (source, out) = (rig.gpu.upload(&[5u32; 64])?, rig.gpu.alloc::<u32>(128)?);
    let go = rig.context.signal(0)?;
    held.wait_signal(&go, Condition::Equal(1))?;
    held.copy(&mut out.slice(..64)?, &source)?;
    free.copy(&mut out.slice(64..)?.unordered(), &source)?.wait_timeout(PATIENCE)?;
    // An ordered use still waits afterwards.
    let mut copy = rig.gpu.alloc::<u32>(128)?;
    assert_refused!(free.copy(&mut copy, &out)?.wait_timeout(BRIEF), Timeout);
    go.store(1)?;
    assert_eq!(copy.to_vec()?, [5; 128]);
    Ok(())
}

fn a_fence_holds_another_queue_back<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut first, mut second) = (rig.queue::<Compute>()?, rig.queue::<E>()?);
    let (go, done) = (rig.context.signal(0)?, rig.context.signal(0)?);
    let fence = first.wait_signal(&go, Condition::Equal(1))?;
    second.wait_fence(&fence)?;
    let later = second.signal(&done, SignalUpdate::Set(1))?;
    assert_refused!(done.wait_timeout(Condition::Equal(1), BRIEF), Timeout, "a signal");
    assert!(!later.is_done()?);
    go.store(1)?;
    later.wait()?;
    assert!(fence.is_done()? && done.load()? == 1);
    Ok(())
}

fn a_refused_command_does_not_hand_its_overlap_on(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let mut empty = rig.gpu.alloc::<u32>(0)?;
    for way in 0..4 {
        let (gate, mut out) = (Gate::new(&rig.gpu)?, rig.gpu.shared::<u32>(1)?);
        let mut batch = queue.batch();
        match way {
            0 | 1 => drop(kernels.spin(&mut queue, &gate)?),
            _ => kernels.spin(&mut batch, &gate).map(drop)?,
        }
        match way {
            0 => assert_refused!(kernels.nothing(&mut *queue.overlap(), Grid::new(1, 0)), Geometry),
            1 => drop(queue.overlap().fill(&mut empty, 0)?),
            2 => assert_refused!(kernels.nothing(&mut *batch.overlap(), Grid::new(1, 0)), Geometry),
            _ => assert_refused!(batch.overlap().write(&mut out, 1, &[0]), OutOfBounds),
        }
        match way {
            0 | 1 => queue.fill(&mut out, 1)?,
            _ => batch.fill(&mut out, 1).and_then(|()| queue.submit(&mut batch))?,
        };
        gate.await_arrival()?;
        std::thread::sleep(BRIEF);
        assert_eq!(load(&out, 0)?, 0, "way {way}");
        gate.open()?;
        queue.finish()?;
    }
    Ok(())
}
