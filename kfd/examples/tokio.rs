//! Awaits GPU work from tokio tasks, on the first GPU or on the software GPU if given `sim`.

use std::error::Error;
use std::time::Duration;

use kfd::{Context, Device, Grid, Kernel, Target};

async fn job(gpu: Device, saxpy: Kernel, a: f32) -> kfd::Result<Vec<f32>> {
    let (x, mut y) = (gpu.upload(&[1.0f32, 2.0, 3.0])?, gpu.zeroed::<f32>(3)?);
    let mut queue = gpu.compute_queue()?;
    // SAFETY: the kernel touches the first three elements of `x` and `y`, and nothing else.
    unsafe { queue.launch(&saxpy, Grid::covering(3, 64), (&mut y, &x, a, 3u32)) }?.await?;
    y.to_vec()
}

fn main() -> Result<(), Box<dyn Error>> {
    let context = match std::env::args().nth(1).as_deref() {
        Some("sim") => Context::with_os(kfd_sim::Sim::new(Target::GFX1100)?)?,
        _ => Context::open()?,
    };
    let gpu = context.device(0)?;
    let saxpy = gpu.load(include_bytes!("../generated/saxpy.hsaco"))?.kernel("saxpy")?;

    tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
        let factors = [1.0, 10.0, 100.0];
        let jobs = factors.map(|a| tokio::spawn(job(gpu.clone(), saxpy.clone(), a)));
        for (a, job) in factors.into_iter().zip(jobs) {
            let y = tokio::time::timeout(Duration::from_secs(60), job).await???;
            assert_eq!(y, [a, 2.0 * a, 3.0 * a]);
            println!("a = {a}: {y:?}");
        }
        Ok(())
    })
}
