//! Copies to, within and from VRAM.

use std::time::Duration;

use anyhow::{Result, ensure};
use kfd::{Device, Engine, ErrorKind, Memory, Queue};

use super::{Figure, Report, Samples};

pub(super) fn measure(
    gpu: &Device,
    time: Duration,
    bytes: usize,
    report: &mut dyn Report,
) -> Result<()> {
    match gpu.sdma_queue() {
        Err(error) if matches!(error.kind(), ErrorKind::NoQueue | ErrorKind::Unsupported) => {
            on_queue(gpu.compute_queue()?, "a compute queue", time, bytes, report)
        }
        queue => on_queue(queue?, "SDMA", time, bytes, report),
    }
}

fn on_queue<E: Engine>(
    mut queue: Queue<E>,
    engine: &str,
    time: Duration,
    bytes: usize,
    report: &mut dyn Report,
) -> Result<()> {
    report.begin_copies(bytes, engine)?;
    let rate = |samples: Samples| Figure::BytesPerSecond(samples.rate(bytes));
    let gpu = queue.device().clone();
    // A prime period, so that a piece copied to the wrong place shows.
    let mut data = (0..251).collect::<Vec<u8>>().repeat(bytes.div_ceil(251));
    data.truncate(bytes);

    // The data goes through all four, so one comparison at the end vouches for every copy.
    let mut chain = [
        gpu.upload_in(&data, Memory::gtt())?,
        gpu.zeroed(bytes)?,
        gpu.zeroed(bytes)?,
        gpu.zeroed_in(bytes, Memory::gtt())?,
    ];
    let legs = [
        ("host_to_device", "host (GTT) to device"),
        ("device_to_device", "device to device"),
        ("device_to_host", "device to host (GTT)"),
    ];
    for (leg, (key, label)) in legs.into_iter().enumerate() {
        let [from, to] = chain.get_disjoint_mut([leg, leg + 1])?;
        let copies = Samples::of(time, || queue.copy(to, from).and_then(|_| queue.finish()))?;
        report.add(key, label, rate(copies))?;
    }
    let mut back = chain[3].to_vec()?;
    let copied = back == data;
    drop((chain, queue));

    let mut buffer = gpu.zeroed(bytes)?;
    back.fill(0);
    report.add(
        "upload",
        "upload from a slice",
        rate(Samples::of(time, || buffer.write(0, &data))?),
    )?;
    report.add(
        "download",
        "download to a slice",
        rate(Samples::of(time, || buffer.read(0, &mut back))?),
    )?;
    ensure!(
        copied && back == data,
        "the copies are wrong, so the figures are void; try `kfd selftest`"
    );
    Ok(())
}
