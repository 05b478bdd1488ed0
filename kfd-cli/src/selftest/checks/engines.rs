//! What the command processor and SDMA both do, with no kernel.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use kfd::{Condition, QueueOptions, SignalUpdate};
use zerocopy::IntoBytes;

use crate::selftest::rig::{
    Open, Rig, UNCACHED, UNWRITTEN, as_words, expect, finish, stuck, words,
};
use crate::selftest::worker::step;

/// A sleeping thread looks at memory by itself after 100 ms.
const BEFORE_RECHECK: Duration = Duration::from_millis(90);
/// Long enough for a waiter to stop spinning and fall asleep.
const FALL_ASLEEP: Duration = Duration::from_millis(4);
/// Wake-ups in time that pass the check, and late ones that fail it. A busy host makes some late.
const PROMPT_ROUNDS: u32 = 3;
const LATE_ROUNDS: u32 = 8;
/// Words under the 4 KiB from which a compute queue uses a kernel, and words far over that.
pub(super) const SMALL: u32 = 500;
pub(super) const LARGE: u32 = (1 << 18) + 3;

pub(super) fn clock(rig: &Rig) -> Result<()> {
    step("reading the clocks");
    let (gpu, mut rate) = (rig.device(), 0.0);
    let stated = gpu.info()?.counter_hz() as f64;
    // The two clocks are not read at one instant, so a busy host can spoil a try.
    for _ in 0..5 {
        let before = gpu.clocks()?;
        thread::sleep(Duration::from_millis(10));
        let after = gpu.clocks()?;
        let ticks = after.gpu_ticks.wrapping_sub(before.gpu_ticks);
        rate = ticks as f64 * 1e9 / after.raw_ns.wrapping_sub(before.raw_ns) as f64;
        if (0.9..1.1).contains(&(rate / stated)) {
            return Ok(());
        }
    }
    bail!("the clock ticks at {rate:.0} Hz, but the driver says {stated} Hz")
}

pub(super) fn create<E: Open>(rig: &Rig) -> Result<()> {
    // The second shows that the first left nothing in the way.
    for _ in 0..2 {
        let queue = rig.queue::<E>()?;
        step("destroying the queue");
        drop(queue);
    }
    Ok(())
}

pub(super) fn fence<E: Open>(rig: &Rig) -> Result<()> {
    const VALUE: u64 = 0x0123_4567_89ab_cdef;
    let (signal, mut queue) = (rig.device().context().signal(0)?, rig.queue::<E>()?);
    let fence = queue.signal(&signal, SignalUpdate::Set(VALUE))?;
    step("watching memory for the fence");
    if !rig.watch(|| signal.load().is_ok_and(|value| value == VALUE) || fence.is_done().is_err()) {
        let seen = signal.load()?;
        return Err(stuck(
            &mut queue,
            format!("after {:?} it is {seen:#x}, not {VALUE:#x}", rig.timeout),
        ));
    }
    finish(&mut queue)
}

/// The queue is held back until the waiter sleeps. With no interrupt, it sleeps on to its recheck.
pub(super) fn interrupt<E: Open>(rig: &Rig) -> Result<()> {
    let (gate, mut queue) = (rig.device().shared::<u32>(1)?, rig.queue::<E>()?);
    let (word, mut prompt, mut late) = (&gate.atomics()?[0], 0, Vec::new());
    for round in 1..=100 {
        // A signal would not do for the gate: storing to one wakes sleepers too.
        let mut batch = queue.batch();
        batch.poll(&gate, 0, Condition::AtLeast(round.into()))?;
        queue.submit(&mut batch)?;
        step("sleeping on a fence");
        let slept = thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(2 * FALL_ASLEEP);
                word.store(round, std::sync::atomic::Ordering::Release);
            });
            let (fence, started) = (queue.fence(), Instant::now());
            fence.wait_timeout(rig.timeout).map(|()| started.elapsed())
        });
        match slept {
            Err(error) if error.is_timeout() => return Err(stuck(&mut queue, error)),
            Err(error) => return Err(error.into()),
            Ok(slept) if slept >= BEFORE_RECHECK => late.push(slept.as_millis()),
            Ok(slept) => prompt += u32::from(slept >= FALL_ASLEEP),
        }
        if prompt == PROMPT_ROUNDS {
            return Ok(());
        }
        ensure!(
            late.len() < LATE_ROUNDS as usize,
            "no interrupt came: the sleeper woke only for its 100 ms recheck, after {late:?} ms"
        );
    }
    bail!("the queue never held back for long enough to let a thread fall asleep")
}

pub(super) fn fill<E: Open, const LEN: u32>(rig: &Rig) -> Result<()> {
    let (out, mut queue) = (rig.results(LEN)?, rig.queue::<E>()?);
    queue.fill(&mut out.slice(1..LEN as usize - 1)?, 0x0bad_cafe)?;
    finish(&mut queue)?;
    expect(&out.to_vec()?, |index| if index % (LEN - 1) == 0 { UNWRITTEN } else { 0x0bad_cafe })
}

pub(super) fn copy<E: Open, const LEN: u32>(rig: &Rig) -> Result<()> {
    let (data, mut queue) = (words(1, LEN), rig.queue::<E>()?);
    let (from, mut to) = (rig.device().upload_in(&data, UNCACHED)?, rig.results(LEN)?);
    queue.copy(&mut to, &from)?;
    finish(&mut queue)?;
    expect(&to.to_vec()?, |index| data[index as usize])?;

    step("copying bytes at odd addresses");
    let (mut expected, len) = (data.as_bytes().to_vec(), 2 * LEN as usize - 7);
    let (bytes, start) = (rig.device().upload_in(&expected, UNCACHED)?, expected.len() / 2 + 1);
    queue.copy(&mut bytes.slice(start..start + len)?, &bytes.slice(2..2 + len)?)?;
    finish(&mut queue)?;
    expected.copy_within(2..2 + len, start);
    let [got, expected] = [bytes.to_vec()?, expected].map(|bytes| as_words(&bytes));
    expect(&got, |index| expected[index as usize])
}

pub(super) fn ring_wrap<E: Open>(rig: &Rig) -> Result<()> {
    // Each submission has over 32 bytes, so the ring goes round at least twice.
    const SUBMISSIONS: u32 = 256;
    let out = rig.results(SUBMISSIONS)?;
    let mut queue = rig.queue_with::<E>(QueueOptions::new().ring_bytes(4096))?;
    for index in 0..SUBMISSIONS {
        match queue.fill(&mut out.slice(index as usize..=index as usize)?, index) {
            Err(error) if error.is_timeout() => {
                return Err(stuck(&mut queue, format!("submission {index}: {error}")));
            }
            submitted => submitted?,
        };
    }
    finish(&mut queue)?;
    expect(&out.to_vec()?, |index| index)
}
