//! The GPU is flushed where it must be, and nowhere else. The strict software GPU reports a line that
//! is stale or unreleased, so each case has only to reuse warm memory.

use kfd::{Buffer, Compute, ComputeQueue, Condition, Grid, Memory, Sdma, SignalUpdate, Target};
use kfd_sim::Statistics;

use crate::foreign::Pages;
use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(dependent_launches_flush_only_for_their_fences).simulated(),
    case!(a_warm_queue_sees_each_outside_write).on(FEW),
    case!(a_warm_queue_sees_writes_to_memory_that_it_does_not_name).on(FEW),
    case!(a_warm_queue_sees_writes_to_registered_memory).on(FEW),
    case!(a_warm_queue_sees_writes_to_svm).on(FEW),
    case!(a_warm_queue_and_its_own_commands_see_each_other).on(FEW),
    case!(a_batch_sees_what_was_written_while_it_waited),
    case!(a_batch_after_a_warm_launch_sees_the_hosts_write).on(FEW),
    case!(a_word_that_a_batch_writes_announces_the_kernels_before_it).on(FEW),
];

/// Write-backs, invalidations and interrupts of `work`, which nobody sleeps on.
fn flushes(
    rig: &Rig,
    queue: &mut ComputeQueue,
    work: impl FnOnce(&mut ComputeQueue) -> Outcome,
) -> Outcome<[u64; 3]> {
    let count = |queue: &mut ComputeQueue| {
        while queue.depth()? != 0 || queue.unread_bytes()? != 0 {
            std::thread::yield_now();
        }
        // The engine adds up its counts at the end of a turn.
        std::thread::sleep(2 * BRIEF);
        let Statistics { l2_write_backs, l2_invalidations, interrupts, .. } =
            rig.sim().statistics();
        Outcome::Ok([l2_write_backs, l2_invalidations, interrupts])
    };
    let before = count(queue)?;
    work(queue)?;
    count(queue).map(|after| [0, 1, 2].map(|kind| after[kind] - before[kind]))
}

fn dependent_launches_flush_only_for_their_fences(rig: &Rig) -> Outcome {
    let (kernels, mut queue, data) =
        (rig.basics()?, rig.queue::<Compute>()?, rig.gpu.upload(&[1])?);
    let launch = |queue: &mut ComputeQueue, count| {
        Ok((0..count).try_for_each(|_| kernels.bump(queue, &data, 1).map(drop))?)
    };
    flushes(rig, &mut queue, |queue| launch(queue, 2))?;
    // No source shows a PM4 write-back that keeps their lines.
    let invalidates =
        [Target::GFX908, Target::GFX90A].contains(&rig.gpu.target()) && !queue.is_aql();
    assert_eq!(
        flushes(rig, &mut queue, |queue| launch(queue, 20))?,
        [20, 20 * u64::from(invalidates), 0]
    );

    let mut run = |count| {
        flushes(rig, &mut queue, |queue| {
            (0..count).try_for_each(|_| kernels.bump(&mut Enqueue(queue), &data, 1))?;
            Ok(queue.flush().map(drop)?)
        })
    };
    assert_eq!([run(1)?, run(20)?], [[1, invalidates.into(), 0]; 2]);

    let mut replay = |count| {
        let mut batch = queue.batch();
        (0..count).try_for_each(|_| kernels.bump(&mut batch, &data, 1).map(drop))?;
        flushes(rig, &mut queue, |queue| Ok(queue.submit(&mut batch).map(drop)?))
    };
    let (one, many) = (replay(1)?, replay(20)?);
    assert_eq!((many, many[2]), (one, 0));
    assert_eq!(data.to_vec()?, stepped(&[1], [1; 64]));
    Ok(())
}

/// Calls `change` to set the word that `read` takes its input from, between launches that are warm.
fn between_warm_launches(
    rig: &Rig,
    mut read: impl FnMut(&mut ComputeQueue, &Buffer<u32>) -> Outcome,
    mut change: impl FnMut(u32) -> Outcome,
) -> Outcome {
    let (mut queue, out) = (rig.queue::<Compute>()?, rig.gpu.alloc_in(1, Memory::gtt())?);
    for value in 1..4 {
        change(value)?;
        (0..3).try_for_each(|_| read(&mut queue, &out))?;
        assert_eq!(out.to_vec()?, stepped(&[value], [0]));
    }
    Ok(())
}

fn a_warm_queue_sees_each_outside_write(rig: &Rig) -> Outcome {
    let (kernels, mut copier) = (rig.basics()?, rig.queue::<Sdma>()?);
    for memory in [Memory::gtt(), Memory::vram()] {
        let data = rig.gpu.zeroed_in::<u32>(1, memory)?;
        let launch = |queue: &mut _, out: &_| Ok(kernels.step(queue, (out, &data), 0).map(drop)?);
        let write = |value| Ok(data.slice(..)?.write(0, &[value])?);
        between_warm_launches(rig, launch, write)?;
        between_warm_launches(rig, launch, |value| {
            Ok(copier.fill(&mut data.slice(..)?, value)?.wait()?)
        })?;
        let mut recorded = None;
        let replay = |queue: &mut ComputeQueue, out: &_| {
            if recorded.is_none() {
                kernels.step(recorded.insert(queue.batch()), (out, &data), 0)?;
            }
            Ok(queue.submit(recorded.as_mut().unwrap()).map(drop)?)
        };
        between_warm_launches(rig, replay, write)?;
    }
    Ok(())
}

fn read_at(
    rig: &Rig,
    address: kfd::GpuAddr,
) -> Outcome<impl FnMut(&mut ComputeQueue, &Buffer<u32>) -> Outcome> {
    let step = rig.basics()?.step;
    Ok(move |queue: &mut ComputeQueue, out: &Buffer<u32>| {
        // SAFETY: it writes one word, and reads one that the caller keeps.
        unsafe {
            queue.launch(&step, Grid::new(1, 1), (&mut out.slice(..)?, address, 0u32, 1u32))
        }?;
        Ok(())
    })
}

fn a_warm_queue_sees_writes_to_memory_that_it_does_not_name(rig: &Rig) -> Outcome {
    let mut data = rig.gpu.zeroed_in::<u32>(1, Memory::gtt())?;
    between_warm_launches(rig, read_at(rig, data.address())?, |value| Ok(data.write(0, &[value])?))
}

fn a_warm_queue_sees_writes_to_registered_memory(rig: &Rig) -> Outcome {
    let (kernels, mut word) = (rig.basics()?, Box::new([0u32]));
    let word = std::ptr::NonNull::from(&mut word[..]);
    // SAFETY: the word outlives the buffer, and is written only while that is idle.
    let data = unsafe { rig.gpu.register(word) }?;
    let launch = |queue: &mut _, out: &_| Ok(kernels.step(queue, (out, &data), 0).map(drop)?);
    between_warm_launches(rig, launch, |value| {
        // SAFETY: as above.
        unsafe { word.cast::<u32>().write(value) };
        Ok(())
    })
}

fn a_warm_queue_sees_writes_to_svm(rig: &Rig) -> Outcome {
    need(rig.gpu.node().has_svm(), "SVM")?;
    let pages = Pages::new();
    let range = pages.svm(rig)?;
    range.set_access(&rig.gpu, kfd::SvmAccess::InPlace)?;
    range.remove_flags(kfd::SvmFlags::COHERENT)?;
    let word = std::ptr::with_exposed_provenance_mut::<u32>(range.address().get() as usize);
    between_warm_launches(rig, read_at(rig, range.address())?, |value| {
        // SAFETY: the pages are ours, and no launch is running.
        unsafe { word.write_volatile(value) };
        Ok(())
    })
}

/// From GFX12 the command processor's own reads and writes go past L2.
fn a_warm_queue_and_its_own_commands_see_each_other(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut data, sum, mut copy) =
        (rig.gpu.zeroed::<u32>(1)?, rig.gpu.zeroed::<u32>(1)?, rig.gpu.alloc(1)?);
    let mut batch = queue.batch();
    batch.write(&mut data, 0, &[9])?;
    for value in 1..4 {
        kernels.step(&mut queue, (&sum, &data), 0)?;
        queue.submit(&mut batch)?;
        kernels.step(&mut queue, (&sum, &data), 0)?;
        queue.fill(&mut data, value)?;
        kernels.step(&mut queue, (&sum, &data), 0)?;
        queue.copy(&mut copy, &sum)?;
    }
    assert_eq!(copy.to_vec()?, stepped(&[3], [0]));
    Ok(())
}

/// Calls `set_to_2` while a batch waits, after other queues have brought the old words into every L2.
fn while_a_batch_waits(
    rig: &Rig,
    data: &Buffer<u32>,
    set_to_2: impl FnOnce() -> Outcome,
) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (out, signal) = (rig.gpu.alloc(data.len())?, rig.context.signal(0)?);
    let mut batch = queue.batch();
    kernels.nothing(&mut batch, Grid::new(1, 1))?;
    batch.signal(&signal, SignalUpdate::Set(1))?;
    batch.wait_signal(&signal, Condition::Equal(2))?;
    kernels.step(&mut batch, (&out, data), 0)?;
    queue.submit(&mut batch)?;
    signal.wait(Condition::Equal(1))?;
    std::thread::sleep(BRIEF);
    for xcc in 0..rig.gpu.node().xccs() {
        let mut other = rig.gpu.compute_queue_with(kfd::QueueOptions::new().xcc(xcc))?;
        kernels.step(&mut other, (&rig.gpu.alloc(data.len())?, data), 0)?.wait()?;
    }
    set_to_2()?;
    signal.store(2)?;
    assert_eq!(out.to_vec()?, stepped(&vec![2; data.len()], [0]));
    Ok(())
}

fn a_batch_sees_what_was_written_while_it_waited(rig: &Rig) -> Outcome {
    let mut words = vec![1u32; 512];
    let words = std::ptr::NonNull::from(&mut words[..]);
    // SAFETY: the words outlive the buffer, and are written only while the batch waits.
    while_a_batch_waits(rig, &unsafe { rig.gpu.register(words) }?, || {
        // SAFETY: as above.
        unsafe { (*words.as_ptr()).fill(2) };
        Ok(())
    })?;
    let (mut copier, data) = (rig.queue::<Sdma>()?, rig.gpu.upload(&[1; 512])?);
    while_a_batch_waits(rig, &data, || Ok(copier.fill(&mut data.unordered(), 2)?.wait()?))
}

fn a_batch_after_a_warm_launch_sees_the_hosts_write(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut data, out) =
        (rig.gpu.zeroed_in(1, Memory::gtt())?, rig.gpu.alloc_in(1, Memory::gtt())?);
    let mut batch = queue.batch();
    kernels.step(&mut batch, (&out, &data), 0)?;
    for value in 1..4 {
        (0..3).try_for_each(|_| kernels.step(&mut queue, (&out, &data), 0).map(drop))?;
        data.write(0, &[value])?;
        queue.submit(&mut batch)?;
        assert_eq!(out.to_vec()?, stepped(&[value], [0]));
    }
    Ok(())
}

/// Another engine reads the results while the batch is still held.
fn a_word_that_a_batch_writes_announces_the_kernels_before_it(rig: &Rig) -> Outcome {
    let (kernels, mut queue, mut copier) =
        (rig.basics()?, rig.queue::<Compute>()?, rig.queue::<Sdma>()?);
    for by_signal in [false, rig.gpu.has_host_atomics()] {
        let (data, mut copy) = (rig.gpu.upload(&[1])?, rig.gpu.alloc::<u32>(1)?);
        let (mut flag, signal, go) =
            (rig.gpu.shared::<u32>(1)?, rig.context.signal(0)?, rig.context.signal(0)?);
        let mut batch = queue.batch();
        (0..2).try_for_each(|_| kernels.bump(&mut batch, &data, 1).map(drop))?;
        match by_signal {
            true => batch.signal(&signal, SignalUpdate::Add(1))?,
            false => batch.write(&mut flag, 0, &[1])?,
        }
        batch.wait_signal(&go, Condition::Equal(1))?;
        queue.submit(&mut batch)?;
        match by_signal {
            true => signal.wait(Condition::Equal(1)).map(drop)?,
            false => await_word(&flag, 0)?,
        }
        copier.copy(&mut copy, &data.unordered())?;
        assert_eq!(copy.to_vec()?, stepped(&[1], [1; 2]));
        go.store(1)?;
    }
    Ok(())
}
