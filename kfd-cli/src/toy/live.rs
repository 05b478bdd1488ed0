//! Drawing into a window, with the shader reloaded when its file changes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::Args;
use super::canvas::Canvas;
use super::shader::{Painter, Shader, Source};
use super::swap_chain::SwapChain;
use super::window::Window;

const TITLE_PERIOD: Duration = Duration::from_secs(1);

/// The shader to draw with, and the one to go back to if that fails.
struct Shaders {
    current: Shader,
    previous: Option<Shader>,
}

impl Shaders {
    fn reload(&mut self, painter: &mut Painter<'_>, source: &mut Source) {
        match source.read().and_then(|code| painter.load(source, &code)) {
            Ok(shader) => {
                eprintln!("reloaded {}", source.name());
                self.previous = Some(std::mem::replace(&mut self.current, shader));
            }
            Err(error) => eprintln!("warning: keeping the old shader: {error:#}"),
        }
    }

    fn draw(
        &mut self,
        painter: &mut Painter<'_>,
        canvas: &mut Canvas,
        time: f32,
        frame: u32,
    ) -> Result<()> {
        let Err(error) = painter.draw(&self.current, canvas, time, frame) else { return Ok(()) };
        // After a memory fault, the driver runs nothing more for this process.
        let Some(previous) = self.previous.take().filter(|_| painter.gpu.device.fault().is_none())
        else {
            return Err(error);
        };
        eprintln!("warning: going back to the old shader: {error:#}");
        self.current = previous;
        // A half-drawn picture does no harm.
        canvas.pixels.clear_fault()?;
        painter.draw(&self.current, canvas, time, frame)
    }
}

pub(super) fn show(
    args: &Args,
    painter: &mut Painter<'_>,
    source: &mut Source,
    shader: Shader,
) -> Result<()> {
    let gpu = painter.gpu;
    ensure!(
        !args.zero_copy || gpu.is_hardware(),
        "an X server cannot show the software GPU's memory; leave out --zero-copy"
    );
    let title = format!("kfd toy: {} on {}", source.name(), gpu.name());
    let mut window = Window::open(args.size, &title)?;
    let mut chain = SwapChain::new(&window, &gpu.device, args.zero_copy)?;
    let mut shaders = Shaders { current: shader, previous: None };
    let started = Instant::now();
    let (mut titled, mut frames_since) = (started, 0u32);

    for frame in
        (0..=u32::MAX).cycle().take(args.frames.map_or(usize::MAX, |frames| frames as usize))
    {
        let Some(canvas) = chain.acquire(&mut window)? else { break };
        if source.has_changed() {
            shaders.reload(painter, source);
        }
        shaders.draw(painter, canvas, args.time_after(started.elapsed().as_secs_f64()), frame)?;
        chain.present(&window)?;

        frames_since += 1;
        if titled.elapsed() >= TITLE_PERIOD {
            let rate = f64::from(frames_since) / titled.elapsed().as_secs_f64();
            window.set_title(&format!("{title}, {rate:.1} frames a second"))?;
            (titled, frames_since) = (Instant::now(), 0);
        }
    }
    Ok(())
}
