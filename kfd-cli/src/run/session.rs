//! Runs kernels one by one, and polls a host-call server meanwhile.

use std::cell::Cell;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use kfd::{ArgumentList, Buffer, ComputeQueue, Device, Executable, FaultKind, GpuAddr, Grid};
use kfd_hostcall::{Status, string_array};
use kfd_sim::Class;

use super::ending::Ending;
use super::interrupt::Interrupts;
use crate::device::Gpu;

/// The turns of one call follow each other closely, so the server stays awake for this long.
const SPIN: Duration = Duration::from_micros(500);
const LONGEST_NAP: Duration = Duration::from_millis(10);
/// A fault this close above a stack is put down to it.
const LARGEST_FRAME: u64 = 64 << 10;

pub(super) trait Server {
    fn poll(&mut self) -> Result<Status, kfd_hostcall::Error>;
    /// Takes in what a kernel has left behind.
    fn drain(&mut self) -> Result<Status, kfd_hostcall::Error>;
}

pub(super) struct Session {
    gpu: Gpu,
    pub(super) executable: Arc<Executable>,
    queue: Arc<Mutex<ComputeQueue>>,
    interrupts: Interrupts,
    /// Where the stack ends, if it is a buffer of ours and not scratch.
    pub(super) stack_end: Cell<Option<u64>>,
}

impl Session {
    pub(super) fn new(gpu: Gpu, executable: Executable, interrupts: Interrupts) -> Result<Self> {
        let queue = Arc::new(Mutex::new(gpu.device.compute_queue()?));
        Ok(Self {
            gpu,
            executable: executable.into(),
            queue,
            interrupts,
            stack_end: Cell::new(None),
        })
    }

    pub(super) fn device(&self) -> &Device {
        &self.gpu.device
    }

    pub(super) fn has_kernel(&self, name: &str) -> bool {
        self.executable.kernel_names().any(|it| it.as_bytes() == name.as_bytes())
    }

    /// The bytes of a variable that the program need not have.
    pub(super) fn variable(&self, name: &str) -> Result<Option<Buffer<u8>>> {
        match self.executable.global(name) {
            Err(error) if error.kind() == kfd::ErrorKind::NoSymbol => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Sets a 64-bit variable, if the program has one of that name.
    pub(super) fn set_variable(&self, name: &str, value: u64) -> Result<()> {
        match self.variable(name)? {
            Some(mut variable) if variable.len() == 8 => {
                Ok(variable.write(0, &value.to_le_bytes())?)
            }
            _ => Ok(()),
        }
    }

    /// An `argv` or `envp`.
    pub(super) fn upload_strings(&self, strings: &[OsString]) -> Result<Buffer<u8>> {
        let strings: Vec<_> = strings.iter().map(|string| string.as_bytes()).collect();
        let mut buffer = self.device().alloc(string_array(0, &strings).len())?;
        buffer.write(0, &string_array(buffer.address().get(), &strings))?;
        Ok(buffer)
    }

    pub(super) fn upload_environment(&self) -> Result<Buffer<u8>> {
        let entry = |(name, value)| OsString::from_iter([name, "=".into(), value]);
        self.upload_strings(&std::env::vars_os().map(entry).collect::<Vec<_>>())
    }

    pub(super) fn run_kernel(
        &self,
        server: &mut impl Server,
        name: &str,
        grid: Grid,
        arguments: &ArgumentList,
    ) -> Result<(), Ending> {
        let (kernel, arguments) = (self.executable.kernel(name)?, arguments.clone());
        self.serve_during(server, move |queue| {
            // SAFETY: running this code is what the user asks for, and the arguments are those of
            // its start code. What it shares with the host is only ever seen as atomics.
            unsafe { queue.launch(&kernel, grid, &arguments) }?.wait()
        })
    }

    /// Serves the program while `work` waits for it on another thread. An error is any end to the
    /// program before that of `work`, an `exit` too.
    pub(super) fn serve_during(
        &self,
        server: &mut impl Server,
        work: impl FnOnce(&mut ComputeQueue) -> kfd::Result<()> + Send + 'static,
    ) -> Result<(), Ending> {
        let (queue, (sender, finished)) = (self.queue.clone(), mpsc::channel());
        thread::Builder::new().name("launch".into()).spawn(move || {
            sender.send(work(&mut queue.lock().unwrap_or_else(PoisonError::into_inner)))
        })?;

        let mut last_work = Instant::now();
        let outcome = loop {
            if worked(server.poll()?)? {
                last_work = Instant::now();
            } else {
                let idle = last_work.elapsed();
                let nap = if idle < SPIN { Duration::ZERO } else { LONGEST_NAP.min(idle / 8) };
                match finished.recv_timeout(nap) {
                    Ok(outcome) => break outcome.map_err(|error| self.diagnose(error)),
                    Err(RecvTimeoutError::Timeout) => thread::yield_now(),
                    Err(RecvTimeoutError::Disconnected) => Err(anyhow!("the launch panicked"))?,
                }
            }
            if let Some(ending) = self.interrupts.pending() {
                break Err(ending);
            }
        };
        worked(server.drain()?)?;
        outcome
    }

    fn is_past_the_stack(&self, page: GpuAddr) -> bool {
        let beyond = self.stack_end.get().and_then(|end| page.get().checked_sub(end));
        beyond.is_some_and(|bytes| bytes < LARGEST_FRAME)
    }

    fn diagnose(&self, error: kfd::Error) -> Ending {
        let (Some(fault), report) = (error.fault(), self.gpu.report()) else {
            return error.into();
        };
        let model_gave_up = report
            .as_ref()
            .is_some_and(|it| matches!(it.class(), Class::Hazard | Class::NotModelled));
        // The driver does not say which instruction had a memory fault, but the software GPU does.
        let reported = report.as_ref().and_then(|it| it.pc).map(GpuAddr::new);
        let location = fault.location.clone().or(reported.map(|pc| self.executable.locate(pc)));
        let place = location.map(|location| format!(" at {location}")).unwrap_or_default();
        let what = match fault.kind {
            _ if model_gave_up => {
                let error = self.gpu.explain(error.into());
                return error.context(format!("the program failed{place}")).into();
            }
            FaultKind::Abort => return Ending::Trap(format!("the program trapped{place}")),
            FaultKind::Memory { address, .. } if self.is_past_the_stack(address) => {
                format!("a stack overflow{place}; raise --stack")
            }
            FaultKind::Memory { address, .. } => {
                format!("a memory fault{place}, in the page at {address}")
            }
            FaultKind::BadAddress => format!("a fault{place}, on an impossible address"),
            FaultKind::IllegalInstruction => format!("an illegal instruction{place}"),
            _ => return Ending::Fault(format!("{:#}", self.gpu.explain(error.into()))),
        };
        let details = report.map(|report| format!("\nThe software GPU says: {report}"));
        Ending::Fault(format!("the program had {what}{}", details.unwrap_or_default()))
    }
}

fn worked(status: Status) -> Result<bool, Ending> {
    match status {
        Status::Ended(exit) => Err(Ending::Exit(exit)),
        status => Ok(status == Status::Busy),
    }
}
