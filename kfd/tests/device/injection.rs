//! A system that misbehaves: failing calls, lost interrupts, stalls and shortages.

use std::sync::Arc;

use kfd::hal::Errno;
use kfd::{Compute, Condition, Context, Memory, Sdma, SignalUpdate, Target};
use kfd_sim::{Census, Sim};

use crate::harness::*;

const MIB: usize = 1 << 20;

pub(crate) const CASES: &[Case] = &[
    case!(failing_each_call_gives_an_error_and_no_leak).once().simulated(),
    case!(failing_each_call_with_enomem_gives_an_error_and_no_leak).on(FEW).simulated().ignored(),
    case!(interrupted_ioctls_are_repeated).once().simulated(),
    case!(waits_end_without_interrupts).on(FEW).simulated(),
    case!(ring_pointers_pass_2_to_the_32::<Compute>).simulated(),
    case!(ring_pointers_pass_2_to_the_32::<Sdma>).simulated(),
    case!(memory_dropped_behind_a_stalled_queue_is_kept_then_reclaimed).once().machine(unchecked),
    case!(scratch_shrinks_when_vram_is_short).simulated(),
    case!(one_sdma_queue_too_many_is_refused).on(FEW).simulated(),
    case!(one_compute_queue_too_many_is_refused).once().simulated(),
    case!(warm_calls_never_reach_the_system).once().simulated(),
];

/// Uses every kind of driver object, and checks each result.
fn full_run(sim: &Arc<Sim>) -> Outcome {
    let context = Context::with_os(sim.clone())?;
    let gpu = context.device(0)?;
    let (kernels, done) = (Basics::load(&gpu, BASICS)?, context.signal(0)?);
    let (mut compute, mut stacks) = (gpu.compute_queue()?, gpu.alloc(64)?);
    let mut copier = gpu.sdma_queue()?;
    let data = gpu.upload_in(&counting(64), Memory::vram().host_visible().dedicated())?;
    let mut pinned = gpu.alloc_in::<u32>(64, Memory::pinned())?;
    let mut batch = compute.batch();
    kernels.stack(&mut batch, 16, &mut stacks, 1)?;
    kernels.bump(&mut batch, &data, 1)?;
    compute.submit(&mut batch)?;
    compute.set_priority(3)?;
    copier.copy(&mut pinned, &data)?;
    copier.signal(&done, SignalUpdate::Set(1))?;
    done.wait(Condition::Equal(1))?;
    assert_eq!(pinned.to_vec()?, stepped(&counting(64), [1]));
    assert_eq!(stacks.to_vec()?, stacked(64, 1));

    let dmabuf = data.export_fd()?;
    let imported = gpu.import_fd(dmabuf);
    // SAFETY: the descriptor is ours.
    unsafe { context.os().close(dmabuf) };
    assert_eq!(imported?.cast::<u32>()?.slice(..64)?.to_vec()?, pinned.to_vec()?);
    Ok(())
}

/// Fails each call of a full run in turn, on a new machine each time, and then runs again. Returns
/// the calls whose failure still gave a right result.
fn fail_each_call(rig: &Rig, errno: Errno) -> Outcome<Vec<String>> {
    need(rig.gpu.target() != Target::GFX1013, "an SDMA engine")?;
    let machine = || Sim::builder().gpu(rig.gpu.target()).strict(true).threads(1).build();
    let sound = machine()?;
    full_run(&sound)?;
    let (mut survived, mut n) = (Vec::new(), 0);
    loop {
        let sim = machine()?;
        sim.fail_nth_call(n, errno);
        let outcome = full_run(&sim);
        let Some(call) = sim.failed_call() else {
            assert!(n > 100, "a run has only {n} calls");
            return outcome.map(|()| survived);
        };
        match outcome {
            Ok(()) => survived.push(call.clone()),
            // What start-up left half done must be finished by the next attempt.
            Err(_) => {
                if let Err(Stop::Failed(message)) = full_run(&sim) {
                    panic!("after call {n} ({call}) failed, the next run did too: {message}");
                }
            }
        }
        assert_eq!(sim.problems(), [], "call {n}, {call}");
        let (left, usual) = (sim.census(), sound.census());
        let counts = |it: Census| {
            [it.buffers, it.gpu_mappings, it.queues, it.events, it.cpu_mappings, it.descriptors]
        };
        let is_clean = counts(left).iter().zip(counts(usual)).all(|(&left, usual)| left <= usual);
        assert!(is_clean, "call {n} ({call}) leaked: {left:?}, not {usual:?}");
        n += 1;
    }
}

fn failing_each_call_gives_an_error_and_no_leak(rig: &Rig) -> Outcome {
    // Destructors try again, and what cannot be read of sysfs may be optional.
    let harmless = ["DESTROY_", "FREE_", "UNMAP_", "Open", "Read", "Madvise"];
    for call in fail_each_call(rig, Errno::EACCES)? {
        assert!(harmless.iter().any(|name| call.contains(name)), "a failed {call} went unreported");
    }
    Ok(())
}

/// Allocations reclaim and try again, so most of these runs succeed.
fn failing_each_call_with_enomem_gives_an_error_and_no_leak(rig: &Rig) -> Outcome {
    let survived = fail_each_call(rig, Errno::ENOMEM)?;
    assert!(survived.iter().any(|call| call.contains("ALLOC_MEMORY")));
    Ok(())
}

fn interrupted_ioctls_are_repeated(rig: &Rig) -> Outcome {
    need(rig.gpu.target() != Target::GFX1013, "an SDMA engine")?;
    for errno in [Errno::EINTR, Errno::EAGAIN] {
        let sim = Sim::new(rig.gpu.target())?;
        sim.interrupt_ioctls(2, errno);
        full_run(&sim)?;
        assert_eq!(sim.problems(), []);
        Rig::assert_no_leak(&sim, 1);
    }
    Ok(())
}

fn waits_end_without_interrupts(rig: &Rig) -> Outcome {
    let (mut queue, go) = (rig.queue::<Compute>()?, rig.context.signal(0)?);
    let (mut out, done) = (rig.gpu.alloc::<u32>(1)?, rig.context.signal(0)?);
    rig.sim().drop_interrupts(true);
    queue.wait_signal(&go, Condition::Equal(1))?;
    let fence = queue.fill(&mut out, 6)?;
    queue.signal(&done, SignalUpdate::Set(1))?;
    on_threads(4, |index| {
        match index {
            0 => fence.wait()?,
            1 => assert_eq!(done.wait(Condition::NotEqual(0))?, 1),
            2 => assert_eq!(out.to_vec()?, [6]),
            _ => {
                std::thread::sleep(BRIEF);
                go.store(1)?;
            }
        }
        Ok(())
    })
}

fn ring_pointers_pass_2_to_the_32<E: AnyEngine>(rig: &Rig) -> Outcome {
    // SDMA counts bytes, and PM4 dwords.
    for (bytes, value) in [(1 << 32, 1), (1 << 34, 2)] {
        rig.sim().start_rings_at(bytes - 1024);
        let (mut queue, out) = (rig.small_queue::<E>()?, rig.gpu.alloc::<u32>(60)?);
        (0..60).try_for_each(|at| queue.fill(&mut out.slice(at..=at)?, value).map(drop))?;
        assert_eq!(out.to_vec()?, [value; 60]);
    }
    Ok(())
}

fn memory_dropped_behind_a_stalled_queue_is_kept_then_reclaimed(rig: &Rig) -> Outcome {
    let (mut queue, out) = (rig.queue::<Compute>()?, rig.gpu.zeroed::<u32>(208)?);
    rig.sim().leave_vram(0, 40 * MIB as u64)?;
    rig.sim().stall();
    let mut addresses = Vec::new();
    for (at, bytes) in [256; 200].into_iter().chain([4 * MIB; 8]).enumerate() {
        let buffer = rig.gpu.alloc::<u32>(bytes / 4)?;
        queue.fill(&mut buffer.slice(..1)?, at as u32)?;
        queue.copy(&mut out.slice(at..=at)?, &buffer.slice(..1)?)?;
        addresses.push(format!("{buffer:?}"));
    }
    addresses.sort();
    addresses.dedup();
    assert_eq!(addresses.len(), 208, "memory was reused under unfinished work");
    // Memory that the queue never used comes and goes as usual.
    (0..50).try_for_each(|_| rig.gpu.alloc::<u8>(4 * MIB).map(drop))?;
    let deferred = format!("{} bytes of dropped", 200 * 256 + 32 * MIB);
    assert_refused!(rig.gpu.alloc::<u8>(30 * MIB), OutOfMemory, &deferred);

    on_threads(2, |index| {
        match index {
            0 => drop(rig.gpu.alloc::<u8>(30 * MIB)?),
            _ => rig.sim().resume(),
        }
        Ok(())
    })?;
    assert_eq!(out.to_vec()?, counting(208));
    Ok(())
}

fn scratch_shrinks_when_vram_is_short(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let mut out = rig.gpu.alloc(64 * 100)?;
    rig.context.trim()?;
    rig.sim().leave_vram(0, 64 << 10)?;
    assert_refused!(kernels.stack(&mut queue, 2000, &mut out, 1), OutOfMemory, "VRAM");
    // A wave takes half a megabyte, so this is far too little for the grid.
    rig.sim().leave_vram(0, 24 * MIB as u64)?;
    kernels.stack(&mut queue, 2000, &mut out, 1)?;
    assert!(out.to_vec()? == stacked(64 * 100, 1));
    Ok(())
}

/// Makes queues until one is refused, which must harm none of them.
fn exhaust<E: AnyEngine>(
    rig: &Rig,
    open: impl Fn() -> kfd::Result<kfd::Queue<E>>,
) -> Outcome<usize> {
    // It leaves the device with a copy queue of its own.
    rig.gpu.upload(&[0u32])?;
    let mut out = rig.gpu.alloc_in::<u32>(1, Memory::gtt())?;
    let mut queues: Vec<_> = std::iter::from_fn(|| open().ok()).take(1000).collect();
    let before = rig.sim().census();
    assert_refused!(open(), NoQueue, "GPU 0");
    assert_eq!(rig.sim().census(), before);
    queues.pop();
    queues.push(open()?);
    for (queue, value) in queues.iter_mut().zip(1..) {
        queue.fill(&mut out, value)?;
    }
    assert_eq!(out.to_vec()?, [queues.len() as u32]);
    Ok(queues.len())
}

fn one_sdma_queue_too_many_is_refused(rig: &Rig) -> Outcome {
    drop(rig.queue::<Sdma>()?);
    let properties = rig.gpu.node().properties();
    // The device's own copy queue gives way.
    let slots = properties.num_sdma_engines * properties.num_sdma_queues_per_engine;
    assert_eq!(exhaust(rig, || rig.gpu.sdma_queue())?, slots as usize);
    Ok(())
}

fn one_compute_queue_too_many_is_refused(rig: &Rig) -> Outcome {
    // The driver's limit for a process, from `pqm_create_queue`.
    let most = if rig.gpu.target() == Target::GFX942 { 255 } else { 127 };
    assert_eq!(exhaust(rig, || rig.gpu.compute_queue())?, most);
    Ok(())
}

fn warm_calls_never_reach_the_system(rig: &Rig) -> Outcome {
    let mut queue = rig.queue::<Compute>()?;
    let (kernels, mut batch, data) = (rig.basics()?, queue.batch(), rig.gpu.upload(&[1])?);
    let launch = kernels.bump(&mut batch, &data, 0)?;
    let mut calls = Vec::new();
    for add in 0..50u32 {
        drop((rig.gpu.alloc::<u8>(1000)?, rig.context.signal(0)?));
        // SAFETY: any addend will do.
        unsafe { batch.set_argument(launch, 2, 2 * add) }?;
        queue.submit(&mut batch)?;
        kernels.bump(&mut queue, &data, 2 * add + 1)?;
        calls.push(rig.sim().calls().total());
    }
    assert_eq!(calls[0], calls[49]);
    assert_eq!(data.to_vec()?, stepped(&[1], 0..100));
    Ok(())
}
