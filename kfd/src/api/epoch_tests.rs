//! Fence values that pass 2^32, which no public call can reach in reasonable time.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::time::Duration;

use kfd_sim::Sim;

use crate::{Condition, Context, Device, Engine, ErrorKind, Queue, Target};

type Outcome = Result<(), Box<dyn core::error::Error>>;

const EPOCH: u64 = 1 << 32;

fn on_each_generation(test: fn(&Device) -> Outcome) -> Outcome {
    for target in [Target::GFX900, Target::GFX942, Target::GFX1030, Target::GFX1201] {
        let sim = Sim::new(target)?;
        let outcome = test(&Context::with_os(sim.clone())?.device(0)?);
        assert_eq!(sim.problems(), []);
        outcome?;
    }
    Ok(())
}

/// Two held-back queues hand a growing prefix to and fro while both pass the epoch, one of them by
/// replaying a batch. A wait that passes early, or never, spoils the result.
fn relay<E: Engine>(gpu: &Device, mut first: Queue<E>) -> Outcome {
    let (mut second, go) = (gpu.compute_queue()?, gpu.context().signal(0)?);
    first.state.channel.skip_to(EPOCH - 4);
    second.state.channel.skip_to(EPOCH - 6);
    let (mut baton, mut seen) = (gpu.zeroed::<u32>(1)?, gpu.zeroed::<u32>(1)?);
    let (log, mut fences) = (gpu.zeroed::<u32>(10)?, Vec::new());
    let mut batch = second.batch();
    batch.copy(&mut seen, &baton)?;
    first.wait_signal(&go, Condition::Equal(1))?;
    for round in 0..10 {
        fences.push(first.fill(&mut baton, round as u32 + 1)?);
        fences.push(second.submit(&mut batch)?);
        fences.push(first.copy(&mut log.slice(round..=round)?, &seen)?);
    }
    assert!(fences[28].value() > EPOCH && fences[29].value() > EPOCH);
    assert_eq!((first.depth()?, second.depth()?), (21, 10));
    assert!(fences.iter().all(|fence| matches!(fence.is_done(), Ok(false))));
    go.store(1)?;
    assert_eq!(log.to_vec()?, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    assert!(fences.iter().all(|fence| matches!(fence.is_done(), Ok(true))));
    assert_eq!((first.depth()?, second.depth()?), (0, 0));
    Ok(())
}

#[test]
fn queues_and_batches_wait_for_each_other_across_the_epoch() -> Outcome {
    on_each_generation(|gpu| relay(gpu, gpu.compute_queue()?))?;
    on_each_generation(|gpu| relay(gpu, gpu.sdma_queue()?))
}

#[test]
fn work_abandoned_across_the_epoch_fails_and_the_next_queue_goes_on() -> Outcome {
    on_each_generation(|gpu| {
        let (mut queue, never) = (gpu.compute_queue()?, gpu.context().signal(0)?);
        let mut out = gpu.alloc::<u32>(1)?;
        queue.state.channel.skip_to(EPOCH - 4);
        let finished = queue.fill(&mut out, 1)?;
        finished.wait()?;
        queue.wait_signal(&never, Condition::Equal(1))?;
        let lost = [queue.fill(&mut out, 2)?, queue.fill(&mut out, 3)?];
        assert_eq!(lost.each_ref().map(|fence| fence.value()), [EPOCH - 1, EPOCH + 1]);
        queue.abort();

        let next = gpu.compute_queue()?.fill(&mut out, 4)?;
        next.wait_timeout(Duration::from_secs(60))?;
        assert_eq!((next.value(), out.to_vec()?), (EPOCH + 2, [4].into()));
        assert!(finished.is_done()?);
        assert!(
            lost.iter()
                .all(|fence| fence.wait().is_err_and(|error| error.kind() == ErrorKind::Abandoned))
        );
        Ok(())
    })
}
