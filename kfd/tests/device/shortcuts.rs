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
    case!(a_run_of_one_kernel_follows_each_change_of_grid).machine(unchecked),
    case!(a_run_of_one_kernel_follows_each_change_of_lds).machine(unchecked),
    case!(a_run_of_one_kernel_is_still_checked_and_tracked).machine(unchecked),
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

/// Some repeat the launch before them. Others would, but for a block, a part or a kernel between.
fn a_run_of_one_kernel_follows_each_change_of_grid(rig: &Rig) -> Outcome {
    const WORDS: usize = 2 * 27 * 8;
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (all, other) = (rig.gpu.zeroed::<u32>(60 * WORDS)?, rig.gpu.upload(&[1])?);
    let (mut random, mut block) = (fastrand::Rng::with_seed(3), [2; 3]);
    let (mut expected, mut steps) = (Vec::new(), 0);
    for round in 0..60 {
        let mut out = all.slice(round * WORDS..)?;
        match random.u8(..12) {
            axis @ 0..3 => block[usize::from(axis)] ^= 3,
            3 => (0..2).try_for_each(|_| {
                steps += 1;
                kernels.bump(&mut Enqueue(&mut queue), &other, 1)
            })?,
            4 => drop(queue.fill(&mut out, 0)?),
            _ => {}
        }
        let groups = [(); 3].map(|()| random.u32(1..4));
        let (grid, mut ids) = (Grid::new(groups, block), ids_of(Grid::new(groups, block)));
        if round % 15 == 7 {
            let part = grid.with_part([0, 0, groups[2] - 1], (groups[0], groups[1]));
            kernels.ids(&mut Enqueue(&mut queue), part, &mut out)?;
            let skipped = ids.len() - ids.len() / groups[2] as usize;
            ids[..skipped].fill(0);
        } else {
            kernels.ids(&mut Enqueue(&mut queue), grid, &mut out)?;
        }
        ids.resize(WORDS, 0);
        expected.push(ids);
    }
    queue.flush()?;
    for (round, ids) in all.to_vec()?.chunks(WORDS).enumerate() {
        assert_eq!(ids, expected[round], "round {round}");
    }
    assert_eq!(other.to_vec()?, stepped(&[1], vec![1; steps]));
    Ok(())
}

fn a_run_of_one_kernel_follows_each_change_of_lds(rig: &Rig) -> Outcome {
    let (reverse, mut queue) = (rig.kernel(BASICS, "reverse_dynamic")?, rig.queue::<Compute>()?);
    let sizes = [64, 64, 64, 64, 2000, 2000, 2000, 64];
    let all = rig.gpu.alloc::<u32>(2000 * sizes.len())?;
    for (round, words) in sizes.into_iter().enumerate() {
        let grid = Grid::new(1, 64).with_lds_bytes(4 * words);
        // SAFETY: it touches `words` words of the buffer and of LDS.
        unsafe { queue.enqueue(&reverse, grid, (&mut all.slice(2000 * round..)?, words)) }?;
    }
    queue.flush()?;
    for (out, words) in all.to_vec()?.chunks(2000).zip(sizes) {
        assert!(out.iter().copied().take(words as usize).eq((0..words).rev()), "{words} words");
    }
    Ok(())
}

fn a_run_of_one_kernel_is_still_checked_and_tracked(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (mut data, owned) = (rig.gpu.upload(&[1u32])?, rig.gpu.upload(&[2])?);
    let (mut filled, go) = (rig.gpu.alloc(1)?, rig.context.signal(0)?);
    let mut other = rig.queue::<Compute>()?;
    other.wait_signal(&go, Condition::Equal(1))?;
    other.fill(&mut filled, 3)?;
    kernels.bump(&mut queue, &owned, 0)?.wait()?;
    (0..3).try_for_each(|add| kernels.bump(&mut Enqueue(&mut queue), &data, add))?;

    // SAFETY: they are refused, or have no workgroup.
    unsafe {
        let mut enqueue = |groups: [u32; 3]| {
            queue.enqueue(&kernels.step, Grid::new(groups, 32), (&mut data, &owned, 0u32, 1u32))
        };
        assert_refused!(enqueue([1 << 27, 1, 1]), Geometry, "134217728 workgroups");
        enqueue([1, 0, 1])?;
        let by_value = (&mut data, 0u64, 0u32, 1u32);
        assert_refused!(queue.enqueue(&kernels.step, Grid::new(1, 32), by_value), Arguments);
    }
    // The run's read of `owned` does not stand for its write.
    kernels.bump(&mut Enqueue(&mut queue), &data, 7)?;
    kernels.step(&mut Enqueue(&mut queue), (&data, &owned), 7)?;
    kernels.bump(&mut Enqueue(&mut queue), &owned, 7)?;
    let mut copy = rig.gpu.alloc(1)?;
    assert_refused!(rig.queue::<Compute>()?.copy(&mut copy, &owned), Invalid, "call `flush`");
    kernels.bump(&mut Enqueue(&mut queue), &filled, 7)?;
    let done = queue.flush()?;
    assert_refused!(done.wait_timeout(BRIEF), Timeout);
    go.store(1)?;
    assert_eq!([data.to_vec()?, owned.to_vec()?], [(); 2].map(|()| stepped(&[2], [0, 7])));
    assert_eq!(filled.to_vec()?, stepped(&[3], [7]));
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
