//! Many launches, and large buffers.

use std::sync::Mutex;

use kfd::{Compute, ComputeQueue, Memory, Sdma, Target};
use kfd_sim::{GpuOptions, Sim};

use crate::harness::*;

const GIB: usize = 1 << 30;

fn roomy(target: Target) -> kfd_sim::Builder {
    Sim::builder().gpu(GpuOptions::new(target).vram_bytes(32 << 30))
}

pub(crate) const CASES: &[Case] = &[
    case!(eight_threads_on_four_queues_finish_4_000_launches).on(FEW),
    case!(after_100_000_launches_memory_stays_flat_up_to_a_million).once().alone().ignored(),
    case!(a_20_gb_buffer_works_across_4_gib_boundaries::<Compute>).on(FEW).machine(roomy),
    case!(a_20_gb_buffer_works_across_4_gib_boundaries::<Sdma>).on(FEW).machine(roomy),
    case!(a_transfer_longer_than_one_submission_arrives::<Compute>).on(&[Target::GFX900]).ignored(),
    case!(a_transfer_longer_than_one_submission_arrives::<Sdma>).once().ignored(),
];

fn four_queues(rig: &Rig) -> Outcome<Vec<Mutex<ComputeQueue>>> {
    (0..4).map(|_| rig.queue().map(Mutex::new)).collect()
}

/// Each thread chains launches on a new buffer for every hundred, moving from queue to queue. A
/// launch that is lost, repeated or out of order changes the result.
fn launch_from_eight_threads(rig: &Rig, queues: &[Mutex<ComputeQueue>], launches: u32) -> Outcome {
    let kernels = rig.basics()?;
    on_threads(8, |thread| {
        for round in 0..launches / 800 {
            let first = [thread as u32, round];
            let data = rig.gpu.upload_in(&first, Memory::gtt())?;
            for add in 0..100 {
                let queue = &queues[(thread + add / 25) % 4];
                kernels.bump(&mut *queue.lock().unwrap(), &data, add as u32)?;
            }
            assert_eq!(data.to_vec()?, stepped(&first, 0..100));
        }
        Ok(())
    })
}

fn eight_threads_on_four_queues_finish_4_000_launches(rig: &Rig) -> Outcome {
    launch_from_eight_threads(rig, &four_queues(rig)?, 4_000)
}

fn resident_bytes() -> Outcome<usize> {
    let sizes = std::fs::read_to_string("/proc/self/statm")?;
    Ok(4096 * sizes.split(' ').nth(1).unwrap().parse::<usize>()?)
}

fn after_100_000_launches_memory_stays_flat_up_to_a_million(rig: &Rig) -> Outcome {
    let queues = four_queues(rig)?;
    // The memory check holds back 16 MiB of freed buffers, and that must be full first.
    for _ in 0..100_000 {
        rig.gpu.upload_in(&[0u32; 2], Memory::gtt())?;
    }
    launch_from_eight_threads(rig, &queues, 100_000)?;
    let warm = resident_bytes()?;
    launch_from_eight_threads(rig, &queues, 900_000)?;
    // Two bytes for each launch would show.
    let grown = resident_bytes()?.saturating_sub(warm);
    assert!(grown < 1_800_000, "memory grew by {grown} bytes from {warm}");
    Ok(())
}

fn a_20_gb_buffer_works_across_4_gib_boundaries<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (kernels, mut compute, mut copier) =
        (rig.basics()?, rig.queue::<Compute>()?, rig.queue::<E>()?);
    let huge = rig.gpu.alloc::<u32>(20 * GIB / 4)?;
    // Both the offset and the address cross multiples of 2^32.
    let to_boundary = (huge.address().get().wrapping_neg() % (1 << 32)) as usize / 4;
    let mut places: Vec<_> = (1..5).flat_map(|n| [n * GIB, n * GIB + to_boundary]).collect();
    places.push(huge.len() - 100);
    places.retain(|&at| at + 100 <= huge.len());
    places.dedup();
    let view = |at: usize| huge.slice(at - 100..at + 100);
    view(100)?.write(0, &counting(200))?;
    let mut from = 100;
    for (&at, add) in places.iter().zip(0..) {
        copier.copy(&mut view(at)?, &view(from)?)?;
        kernels.bump(&mut compute, &view(at)?, add)?;
        from = at;
    }
    for (&at, last) in places.iter().zip(0..) {
        assert_eq!(view(at)?.to_vec()?, stepped(&counting(200), 0..=last));
        copier.fill(&mut view(at)?.slice(1..)?, last)?;
        assert_eq!(view(at)?.to_vec()?[1..], [last; 199]);
    }
    assert_eq!(view(100)?.to_vec()?, counting(200));
    Ok(())
}

fn a_transfer_longer_than_one_submission_arrives<E: AnyEngine>(rig: &Rig) -> Outcome {
    let (mut queue, len) = (rig.small_queue::<E>()?, (65 << 20) + 1);
    let (from, mut to) =
        (rig.gpu.alloc::<u8>(2 * len)?, rig.gpu.alloc_in::<u8>(len, Memory::gtt())?);
    let from = from.slice(1..=len)?;
    queue.fill(&mut from.slice(1..)?.cast()?, [1u8, 2, 3, 4])?;
    queue.fill(&mut from.slice(..1)?, 9)?;
    queue.copy(&mut to, &from)?;
    let bytes = to.to_vec()?;
    assert!(bytes[0] == 9 && bytes[1..] == [1, 2, 3, 4].repeat(len / 4));
    Ok(())
}
