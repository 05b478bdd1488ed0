//! Recording a timeline.

use std::time::Instant;

use kfd::{Compute, Condition, Grid, Sdma, Span, SpanKind, Target, Timeline};

use crate::harness::*;

const SOME: &[Target] = &[Target::GFX900, Target::GFX942, Target::GFX1100, Target::GFX1201];

pub(crate) const CASES: &[Case] = &[
    case!(a_span_lasts_as_long_as_its_kernel_and_holds_back_its_waiter::<Compute>).on(SOME),
    case!(a_span_lasts_as_long_as_its_kernel_and_holds_back_its_waiter::<Sdma>).on(SOME),
    case!(each_replay_shows_the_commands_that_ran).on(SOME),
    case!(recording_changes_no_result_on_the_smallest_ring::<Compute>).on(SOME),
    case!(recording_changes_no_result_on_the_smallest_ring::<Sdma>).on(SOME),
    case!(unfinished_work_has_no_end_and_its_stamps_land_safely).on(FEW),
    case!(a_queue_sends_nothing_more_once_the_recording_is_over).on(FEW).simulated(),
];

fn names(timeline: &Timeline) -> Vec<&str> {
    timeline.spans.iter().map(|span| &*span.name).collect()
}

#[track_caller]
fn assert_in_order(spans: &[Span]) {
    let times: Vec<_> = spans.iter().flat_map(|it| [it.start, it.end.expect("it ended")]).collect();
    assert!(times.is_sorted(), "{spans:#?}");
}

fn a_span_lasts_as_long_as_its_kernel_and_holds_back_its_waiter<E: AnyEngine>(
    rig: &Rig,
) -> Outcome {
    let (kernels, gate) = (rig.basics()?, Gate::new(&rig.gpu)?);
    let (mut first, mut second) = (rig.queue::<Compute>()?, rig.queue::<E>()?);
    let (from, mut to) = (rig.gpu.zeroed::<u32>(3000)?, rig.gpu.alloc(3000)?);
    let (started, recorder) = (Instant::now(), rig.context.record_timeline()?);
    assert_refused!(rig.context.record_timeline(), Invalid, "already");
    second.wait_fence(&kernels.spin(first.label("held"), &gate)?)?;
    let copied = second.copy(&mut to, &from)?;
    gate.await_arrival()?;
    std::thread::sleep(5 * BRIEF);
    gate.open()?;
    copied.wait()?;
    first.finish()?;
    let (timeline, elapsed) = (recorder.finish()?, started.elapsed());

    let [launch, wait, copy] = &timeline.spans[..] else { panic!("{timeline:#?}") };
    assert_eq!((launch.kind, &*launch.name), (SpanKind::Launch, "held"));
    assert_eq!(launch.details, "spin groups=1,1,1 block=1,1,1");
    assert_eq!(launch.queue, format!("compute queue {}", first.id()?.0));
    assert_eq!((wait.kind, &*copy.name, &*copy.details), (SpanKind::Wait, "copy", "bytes=12000"));
    assert!(wait.queue == copy.queue && copy.queue != launch.queue);
    // The host's clock brackets the GPU's, give or take their drift.
    let (length, end) = (launch.end.unwrap() - launch.start, copy.end.unwrap());
    assert!(length >= 4 * BRIEF && end <= elapsed + BRIEF, "{timeline:#?} in {elapsed:?}");
    assert!(wait.end >= launch.end);
    assert_in_order(&timeline.spans[1..]);
    Ok(())
}

fn each_replay_shows_the_commands_that_ran(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut data, mut flag) = (rig.gpu.zeroed::<u32>(64)?, rig.gpu.upload(&[1u32])?);
    let mut older = queue.batch();
    kernels.bump(&mut older, &data, 1)?;
    let recorder = rig.context.record_timeline()?;
    let (mut plain, mut conditional) = (queue.batch(), queue.batch());
    plain.fill(&mut data, 0)?;
    kernels.bump(plain.label("second"), &data, 2)?;
    conditional.when(&flag, 0, |batch| kernels.bump(batch.label("maybe"), &data, 3))?;
    conditional.fill(&mut flag, 0)?;

    queue.submit(&mut plain)?;
    queue.submit(&mut plain)?;
    queue.label("old").submit(&mut older)?;
    queue.submit(&mut conditional)?;
    queue.submit(&mut conditional)?.wait()?;
    let timeline = recorder.finish()?;
    assert_eq!(
        names(&timeline),
        ["fill", "second", "fill", "second", "old", "maybe", "fill", "fill"]
    );
    assert_in_order(&timeline.spans);
    queue.submit(&mut older)?;
    assert_eq!(data.to_vec()?, stepped(&[0; 64], [2, 1, 3, 1]));
    Ok(())
}

fn recording_changes_no_result_on_the_smallest_ring<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (kernels, data) = (rig.basics()?, rig.gpu.zeroed::<u32>(8)?);
    let (mut launcher, mut copier) = (rig.small_queue::<Compute>()?, rig.small_queue::<E>()?);
    let (copies, open) = (rig.gpu.zeroed::<u32>(8 * 150)?, rig.context.signal(1)?);
    let recorder = rig.context.record_timeline()?;
    copier.wait_signal(&open, Condition::Equal(1))?;
    let mut batch = copier.batch();
    for round in 0..150 {
        kernels.bump(&mut Enqueue(&mut launcher), &data, 1)?;
        kernels.bump(&mut launcher, &data, 2)?;
        copier.copy(&mut copies.slice(8 * round..8 * round + 8)?, &data)?;
        batch.fill(&mut copies.slice(8 * round..8 * round + 4)?, 9)?;
    }
    copier.submit(&mut batch)?.wait()?;
    let timeline = recorder.finish()?;
    let count = |name| names(&timeline).iter().filter(|it| **it == name).count();
    assert_eq!([count("step"), count("copy"), count("fill")], [300, 150, 150]);
    assert_eq!(timeline.spans[0].details, "for=signal");
    let copy = |round| [vec![9; 4], stepped(&[0; 4], [1, 2].repeat(round))].concat();
    assert_eq!(copies.to_vec()?, (1..=150).flat_map(copy).collect::<Vec<_>>());
    Ok(())
}

fn unfinished_work_has_no_end_and_its_stamps_land_safely(rig: &Rig) -> Outcome {
    let (kernels, gate, mut queue) = (rig.basics()?, Gate::new(&rig.gpu)?, rig.queue::<Compute>()?);
    let recorder = rig.context.record_timeline()?;
    kernels.spin(&mut queue, &gate)?;
    kernels.nothing(&mut queue, Grid::new(1, 1))?;
    gate.await_arrival()?;
    let timeline = recorder.finish()?;
    assert_eq!((names(&timeline), timeline.spans[0].end), (vec!["spin"], None));
    rig.context.trim()?;
    gate.open()?;
    Ok(queue.finish()?)
}

fn a_queue_sends_nothing_more_once_the_recording_is_over(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let mut dwords = || -> Outcome<usize> {
        kernels.nothing(&mut queue, Grid::new(1, 1))?.wait()?;
        rig.sim().stall();
        let before = queue.unread_bytes()?;
        kernels.nothing(queue.label("any"), Grid::new(1, 1))?;
        let sent = queue.unread_bytes()? - before;
        rig.sim().resume();
        Ok(queue.finish().map(|()| sent)?)
    };
    let (before, recorder) = (dwords()?, rig.context.record_timeline()?);
    assert!(dwords()? > before);
    drop(recorder);
    assert_eq!(dwords()?, before);
    Ok(())
}
