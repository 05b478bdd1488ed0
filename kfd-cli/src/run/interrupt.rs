//! What stops a program from outside: the time-out, Ctrl-C and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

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
    pub(super) fn watch(timeout: Option<Duration>) -> Result<Self> {
        let (signal, is_over) = Default::default();
        let interrupts = Self { started: Instant::now(), timeout, signal, is_over };
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_usize(signal, interrupts.signal.clone(), signal as usize)?;
            signal_hook::flag::register_conditional_default(signal, interrupts.is_over.clone())?;
        }
        let watchdog = interrupts.clone();
        thread::Builder::new().name("watchdog".into()).spawn(move || watchdog.end_a_stuck_run())?;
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
    fn end_a_stuck_run(&self) {
        let ending = loop {
            thread::sleep(Duration::from_millis(200));
            if let Some(ending) = self.pending() {
                break ending;
            }
        };
        thread::sleep(GRACE);
        if !self.is_over.load(Relaxed) {
            // No message: stderr may be that same pipe.
            ending.end_process();
        }
    }
}
