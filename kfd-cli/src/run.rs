//! `kfd run`: runs a C `main` on the GPU, and serves its stdio and files.

mod ending;
mod files;
mod gcc;
mod heap;
mod interrupt;
mod llvm;
mod session;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::ValueHint;
use kfd::LoadOptions;
use kfd_hostcall::{Exit, Host};

use self::ending::Ending;
use self::files::MemoryFiles;
use self::interrupt::Interrupts;
use self::session::Session;
use crate::checking::Checking;
use crate::device::{Choice, Hazards, Needs};
use crate::object_file::ObjectFile;
use crate::output::printable;
use crate::{number, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The program, linked with LLVM's libc or built by GCC, and its arguments
    #[arg(value_name = "PROGRAM [ARG]", required_unless_present = "print_shim")]
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    /// Bytes of stack for each thread [default: 16 KiB for LLVM, 1 MiB for GCC 14]
    #[arg(long, value_name = "BYTES", value_parser = positive)]
    stack: Option<u32>,
    /// Bytes of heap for a GCC program
    #[arg(long, value_name = "BYTES", default_value_t = 10 << 20, value_parser = number::parse::<usize>)]
    heap: usize,
    /// Stop the program if it runs for longer, with status 124
    #[arg(long, value_name = "SECONDS", value_parser = number::seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    hazards: Hazards,
    #[command(flatten)]
    timeline: crate::timeline::Args,
    /// Let system() run shell commands
    #[arg(long, conflicts_with_all = ["dir", "memfs"])]
    allow_system: bool,
    /// Print the C file that gives GCC programs files, and exit
    #[arg(long, conflicts_with = "command")]
    print_shim: bool,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    files: files::Args,
    #[command(flatten)]
    checking: Checking,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Grid, for LLVM programs")]
struct Shape {
    /// Threads in a block; each runs main
    #[arg(long, visible_alias = "threads", value_name = "N", default_value_t = 1, value_parser = positive)]
    threads_x: u32,
    /// The same in the second dimension
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive)]
    threads_y: u32,
    /// The same in the third dimension
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive)]
    threads_z: u32,
    /// Blocks in the grid
    #[arg(long, visible_alias = "blocks", value_name = "N", default_value_t = 1, value_parser = positive)]
    blocks_x: u32,
    /// The same in the second dimension
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive)]
    blocks_y: u32,
    /// The same in the third dimension
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = positive)]
    blocks_z: u32,
}

impl Shape {
    fn grid(&self) -> kfd::Grid {
        let blocks = [self.blocks_x, self.blocks_y, self.blocks_z];
        kfd::Grid::new(blocks, [self.threads_x, self.threads_y, self.threads_z])
    }
}

fn positive(text: &str) -> Result<u32> {
    Some(number::parse(text)?).filter(|&value| value != 0).context("the number must be at least 1")
}

/// Returns only from `--print-shim`: a run ends the process, as waves may still be running.
pub(crate) fn run(args: &Args, choice: Choice) -> Result<()> {
    if args.print_shim {
        return output::print(kfd_hostcall::gcc::SHIM_SOURCE);
    }
    let ending = args.run_with_files(choice).unwrap_or_else(|failure| failure);
    ending.report();
    ending.end_process()
}

impl Args {
    fn run_with_files(&self, choice: Choice) -> Result<Ending, Ending> {
        let code = ObjectFile::open(self.program())?;
        let (mut host, memory_files) = self.files.open()?;
        if self.allow_system {
            host = host.with_shell(shell);
        }
        let gpu = choice.open(Needs {
            code: Some(&code),
            allowed: &self.hazards.allow,
            checking: Some(&self.checking),
            ..Needs::default()
        })?;
        let recording = self.timeline.record(&gpu.device)?;
        let (findings, sim) = (self.checking.begin()?, gpu.sim.clone());
        // The start code of each kind of program decides who runs its constructors.
        let executable = (gpu.device.load_with(&code, LoadOptions::new().skip_initializers()))
            .with_context(|| format!("cannot load {}", printable(self.program())))?;

        let interrupts = Interrupts::watch(self.timeout, memory_files.is_some())?;
        let session = Session::new(gpu, code, executable, interrupts.clone())?;
        let ending = self.launch(&session, host).map_or_else(|early| early, Ending::Exit);
        interrupts.stand_down();
        // Dropping the queue would wait for the waves of a program that ended early.
        std::mem::forget(session);

        let failures = memory_files.map(MemoryFiles::copy_out);
        let failures: Vec<_> = failures
            .into_iter()
            .flatten()
            .chain(recording.write().err())
            .chain(self.checking.conclude(findings, sim.as_deref()).err())
            .map(Ending::Failure)
            .collect();
        // The program's own failure decides the status, if it had one.
        let mut endings = std::iter::once(ending).filter(|it| !it.is_success()).chain(failures);
        let ending = endings.next().unwrap_or(Ending::Exit(Exit::Status(0)));
        endings.for_each(|other| other.report());
        Ok(ending)
    }

    fn launch(&self, session: &Session, host: Host) -> Result<Exit, Ending> {
        if session.has_kernel("_start") {
            return llvm::run(self, session, host);
        }
        if session.has_kernel("main") {
            return gcc::run(self, session, host);
        }
        Err(anyhow!(
            "{} is not a whole program: it has neither LLVM's kernel `_start` nor GCC's `main`; \
             link it with crt1.o and libc, or run a single kernel with `kfd launch`",
            printable(self.program())
        ))?
    }

    fn program(&self) -> &Path {
        self.command[0].as_ref()
    }
}

/// C's `system`.
fn shell(command: &[u8]) -> i32 {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "--"]).arg(std::ffi::OsStr::from_bytes(command));
    shell.status().map_or(-1, ExitStatusExt::into_raw)
}
