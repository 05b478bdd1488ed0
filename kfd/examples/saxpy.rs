//! Computes `y = 2x + y` on the first GPU, or on the software GPU if given `sim`.

use kfd::{Context, Grid, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = match std::env::args().nth(1).as_deref() {
        Some("sim") => Context::with_os(kfd_sim::Sim::new(Target::GFX1100)?)?,
        _ => Context::open()?,
    };
    let gpu = context.device(0)?;
    let saxpy = gpu.load(include_bytes!("../generated/saxpy.hsaco"))?.kernel("saxpy")?;
    let (x, mut y) = (gpu.upload(&[1.0f32, 2.0, 3.0])?, gpu.upload(&[10.0f32, 20.0, 30.0])?);

    let mut queue = gpu.compute_queue()?;
    // SAFETY: the kernel touches the first three elements of `x` and `y`, and nothing else.
    let done = unsafe { queue.launch(&saxpy, Grid::covering(3, 64), (&mut y, &x, 2.0f32, 3u32)) }?;
    done.wait()?;
    println!("{:?}", y.to_vec()?);
    Ok(())
}
