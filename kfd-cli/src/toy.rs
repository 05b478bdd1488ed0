//! `kfd toy`: a compute shader draws frames, into PNG files or a window.

mod canvas;
mod files;
mod live;
mod shader;
mod swap_chain;
mod window;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kfd::Grid;

use self::canvas::Size;
use self::shader::{Painter, Source};
use crate::device::{Choice, Hazards, Needs};
use crate::number;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A code object with a kernel `fragment`, or a built-in shader: aurora or rings
    #[arg(default_value = "aurora")]
    shader: PathBuf,
    /// The picture's size in pixels
    #[arg(long, value_name = "WxH", default_value = "640x360")]
    size: Size,
    /// Write a PNG file, and open no window. Several frames go to FILE-0000.png and so on
    #[arg(long, value_name = "FILE.png")]
    out: Option<PathBuf>,
    /// Stop after this many frames [default: 1 with --out, else when the window is closed]
    #[arg(long, value_name = "N", value_parser = frames)]
    frames: Option<u32>,
    /// The shader's time at the first frame
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = real, allow_negative_numbers = true)]
    time: f64,
    /// How fast the shader's time runs; 0 holds it still
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = real, allow_negative_numbers = true)]
    speed: f64,
    /// Frames for each second of an animation in files
    #[arg(long, value_name = "N", default_value = "30", value_parser = frame_rate, requires = "out")]
    fps: f64,
    /// Let the X server show the GPU's memory directly, by DRI3. Not yet tried on hardware
    #[arg(long, conflicts_with = "out")]
    zero_copy: bool,
    /// Give up on a frame that takes longer [default: 10, and more on the software GPU]
    #[arg(long, value_name = "SECONDS", value_parser = number::seconds)]
    timeout: Option<Duration>,
    /// Bytes of stack for each thread, if the shader's is dynamic
    #[arg(long, value_name = "BYTES", default_value_t = Grid::DEFAULT_STACK_BYTES, value_parser = number::parse::<u32>)]
    stack: u32,
    #[command(flatten)]
    hazards: Hazards,
}

fn frames(text: &str) -> Result<u32> {
    let frames = number::parse(text)?;
    ensure!(frames != 0, "write at least 1");
    Ok(frames)
}

fn real(text: &str) -> Result<f64> {
    let value = text.trim().parse().ok().or_else(|| number::parse::<u32>(text).ok().map(f64::from));
    value
        .filter(|value: &f64| value.abs() <= 1e9)
        .context("write a number between -1e9 and 1e9, such as 2.5")
}

fn frame_rate(text: &str) -> Result<f64> {
    real(text)
        .ok()
        .filter(|&rate| rate >= 0.001)
        .context("write a rate above 0, such as 30 or 29.97")
}

impl Args {
    /// The shader's time, `elapsed` seconds after the first frame.
    fn time_after(&self, elapsed: f64) -> f32 {
        (self.time + self.speed * elapsed) as f32
    }
}

pub(crate) fn run(args: &Args, choice: Choice) -> Result<()> {
    let mut source = Source::new(&args.shader);
    let code = source.read()?;
    // A window keeps nothing, and must outlive a shader that is being edited.
    let (allowed, lenient) = (&args.hazards.allow, args.out.is_none() && !args.hazards.strict);
    let gpu = choice.open(Needs { code: Some(&code), allowed, lenient, ..Needs::default() })?;
    let mut draw = || {
        let mut painter = Painter::new(&gpu, args.timeout, args.stack)?;
        let shader = painter.load(&source, &code)?;
        match &args.out {
            Some(path) => files::write(args, path, &mut painter, &shader),
            None => live::show(args, &mut painter, &mut source, shader),
        }
    };
    draw().map_err(|error| gpu.explain(error))
}
