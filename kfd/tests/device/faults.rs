//! Traps, memory faults and resets, and what is usable after each.

use std::sync::Barrier;

use kfd::{Compute, Condition, Fault, FaultKind, Grid, Memory, Sdma, SignalUpdate, Target};
use kfd_sim::Cause;

use crate::harness::*;

const HALT: &[Cause] = &[Cause::WaveHalted];

pub(crate) const CASES: &[Case] = &[
    case!(a_debug_trap_resumes),
    case!(each_trap_names_its_kernel_and_stops_only_its_queue).provokes(HALT),
    case!(a_wave64_trap_is_reported)
        .on(&[Target::GFX1010, Target::GFX1151, Target::GFX1201])
        .provokes(HALT),
    case!(queues_that_wait_for_a_trapped_one_fail_too::<Compute>).provokes(HALT),
    case!(queues_that_wait_for_a_trapped_one_fail_too::<Sdma>).on(FEW).provokes(HALT),
    case!(a_fence_that_fails_before_the_next_submission_fails_that).once().provokes(HALT),
    case!(memory_of_a_trapped_batch_recovers_when_written).provokes(HALT),
    case!(a_stopped_queues_other_waves_stop_too).on(FEW).provokes(HALT),
    case!(an_impossible_address_stops_only_its_queue).provokes(HALT),
    case!(a_trap_wakes_eight_sleepers).on(FEW).provokes(HALT),
    case!(a_memory_fault_wakes_eight_sleepers_and_loses_the_gpu).provokes(&[Cause::PageFault]),
    case!(writing_read_only_memory_is_a_fault).on(FEW).provokes(&[Cause::ReadOnly]),
    case!(a_bad_packet_stops_its_queue).on(FEW).simulated().provokes(&[Cause::BadPacket]),
    case!(a_reset_wakes_eight_sleepers_and_spares_other_gpus)
        .on(FEW)
        .machine(|target| kfd_sim::Sim::builder().gpu(target).gpu(target))
        .provokes(&[Cause::Reset]),
    case!(faults_that_arrive_as_a_wait_returns_are_not_lost)
        .once()
        .machine(|target| kfd_sim::Sim::builder().gpu(target).gpu(target))
        .provokes(&[Cause::Reset]),
    case!(aborting_a_queue_ends_its_spinning_wave),
    case!(a_new_queue_does_not_inherit_an_aborted_ones_waits).once(),
    case!(dropping_a_stuck_queue_abandons_its_work::<Compute>).once(),
    case!(dropping_a_stuck_queue_abandons_its_work::<Sdma>).once(),
];

#[track_caller]
fn fault_of<T>(result: kfd::Result<T>) -> Fault {
    let error = result.map(drop).expect_err("it should fault");
    error.fault().unwrap_or_else(|| panic!("expected a fault, not {error:?}")).clone()
}

fn a_debug_trap_resumes(rig: &Rig) -> Outcome {
    let mut out = rig.gpu.zeroed(1)?;
    rig.basics()?.trap(&mut rig.queue::<Compute>()?, "breaks", &mut out)?;
    assert_eq!(out.to_vec()?, [2]);
    Ok(())
}

fn each_trap_names_its_kernel_and_stops_only_its_queue(rig: &Rig) -> Outcome {
    let (kernels, mut bystander) = (rig.basics()?, rig.queue::<Compute>()?);
    let (gate, mut out) = (Gate::new(&rig.gpu)?, rig.gpu.zeroed(1)?);
    let spinning = kernels.spin(&mut bystander, &gate)?;
    // GFX11.0 runs privileged, where `s_trap` does nothing, so its code reports an abort by itself.
    let has_s_trap = !rig.gpu.target().name().starts_with("gfx110");
    for (name, words) in [("aborts", "aborted"), ("traps", "s_trap 7"), ("illegal", "illegal")] {
        if name == "traps" && !has_s_trap {
            continue;
        }
        let mut queue = rig.queue::<Compute>()?;
        let before = kernels.nothing(&mut queue, Grid::new(1, 1))?;
        let trapped = kernels.trap(&mut queue, name, &mut out)?;
        let after = kernels.nothing(&mut queue, Grid::new(1, 1))?;
        let fault = fault_of(after.wait());
        assert!(fault.to_string().contains(words) && !fault.kind.loses_device(), "{fault}");
        if has_s_trap || name == "illegal" {
            assert!(fault.to_string().contains(&format!(" at {name}+0x")), "{fault}");
        }
        assert_eq!(fault_of(kernels.nothing(&mut queue, Grid::new(1, 1))), fault);
        assert_eq!(fault_of(queue.set_priority(1)), fault);
        assert_eq!(fault_of(out.to_vec()), fault);
        drop(queue);
        assert!(before.is_done()?);
        assert_eq!(fault_of(trapped.is_done()), fault);

        out.write(0, &[5])?;
        kernels.bump(&mut rig.queue::<Compute>()?, &out, 1)?.wait()?;
        assert_eq!(out.to_vec()?, [16]);
    }
    gate.open()?;
    spinning.wait()?;
    assert!(gate.was_passed()? && rig.gpu.fault().is_none());
    Ok(())
}

fn a_wave64_trap_is_reported(rig: &Rig) -> Outcome {
    need(rig.gpu.node().target_properties().wave32, "two wave sizes")?;
    let (kernels, mut queue) = (Basics::load(&rig.gpu, BASICS_WAVE64)?, rig.queue::<Compute>()?);
    let fault = fault_of(kernels.trap(&mut queue, "illegal", &mut rig.gpu.alloc(1)?)?.wait());
    assert_eq!(fault.kind, FaultKind::IllegalInstruction);
    assert_eq!(fault.location.and_then(|it| it.function).as_deref(), Some("illegal"));
    Ok(())
}

fn queues_that_wait_for_a_trapped_one_fail_too<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (kernels, mut culprit) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut by_buffer, mut by_signal) = (rig.queue::<E>()?, rig.queue::<Compute>()?);
    let (mut by_fence, mut bystander) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    let (go, done) = (rig.context.signal(0)?, rig.context.signal(0)?);
    let (mut out, mut copy) = (rig.gpu.zeroed(1)?, rig.gpu.zeroed::<u32>(1)?);
    culprit.wait_signal(&go, Condition::AtLeast(1))?;
    kernels.trap(&mut culprit, "aborts", &mut out)?;
    culprit.signal(&done, SignalUpdate::Set(1))?;
    let first = by_buffer.copy(&mut copy, &out)?;
    let second = by_signal.wait_signal(&done, Condition::Equal(1))?;
    by_fence.wait_fence(&first)?;
    let third = kernels.nothing(&mut by_fence, Grid::new(1, 1))?;
    let unrelated = bystander.wait_signal(&go, Condition::Equal(2))?;
    go.store(1)?;

    for fence in [third, second, first] {
        assert_eq!(fault_of(fence.wait()).kind, FaultKind::Abort);
    }
    assert_eq!(fault_of(copy.to_vec()).kind, FaultKind::Abort);
    assert_eq!(fault_of(done.wait(Condition::Equal(1))).kind, FaultKind::Abort);
    assert_eq!(fault_of(bystander.wait_signal(&done, Condition::Equal(1))).kind, FaultKind::Abort);
    go.store(2)?;
    unrelated.wait()?;
    done.store(0)?;
    bystander.signal(&done, SignalUpdate::Set(3))?;
    assert_eq!(done.wait(Condition::NotEqual(0))?, 3);
    Ok(())
}

fn a_fence_that_fails_before_the_next_submission_fails_that(rig: &Rig) -> Outcome {
    let (kernels, go) = (rig.basics()?, rig.context.signal(0)?);
    let (mut culprit, mut waiter) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    culprit.wait_signal(&go, Condition::Equal(1))?;
    let fence = kernels.trap(&mut culprit, "aborts", &mut rig.gpu.alloc(1)?)?;
    waiter.wait_fence(&fence)?;
    go.store(1)?;
    let fault = fault_of(fence.wait());
    assert_eq!(fault_of(kernels.nothing(&mut waiter, Grid::new(1, 1))), fault);
    assert_eq!(fault_of(waiter.wait_fence(&fence)), fault);
    // Nothing was submitted, so the queue itself is sound.
    Ok(kernels.nothing(&mut waiter, Grid::new(1, 1))?.wait()?)
}

fn memory_of_a_trapped_batch_recovers_when_written(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut batch, signal) = (queue.batch(), rig.context.signal(0)?);
    let (mut device, mut host) = (rig.gpu.zeroed(1)?, rig.gpu.zeroed_in::<u32>(1, Memory::gtt())?);
    kernels.trap(&mut batch, "aborts", &mut device)?;
    batch.copy(&mut host, &device)?;
    batch.signal(&signal, SignalUpdate::Set(1))?;
    let fault = fault_of(queue.submit(&mut batch)?.wait());
    for buffer in [&mut device, &mut host] {
        assert_eq!(fault_of(buffer.to_vec()), fault);
        assert_eq!(fault_of(rig.queue::<Compute>()?.copy(&mut rig.gpu.alloc(1)?, buffer)), fault);
        buffer.write(0, &[7])?;
    }
    signal.store(0)?;
    let mut kept = Some((batch, queue));
    for _ in 0..2 {
        assert_eq!([device.to_vec()?, host.to_vec()?], [[7], [7]]);
        assert_refused!(signal.wait_timeout(Condition::Equal(1), BRIEF), Timeout);
        kept.take();
    }
    Ok(())
}

fn an_impossible_address_stops_only_its_queue(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut out, hole) = (rig.gpu.alloc::<u32>(1)?, kfd::GpuAddr::new(0x5a5a << 48));
    // SAFETY: it writes one word, and reads an address that no memory can have.
    let done =
        unsafe { queue.launch(&kernels.step, Grid::new(1, 1), (&mut out, hole, 0u32, 1u32)) }?;
    let fault = fault_of(done.wait());
    assert!(
        fault.kind == FaultKind::BadAddress && fault.to_string().contains("step+0x"),
        "{fault}"
    );
    Ok(kernels.nothing(&mut rig.queue::<Compute>()?, Grid::new(1, 1))?.wait()?)
}

/// Their memory counts as unused from then on.
fn a_stopped_queues_other_waves_stop_too(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let gate = Gate::new(&rig.gpu)?;
    kernels.spin(&mut Enqueue(&mut queue), &gate)?;
    gate.await_arrival()?;
    let both = kernels.trap(&mut *queue.overlap(), "aborts", &mut rig.gpu.alloc(1)?)?;
    assert_eq!(fault_of(both.wait()).kind, FaultKind::Abort);
    gate.open()?;
    kernels.nothing(&mut rig.queue::<Compute>()?, Grid::new(1, 1))?.wait()?;
    std::thread::sleep(BRIEF);
    assert!(!gate.was_passed()?);
    Ok(())
}

/// Holds `doomed` work back while eight threads fall asleep in different calls, then lets it run,
/// or calls `strike` instead. Each must wake with the same fault.
fn eight_sleepers(
    rig: &Rig,
    doomed: impl FnOnce(&mut kfd::ComputeQueue) -> Outcome,
    strike: Option<&(dyn Fn() -> Outcome + Sync)>,
) -> Outcome<Fault> {
    let (mut queue, mut follower) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    let (go, never) = (rig.context.signal(0)?, rig.context.signal(0)?);
    let (mut device, mut host) = (rig.gpu.alloc::<u32>(1)?, rig.gpu.alloc_in(1, Memory::gtt())?);
    queue.wait_signal(&go, Condition::Equal(1))?;
    doomed(&mut queue)?;
    queue.signal(&never, SignalUpdate::Set(1))?;
    let fences = [queue.fill(&mut device, 1)?, follower.copy(&mut host, &device)?];
    let (start, faults) = (Barrier::new(9), std::sync::Mutex::new(Vec::new()));
    on_threads(9, |index| {
        start.wait();
        let result = match index {
            0..4 => fences[index % 2].wait(),
            4 | 5 => never.wait(Condition::Equal(1)).map(drop),
            6 => device.to_vec().map(drop),
            7 => host.to_vec().map(drop),
            _ => {
                std::thread::sleep(2 * BRIEF);
                return match strike {
                    Some(strike) => strike(),
                    None => Ok(go.store(1)?),
                };
            }
        };
        faults.lock().unwrap().push(fault_of(result));
        Ok(())
    })?;
    let faults = faults.into_inner()?;
    assert_eq!(faults, vec![faults[0].clone(); 8]);
    Ok(faults[0].clone())
}

fn a_trap_wakes_eight_sleepers(rig: &Rig) -> Outcome {
    let (kernels, mut out) = (rig.basics()?, rig.gpu.alloc(1)?);
    let abort = |queue: &mut _| Ok(kernels.trap(queue, "aborts", &mut out).map(drop)?);
    assert_eq!(eight_sleepers(rig, abort, None)?.kind, FaultKind::Abort);
    Ok(())
}

fn assert_lost(rig: &Rig, fault: &Fault, host: &mut kfd::Buffer<u32>) -> Outcome {
    assert!(fault.kind.loses_device() && fault.to_string().contains("cannot use that GPU again"));
    assert_eq!(rig.gpu.fault().as_ref(), Some(fault));
    assert_eq!(&fault_of(rig.gpu.compute_queue()), fault);
    assert_eq!(&fault_of(rig.gpu.upload(&[1u8])), fault);
    assert_eq!(host.to_vec()?, [1]);
    Ok(host.write(0, &[2])?)
}

fn a_memory_fault_wakes_eight_sleepers_and_loses_the_gpu(rig: &Rig) -> Outcome {
    let (step, mut host) = (rig.basics()?.step, rig.gpu.upload_in(&[1u32], Memory::gtt())?);
    let (mut out, nowhere) = (rig.gpu.alloc::<u32>(1)?, kfd::GpuAddr::new(0x1234_5678));
    let stray = |queue: &mut kfd::ComputeQueue| {
        // SAFETY: it writes one word, and reads an address that no memory has.
        unsafe { queue.launch(&step, Grid::new(1, 1), (&mut out, nowhere, 0u32, 1u32)) }?;
        Ok(())
    };
    let fault = eight_sleepers(rig, stray, None)?;
    assert!(
        matches!(fault.kind, FaultKind::Memory { address, .. } if address.get() == 0x1234_5000)
    );
    assert_lost(rig, &fault, &mut host)
}

fn writing_read_only_memory_is_a_fault(rig: &Rig) -> Outcome {
    let (step, mut queue) = (rig.basics()?.step, rig.queue::<Compute>()?);
    let fixed = rig.gpu.upload_in(&[1u32], Memory::gtt().read_only().dedicated())?;
    // SAFETY: its one write is to a page that the GPU cannot change.
    let done = unsafe { queue.launch(&step, Grid::new(1, 1), (&fixed, &fixed, 0u32, 1u32)) }?;
    let kind = fault_of(done.wait()).kind;
    assert!(matches!(kind, FaultKind::Memory { address, .. } if address == fixed.address()));
    assert_eq!(fixed.to_vec()?, [1]);
    Ok(())
}

fn a_bad_packet_stops_its_queue(rig: &Rig) -> Outcome {
    let mut queue = rig.queue::<Compute>()?;
    let mut batch = queue.batch();
    // SAFETY: the software GPU refuses a packet of type 1, and touches nothing.
    unsafe { batch.raw(&[0x4000_0000]) }?;
    assert_eq!(fault_of(queue.submit(&mut batch)?.wait()).kind, FaultKind::BadPacket);
    Ok(rig.basics()?.nothing(&mut rig.queue::<Compute>()?, Grid::new(1, 1))?.wait()?)
}

fn a_reset_wakes_eight_sleepers_and_spares_other_gpus(rig: &Rig) -> Outcome {
    let (other, mut host) = (rig.context.device(1)?, rig.gpu.upload_in(&[1], Memory::gtt())?);
    let fault = eight_sleepers(rig, |_| Ok(()), Some(&|| Ok(rig.sim().reset(0)?)))?;
    assert!(matches!(fault.kind, FaultKind::Reset { ecc: false, .. }));
    assert_lost(rig, &fault, &mut host)?;
    Basics::load(&other, BASICS)?.bump(&mut other.compute_queue()?, &host, 1)?;
    assert_eq!((host.to_vec()?, other.fault()), (vec![7], None));
    Ok(())
}

fn aborting_a_queue_ends_its_spinning_wave(rig: &Rig) -> Outcome {
    let (kernels, mut out) = (rig.basics()?, rig.gpu.alloc(64)?);
    for seed in 0..2 {
        let mut queues = [rig.queue::<Compute>()?, rig.queue()?, rig.queue()?];
        let gates = [Gate::new(&rig.gpu)?, Gate::new(&rig.gpu)?];
        let fences =
            [kernels.spin(&mut queues[0], &gates[0])?, kernels.spin(&mut queues[1], &gates[1])?];
        queues[2].wait_fence(&fences[0])?;
        let dependent = kernels.nothing(&mut queues[2], Grid::new(1, 1))?;
        gates.iter().try_for_each(Gate::await_arrival)?;
        let [first, second, _third] = queues;
        first.abort();
        second.abort();
        for fence in fences.iter().chain([&dependent]) {
            assert_refused!(fence.wait(), Abandoned);
        }
        gates.iter().try_for_each(Gate::open)?;
        kernels.stack(&mut rig.queue::<Compute>()?, 16, &mut out, seed)?;
        assert_eq!(out.to_vec()?, stacked(64, seed));
        assert!(!gates[0].was_passed()? && !gates[1].was_passed()?);
    }
    Ok(())
}

/// The old queue's wait went with it, so the new one needs a wait of its own.
fn a_new_queue_does_not_inherit_an_aborted_ones_waits(rig: &Rig) -> Outcome {
    let (kernels, mut producer) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut data, mut out) = (rig.gpu.zeroed::<u32>(1)?, rig.gpu.zeroed::<u32>(1)?);
    for (value, is_submitted) in [(1, true), (2, false)] {
        let (go, mut old) = (rig.context.signal(0)?, rig.queue::<Compute>()?);
        producer.wait_signal(&go, Condition::Equal(1))?;
        producer.fill(&mut data, value)?;
        let grid = Grid::new(1, u32::from(is_submitted));
        // SAFETY: it touches one word of each buffer.
        let launched = unsafe { old.launch(&kernels.step, grid, (&mut out, &data, 0u32, 1u32)) };
        assert_eq!(launched.is_ok(), is_submitted);
        old.abort();

        let mut new = rig.queue::<Compute>()?;
        assert_refused!(new.copy(&mut out, &data)?.wait_timeout(5 * BRIEF), Timeout);
        go.store(1)?;
        assert_eq!(out.to_vec()?, [value]);
    }
    Ok(())
}

fn dropping_a_stuck_queue_abandons_its_work<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, never) = (rig.queue::<E>()?, rig.context.signal(0)?);
    let mut out = rig.gpu.zeroed::<u32>(1)?;
    queue.wait_signal(&never, Condition::Equal(1))?;
    let fence = queue.fill(&mut out, 1)?;
    queue.set_timeout(Some(BRIEF));
    drop(queue);
    assert_refused!(fence.wait(), Abandoned);
    assert_refused!(out.to_vec(), Abandoned);
    rig.queue::<E>()?.fill(&mut out, 2)?;
    assert_eq!(out.to_vec()?, [2]);
    assert_refused!(fence.wait(), Abandoned);
    Ok(())
}

/// The second reset finds the event already set by the first.
fn faults_that_arrive_as_a_wait_returns_are_not_lost(rig: &Rig) -> Outcome {
    rig.sim().delay_faults();
    let never = rig.context.signal(0)?;
    for index in 0..2 {
        let mut queue = rig.context.device(index)?.compute_queue()?;
        let stalled = queue.wait_signal(&never, Condition::Equal(1))?;
        rig.sim().reset(index)?;
        let fault = fault_of(stalled.wait_timeout(std::time::Duration::from_secs(20)));
        assert!(fault.device == index && matches!(fault.kind, FaultKind::Reset { .. }), "{fault}");
    }
    Ok(())
}
