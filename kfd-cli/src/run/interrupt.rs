//! What stops a program from outside: the time-out, Ctrl-C and SIGTERM.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGURG};

use super::ending::Ending;

/// How long the server gets to notice, before the process ends without it.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct Interrupts {
    started: Instant,
    timeout: Option<Duration>,
    signal: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
}

impl Interrupts {
    /// Call this on the server's thread. With `keeps_files`, it has work to do after the program.
    pub(super) fn watch(timeout: Option<Duration>, keeps_files: bool) -> Result<Self> {
        let (signal, is_over) = Default::default();
        let interrupts = Self { started: Instant::now(), timeout, signal, is_over };
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_usize(signal, interrupts.signal.clone(), signal as usize)?;
            signal_hook::flag::register_conditional_default(signal, interrupts.is_over.clone())?;
        }
        let watchdog = interrupts.clone();
        // SAFETY: this call has no conditions.
        let server = keeps_files.then(|| unsafe { libc::pthread_self() } as usize);
        let watch = move || watchdog.end_a_stuck_run(server);
        thread::Builder::new().name("watchdog".into()).spawn(watch)?;
        Ok(interrupts)
    }

    pub(super) fn pending(&self) -> Option<Ending> {
        match self.signal.load(Relaxed) {
            0 => self.timeout.filter(|&limit| self.started.elapsed() >= limit).map(Ending::Timeout),
            signal => Some(Ending::Signal(signal as i32)),
        }
    }

    /// The program is over: what follows is not timed, and signals act as usual.
    pub(super) fn stand_down(&self) {
        self.is_over.store(true, Relaxed);
    }

    /// The server can be stuck in a system call, on a full pipe or in a shell command.
    fn end_a_stuck_run(&self, server: Option<usize>) {
        let ending = loop {
            thread::sleep(Duration::from_millis(200));
            if let Some(ending) = self.pending() {
                break ending;
            }
        };
        thread::sleep(GRACE);
        if let Some(server) = server.filter(|_| !self.is_over.load(Relaxed))
            && abandon_full_streams(server as libc::pthread_t).is_ok()
        {
            thread::sleep(GRACE);
        }
        if !self.is_over.load(Relaxed) {
            // No message: stderr may be that same pipe.
            ending.end_process();
        }
    }
}

/// Frees `server` from a write to a standard stream that nobody reads.
fn abandon_full_streams(server: libc::pthread_t) -> Result<()> {
    let null = File::options().write(true).open("/dev/null")?;
    for fd in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        let mut stream = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
        // SAFETY: `stream` is one live entry. The descriptor stays open, on another file.
        unsafe {
            if libc::poll(&mut stream, 1, 0) == 0 {
                libc::dup2(null.as_raw_fd(), fd);
            }
        }
    }
    // After any handler, the write starts again and looks its descriptor up anew.
    signal_hook::flag::register(SIGURG, Arc::default())?;
    // SAFETY: the server is the main thread, which lasts as long as the process.
    unsafe { libc::pthread_kill(server, SIGURG) };
    Ok(())
}
