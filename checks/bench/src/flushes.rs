//! What dependent launches on VRAM make a GPU do besides, by the software GPU's counts.

use std::time::Duration;

use anyhow::Result;
use kfd::{ComputeQueue, Context, Grid, Target};
use kfd_sim::{Sim, Statistics};

/// It is built for every generation.
const SAXPY: &[u8] = include_bytes!("../../../kfd/generated/saxpy.hsaco");
const LAUNCHES: u32 = 100;

/// The counts once the queue is idle. Nobody sleeps on it meanwhile.
fn counts(sim: &Sim, queue: &ComputeQueue) -> Result<[u64; 3]> {
    while queue.depth()? != 0 || queue.unread_bytes()? != 0 {
        std::thread::yield_now();
    }
    // The engine adds up its counts at the end of a turn.
    std::thread::sleep(Duration::from_millis(50));
    let Statistics { l2_write_backs, l2_invalidations, interrupts, .. } = sim.statistics();
    Ok([l2_write_backs, l2_invalidations, interrupts])
}

/// Prints what each further launch adds, for each way of submitting.
pub(crate) fn all() -> Result<()> {
    for target in [Target::GFX1100, Target::GFX942, Target::GFX90A] {
        let sim = Sim::new(target)?;
        let gpu = Context::with_os(sim.clone())?.device(0)?;
        let (saxpy, mut queue) = (gpu.load(SAXPY)?.kernel("saxpy")?, gpu.compute_queue()?);
        let (x, mut y) = (gpu.zeroed::<f32>(1)?, gpu.zeroed::<f32>(1)?);
        for way in ["launch", "enqueue", "batch"] {
            let mut cost_of = |launches| {
                let (before, mut batch) = (counts(&sim, &queue)?, queue.batch());
                for _ in 0..launches {
                    let (grid, arguments) = (Grid::new(1, 1), (&mut y, &x, 2.0f32, 1u32));
                    // SAFETY: SAXPY touches one element of each buffer.
                    unsafe {
                        match way {
                            "launch" => queue.launch(&saxpy, grid, arguments).map(drop),
                            "enqueue" => queue.enqueue(&saxpy, grid, arguments),
                            _ => batch.launch(&saxpy, grid, arguments).map(drop),
                        }
                    }?;
                }
                if way == "batch" { queue.submit(&mut batch) } else { queue.flush() }?;
                counts(&sim, &queue).map(|after| [0, 1, 2].map(|kind| after[kind] - before[kind]))
            };
            let (_warm, one, more) = (cost_of(2)?, cost_of(1)?, cost_of(1 + LAUNCHES)?);
            for (kind, name) in ["write_backs", "invalidations", "interrupts"].iter().enumerate() {
                let each = (more[kind] as f64 - one[kind] as f64) / f64::from(LAUNCHES);
                println!("flushes_{target}_{way}_{name} {each}");
            }
        }
    }
    Ok(())
}
