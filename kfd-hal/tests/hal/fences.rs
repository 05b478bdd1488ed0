use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::thread::JoinHandleExt;
use std::thread;
use std::time::{Duration, Instant};

use kfd_hal::{Errno, Fd, FenceError, Linux, wait_for_fence};

use crate::fake::Fake;

fn wait(fence: &impl AsRawFd, timeout: Option<Duration>) -> Result<(), FenceError> {
    // SAFETY: the borrow keeps it open.
    wait_for_fence(&Linux, unsafe { Fd::from_raw(fence.as_raw_fd()) }, timeout)
}

fn eventfd() -> File {
    // SAFETY: the new descriptor belongs to nobody else.
    unsafe { File::from_raw_fd(libc::eventfd(0, libc::EFD_CLOEXEC)) }
}

#[test]
fn an_eventfd_signals_from_another_thread_and_keeps_its_count() {
    let fence = eventfd();
    assert_eq!(wait(&fence, Some(Duration::ZERO)), Err(FenceError::TimedOut));
    thread::scope(|scope| {
        scope.spawn(|| (&fence).write_all(&3_u64.to_ne_bytes()).unwrap());
        assert_eq!(wait(&fence, Some(Duration::MAX)), Ok(()));
    });
    let mut count = [0; 8];
    (&fence).read_exact(&mut count).unwrap();
    assert_eq!(u64::from_ne_bytes(count), 3);
}

#[test]
fn signals_neither_cut_a_wait_short_nor_prolong_it_for_ever() {
    extern "C" fn ignore(_: i32) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGUSR1, ignore as *const () as usize) };
    let (started, timeout) = (Instant::now(), Duration::from_millis(30));
    let waiter = thread::spawn(move || wait(&eventfd(), Some(timeout)));
    while !waiter.is_finished() {
        // SAFETY: the thread has not been joined.
        unsafe { libc::pthread_kill(waiter.as_pthread_t(), libc::SIGUSR1) };
        thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(waiter.join().unwrap(), Err(FenceError::TimedOut));
    assert!(started.elapsed() >= timeout);
}

#[test]
fn a_closed_descriptor_and_an_abandoned_pipe_are_told_apart() {
    assert_eq!(wait(&i32::MAX, None), Err(FenceError::BadDescriptor));
    assert_eq!(wait(&-1, None), Err(FenceError::BadDescriptor));
    let (abandoned, _) = io::pipe().unwrap();
    assert_eq!(wait(&abandoned, None), Err(FenceError::Broken));
}

#[test]
fn a_sync_file_that_signalled_an_error_gives_that_error() {
    for (status, outcome) in [(1, Ok(())), (-125, Err(FenceError::Failed(Errno::ECANCELED)))] {
        let os = Fake::with_driver(move |request, info| {
            assert_eq!((request, &*info), (0xc038_3e04, &[0; 56][..]));
            info[32..36].copy_from_slice(&i32::to_ne_bytes(status));
            Ok(())
        });
        assert_eq!(wait_for_fence(&os, os.kfd().fd(), None), outcome);
    }
}
