//! Runs kernels one by one, and polls a host-call server meanwhile.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use kfd::{
    ArgumentList, Buffer, ComputeQueue, Device, Executable, FaultKind, GpuAddr, Grid, Kernel,
    Polled,
};
use kfd_hostcall::{Status, string_array};
use kfd_sim::Class;

use super::ending::Ending;
use super::interrupt::Interrupts;
use crate::device::Gpu;
use crate::object_file::ObjectFile;

/// A fault this close above a stack is put down to it.
const LARGEST_FRAME: u64 = 64 << 10;

pub(super) trait Server {
    fn poll(&mut self) -> Result<Status, kfd_hostcall::Error>;
    /// Takes in what a kernel has left behind.
    fn drain(&mut self) -> Result<Status, kfd_hostcall::Error>;
}

pub(super) struct Session {
    gpu: Gpu,
    code: ObjectFile,
    pub(super) executable: Executable,
    queue: RefCell<ComputeQueue>,
    interrupts: Interrupts,
    /// Where the stack ends, if it is a buffer of ours and not scratch.
    pub(super) stack_end: Cell<Option<u64>>,
}

impl Session {
    pub(super) fn new(
        gpu: Gpu,
        code: ObjectFile,
        executable: Executable,
        interrupts: Interrupts,
    ) -> Result<Self> {
        let queue = RefCell::new(gpu.device.compute_queue()?);
        Ok(Self { gpu, code, executable, queue, interrupts, stack_end: Cell::new(None) })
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

    /// Serves the program until the kernel ends. An error is any earlier end, an `exit` too.
    pub(super) fn run_kernel(
        &self,
        server: &mut impl Server,
        kernel: &Kernel,
        grid: Grid,
        arguments: &ArgumentList,
    ) -> Result<(), Ending> {
        // SAFETY: running this code is what the user asks for, and the arguments are those of its
        // start code. What it shares with the host is only ever seen as atomics.
        let launched = unsafe { self.queue.borrow_mut().launch(kernel, grid, arguments) };
        // After an interrupt, unlike after the server's own end, there may be output left.
        let mut poll = || match (server.poll(), self.interrupts.pending()) {
            (Err(error), _) => Polled::Stop(Err(error.into())),
            (Ok(Status::Ended(exit)), _) => Polled::Stop(Err(Ending::Exit(exit))),
            (_, Some(interrupt)) => Polled::Stop(Ok(interrupt)),
            (Ok(Status::Busy), _) => Polled::Busy,
            (Ok(Status::Idle), _) => Polled::Idle,
        };
        let interrupt = match launched.and_then(|fence| fence.wait_serving(&mut poll)) {
            Ok(stop) => stop.transpose()?,
            Err(error) => Some(self.diagnose(error)),
        };
        match server.drain()? {
            Status::Ended(exit) => Err(Ending::Exit(exit)),
            _ => interrupt.map_or(Ok(()), Err),
        }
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
        let lines = self.gpu.source_of(&error, &self.code);
        let what = match fault.kind {
            _ if model_gave_up => {
                let error = self.gpu.explain(error.into());
                return error.context(format!("the program failed{place}")).into();
            }
            FaultKind::Abort => return Ending::Trap(format!("the program trapped{place}{lines}")),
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
        let details = report.map_or(lines, |report| format!("\nThe software GPU says: {report}"));
        Ending::Fault(format!("the program had {what}{details}"))
    }
}
