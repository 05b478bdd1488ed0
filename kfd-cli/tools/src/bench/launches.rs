//! Launches of a kernel that only counts itself.

use std::time::Duration;

use anyhow::{Result, ensure};
use kfd::{Device, Grid};

use super::{Figure, Report, Samples};

const CODE: &[u8] = include_bytes!("../../generated/tick.hsaco");
/// Launches between two waits. They fit the default ring.
const BURST: u32 = 500;

pub(super) fn measure(gpu: &Device, time: Duration, report: &mut dyn Report) -> Result<()> {
    let tick = gpu.load(CODE)?.kernel("tick")?.prepare(Grid::new(1, 1))?;
    let (mut counter, mut queue) = (gpu.upload(&[0u32])?, gpu.compute_queue()?);
    let mut launched = 0u32;
    let rate = |samples: Samples| Figure::LaunchesPerSecond(samples.rate(BURST as usize));

    let mut bursts = |length: u32, overlap: bool| {
        Samples::of(time, || {
            for _ in 0..length {
                // SAFETY: the kernel adds to the one word, atomically.
                unsafe {
                    match overlap {
                        true => queue.overlap().launch_prepared(&tick, (&mut counter,)),
                        false => queue.launch_prepared(&tick, (&mut counter,)),
                    }
                }?;
            }
            launched = launched.wrapping_add(length);
            queue.finish()
        })
    };
    let trips = bursts(1, false)?;
    report.add("round_trip", "launch round trip, median", Figure::Seconds(trips.percentile(50)))?;
    let slow = Figure::Seconds(trips.percentile(99));
    report.add("round_trip_p99", "launch round trip, 99th percentile", slow)?;
    report.add("launches", "single launches, in order", rate(bursts(BURST, false)?))?;
    report.add("overlapped_launches", "single launches, overlapped", rate(bursts(BURST, true)?))?;

    for (key, label, overlap) in [
        ("batched_launches", "batched launches, in order", false),
        ("batched_overlapped_launches", "batched launches, overlapped", true),
    ] {
        let mut batch = queue.batch();
        for _ in 0..BURST {
            // SAFETY: as above.
            unsafe {
                match overlap {
                    true => batch.overlap().launch_prepared(&tick, (&mut counter,)),
                    false => batch.launch_prepared(&tick, (&mut counter,)),
                }
            }?;
        }
        let replays = Samples::of(time, || {
            launched = launched.wrapping_add(BURST);
            queue.submit(&mut batch).and_then(|_| queue.finish())
        })?;
        report.add(key, label, rate(replays))?;
    }

    let ran = counter.to_vec()?[0];
    ensure!(
        ran == launched,
        "{ran} of {launched} kernels ran, so the figures are void; try `kfd selftest`"
    );
    Ok(())
}
