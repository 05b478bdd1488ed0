//! A launch that follows others on the same buffers is written in a quicker way than the first.

use kfd::{ArgumentList, Compute, Condition, Grid, Target};

use crate::harness::*;

const ARGUMENTS: &[u8] = include_bytes!("../generated/arguments.hsaco");
const PRELOAD: &[u8] = include_bytes!("../generated/preload.hsaco");
const PRELOADING: &[Target] = &[Target::GFX90A, Target::GFX942, Target::GFX950];

pub(crate) const CASES: &[Case] = &[
    case!(a_later_launch_has_its_own_packet_and_hidden_arguments),
    case!(a_later_launch_has_its_own_preloaded_arguments).on(PRELOADING),
    case!(unwatched_launches_run_in_order_however_they_are_made).machine(unchecked),
    case!(later_launches_share_scratch_only_while_it_suits_them),
];

/// The offsets are those of the HSA specification, and of LLVM's `AMDGPUUsage`.
fn a_later_launch_has_its_own_packet_and_hidden_arguments(rig: &Rig) -> Outcome {
    let (describe, mut queue) = (rig.kernel(ARGUMENTS, "describe")?, rig.queue::<Compute>()?);
    let (all, mut ids) = (rig.gpu.alloc::<u32>(4 * 64)?, Vec::new());
    for round in 0..4 {
        let mut out = all.slice(round as usize * 64..)?;
        let grid = Grid::new((2 + round, 3), (8, 2 + round)).with_lds_bytes(100 * round);
        // SAFETY: one thread writes 51 words.
        unsafe { queue.launch(&describe, grid, (&mut out,)) }?;
    }
    for (words, round) in all.to_vec()?.chunks(64).zip(0..) {
        let (packet, hidden, size) = (&words[..16], &words[16..48], 2 + round);
        assert_eq!(packet[0] & !0xff00, 2 << 16 | 2);
        assert_eq!(packet[1..6], [size << 16 | 8, 1, 8 * size, 3 * size, 1]);
        assert_eq!(hidden[..6], [size, 3, 1, size << 16 | 8, 1, 0]);
        assert_eq!((packet[7], hidden[30]), (100 * round, 100 * round));
        assert_eq!(words[49], words[50], "the queue's LDS aperture is not the hardware's");
        ids.push(words[48]);
    }
    assert!(ids.is_sorted_by(|a, b| a < b), "{ids:?}");
    Ok(())
}

fn a_later_launch_has_its_own_preloaded_arguments(rig: &Rig) -> Outcome {
    need(PRELOADING.contains(&rig.gpu.target()), "kernarg preload")?;
    let (fold, mut queue) = (rig.kernel(PRELOAD, "fold")?, rig.queue::<Compute>()?);
    let (mut out, values) = (rig.gpu.zeroed::<u32>(1)?, counting(6 * 16));
    for (round, values) in values.chunks(16).enumerate() {
        let mut list = ArgumentList::new();
        values.iter().fold(list.push(&mut out), |list, &value| list.push(value));
        // SAFETY: its one thread changes one word.
        unsafe {
            match round < 3 {
                true => queue.enqueue(&fold, Grid::new(1, 1), &list)?,
                false => drop(queue.launch(&fold, Grid::new(1, 1), &list)?),
            }
        }
    }
    assert_eq!(out.to_vec()?, stepped(&[0], values));
    Ok(())
}

/// With no memory tool, a simple kernel has a path of its own. More queues share the buffers than
/// have a slot in their records, and each goes round its ring.
fn unwatched_launches_run_in_order_however_they_are_made(rig: &Rig) -> Outcome {
    let (kernels, data) = (rig.basics()?, rig.gpu.upload(&counting(100))?);
    let mut queues = (0..5).map(|_| rig.small_queue::<Compute>()).collect::<Outcome<Vec<_>>>()?;
    let (mut out, grid) = (data.slice(..)?, Grid::covering(100, 32));
    let prepared = kernels.step.prepare(grid)?;
    for add in 0..200u32 {
        let (queue, arguments) = (&mut queues[add as usize / 40], (&mut out, &data, add, 100u32));
        // SAFETY: it touches 100 words of each.
        unsafe {
            match add / 4 % 5 {
                0 | 2 => queue.enqueue(&kernels.step, grid, arguments)?,
                1 => drop(queue.launch(&kernels.step, grid, arguments)?),
                _ => drop(queue.launch_prepared(&prepared, arguments)?),
            }
        }
    }
    assert_eq!(data.to_vec()?, stepped(&counting(100), 0..200));
    Ok(())
}

/// All are still waiting when the scratch is replaced under them.
fn later_launches_share_scratch_only_while_it_suits_them(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let launches = [16, 16, 16, 200, 200, 16, 16, 2000, 2000, 200, 200];
    let (all, go) = (rig.gpu.alloc::<u32>(launches.len() * 128)?, rig.context.signal(0)?);
    // It has finished, so only the later launches keep the first scratch alive.
    kernels.stack(&mut queue, 16, &mut all.slice(..128)?, 99)?.wait()?;
    queue.wait_signal(&go, Condition::Equal(1))?;
    for (seed, words) in launches.into_iter().enumerate() {
        let mut out = all.slice(seed * 128..(seed + 1) * 128)?;
        kernels.stack(&mut queue, words, &mut out, seed as u32)?;
    }
    go.store(1)?;
    for (out, seed) in all.to_vec()?.chunks(128).zip(0..) {
        assert_eq!(out, stacked(128, seed));
    }
    Ok(())
}
