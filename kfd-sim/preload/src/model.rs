//! The process's driver and GPUs. They start when it first opens a device, and afresh after `fork`.

use std::ffi::c_int;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io, process, thread};

use kfd_hal::{OpenMode, Os, StateSlot};
use kfd_sim::__private::session::{self, DeviceNumber, Mark, Session, Settings};
use kfd_sim::{Cause, Class, Report, Sim};

use crate::hook::errno;
use crate::inside::{self, Inside};
use crate::paths;

/// How long a program has to notice that the model stopped its GPU, and to say so in its own words.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Model {
    pid: u32,
    pub(crate) sim: Arc<Sim>,
    has_exported: AtomicBool,
    has_printed: AtomicBool,
}

/// Holds a `Model`, with no lock that a fork could leave held.
static MODEL: StateSlot = StateSlot::new();

/// This process's model, if it has started.
pub(crate) fn running() -> Option<&'static Model> {
    MODEL.get()?.downcast_ref::<Model>().filter(|model| model.pid == process::id())
}

/// Makes `fd`, which is open on a stand-in, a new open file of that device.
pub(crate) fn open(number: DeviceNumber, fd: c_int) -> Result<(), c_int> {
    let _inside = Inside::enter();
    let session = paths::session().ok_or(libc::ENODEV)?;
    let model = Model::start(&session).map_err(|error| {
        say(format_args!("the software GPU cannot start: {error}"));
        session.mark(Mark::NotModelled);
        libc::ENODEV
    })?;
    let opened = model.sim.open(&number.path(), OpenMode::ReadWrite).map_err(|it| it.raw())?;
    // SAFETY: the descriptor is new, and the model knows the file by its inode.
    let file = unsafe { File::from_raw_fd(opened.raw()) };
    number.stamp(&file).map_err(|error| error.raw_os_error().unwrap_or(libc::EIO))?;
    // SAFETY: `fd` is the caller's own, and the program has not seen it yet.
    let replaced = unsafe {
        let closes_on_exec = libc::fcntl(fd, libc::F_GETFD) & libc::FD_CLOEXEC != 0;
        libc::dup3(file.as_raw_fd(), fd, if closes_on_exec { libc::O_CLOEXEC } else { 0 })
    };
    if replaced == fd { Ok(()) } else { Err(errno()) }
}

impl Model {
    fn start(session: &Session) -> io::Result<&'static Self> {
        loop {
            let held = MODEL.get();
            if let Some(model) = running() {
                return Ok(model);
            }
            let model = Self {
                pid: process::id(),
                sim: build(session)?,
                has_exported: false.into(),
                has_printed: false.into(),
            };
            session.mark(Mark::Opened);
            // If another thread came first, the next round finds its model.
            let _ = MODEL.replace(held, Box::new(model));
        }
    }

    pub(crate) fn note_export(&self) {
        self.has_exported.store(true, Relaxed);
    }

    /// A dma-buf holds its memory until it is closed, and there are too many ways to hook them all.
    pub(crate) fn release_closed_exports(&self) {
        if self.has_exported.load(Relaxed) {
            self.has_exported.store(session::sweep_exports(&self.sim), Relaxed);
        }
    }
}

fn build(session: &Session) -> io::Result<Arc<Sim>> {
    let json = std::fs::read(session.settings_file()).map_err(|error| {
        io::Error::other(format!("{error}; are the command and its library of one version?"))
    })?;
    let settings: Settings = serde_json::from_slice(&json)?;
    let mut builder = inside::HOST.serve(session.with_timeline(settings.builder()?));
    if settings.trace {
        builder = builder.trace(|line| say(format_args!("{line}")));
    }
    if settings.stats {
        // SAFETY: the function may run on any thread, and this library is never unloaded.
        unsafe { libc::atexit(print_stats) };
    }
    let session = session.clone();
    let builder = builder.on_report(move |report| announce(&session, report, settings.strict));
    builder.build().map_err(io::Error::other)
}

/// A forked child that has started a model of its own comes here twice.
extern "C" fn print_stats() {
    let _inside = Inside::enter();
    if let Some(model) = running().filter(|model| !model.has_printed.swap(true, Relaxed)) {
        say(format_args!("counts of process {}:\n{}", model.pid, model.sim.profile()));
    }
}

fn announce(session: &Session, report: &Report, strict: bool) {
    // Sound clients meet refusals too, so these wait until the program is known to have failed.
    if report.cause == Cause::CallRefused {
        return session.note_refusal(&report.message);
    }
    say(format_args!("{report}"));
    serde_json::to_string(report).into_iter().for_each(|json| session.note_finding(&json));
    let mark = match report.class() {
        Class::Hazard if strict => Mark::Hazard,
        Class::Hazard => return,
        Class::NotModelled if report.errno.is_some() => Mark::CallNotModelled,
        Class::NotModelled => Mark::NotModelled,
        _ => Mark::Fault,
    };
    session.mark(mark);
    // Hardware would have gone on, so the program cannot be expected to have a way out of its wait.
    if matches!(mark, Mark::Hazard | Mark::NotModelled) {
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(GRACE);
            // SAFETY: ending the process is always sound.
            unsafe { libc::_exit(mark.status().into()) }
        });
    }
}

/// Prints a line in one piece. `Stderr` has a lock, which a fork could leave held.
fn say(message: fmt::Arguments<'_>) {
    // SAFETY: the descriptor is only written to, and never closed.
    let mut stderr = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
    let _ = stderr.write_all(format!("kfd sim: {message}\n").as_bytes());
}
