//! Finding, loading and running a shader.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kfd::{ArgumentList, ComputeQueue, Grid, Indirect, Kernel, Value};
use zerocopy::{Immutable, IntoBytes};

use super::canvas::Canvas;
use crate::device::Gpu;
use crate::output::printable;

const BUILT_IN: [(&str, &[u8]); 2] = [
    ("aurora", include_bytes!("../../generated/toy-aurora.hsaco")),
    ("rings", include_bytes!("../../generated/toy-rings.hsaco")),
];
const LARGEST_FILE: u64 = 256 << 20;
const BLOCK: [u32; 3] = [16, 16, 1];
const TIMEOUT: Duration = Duration::from_secs(10);
/// The software GPU gets a further [`TIMEOUT`] for each so many pixels.
const SLOW_PIXELS: usize = 1 << 16;

/// `struct Uniforms` of kernels/toy/toy.h.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
struct Uniforms {
    framebuffer: u64,
    width: u32,
    height: u32,
    pitch: u32,
    time: f32,
    frame: u32,
    padding: u32,
}

/// What differs once a file has been rewritten or replaced: inode, size and time of change.
type Stamp = (u64, u64, i64, i64);

/// A built-in shader, or a file that may change.
pub(super) struct Source {
    path: PathBuf,
    built_in: Option<&'static [u8]>,
    read_at: Option<Stamp>,
}

impl Source {
    pub(super) fn new(path: &Path) -> Self {
        let built_in =
            BUILT_IN.iter().find(|(name, _)| path.as_os_str().eq_ignore_ascii_case(name));
        Self { path: path.into(), built_in: built_in.map(|&(_, code)| code), read_at: None }
    }

    pub(super) fn name(&self) -> String {
        printable(&self.path).to_string()
    }

    fn stamp(&self) -> Option<Stamp> {
        let file =
            fs::metadata(&self.path).ok().filter(|file| file.is_file() && file.len() != 0)?;
        Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
    }

    /// A file that is missing or empty is being rebuilt, and has not changed yet.
    pub(super) fn has_changed(&self) -> bool {
        self.built_in.is_none() && self.stamp().is_some_and(|now| Some(now) != self.read_at)
    }

    /// A copy, since a mapping would fault if a linker cut the file short.
    pub(super) fn read(&mut self) -> Result<Vec<u8>> {
        if let Some(code) = self.built_in {
            return Ok(code.to_vec());
        }
        self.read_at = self.stamp();
        let (mut code, name) = (Vec::new(), self.name());
        let file = File::open(&self.path).with_context(|| {
            let names = BUILT_IN.map(|(name, _)| name).join(" and ");
            format!("cannot open {name} (the built-in shaders are {names})")
        })?;
        file.take(LARGEST_FILE + 1)
            .read_to_end(&mut code)
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(
            code.len() as u64 <= LARGEST_FILE,
            "{name} is over 256 MiB, too large for a shader"
        );
        Ok(code)
    }
}

pub(super) struct Shader {
    kernel: Kernel,
    /// It takes the uniforms one by one, and not as a struct.
    is_spread: bool,
}

/// Runs shaders, and outlives those that trap or hang.
pub(super) struct Painter<'a> {
    pub(super) gpu: &'a Gpu,
    timeout: Option<Duration>,
    stack_bytes: u32,
    /// `None` after a failure.
    queue: Option<ComputeQueue>,
}

impl<'a> Painter<'a> {
    pub(super) fn new(gpu: &'a Gpu, timeout: Option<Duration>, stack_bytes: u32) -> Result<Self> {
        Ok(Self { gpu, timeout, stack_bytes, queue: Some(gpu.device.compute_queue()?) })
    }

    /// Runs `submit` and waits. If either fails, the queue goes, with whatever still runs on it.
    fn run(
        &mut self,
        pixels: usize,
        submit: impl FnOnce(&mut ComputeQueue) -> kfd::Result<()>,
    ) -> Result<()> {
        let mut queue = self.queue.take().map_or_else(|| self.gpu.device.compute_queue(), Ok)?;
        let slowness = if self.gpu.is_hardware() { 0 } else { pixels / SLOW_PIXELS };
        queue.set_timeout(self.timeout.or(Some(TIMEOUT * (1 + slowness as u32))));
        if let Err(error) = submit(&mut queue).and_then(|()| queue.finish()) {
            queue.abort();
            return Err(error.into());
        }
        self.queue = Some(queue);
        Ok(())
    }

    pub(super) fn load(&mut self, source: &Source, code: &[u8]) -> Result<Shader> {
        self.load_code(code).with_context(|| format!("cannot load {}", source.name()))
    }

    fn load_code(&mut self, code: &[u8]) -> Result<Shader> {
        let executable = self.gpu.device.load(code)?;
        // SAFETY: running this code is what the user asks for. It can damage only this process.
        self.run(0, |queue| unsafe { executable.initialize(queue) })?;
        let kernel = executable.kernel("fragment")?;
        let sizes: Vec<_> =
            kernel.parameters().unwrap_or_default().iter().map(|it| it.size).collect();
        let is_spread = match sizes[..] {
            [32] => false,
            [8, 4, 4, 4, 4, 4] => true,
            _ => bail!(
                "its kernel `fragment` has parameters of {sizes:?} bytes; it must take a struct of \
                 {{ unsigned *framebuffer; unsigned width, height, pitch; float time; unsigned frame; }}"
            ),
        };
        Ok(Shader { kernel, is_spread })
    }

    pub(super) fn draw(
        &mut self,
        shader: &Shader,
        canvas: &mut Canvas,
        time: f32,
        frame: u32,
    ) -> Result<()> {
        let (width, height) = (u32::from(canvas.size.width), u32::from(canvas.size.height));
        let (pitch, mut arguments) = (canvas.size.pitch() as u32, ArgumentList::new());
        if shader.is_spread {
            arguments
                .push(&mut canvas.pixels)
                .push(width)
                .push(height)
                .push(pitch)
                .push(time)
                .push(frame);
        } else {
            let framebuffer = canvas.pixels.address().get();
            let uniforms = Uniforms { framebuffer, width, height, pitch, time, frame, padding: 0 };
            arguments.push(Value(uniforms)).push(Indirect(&mut canvas.pixels));
        }
        let grid = Grid::covering((width, height), shader.kernel.required_block().unwrap_or(BLOCK))
            .with_stack_bytes(self.stack_bytes);
        self.run(canvas.pixels.len(), |queue| {
            // SAFETY: as in `load_code`.
            unsafe { queue.launch(&shader.kernel, grid, &arguments) }.map(drop)
        })
        .with_context(|| format!("frame {frame} failed"))
    }
}
