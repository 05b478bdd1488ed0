//! Launching kernels: grids, LDS, stacks and scratch.

use kfd::{Buffer, Compute, ComputeQueue, Grid, Memory, QueueOptions, Target};

use crate::harness::*;

const WAVE32: &[Target] = &[
    Target::GFX1010,
    Target::GFX1013,
    Target::GFX1030,
    Target::GFX1100,
    Target::GFX1151,
    Target::GFX1201,
];

pub(crate) const CASES: &[Case] = &[
    case!(generic_code_runs).on(Target::PROCESSORS),
    case!(wave64_code_runs_between_wave32_code).on(WAVE32),
    case!(every_thread_of_a_grid_gets_its_ids),
    case!(parts_add_up_to_the_whole_grid),
    case!(an_empty_grid_runs_nothing),
    case!(a_large_grid_covers_every_element),
    case!(launches_run_in_order_round_a_small_ring),
    case!(a_prepared_launch_takes_new_arguments),
    case!(overlapped_launches_run_side_by_side),
    case!(all_of_the_lds_can_be_had),
    case!(scratch_grows_and_alternates_between_needs),
    case!(each_queue_has_its_own_scratch),
    case!(a_cooperative_grid_is_resident_at_once),
];

/// Static and dynamic LDS, scratch and a dynamic stack.
fn use_every_resource(rig: &Rig, kernels: &Basics, queue: &mut ComputeQueue) -> Outcome {
    let mut out = rig.gpu.alloc::<u32>(2 * 333)?;
    // SAFETY: each workgroup writes 333 words of its own.
    unsafe { queue.launch(&kernels.code.kernel("reverse_fixed")?, Grid::new(2, 64), (&mut out,)) }?;
    assert_eq!(out.to_vec()?, reversed(2, 333));
    assert_eq!(reverse_dynamic(rig, kernels, queue, 129)?.to_vec()?, reversed(2, 129));

    let mut out = out.slice(..128)?;
    kernels.stack(queue, 200, &mut out, 5)?;
    assert_eq!(out.to_vec()?, stacked(128, 5));
    let recurse = kernels.code.kernel("recurse")?;
    // SAFETY: each thread writes one word of its own, and 21 small frames fit in the stack.
    unsafe { queue.launch(&recurse, Grid::new(2, 64).with_stack_bytes(2048), (&mut out, 20u32)) }?;
    assert_eq!(out.to_vec()?, recursed(128, 20));
    Ok(())
}

pub(crate) fn reversed(groups: u32, words: u32) -> Vec<u32> {
    (0..groups).flat_map(|group| (group..group + words).rev()).collect()
}

fn reverse_dynamic(
    rig: &Rig,
    kernels: &Basics,
    queue: &mut ComputeQueue,
    words: u32,
) -> Outcome<Buffer<u32>> {
    let kernel = kernels.code.kernel("reverse_dynamic")?;
    let mut out = rig.gpu.alloc(2 * words as usize)?;
    // SAFETY: each workgroup writes `words` of its own, and has as many of LDS.
    unsafe {
        queue.launch(&kernel, Grid::new(2, 64).with_lds_bytes(4 * words), (&mut out, words))
    }?;
    Ok(out)
}

fn generic_code_runs(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (Basics::load(&rig.gpu, BASICS)?, rig.queue()?);
    let data = rig.gpu.upload(&counting(100))?;
    kernels.bump(&mut queue, &data, 1)?.wait()?;
    assert_eq!(data.to_vec()?, stepped(&counting(100), [1]));
    use_every_resource(rig, &kernels, &mut queue)
}

fn wave64_code_runs_between_wave32_code(rig: &Rig) -> Outcome {
    need(rig.gpu.node().target_properties().wave32, "two wave sizes")?;
    let (wide, narrow) = (Basics::load(&rig.gpu, BASICS_WAVE64)?, rig.basics()?);
    assert_eq!([&wide, &narrow].map(|it| it.step.descriptor().wave_lanes()), [64, 32]);
    let mut queue = rig.queue()?;
    use_every_resource(rig, &wide, &mut queue)?;

    // The two lay scratch out differently, so even overlapped launches must not share it.
    let mut outputs = Vec::new();
    for seed in 0..6 {
        outputs.push(rig.gpu.alloc(256)?);
        [&wide, &narrow][seed % 2].stack(
            &mut *queue.overlap(),
            200,
            &mut outputs[seed],
            seed as u32,
        )?;
    }
    for (out, seed) in outputs.iter().zip(0..) {
        assert_eq!(out.to_vec()?, stacked(256, seed));
    }
    Ok(())
}

fn every_thread_of_a_grid_gets_its_ids(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let lines = [1, 31, 32, 33, 64, 65, 256, 1024].map(|block| Grid::new(3, block));
    let solids =
        [Grid::new((3, 2), (8, 5)), Grid::new((2, 3, 4), (3, 4, 5)), Grid::new(1, (1, 1, 64))];
    for grid in lines.into_iter().chain(solids) {
        let mut out = rig.gpu.zeroed_in(ids_of(grid).len() + 1, Memory::gtt())?;
        kernels.ids(&mut queue, grid, &mut out)?;
        assert_eq!(out.to_vec()?, [ids_of(grid), vec![0]].concat(), "{grid:?}");
    }
    Ok(())
}

fn parts_add_up_to_the_whole_grid(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let grid = Grid::new((5, 2), 8);
    let mut out = rig.gpu.zeroed(ids_of(grid).len())?;
    kernels.ids(&mut queue, grid.with_part([2, 1, 0], 3), &mut out)?;
    let (untouched, written) = (7 * 16, &ids_of(grid)[7 * 16..]);
    assert_eq!(out.to_vec()?, [&vec![0; untouched], written].concat());

    let mut batch = queue.batch();
    kernels.ids(&mut batch, grid.with_part([0, 0, 0], (2, 2)), &mut out)?;
    kernels.ids(&mut *batch.overlap(), grid.with_part([2, 0, 0], 3), &mut out)?;
    queue.submit(&mut batch)?;
    assert_eq!(out.to_vec()?, ids_of(grid));
    Ok(())
}

fn an_empty_grid_runs_nothing(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let mut out = rig.gpu.upload(&[9; 64])?;
    for grid in [Grid::new(0, 8), Grid::new((2, 0), 8), Grid::new(4, 8).with_part([4, 0, 0], 0)] {
        kernels.ids(&mut queue, grid, &mut out)?.wait()?;
    }
    assert_eq!(out.to_vec()?, [9; 64]);
    Ok(())
}

fn a_large_grid_covers_every_element(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let data = rig.gpu.upload(&counting(70_001))?;
    kernels.bump(&mut queue, &data.slice(..70_000)?, 2)?;
    assert!(data.to_vec()? == [stepped(&counting(70_000), [2]), vec![70_000]].concat());
    Ok(())
}

fn launches_run_in_order_round_a_small_ring(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.small_queue::<Compute>()?);
    let data = rig.gpu.upload(&counting(70))?;
    let fences = (0..100).map(|add| kernels.bump(&mut queue, &data, add));
    let fences = fences.collect::<Result<Vec<_>, _>>()?;
    assert!(fences.is_sorted_by(|earlier, later| earlier.value() < later.value()));
    fences[99].wait()?;
    assert!(fences.iter().all(|fence| fence.is_done().unwrap()));
    assert_eq!(data.to_vec()?, stepped(&counting(70), 0..100));
    Ok(())
}

fn a_prepared_launch_takes_new_arguments(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let launch = kernels.step.prepare(Grid::new(2, 32))?;
    let (mut even, mut odd) = (rig.gpu.upload(&counting(64))?, rig.gpu.alloc::<u32>(64)?);
    let mut batch = queue.batch();
    // SAFETY: both buffers have 64 elements.
    unsafe {
        queue.launch_prepared(&launch, (&mut odd, &even, 1u32, 64u32))?;
        queue.launch_prepared(&launch, (&mut even, &odd, 2u32, 64u32))?;
        batch.launch_prepared(&launch, (&mut odd, &even, 3u32, 64u32))?;
        batch.launch_prepared(&launch, (&mut even, &odd, 4u32, 64u32))?;
    }
    queue.submit(&mut batch)?;
    assert_eq!(even.to_vec()?, stepped(&counting(64), 1..=4));
    Ok(())
}

fn overlapped_launches_run_side_by_side(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.pm4_queue()?);
    let (gate, word) = (Gate::new(&rig.gpu)?, rig.gpu.shared::<u32>(1)?);
    kernels.spin(&mut queue, &gate)?;
    let arguments = (&word, &word, 1u32, 1u32);
    // SAFETY: it touches one word.
    let second = unsafe { queue.overlap().launch(&kernels.step, Grid::new(1, 1), arguments) }?;
    await_word(&word, 0)?;
    assert_refused!(second.wait_timeout(BRIEF), Timeout, "a fence");
    gate.open()?;
    second.wait()?;
    assert!(gate.was_passed()?);
    Ok(())
}

fn all_of_the_lds_can_be_had(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue()?);
    let words = rig.gpu.node().properties().lds_size_in_kb * 256;
    for words in [1, 128, 321, words] {
        assert!(reverse_dynamic(rig, &kernels, &mut queue, words)?.to_vec()? == reversed(2, words));
    }
    Ok(())
}

fn scratch_grows_and_alternates_between_needs(rig: &Rig) -> Outcome {
    let (kernels, mut queue) = (rig.basics()?, rig.queue::<Compute>()?);
    let (plain, mut outputs) = (rig.gpu.upload(&[1])?, Vec::new());
    for (words, seed) in [16, 200, 16, 2000, 200, 2000, 16].into_iter().zip(0..) {
        let mut out = rig.gpu.alloc(192)?;
        kernels.stack(&mut *queue.overlap(), words, &mut out, seed)?;
        outputs.push(out);
        if seed % 3 == 2 {
            kernels.bump(&mut queue, &plain, seed)?;
        }
    }
    for (out, seed) in outputs.iter().zip(0..) {
        assert_eq!(out.to_vec()?, stacked(192, seed));
    }
    assert_eq!(plain.to_vec()?, stepped(&[1], [2, 5]));
    Ok(())
}

fn each_queue_has_its_own_scratch(rig: &Rig) -> Outcome {
    let kernels = rig.basics()?;
    let (mut spinning, mut other) = (rig.queue::<Compute>()?, rig.queue::<Compute>()?);
    let (gate, mut out) = (Gate::new(&rig.gpu)?, rig.gpu.alloc(128)?);
    kernels.spin(&mut spinning, &gate)?;
    gate.await_arrival()?;
    // This replaces the queue's scratch under a running wave, and must not wait for it.
    let mut later = rig.gpu.alloc(128)?;
    kernels.stack(&mut spinning, 2000, &mut later, 9)?;
    for words in [16, 200, 2000] {
        kernels.stack(&mut other, words, &mut out, words)?;
        assert_eq!(out.to_vec()?, stacked(128, words));
    }
    gate.open()?;
    assert_eq!(later.to_vec()?, stacked(128, 9));
    assert!(gate.was_passed()?);
    Ok(())
}

fn a_cooperative_grid_is_resident_at_once(rig: &Rig) -> Outcome {
    let queue = rig.gpu.compute_queue_with(QueueOptions::new().cooperative());
    let node = rig.gpu.node();
    if node.properties().num_gws == 0 && !node.target_properties().pm4.group_launch_guarantee {
        assert_refused!(queue, Unsupported, "cooperative");
        return need(false, "cooperative queues");
    }
    let (mut queue, kernel) = (queue?, rig.basics()?.code.kernel("rendezvous")?);
    // Taking most of the LDS keeps the largest grid small.
    let grid = |groups| Grid::new(groups, 64).with_lds_bytes(60 << 10);
    let (most, mut arrived) = (kernel.occupancy(grid(1))?, rig.gpu.zeroed::<u32>(1)?);
    assert!(most >= node.compute_units());
    // SAFETY: it touches one word.
    let mut meet = |groups| unsafe { queue.launch(&kernel, grid(groups), (&mut arrived, groups)) };
    assert_refused!(meet(most + 1), Geometry, &format!("only {most} of"));
    meet(most)?;
    assert_eq!(arrived.to_vec()?, [most]);
    Ok(())
}
