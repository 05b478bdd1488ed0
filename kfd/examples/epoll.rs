//! Waits for GPU work in a bare epoll loop, on the first GPU or on the software GPU if given `sim`.

use std::mem::MaybeUninit;

use kfd::{Context, Grid, Target};
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = match std::env::args().nth(1).as_deref() {
        Some("sim") => Context::with_os(kfd_sim::Sim::new(Target::GFX1100)?)?,
        _ => Context::open()?,
    };
    let gpu = context.device(0)?;
    let saxpy = gpu.load(include_bytes!("../generated/saxpy.hsaco"))?.kernel("saxpy")?;
    let (x, mut queue) = (gpu.upload(&[1.0f32, 2.0, 3.0])?, gpu.compute_queue()?);

    let poller = epoll::create(CreateFlags::CLOEXEC)?;
    let mut jobs = Vec::new();
    for a in [1.0f32, 10.0, 100.0] {
        let mut y = gpu.zeroed::<f32>(3)?;
        // SAFETY: the kernel touches the first three elements of `x` and `y`, and nothing else.
        let fence = unsafe { queue.launch(&saxpy, Grid::covering(3, 64), (&mut y, &x, a, 3u32)) }?;
        let done = fence.completion().into_fd()?;
        epoll::add(
            &poller,
            &done,
            EventData::new_u64(jobs.len() as u64),
            EventFlags::IN | EventFlags::ONESHOT,
        )?;
        jobs.push((a, y, done));
    }

    let (mut events, mut left) = ([MaybeUninit::uninit(); 8], jobs.len());
    while left > 0 {
        for event in epoll::wait(&poller, &mut events, None)?.0 {
            let (a, y, done) = &jobs[event.data.u64() as usize];
            done.outcome().expect("a readable descriptor has an outcome")?;
            let y = y.to_vec()?;
            assert_eq!(y, [*a, 2.0 * a, 3.0 * a]);
            println!("a = {a}: {y:?}");
            left -= 1;
        }
    }
    Ok(())
}
