//! Waits for the program, which gets the signals that are sent to us and does not outlive us.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, ptr};

use libc::sigset_t;

const HELD: [c_int; 7] = [
    libc::SIGCHLD,
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGUSR1,
    libc::SIGUSR2,
];

/// Signals that are blocked, to be taken one by one. Handlers would undo what `nohup` has set.
pub(crate) struct Signals {
    held: sigset_t,
    blocked_before: sigset_t,
}

impl Signals {
    /// The process must have no other thread.
    pub(crate) fn hold() -> Self {
        let (mut held, mut before) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
        // SAFETY: each set is filled in before it is read, and no handler is installed.
        unsafe {
            libc::sigemptyset(held.as_mut_ptr());
            for signal in HELD {
                libc::sigaddset(held.as_mut_ptr(), signal);
            }
            // Were it ignored, the kernel would keep no exit status.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_BLOCK, held.as_ptr(), before.as_mut_ptr());
            Self { held: held.assume_init(), blocked_before: before.assume_init() }
        }
    }

    /// Runs `command` to its end; `None` if it was killed because the time ran out.
    pub(crate) fn supervise(
        &self,
        mut command: Command,
        timeout: Option<Duration>,
    ) -> io::Result<Option<ExitStatus>> {
        let blocked = self.blocked_before;
        // SAFETY: both calls are safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, ptr::null_mut());
                Ok(())
            })
        };
        let (mut child, started) = (command.spawn()?, Instant::now());
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status));
            }
            let left = timeout.unwrap_or(Duration::MAX).saturating_sub(started.elapsed());
            if left.is_zero() {
                return child.kill().and_then(|()| child.wait()).map(|_| None);
            }
            if let Some(signal) = self.next_to_pass_on(left) {
                // SAFETY: the child has not been waited for, so the id is still its own.
                unsafe { libc::kill(child.id() as libc::pid_t, signal) };
            }
        }
    }

    fn next_to_pass_on(&self, patience: Duration) -> Option<c_int> {
        let patience = libc::timespec {
            tv_sec: patience.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: patience.subsec_nanos() as _,
        };
        // SAFETY: zeroes are a valid `siginfo_t`, and the pointers are to live values.
        let (signal, details) = unsafe {
            let mut details: libc::siginfo_t = MaybeUninit::zeroed().assume_init();
            (libc::sigtimedwait(&self.held, &mut details, &patience), details)
        };
        // A terminal's keys reach the whole group, so the program has had them already.
        let is_from_keys = details.si_code == libc::SI_KERNEL && signal != libc::SIGHUP;
        (signal > 0 && signal != libc::SIGCHLD && !is_from_keys).then_some(signal)
    }
}
