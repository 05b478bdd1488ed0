//! `kfd launch`: runs any kernel, with files as its buffers.

mod argument;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kfd::{
    ArgumentList, Buffer, Device, GpuAddr, Grid, Lds, LoadOptions, Memory, OutputStream,
    QueueOptions,
};

use self::argument::Argument;
use crate::checking::Checking;
use crate::device::{Choice, Hazards, Needs};
use crate::object_file::ObjectFile;
use crate::output::printable;
use crate::replacement::Replacement;
use crate::{number, output};

/// The most that is read from a pipe, whose size is not known beforehand.
const LONGEST_STREAM: u64 = 1 << 30;
/// In pages of their own, buffers are likelier to fault when a kernel overruns them.
const MEMORY: Memory = Memory::vram().dedicated();

/// A buffer, and the file that it goes to.
type Output = (Buffer<u8>, Replacement);

#[derive(clap::Args)]
#[command(after_help = argument::HELP)]
pub(crate) struct Args {
    /// A code object, an offload bundle, or a host library that holds GPU code
    object: PathBuf,
    /// The kernel's name
    kernel: String,
    /// The number of workgroups
    #[arg(long, value_name = "X[,Y,Z]", value_parser = number::dimensions)]
    grid: [u32; 3],
    /// The number of threads in a workgroup
    #[arg(long, value_name = "X[,Y,Z]", value_parser = number::dimensions)]
    block: [u32; 3],
    /// Bytes of dynamic LDS for each workgroup
    #[arg(long, value_name = "BYTES", default_value = "0", value_parser = number::parse::<u32>)]
    lds: u32,
    /// Bytes of stack for each thread, if the kernel's is dynamic
    #[arg(long, value_name = "BYTES", default_value_t = Grid::DEFAULT_STACK_BYTES, value_parser = number::parse::<u32>)]
    stack: u32,
    /// Keep all workgroups resident at once, as a grid barrier needs
    #[arg(long)]
    cooperative: bool,
    /// Give up if the kernel runs for longer
    #[arg(long, value_name = "SECONDS", value_parser = number::seconds)]
    timeout: Option<Duration>,
    /// Take code built for a similar GPU, if there is none for this one
    #[arg(long)]
    sibling: bool,
    #[command(flatten)]
    hazards: Hazards,
    #[command(flatten)]
    timeline: crate::timeline::Args,
    /// The kernel's arguments, in order
    #[arg(value_name = "ARG", value_parser = argument::Parser)]
    arguments: Vec<Argument>,
    #[command(flatten)]
    checking: Checking,
}

pub(crate) fn run(args: &Args, choice: Choice) -> Result<()> {
    let code = ObjectFile::open(&args.object)?;
    let gpu = choice.open(Needs {
        code: Some(&code),
        allowed: &args.hazards.allow,
        checking: Some(&args.checking),
        ..Needs::default()
    })?;
    let (recording, findings) = (args.timeline.record(&gpu.device)?, args.checking.begin()?);
    let launched = args.launch(&gpu.device, &code).map_err(|error| gpu.explain_in(&code, error));
    launched.and(recording.write()).and(args.checking.conclude(findings, gpu.sim.as_deref()))
}

impl Args {
    fn launch(&self, gpu: &Device, code: &[u8]) -> Result<()> {
        let options =
            if self.sibling { LoadOptions::new().accept_sibling() } else { LoadOptions::new() };
        let executable = gpu
            .load_with(code, options)
            .with_context(|| format!("cannot load {}", printable(&self.object)))?;
        // The library would ignore a failure to write the kernel's text.
        let (sender, failure) = mpsc::sync_channel(1);
        gpu.context().set_output(move |stream, text| match stream {
            OutputStream::Stderr => drop(std::io::stderr().write_all(text)),
            OutputStream::Stdout => {
                if let Err(error) = output::stream(|out| Ok(out.write_all(text)?)) {
                    _ = sender.try_send(error);
                }
            }
        })?;
        let (arguments, mut outputs) = self.arguments(gpu)?;
        // Room for the largest arguments that a compiler allows.
        let options = QueueOptions::new().argument_bytes(16 << 20);
        let mut queue =
            gpu.compute_queue_with(if self.cooperative { options.cooperative() } else { options })?;
        queue.set_timeout(self.timeout);

        let grid =
            Grid::new(self.grid, self.block).with_lds_bytes(self.lds).with_stack_bytes(self.stack);
        // SAFETY: running this code is what the user asks for. A kernel that strays can damage only
        // this process, whose sole job it is.
        let mut run = || unsafe {
            executable.initialize(&mut queue)?;
            queue.launch(&executable.kernel(&self.kernel)?, grid, &arguments)?;
            queue.finish()?;
            executable.finalize(&mut queue)
        };
        if let Err(error) = run() {
            queue.abort();
            return Err(error.into());
        }

        failure.try_recv().map_or(Ok(()), Err)?;

        // No file is replaced until all are written, and what goes to a stream cannot be undone.
        outputs.sort_by_key(|(_, replacement)| replacement.is_stream());
        let mut written = Vec::new();
        for (buffer, mut replacement) in outputs {
            replacement.write(&|file| buffer.read_to_writer(file))?;
            written.push(replacement);
        }
        written.into_iter().try_for_each(Replacement::commit)
    }

    /// The arguments, and the buffers that go to files.
    fn arguments(&self, gpu: &Device) -> Result<(ArgumentList, Vec<Output>)> {
        let (mut list, mut outputs) = (ArgumentList::new(), Vec::<(_, Replacement)>::new());
        for argument in &self.arguments {
            let (mut buffer, path) = match argument {
                Argument::InOut(path) => (upload(gpu, path)?, path),
                Argument::Out(path, bytes) => (gpu.zeroed_in(*bytes, MEMORY)?, path),
                other => {
                    match other {
                        Argument::In(path) => list.push(&mut upload(gpu, path)?),
                        Argument::Value(bytes) => list.push_bytes(bytes),
                        Argument::Lds(bytes) => list.push(Lds(*bytes)),
                        _ => list.push(GpuAddr::NULL),
                    };
                    continue;
                }
            };
            let replacement = Replacement::begin(path)?;
            let twice = outputs.iter().any(|(_, other)| other.replaces_same_file(&replacement));
            ensure!(!twice, "two arguments would both be written to {}", printable(path));
            list.push(&mut buffer);
            outputs.push((buffer, replacement));
        }
        Ok((list, outputs))
    }
}

fn upload(gpu: &Device, path: &Path) -> Result<Buffer<u8>> {
    let read = || -> Result<_> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() != 0 {
            let mut buffer = gpu.alloc_in(metadata.len().try_into()?, MEMORY)?;
            buffer.write_from_reader(file)?;
            return Ok(buffer);
        }
        let mut bytes = Vec::new();
        file.take(LONGEST_STREAM + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= LONGEST_STREAM,
            "a pipe may bring at most 1 GiB; save it as a file first"
        );
        Ok(gpu.upload_in(&bytes, MEMORY)?)
    };
    read().with_context(|| format!("cannot read {}", printable(path)))
}
