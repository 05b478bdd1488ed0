//! How a run ends, and the exit status of each way.

use std::time::Duration;

use kfd_hostcall::Exit;

const TIMED_OUT: i32 = 124;
const LAUNCHER_FAILED: i32 = 125;
// What a shell reports for SIGABRT, SIGSEGV and SIGPIPE.
const ABORTED: i32 = 134;
const FAULTED: i32 = 139;
const PIPE_BROKE: i32 = 141;

pub(super) enum Ending {
    Exit(Exit),
    Timeout(Duration),
    Signal(i32),
    /// The program ran `__builtin_trap`.
    Trap(String),
    Fault(String),
    Failure(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Ending {
    fn from(error: E) -> Self {
        let error = error.into();
        Self::Failure(match error.downcast_ref() {
            Some(kfd_hostcall::Error::SystemRefused { .. }) => {
                anyhow::anyhow!("{error} without --allow-system")
            }
            _ => error,
        })
    }
}

impl Ending {
    pub(super) fn report(&self) {
        let message = match self {
            Self::Exit(Exit::Abort) => "the program aborted".into(),
            Self::Exit(_) | Self::Signal(_) => return,
            Self::Timeout(limit) => format!("timed out after {} s", limit.as_secs_f64()),
            Self::Trap(message) | Self::Fault(message) => message.clone(),
            Self::Failure(error) => format!("{error:#}"),
        };
        eprintln!("error: {message}");
    }

    pub(super) fn is_success(&self) -> bool {
        matches!(self, Self::Exit(Exit::Status(status)) if status & 0xff == 0)
    }

    /// Ends the process, and with it any waves that still run.
    pub(super) fn end_process(&self) -> ! {
        std::process::exit(match *self {
            Self::Exit(Exit::Status(status)) => status,
            Self::Exit(Exit::BrokenPipe) => PIPE_BROKE,
            Self::Exit(_) | Self::Trap(_) => ABORTED,
            Self::Fault(_) => FAULTED,
            Self::Timeout(_) => TIMED_OUT,
            Self::Failure(_) => LAUNCHER_FAILED,
            Self::Signal(signal) => {
                // A shell stops its own script only if its child dies of the signal.
                _ = signal_hook::low_level::emulate_default_handler(signal);
                128 + signal
            }
        })
    }
}
