//! A forked child can neither crash nor harm its parent.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kfd::{Compute, Condition, Context, Grid, Memory, SignalUpdate};

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[case!(children_forked_under_load_harm_nobody).on(FEW).alone()];

/// Runs `child` in a forked process, and returns whether it succeeded.
fn in_child(child: impl FnOnce() -> Outcome) -> bool {
    // SAFETY: the child takes no lock that another thread may hold, but libc's, which libc resets.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let outcome = catch_unwind(AssertUnwindSafe(child));
        if let Ok(Err(Stop::Failed(message))) = &outcome {
            eprintln!("in the child: {message}");
        }
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(i32::from(!matches!(outcome, Ok(Ok(()))))) };
    }
    let mut status = 0;
    // SAFETY: `status` is ours to write.
    pid > 0 && unsafe { libc::waitpid(pid, &mut status, 0) } == pid && status == 0
}

fn work(gpu: &kfd::Device, is_wanted: impl Fn() -> bool) -> Outcome {
    let (kernels, mut queue) = (Basics::load(gpu, BASICS)?, gpu.compute_queue()?);
    for add in 0.. {
        let data = gpu.upload_in(&counting(99), [Memory::vram(), Memory::pinned()][add % 2])?;
        kernels.bump(&mut queue, &data, add as u32)?;
        assert_eq!(data.to_vec()?, stepped(&counting(99), [add as u32]));
        if !is_wanted() {
            break;
        }
    }
    Ok(())
}

fn fork_with_every_handle(rig: &Rig) -> Outcome {
    let (kernels, mut queue, go) = (rig.basics()?, rig.queue::<Compute>()?, rig.context.signal(0)?);
    let (data, shared) = (rig.gpu.upload_in(&[1], Memory::gtt())?, rig.gpu.shared::<u32>(1)?);
    let mut batch = queue.batch();
    batch.wait_signal(&go, Condition::Equal(1))?;
    let launch = kernels.bump(&mut batch, &data, 1)?;
    let fence = queue.submit(&mut batch)?;
    let mut handles = Some((kernels, queue, batch, data, shared, go, fence));

    let succeeded = in_child(|| {
        let (kernels, mut queue, mut batch, mut data, shared, go, fence) = handles.take().unwrap();
        assert_refused!(kernels.bump(&mut queue, &data, 0), Forked);
        assert_refused!(kernels.bump(&mut batch, &data, 0), Forked);
        // SAFETY: it is refused, so nothing changes.
        assert_refused!(unsafe { batch.set_grid(launch, Grid::new(0, 64)) }, Forked);
        assert_refused!(queue.submit(&mut batch), Forked);
        assert_refused!(queue.signal(&go, SignalUpdate::Set(1)), Forked);
        let results = [
            data.write(0, &[9]),
            data.to_vec().map(drop),
            shared.atomics().map(drop),
            go.store(1),
            go.wait(Condition::Equal(0)).map(drop),
            fence.wait(),
            queue.depth().map(drop),
            queue.set_priority(1),
            queue.set_cu_mask(&[3]),
            queue.wait_fence(&fence),
            rig.gpu.alloc::<u8>(1).map(drop),
            rig.gpu.load(BASICS).map(drop),
            rig.gpu.compute_queue().map(drop),
            rig.context.signal(0).map(drop),
            rig.context.trim(),
        ];
        results.into_iter().for_each(|result| assert_refused!(result, Forked));
        let own = Context::with_os(rig.context.os().clone())?.device(rig.gpu.index())?;
        let mut kept = own.upload_in(&[5u32], Memory::gtt())?;
        // These may name addresses that the child has since been given.
        batch.clear();
        queue.abort();
        drop((kernels, batch, data, shared, go, fence));
        kept.write(0, &[6])?;
        work(&own, || false)
    });

    let (_, _, _, data, _, go, fence) = handles.as_ref().unwrap();
    let was_done = fence.is_done()?;
    go.store(1)?;
    assert!(succeeded && !was_done);
    assert_eq!(data.to_vec()?, [4]);
    Ok(())
}

fn children_forked_under_load_harm_nobody(rig: &Rig) -> Outcome {
    let is_forking = AtomicBool::new(true);
    on_threads(3, |index| {
        if index != 0 {
            return work(&rig.gpu, || is_forking.load(Relaxed));
        }
        let forked =
            catch_unwind(AssertUnwindSafe(|| (0..5).try_for_each(|_| fork_with_every_handle(rig))));
        is_forking.store(false, Relaxed);
        forked.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
