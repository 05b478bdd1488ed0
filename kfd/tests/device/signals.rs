//! Signals, and waiting.

use std::sync::{Mutex, mpsc};
use std::thread;

use kfd::{Compute, Condition, Sdma, Signal, SignalUpdate};

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(each_condition_holds_the_host_and_a_queue_until_it_is_met::<Compute>),
    case!(each_condition_holds_the_host_and_a_queue_until_it_is_met::<Sdma>),
    case!(a_signal_follows_the_work_before_it),
    case!(queues_add_to_one_signal::<Compute>),
    case!(queues_add_to_one_signal::<Sdma>),
    case!(any_and_all_wait_across_queues).once(),
    case!(many_waiters_all_wake).on(FEW),
    case!(more_signals_than_the_driver_has_events_work).once(),
    case!(a_callback_fires_once_and_may_set_the_next).on(FEW),
    case!(threads_share_a_queue_and_signals).on(FEW),
    case!(a_queue_agrees_with_the_host_on_64_bits_or_refuses::<Compute>),
    case!(a_queue_agrees_with_the_host_on_64_bits_or_refuses::<Sdma>).on(FEW),
    case!(a_value_that_a_waiting_queue_could_not_see_is_refused).once(),
    case!(a_value_that_slips_past_2_to_the_32_does_not_pass_for_its_low_half).once(),
];

fn each_condition_holds_the_host_and_a_queue_until_it_is_met<E: AnyEngine>(rig: &Rig) -> Outcome {
    // Signed comparisons would get these wrong.
    const HIGH: u64 = 1 << 31;
    let mut queue = rig.queue::<E>()?;
    let done = rig.context.signal(0)?;
    let table = [
        (Condition::Less(HIGH), HIGH, HIGH - 1),
        (Condition::AtMost(HIGH - 1), HIGH, HIGH - 1),
        (Condition::Equal(5), 6, 5),
        (Condition::NotEqual(5), 5, 4),
        (Condition::AtLeast(HIGH), HIGH - 1, HIGH),
        (Condition::Greater(HIGH - 1), HIGH - 1, HIGH),
    ];
    for ((condition, fails, meets), round) in table.into_iter().zip(1..) {
        let signal = rig.context.signal(fails)?;
        queue.wait_signal(&signal, condition)?;
        let fence = queue.signal(&done, SignalUpdate::Set(round << 32 | 1))?;
        assert_refused!(signal.wait_timeout(condition, BRIEF / 3), Timeout, "3 ms");
        assert!(!fence.is_done()?, "{condition:?}");
        signal.store(meets)?;
        assert_eq!(signal.wait(condition)?, meets);
        assert_eq!(done.wait(Condition::Greater(round << 32))?, round << 32 | 1);
    }
    Ok(())
}

fn a_signal_follows_the_work_before_it(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let add = if rig.gpu.has_host_atomics() { SignalUpdate::Add(1) } else { SignalUpdate::Set(1) };
    for (update, is_recorded) in
        [SignalUpdate::Set(1), add].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let (gate, signal, mut batch) =
            (Gate::new(&rig.gpu)?, rig.context.signal(0)?, queue.batch());
        if is_recorded {
            kernels.spin(&mut batch, &gate)?;
            batch.overlap().signal(&signal, update)?;
            queue.submit(&mut batch)?;
        } else {
            kernels.spin(&mut queue, &gate)?;
            queue.overlap().signal(&signal, update)?;
        }
        gate.await_arrival()?;
        assert_refused!(signal.wait_timeout(Condition::Equal(1), BRIEF / 3), Timeout);
        gate.open()?;
        signal.wait(Condition::Equal(1))?;
        assert!(gate.was_passed()?);
    }
    Ok(())
}

fn queues_add_to_one_signal<E: AnyEngine>(rig: &Rig) -> Outcome {
    need(rig.gpu.has_host_atomics(), "PCIe atomics")?;
    let (mut first, mut second) = (rig.small_queue::<E>()?, rig.small_queue::<Compute>()?);
    let (signal, mut batch) = (rig.context.signal(0)?, first.batch());
    batch.signal(&signal, SignalUpdate::Add(-2))?;
    for _ in 0..3 {
        // The count borrows from the upper half on its way down.
        signal.store((1 << 32) + 30)?;
        for _ in 0..20 {
            first.signal(&signal, SignalUpdate::Add(-1))?;
            first.submit(&mut batch)?;
            second.signal(&signal, SignalUpdate::Add(-1))?;
        }
        assert_eq!(signal.wait(Condition::AtMost((1 << 32) - 50))?, (1 << 32) - 50);
    }
    assert_eq!((signal.add(50)?, signal.load()?), ((1 << 32) - 50, 1 << 32));
    Ok(())
}

fn any_and_all_wait_across_queues(rig: &Rig) -> Outcome {
    let go = rig.context.signal(0)?;
    let signals = (0..3).map(|_| rig.context.signal(0)).collect::<Result<Vec<_>, _>>()?;
    let mut queues = Vec::new();
    for (signal, turn) in signals.iter().zip([3, 1, 2]) {
        let mut queue = rig.queue::<Compute>()?;
        queue.wait_signal(&go, Condition::AtLeast(turn))?;
        queue.signal(signal, SignalUpdate::Set(10 * turn))?;
        queues.push(queue);
    }
    let waits: Vec<_> = signals.iter().map(|signal| (signal, Condition::NotEqual(0))).collect();
    assert_refused!(Signal::wait_any(&waits, Some(BRIEF)), Timeout);
    go.store(1)?;
    assert_eq!(Signal::wait_any(&waits, None)?, (1, 10));
    assert_refused!(Signal::wait_all(&waits, Some(BRIEF)), Timeout);
    go.store(3)?;
    Signal::wait_all(&waits, None)?;
    assert_eq!(Signal::wait_any(&waits, None)?, (0, 30));
    assert_refused!(Signal::wait_any(&[], None), Invalid, "never end");
    Ok(Signal::wait_all(&[], None)?)
}

fn many_waiters_all_wake(rig: &Rig) -> Outcome {
    let (turn, seen) = (rig.context.signal(0)?, rig.context.signal(0)?);
    let queue = Mutex::new(rig.queue::<Compute>()?);
    on_threads(9, |index| {
        for round in 1..=20 {
            if index != 0 {
                assert_eq!(turn.wait(Condition::AtLeast(round))?, round);
                seen.add(1)?;
            } else {
                seen.wait(Condition::Equal(8 * (round - 1)))?;
                thread::sleep(BRIEF / 10);
                if round % 2 == 0 {
                    turn.store(round)?;
                } else {
                    queue.lock().unwrap().signal(&turn, SignalUpdate::Set(round))?;
                }
            }
        }
        Ok(())
    })?;
    assert_eq!(seen.load()?, 160);
    Ok(())
}

fn more_signals_than_the_driver_has_events_work(rig: &Rig) -> Outcome {
    let signals =
        (0..5000).map(|value| rig.context.signal(value)).collect::<Result<Vec<_>, _>>()?;
    let mut queue = rig.queue::<Compute>()?;
    let waits: Vec<_> = signals.iter().map(|signal| (signal, Condition::Greater(9999))).collect();
    queue.signal(&signals[4999], SignalUpdate::Set(10_000))?;
    assert_eq!(Signal::wait_any(&waits, None)?, (4999, 10_000));
    assert!(signals[..4999].iter().zip(0..).all(|(signal, value)| signal.load().unwrap() == value));
    let mut batch = queue.batch();
    signals.iter().try_for_each(|signal| batch.signal(signal, SignalUpdate::Set(1 << 40)))?;
    queue.submit(&mut batch)?;
    Ok(Signal::wait_all(&waits, None)?)
}

fn threads_share_a_queue_and_signals(rig: &Rig) -> Outcome {
    let (kernels, queue) = (rig.basics()?, Mutex::new(rig.small_queue::<Compute>()?));
    on_threads(4, |index| {
        let (signal, mut batch) = (rig.context.signal(0)?, queue.lock().unwrap().batch());
        let mut out = rig.gpu.alloc(64)?;
        for round in 1..=12 {
            // Batches are recorded, and scratch grows, while other threads have the queue.
            batch.clear();
            kernels.stack(
                &mut batch,
                [16, 200, 2000][(index + round) % 3],
                &mut out,
                round as u32,
            )?;
            batch.signal(&signal, SignalUpdate::Set(round as u64))?;
            queue.lock().unwrap().submit(&mut batch)?;
            signal.wait(Condition::Equal(round as u64))?;
            assert_eq!(out.to_vec()?, stacked(64, round as u32));
        }
        Ok(())
    })
}

fn a_callback_fires_once_and_may_set_the_next(rig: &Rig) -> Outcome {
    fn relay(signal: Signal, round: u64, seen: mpsc::Sender<u64>) {
        let completion = signal.completion(Condition::AtLeast(round));
        let callback = move |outcome: kfd::Result<()>| {
            outcome.unwrap();
            seen.send(signal.load().unwrap()).unwrap();
            if round < 3 {
                relay(signal, round + 1, seen);
            }
        };
        completion.on_done(callback).unwrap();
    }
    let (mut queue, signal) = (rig.queue::<Compute>()?, rig.context.signal(0)?);
    let (sender, seen) = mpsc::channel();
    relay(signal.clone(), 1, sender);
    for round in 1..=3 {
        queue.signal(&signal, SignalUpdate::Set(round))?;
        assert_eq!(seen.recv_timeout(PATIENCE)?, round);
    }
    assert_eq!(seen.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    Ok(())
}

const WIDE: u64 = 1 << 32;

fn a_queue_agrees_with_the_host_on_64_bits_or_refuses<E: AnyEngine>(rig: &Rig) -> Outcome {
    // WAIT_REG_MEM64 is in the driver's headers from GFX10 on, and SDMA has nothing like it.
    let is_exact = E::NAME == "Compute" && !rig.gpu.target().name().starts_with("gfx9");
    use Condition::*;
    for condition in [Equal(0), Less(10), AtLeast(1), NotEqual(0), Equal(WIDE), Greater(WIDE)] {
        let (signal, mut queue) = (rig.context.signal(WIDE)?, rig.queue::<E>()?);
        let waited = queue.wait_signal(&signal, condition);
        if !is_exact {
            assert_refused!(waited, Unsupported, "32 bits");
        } else if condition.holds(WIDE) {
            waited?.wait_timeout(PATIENCE)?;
        } else {
            assert_refused!(waited?.wait_timeout(BRIEF), Timeout);
            queue.abort();
        }
    }
    Ok(())
}

fn a_value_that_a_waiting_queue_could_not_see_is_refused(rig: &Rig) -> Outcome {
    let (mut narrow, mut other) = (rig.queue::<Sdma>()?, rig.queue::<Compute>()?);
    let (signal, go) = (rig.context.signal(1)?, rig.context.signal(0)?);
    assert_refused!(narrow.wait_signal(&signal, Condition::Equal(WIDE)), Invalid, "32 bits");
    let fence = narrow.wait_signal(&signal, Condition::AtLeast(2))?;
    assert_refused!(signal.store(WIDE), Unsupported, "0x100000000");
    assert_refused!(signal.add(WIDE as i64 - 1), Unsupported);
    assert_refused!(signal.add(-2), Unsupported);
    assert_refused!(other.signal(&signal, SignalUpdate::Set(WIDE)), Unsupported);
    assert_refused!(other.signal(&signal, SignalUpdate::Add(WIDE as i64 - 1)), Unsupported);
    assert_refused!(other.signal(&signal, SignalUpdate::Add(-(WIDE as i64))), Unsupported);
    signal.store(WIDE - 1)?;
    fence.wait()?;
    signal.store(WIDE)?;

    let mut batch = narrow.batch();
    signal.store(0)?;
    batch.wait_signal(&signal, Condition::Equal(1))?;
    assert_refused!(signal.store(WIDE), Unsupported);
    drop(batch);
    other.wait_signal(&go, Condition::Equal(1))?;
    let later = rig.context.signal(0)?;
    other.signal(&later, SignalUpdate::Set(WIDE))?;
    assert_refused!(narrow.wait_signal(&later, Condition::AtLeast(1)), Unsupported);
    Ok(go.store(1)?)
}

/// Neither addition is too large by itself, so nothing is refused.
fn a_value_that_slips_past_2_to_the_32_does_not_pass_for_its_low_half(rig: &Rig) -> Outcome {
    need(rig.gpu.has_host_atomics(), "PCIe atomics")?;
    let (signal, go, mut queue) =
        (rig.context.signal(0)?, rig.context.signal(0)?, rig.queue::<Sdma>()?);
    queue.wait_signal(&go, Condition::Equal(1))?;
    queue.signal(&signal, SignalUpdate::Add(1 << 31))?;
    let added = queue.signal(&signal, SignalUpdate::Add(1 << 31))?;
    let fence = queue.wait_signal(&signal, Condition::Equal(0))?;
    go.store(1)?;
    added.wait()?;
    assert_refused!(fence.wait_timeout(5 * BRIEF), Timeout);
    signal.store(0)?;
    Ok(fence.wait()?)
}
