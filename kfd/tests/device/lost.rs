//! Data that a fault cut short never comes back as good, and good data never as lost.

use kfd::{Buffer, Compute, Condition, FaultKind, Grid, Memory, Sdma, SignalUpdate};
use kfd_sim::Cause;

use crate::harness::*;

const HALT: &[Cause] = &[Cause::WaveHalted];

pub(crate) const CASES: &[Case] = &[
    case!(all_work_that_reads_a_lost_buffer_is_refused).once().provokes(HALT),
    case!(only_the_bytes_that_were_overwritten_are_good_again).once().provokes(HALT),
    case!(a_refused_launch_neither_clears_nor_invents_a_loss).once().provokes(HALT),
    case!(a_batch_repairs_what_it_overwrites_first::<Compute>).once().provokes(HALT),
    case!(a_batch_repairs_what_it_overwrites_first::<Sdma>).once().provokes(HALT),
    case!(a_batch_repairs_nothing_that_it_may_read_first_or_skip).once().provokes(HALT),
    case!(a_batch_learns_of_a_loss_however_long_it_was_idle).once().provokes(HALT),
    case!(clearing_the_fault_accepts_what_is_there).once().provokes(HALT),
    case!(what_a_stopped_kernel_left_in_l2_never_lands_on_later_data).provokes(HALT),
    case!(a_lost_read_spoils_nothing).once(),
    case!(a_queue_repairs_a_signal_only_by_setting_it).once(),
];

/// Sets the first word to 1, where the kernel would have left 2, and drops the queue.
fn spoil(rig: &Rig, buffer: &mut Buffer<u32>) -> Outcome {
    let fence = rig.basics()?.trap(&mut rig.queue::<Compute>()?, "aborts", buffer)?;
    assert_eq!(fence.wait().unwrap_err().fault().map(|fault| fault.kind), Some(FaultKind::Abort));
    Ok(())
}

fn lost(rig: &Rig, memory: Memory) -> Outcome<Buffer<u32>> {
    let mut buffer = rig.gpu.zeroed_in(8, memory)?;
    spoil(rig, &mut buffer).map(|()| buffer)
}

/// The software GPU reports an access that goes past such a line.
fn what_a_stopped_kernel_left_in_l2_never_lands_on_later_data(rig: &Rig) -> Outcome {
    let mut copier = rig.queue::<Sdma>()?;
    for memory in [Memory::vram(), Memory::gtt()] {
        let (mut copy, mut data) = (rig.gpu.alloc::<u32>(8)?, lost(rig, memory)?);
        copier.fill(&mut data, 5)?;
        copier.copy(&mut copy, &data)?;
        assert_eq!(copy.to_vec()?, [5; 8]);
        spoil(rig, &mut data)?;
        data.write(0, &[6; 8])?;
        assert_eq!(data.to_vec()?, [6; 8]);
    }
    Ok(())
}

fn all_work_that_reads_a_lost_buffer_is_refused(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut data, mut out) = (rig.gpu.zeroed::<u32>(8)?, rig.gpu.upload(&[5u32; 8])?);
    // These leave the queue and the batch with nothing to check.
    let (mut earlier, mut spare) = (queue.batch(), rig.gpu.alloc::<u32>(8)?);
    earlier.copy(&mut spare, &data)?;
    for _ in 0..3 {
        kernels.bump(&mut queue, &data, 0)?;
        kernels.step(&mut queue, (&spare, &data), 0)?;
        queue.submit(&mut earlier)?;
    }
    spoil(rig, &mut data)?;
    let mut later = queue.batch();
    kernels.step(&mut later, (&out, &data), 0)?;
    for _ in 0..2 {
        assert_refused!(queue.copy(&mut out, &data), Fault);
        assert_refused!(kernels.step(&mut queue, (&out, &data), 0), Fault);
        assert_refused!(kernels.bump(&mut queue, &data, 0), Fault);
        assert_refused!(queue.submit(&mut earlier), Fault);
        assert_refused!(queue.submit(&mut later), Fault);
        assert_refused!(kernels.step(&mut queue, (&out, &data.unordered()), 0), Fault);
    }
    assert_eq!(out.to_vec()?, [5; 8]);
    Ok(kernels.bump(&mut queue, &out, 0)?.wait()?)
}

fn only_the_bytes_that_were_overwritten_are_good_again(rig: &Rig) -> Outcome {
    let (mut queue, source) = (rig.queue::<Compute>()?, rig.gpu.upload(&[6u32, 7])?);
    for memory in [Memory::vram(), Memory::gtt()] {
        let mut data = lost(rig, memory)?;
        data.write(0, &[1])?;
        queue.copy(&mut data.slice(6..)?, &source)?;
        // An element that does not repeat, so the fill copies from what it has written.
        queue.fill(&mut data.slice(2..6)?.cast()?, [3u32, 4])?;
        assert_refused!(data.to_vec(), Fault);
        assert_refused!(data.slice(1..3)?.wait_idle(None), Fault);
        assert_eq!(data.slice(2..)?.to_vec()?, [3, 4, 3, 4, 6, 7]);
        queue.fill(&mut data.slice(1..2)?, 2)?;
        assert_eq!(data.to_vec()?, [1, 2, 3, 4, 3, 4, 6, 7]);
    }
    Ok(())
}

fn a_refused_launch_neither_clears_nor_invents_a_loss(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut bad, mut good) = (lost(rig, Memory::vram())?, rig.gpu.upload(&[5u32; 8])?);
    let (mut batch, null) = (queue.batch(), kfd::GpuAddr::NULL);
    for buffer in [&mut bad, &mut good] {
        // SAFETY: all are refused, for their last argument or their block.
        unsafe {
            assert_refused!(
                queue.launch(&kernels.step, Grid::new(1, 1), (&mut *buffer, null, 0u32, 0u8)),
                Arguments
            );
            assert_refused!(
                batch.launch(&kernels.step, Grid::new(1, 1), (&mut *buffer, null, 0u32, 0u8)),
                Arguments
            );
        }
        assert_refused!(batch.copy(buffer, &rig.gpu.alloc::<u32>(7)?), Invalid);
    }
    kernels.trap(&mut batch, "aborts", &mut rig.gpu.alloc(1)?)?;
    assert_refused!(queue.submit(&mut batch)?.wait(), Fault);
    assert_refused!(bad.to_vec(), Fault);
    assert_eq!(good.to_vec()?, [5; 8]);
    Ok(())
}

fn a_batch_repairs_what_it_overwrites_first<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, mut data) = (rig.queue::<E>()?, lost(rig, Memory::vram())?);
    let (mut batch, mut out) = (queue.batch(), rig.gpu.alloc::<u32>(8)?);
    batch.fill(&mut data.slice(..6)?, 1)?;
    batch.write(&mut data, 6, &[1, 1])?;
    batch.copy(&mut out, &data)?;
    for _ in 0..2 {
        assert_refused!(data.to_vec(), Fault);
        queue.submit(&mut batch)?;
        assert_eq!([data.to_vec()?, out.to_vec()?], [[1; 8]; 2]);
        spoil(rig, &mut data)?;
    }
    queue.submit(&mut batch)?;
    drop(batch);
    assert_eq!(data.to_vec()?, [1; 8]);
    Ok(())
}

fn a_batch_repairs_nothing_that_it_may_read_first_or_skip(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut data, out) = (lost(rig, Memory::vram())?, rig.gpu.zeroed::<u32>(8)?);
    let mut batches = [(); 4].map(|()| queue.batch());
    let [reads_first, in_part, edited, skipped] = &mut batches;
    kernels.step(reads_first, (&out, &data), 0)?;
    reads_first.fill(&mut data, 1)?;
    in_part.fill(&mut data.slice(1..)?, 1)?;
    kernels.step(in_part, (&out, &data), 0)?;
    let launch = kernels.bump(edited, &out, 0)?;
    edited.fill(&mut data, 1)?;
    // SAFETY: `data` is as long as the buffer that it replaces.
    unsafe { edited.set_argument(launch, 1, &data) }?;
    for batch in [reads_first, in_part, edited] {
        assert_refused!(queue.submit(batch), Fault);
    }
    skipped.when(&out, 0, |batch| batch.fill(&mut data, 1))?;
    queue.submit(skipped)?.wait()?;
    assert_refused!(data.slice(7..)?.to_vec(), Fault);
    Ok(())
}

/// So many queues come and go that the batch and the buffer both forget the one that failed.
fn a_batch_learns_of_a_loss_however_long_it_was_idle(rig: &Rig) -> Outcome {
    let (mut queue, mut data) = (rig.queue::<Compute>()?, rig.gpu.zeroed::<u32>(8)?);
    let mut batch = queue.batch();
    batch.copy(&mut rig.gpu.alloc(8)?, &data)?;
    queue.submit(&mut batch)?.wait()?;
    spoil(rig, &mut data)?;
    for _ in 0..10 {
        rig.small_queue::<Compute>()?.fill(&mut data.slice(..1)?, 0)?;
    }
    assert_refused!(queue.submit(&mut batch), Fault);
    data.write(1, &[0; 7])?;
    Ok(queue.submit(&mut batch)?.wait()?)
}

fn clearing_the_fault_accepts_what_is_there(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let mut data = rig.gpu.zeroed::<u32>(2)?;
    for _ in 0..2 {
        spoil(rig, &mut data)?;
        assert_refused!(data.to_vec(), Fault);
        data.clear_fault()?;
        assert_eq!(data.to_vec()?, [1, 0]);
    }
    kernels.bump(&mut queue, &data, 1)?;
    assert_eq!(data.to_vec()?, stepped(&[1, 0], [1]));

    let (mut shared, mut doomed) = (rig.gpu.shared::<u32>(2)?, rig.queue::<Compute>()?);
    doomed.wait_signal(&rig.context.signal(0)?, Condition::Equal(1))?;
    doomed.fill(&mut shared, 1)?;
    doomed.abort();
    assert_refused!(queue.copy(&mut data, &shared), Abandoned);
    shared.clear_fault()?;
    queue.copy(&mut data, &shared)?;
    assert_eq!(data.to_vec()?, [0, 0]);
    Ok(())
}

fn a_lost_read_spoils_nothing(rig: &Rig) -> Outcome {
    let (kernels, mut doomed) = (rig.basics()?, rig.queue::<Compute>()?);
    let (source, out) = (rig.gpu.upload(&[5u32])?, rig.gpu.alloc::<u32>(1)?);
    let mut batch = doomed.batch();
    kernels.step(&mut batch, (&out, &source), 0)?;
    doomed.wait_signal(&rig.context.signal(0)?, Condition::Equal(1))?;
    doomed.submit(&mut batch)?;
    kernels.step(&mut doomed, (&out, &source), 0)?;
    doomed.abort();
    // A batch of a queue that is gone never runs again, whatever it records.
    kernels.bump(&mut batch, &source, 0)?;
    assert_refused!(out.to_vec(), Abandoned);
    kernels.bump(&mut rig.queue::<Compute>()?, &source, 1)?;
    assert_eq!(source.to_vec()?, stepped(&[5], [1]));
    Ok(())
}

fn a_queue_repairs_a_signal_only_by_setting_it(rig: &Rig) -> Outcome {
    need(rig.gpu.has_host_atomics(), "PCIe atomics")?;
    let (mut doomed, mut queue) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    let signal = rig.context.signal(0)?;
    doomed.wait_signal(&rig.context.signal(0)?, Condition::Equal(1))?;
    doomed.signal(&signal, SignalUpdate::Add(1))?;
    doomed.abort();
    assert_refused!(queue.signal(&signal, SignalUpdate::Add(1)), Abandoned);
    queue.signal(&signal, SignalUpdate::Set(5))?;
    queue.signal(&signal, SignalUpdate::Add(1))?;
    assert_eq!(signal.wait(Condition::Equal(6))?, 6);
    Ok(())
}
