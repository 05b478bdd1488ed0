//! Handles that are dropped early, in any order, or never.

use std::any::Any;

use kfd::{Compute, Condition, Context, Memory, Signal, SignalUpdate};

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(handles_can_be_dropped_in_any_order_under_unfinished_work).on(FEW),
    case!(any_handle_can_be_forgotten).once().leaks(),
    case!(a_buffer_whose_address_was_taken_outlives_all_earlier_work).once(),
    case!(a_device_keeps_its_timeout_between_handles).once().simulated(),
];

/// Submits work that starts once the signal is 1, and returns every handle that it took.
fn stalled_work(rig: &Rig, out: &mut kfd::Buffer<u32>, go: &Signal) -> Outcome<Vec<Box<dyn Any>>> {
    let context = Context::with_os(rig.context.os().clone())?;
    let gpu = context.device(rig.gpu.index())?;
    let (kernels, done) = (Basics::load(&gpu, BASICS)?, context.signal(0)?);
    // A dedicated buffer is unmapped when freed, so an early free faults.
    let mut first = gpu.alloc_in(64, Memory::vram().dedicated())?;
    let second = gpu.alloc_in(64, Memory::pinned().dedicated())?;
    let (mut compute, mut other) = (gpu.compute_queue()?, gpu.compute_queue()?);
    let mut batch = compute.batch();
    batch.wait_signal(go, Condition::Equal(1))?;
    kernels.stack(&mut batch, 16, &mut first, 1)?;
    batch.signal(&done, SignalUpdate::Set(1))?;
    let fence = compute.submit(&mut batch)?;
    kernels.step(&mut other, (&second, &first), 2)?;
    other.wait_signal(&done, Condition::Equal(1))?;
    compute.copy(out, &second)?;
    let Basics { code, step } = kernels;
    macro_rules! boxed {
        ($($handle:ident)*) => { vec![$(Box::new($handle)),*] };
    }
    Ok(boxed!(context gpu code step done first second batch fence compute other))
}

fn dispose_in_any_order(rig: &Rig, forgets: bool) -> Outcome {
    let (mut random, mut out) = (fastrand::Rng::with_seed(9), rig.gpu.alloc(64)?);
    for _ in 0..8 {
        let go = rig.context.signal(0)?;
        out.write(0, &[0; 64])?;
        let mut handles = stalled_work(rig, &mut out, &go)?;
        random.shuffle(&mut handles);
        for handle in handles {
            if forgets && random.u8(..3) == 0 {
                std::mem::forget(handle);
                continue;
            }
            // Dropping a queue waits for its work.
            if handle.is::<kfd::ComputeQueue>() {
                go.store(1)?;
            }
            drop(handle);
            rig.context.trim()?;
        }
        go.store(1)?;
        assert_eq!(out.to_vec()?, stepped(&stacked(64, 1), [2]));
    }
    Ok(())
}

fn handles_can_be_dropped_in_any_order_under_unfinished_work(rig: &Rig) -> Outcome {
    dispose_in_any_order(rig, false)
}

fn any_handle_can_be_forgotten(rig: &Rig) -> Outcome {
    dispose_in_any_order(rig, true)
}

fn a_buffer_whose_address_was_taken_outlives_all_earlier_work(rig: &Rig) -> Outcome {
    let (step, mut queue) = (rig.basics()?.step, rig.queue::<Compute>()?);
    let source = rig.gpu.upload_in(&[4u32], Memory::vram().dedicated())?;
    let (mut out, go) = (rig.gpu.alloc::<u32>(1)?, rig.context.signal(0)?);
    queue.wait_signal(&go, Condition::Equal(1))?;
    // SAFETY: it touches one word of each buffer, and `source` outlives this submission.
    unsafe { queue.launch(&step, kfd::Grid::new(1, 1), (&mut out, source.address(), 0u32, 1u32)) }?;
    drop(source);
    rig.context.trim()?;
    go.store(1)?;
    assert_eq!(out.to_vec()?, [12]);
    Ok(())
}

fn a_device_keeps_its_timeout_between_handles(rig: &Rig) -> Outcome {
    let context = Context::with_os(kfd_sim::Sim::new(rig.gpu.target())?)?;
    context.device(0)?.set_timeout(Some(BRIEF));
    assert_eq!(context.device(0)?.timeout(), Some(BRIEF));
    Ok(())
}
