//! A thread runs the model as it would run the kernel: its calls pass the hooks by, and signals
//! wait until it returns. The model's own threads start that way, and never return.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use kfd_sim::__private::session::Host;
use libc::sigset_t;

thread_local! {
    /// While the thread is inside, the signals that the program itself has blocked.
    static BLOCKED_OUTSIDE: Cell<Option<sigset_t>> = const { Cell::new(None) };
}

pub(crate) const HOST: Host = Host {
    on_thread_start: || std::mem::forget(Inside::enter()),
    is_signal_pending: || pending_signals().next().is_some(),
};

/// The thread is inside while this lives.
pub(crate) struct Inside(());

impl Inside {
    /// `None` if the thread is inside already.
    pub(crate) fn enter() -> Option<Self> {
        if BLOCKED_OUTSIDE.get().is_some() {
            return None;
        }
        // SAFETY: zeroes are an empty set, and the pointers are to live ones.
        let before = unsafe {
            let (mut all, mut before) = (zeroed(), zeroed());
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
            before
        };
        BLOCKED_OUTSIDE.set(Some(before));
        Some(Self(()))
    }

    /// Whether a call that was interrupted starts again, as it does unless a handler lacks `SA_RESTART`.
    pub(crate) fn restarts(&self) -> bool {
        pending_signals().all(|signal| {
            // SAFETY: zeroes are a valid action, and this only reads the current one.
            let action = unsafe {
                let mut action: libc::sigaction = zeroed();
                libc::sigaction(signal, null(), &mut action);
                action
            };
            matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
                || action.sa_flags & libc::SA_RESTART != 0
        })
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        if let Some(before) = BLOCKED_OUTSIDE.take() {
            // SAFETY: the set is the thread's earlier one.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut()) };
        }
    }
}

/// The signals that the thread will take when it leaves.
fn pending_signals() -> impl Iterator<Item = c_int> {
    // SAFETY: zeroes are an empty set, which the call fills in.
    let pending = unsafe {
        let mut pending = zeroed();
        libc::sigpending(&mut pending);
        pending
    };
    // SAFETY: the set is valid.
    let has = |set: &sigset_t, signal| unsafe { libc::sigismember(set, signal) } == 1;
    let blocked = BLOCKED_OUTSIDE.get();
    (1..=libc::SIGRTMAX())
        .filter(move |&signal| has(&pending, signal) && blocked.is_some_and(|it| !has(&it, signal)))
}
