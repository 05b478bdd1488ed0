//! Mistakes that libkfd and tinygrad once made. The strict software GPU reports most of them, so a
//! case has only to walk into each. Those that are not here:
//!
//! | Mistake | Case |
//! | --- | --- |
//! | Stale arguments in a reused slot | `launches_run_in_order_round_a_small_ring` |
//! | GFX9 atomics that stall or get lost; a fence left in L2 | `queues_add_to_one_signal` |
//! | PRIV missing on GFX11.0 | `priority_and_cu_mask_change_under_a_running_wave` |
//! | A save area of the wrong size, or in SVM | `linux_6_12_is_enough`, `svm_is_not_needed` |
//! | Host-visible VRAM assumed | `a_small_bar_is_enough` |
//! | wave32 and wave64 scratch mixed | `wave64_code_runs_between_wave32_code` |
//! | Scratch with another generation's units | `generic_code_runs` |
//! | Event ages misread | `every_sleeper_is_woken_and_none_spins` |
//! | Start-up repeated for a second context | `a_second_context_shares_the_first` |
//! | `R_AMDGPU_ABS64` skipped | `globals_are_loaded_relocated_and_written_by_name` |
//! | A conditional packet in a ring | `the_gpu_decides_nested_conditions_each_time` |
//! | A 32-bit doorbell | `ring_pointers_pass_2_to_the_32` |
//! | SDMA's pointers in one word; its ring overrun | `a_full_ring_times_out_and_loses_nothing` |
//! | LDS in the wrong unit | `all_of_the_lds_can_be_had` |
//! | Code freed while it runs | `handles_can_be_dropped_in_any_order_under_unfinished_work` |
//! | An HDP flush that does nothing | `every_kind_of_memory_serves_a_kernel` |
//! | Timestamps taken too early | `a_timestamp_follows_the_work_before_it` |

use std::sync::{Arc, Mutex, mpsc};

use kfd::{Compute, Condition, FaultKind, Grid, Sdma, SignalUpdate, Target};
use kfd_sim::{Cause, Sim};

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(arguments_stay_out_of_vram).once().simulated(),
    case!(a_register_that_returns_to_zero_is_written),
    case!(scratch_is_sized_for_the_device_and_not_the_grid).on(FEW).simulated(),
    case!(a_blocked_callback_does_not_delay_a_fault).once().provokes(&[Cause::WaveHalted]),
    case!(an_sdma_fence_value_is_written_once).on(&[Target::GFX1030]).simulated(),
];

fn arguments_stay_out_of_vram(rig: &Rig) -> Outcome {
    let kernels = rig.basics()?;
    let before = rig.sim().census().vram_bytes;
    let mut queue = rig.queue::<Compute>()?;
    let (mut batch, data) = (queue.batch(), rig.gpu.upload_in(&[1], kfd::Memory::gtt())?);
    kernels.bump(&mut queue, &data, 1)?;
    kernels.bump(&mut batch, &data, 2)?;
    queue.submit(&mut batch)?.wait()?;
    // That page is the queue's end-of-pipe buffer.
    assert_eq!(rig.sim().census().vram_bytes - before, 4096);
    Ok(())
}

/// `nothing` leaves RSRC3 and the scratch registers at zero wherever the others do not.
fn a_register_that_returns_to_zero_is_written(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut batch, mut out) = (queue.batch(), rig.gpu.alloc(64)?);
    for seed in [1, 2] {
        kernels.stack(&mut queue, 200, &mut out, seed)?;
        kernels.nothing(&mut queue, Grid::new(1, 1))?;
        kernels.stack(&mut batch, 200, &mut out, seed)?;
        kernels.nothing(&mut *batch.overlap(), Grid::new(4, 1).with_part([2, 0, 0], 1))?;
        kernels.bump(&mut batch, &out, seed)?;
    }
    queue.submit(&mut batch)?;
    assert_eq!(out.to_vec()?, stepped(&stacked(64, 2), [2]));
    Ok(())
}

fn scratch_is_sized_for_the_device_and_not_the_grid(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut out, mut sizes) = (rig.gpu.alloc(64 * 200)?, Vec::new());
    for threads in [64, out.len()] {
        kernels.stack(&mut queue, 16, &mut out.slice(..threads)?, 1)?.wait()?;
        sizes.push(rig.sim().census().vram_bytes);
    }
    assert_eq!(sizes[0], sizes[1]);
    kernels.stack(&mut queue, 16, &mut out, 2)?;
    assert!(out.to_vec()? == stacked(out.len(), 2));
    Ok(())
}

fn a_blocked_callback_does_not_delay_a_fault(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let ((enter, entered), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
    let callback = queue.fence().completion().on_done(move |_| {
        enter.send(()).unwrap();
        released.recv().unwrap_err();
    })?;
    entered.recv()?;
    let trapped = kernels.trap(&mut queue, "aborts", &mut rig.gpu.alloc(1)?)?;
    let error = trapped.wait_timeout(PATIENCE).unwrap_err();
    assert_eq!(error.fault().map(|fault| fault.kind), Some(FaultKind::Abort));
    drop(release);
    assert!(!callback.cancel());
    Ok(())
}

/// A second write could land after someone else's, and undo it.
fn an_sdma_fence_value_is_written_once(rig: &Rig) -> Outcome {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let sink = lines.clone();
    let trace = move |line: &str| sink.lock().unwrap().push(line.to_owned());
    Rig::simulate(Sim::builder().gpu(rig.gpu.target()).trace(trace), &[], false, |rig| {
        let (mut queue, signal) = (rig.queue::<Sdma>()?, rig.context.signal(0)?);
        queue.signal(&signal, SignalUpdate::Set(0x5eed_5eed))?.wait()?;
        Ok(signal.wait(Condition::Equal(0x5eed_5eed)).map(drop)?)
    })?;
    let lines = lines.lock().unwrap();
    assert_eq!(lines.iter().filter(|line| line.contains("5eed5eed")).count(), 1, "{lines:#?}");
    Ok(())
}
