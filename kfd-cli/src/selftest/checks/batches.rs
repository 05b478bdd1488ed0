//! Recorded commands.

use std::sync::atomic::Ordering::Release;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use kfd::{Atomic, Compute, Condition, Grid, Sdma};

use crate::selftest::rig::{
    BLOCK, Open, Rig, UNCACHED, UNWRITTEN, WORDS, expect, expect_values, finish, read_shared,
    usual_grid, word,
};
use crate::selftest::worker::step;

pub(super) fn indirect_buffer(rig: &Rig) -> Result<()> {
    let (mut out, mut queue) = (rig.results(4)?, rig.queue::<Compute>()?);
    let mut batch = queue.batch();
    batch.write(&mut out, 1, &[5, 6])?;
    for _ in 0..2 {
        out.write(0, &[UNWRITTEN; 4])?;
        queue.submit(&mut batch)?;
        finish(&mut queue)?;
        expect_values(&out.to_vec()?, &[UNWRITTEN, 5, 6, UNWRITTEN])?;
    }
    Ok(())
}

pub(super) fn poll<E: Open>(rig: &Rig) -> Result<()> {
    // A value that must hold the queue back, and one that must let it go.
    let cases = [
        (Condition::Less(5), 5, 4),
        (Condition::AtMost(5), 0x8000_0000, 5),
        (Condition::Equal(5), 6, 5),
        (Condition::NotEqual(5), 5, 6),
        (Condition::AtLeast(5), 4, 5),
        (Condition::Greater(5), 5, 0x8000_0000),
    ];
    let mut queue = rig.queue::<E>()?;
    for (condition, closed, open) in cases {
        let (gate, mut marks) = (rig.device().shared::<u32>(1)?, rig.device().shared::<u32>(2)?);
        gate.atomics()?[0].store(closed, Release);
        let mut batch = queue.batch();
        batch.write(&mut marks, 0, &[1])?;
        batch.poll(&gate, 0, condition)?;
        batch.write(&mut marks, 1, &[1])?;
        queue.submit(&mut batch)?;

        step(format!("waiting for {condition:?}"));
        let arrived = rig.watch(|| read_shared(&marks).is_ok_and(|marks| marks[0] == 1));
        thread::sleep(Duration::from_millis(2));
        let overran = read_shared(&marks)?[1] == 1;
        gate.atomics()?[0].store(open, Release);
        finish(&mut queue).map_err(|error| error.context(format!("{condition:?} on {open:#x}")))?;
        ensure!(arrived, "the write before the wait was not seen until after it");
        ensure!(!overran, "{condition:?} let the queue pass {closed:#x}");
        expect_values(&read_shared(&marks)?, &[1, 1])?;
    }
    Ok(())
}

pub(super) fn timestamp<E: Open>(rig: &Rig) -> Result<()> {
    let (mut stamps, mut queue) = (rig.device().zeroed_in::<u64>(8, UNCACHED)?, rig.queue::<E>()?);
    let mut batch = queue.batch();
    batch.timestamp(&mut stamps, 0)?;
    batch.timestamp(&mut stamps, 4)?;
    let before = rig.device().clocks()?.gpu_ticks;
    queue.submit(&mut batch)?;
    finish(&mut queue)?;
    let (after, stamps) = (rig.device().clocks()?.gpu_ticks, stamps.to_vec()?);
    step("comparing the stamps with the clock");
    let ticks = [before, stamps[0], stamps[4], after];
    ensure!(ticks.is_sorted(), "the clock, two stamps and the clock again are {ticks:?}");
    Ok(())
}

pub(super) fn barrier(rig: &Rig) -> Result<()> {
    const PAIRS: u32 = 4;
    let (add, mut queue) = (rig.kernel("add")?, rig.queue::<Compute>()?);
    let (mut here, mut there) =
        (rig.device().zeroed(WORDS as usize)?, rig.device().zeroed::<u32>(WORDS as usize)?);
    let mut batch = queue.batch();
    for _ in 0..PAIRS {
        // SAFETY: both buffers have a word for each thread.
        unsafe {
            batch.launch(&add, usual_grid(), (&mut there, &here, 1u32))?;
            batch.launch(&add, usual_grid(), (&mut here, &there, 0x100u32))?;
        }
    }
    // A replay must reset the barriers of the one before.
    queue.submit(&mut batch)?;
    queue.submit(&mut batch)?;
    finish(&mut queue)?;
    expect(&here.to_vec()?, |_| 2 * PAIRS * 0x101)
}

pub(super) fn update(rig: &Rig) -> Result<()> {
    let (pattern, unused, mut queue) =
        (rig.kernel("pattern")?, rig.input(0)?, rig.queue::<Compute>()?);
    let (gate, mut batch) = (rig.device().shared::<u32>(1)?, queue.batch());
    let mut outs = (0..3).map(|_| rig.results(WORDS)).collect::<Result<Vec<_>>>()?;
    // No replay gets past this until all are submitted.
    batch.poll(&gate, 0, Condition::Equal(1))?;
    // SAFETY: every buffer has a word for each thread of the largest grid.
    unsafe {
        let launch = batch.launch(&pattern, Grid::new(1, BLOCK), (&mut outs[0], &unused, 0u32))?;
        for (replay, out) in (1u32..).zip(&mut outs) {
            batch.set_argument(launch, 0, out)?;
            batch.set_argument(launch, 2, replay)?;
            batch.set_grid(launch, Grid::new(replay, BLOCK))?;
            queue.submit(&mut batch)?;
        }
    }
    gate.atomics()?[0].store(1, Release);
    finish(&mut queue)?;
    (1..).zip(&outs).try_for_each(|(replay, out)| {
        expect(
            &out.to_vec()?,
            |index| if index < replay * BLOCK { word(replay, index) } else { UNWRITTEN },
        )
    })
}

pub(super) fn condition(rig: &Rig) -> Result<()> {
    let mut flags = rig.device().zeroed_in::<u32>(2, UNCACHED)?;
    let (mut out, mut queue) = (rig.results(3)?, rig.queue::<Compute>()?);
    let mut batch = queue.batch();
    batch.when(&flags, 0, |batch| {
        batch.write(&mut out, 0, &[1])?;
        batch.when(&flags, 1, |batch| batch.write(&mut out, 1, &[1]))
    })?;
    batch.write(&mut out, 2, &[1])?;
    for (outer, inner) in [(0, 1), (1, 0), (1, 1), (0, 0)] {
        flags.write(0, &[outer, inner])?;
        out.write(0, &[0; 3])?;
        queue.submit(&mut batch)?;
        finish(&mut queue)?;
        expect_values(&out.to_vec()?, &[outer, outer & inner, 1])?;
    }
    Ok(())
}

/// What a word holds before an atomic. Adding `OPERAND` carries into its high half.
const START: u64 = 0x1_ffff_fff0;
const OPERAND: u64 = 0x8000_0000_0000_0033;

pub(super) fn sdma_atomics(rig: &Rig) -> Result<()> {
    atomics::<Sdma>(rig, &[(Atomic::Add(OPERAND), START + OPERAND)])
}

pub(super) fn compute_atomics(rig: &Rig) -> Result<()> {
    let cases = [
        (Atomic::Add(OPERAND), START + OPERAND),
        (Atomic::Swap(OPERAND), OPERAND),
        (Atomic::CompareSwap { expected: START, new: OPERAND }, OPERAND),
        (Atomic::CompareSwap { expected: 1, new: OPERAND }, START),
        (Atomic::Min(7), 7),
        (Atomic::Max(OPERAND), OPERAND),
        (Atomic::And(OPERAND), START & OPERAND),
        (Atomic::Or(OPERAND), START | OPERAND),
        (Atomic::Xor(OPERAND), START ^ OPERAND),
    ];
    atomics::<Compute>(rig, &cases)
}

fn atomics<E: Open>(rig: &Rig, cases: &[(Atomic, u64)]) -> Result<()> {
    let (mut words, mut queue) =
        (rig.device().upload(&vec![START; cases.len()])?, rig.queue::<E>()?);
    let mut batch = queue.batch();
    (0..)
        .zip(cases)
        .try_for_each(|(index, &(atomic, _))| batch.atomic(&mut words, index, atomic))?;
    queue.submit(&mut batch)?;
    finish(&mut queue)?;
    step("comparing the results");
    for (got, &(atomic, expected)) in words.to_vec()?.into_iter().zip(cases) {
        ensure!(got == expected, "{atomic:x?} on {START:#x} gave {got:#x}, not {expected:#x}");
    }
    Ok(())
}
