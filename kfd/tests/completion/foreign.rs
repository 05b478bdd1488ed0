//! Other people's fences, with eventfds and pipes standing in for them.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use futures_lite::future::{block_on, poll_once, zip};
use kfd::foreign::{FenceError, unblock, wait, wait_async};
use rustix::event::{EventfdFlags, eventfd};

use crate::PATIENCE;

fn unsignalled() -> OwnedFd {
    eventfd(0, EventfdFlags::CLOEXEC).unwrap()
}

#[test]
fn two_futures_on_one_fence_both_wake_and_leave_it_signalled() {
    let fence = unsignalled();
    let mut both = Box::pin(zip(wait_async(&fence, Some(PATIENCE)), wait_async(&fence, None)));
    assert_eq!(block_on(poll_once(&mut both)), None);
    rustix::io::write(&fence, &1u64.to_ne_bytes()).unwrap();
    assert_eq!(block_on(both), (Ok(()), Ok(())));
    assert_eq!(wait(&fence, Some(Duration::ZERO)), Ok(()));
}

#[test]
fn a_time_out_a_bad_descriptor_and_a_broken_fence_are_told_apart() {
    let soon = Some(Duration::from_millis(5));
    assert_eq!(block_on(wait_async(unsignalled(), soon)), Err(FenceError::TimedOut));

    // SAFETY: no process has this many descriptors, so it names nothing that could be misused.
    let closed = unsafe { BorrowedFd::borrow_raw(i32::MAX) };
    assert_eq!(block_on(wait_async(closed, soon)), Err(FenceError::BadDescriptor));

    let (fence, signaller) = std::io::pipe().unwrap();
    let mut pending = Box::pin(wait_async(&fence, Some(PATIENCE)));
    assert_eq!(block_on(poll_once(&mut pending)), None);
    drop(signaller);
    assert_eq!(block_on(pending), Err(FenceError::Broken));
}

#[test]
fn a_blocking_call_leaves_the_executor_free() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let blocked = unblock(move || receiver.recv_timeout(PATIENCE));
    assert_eq!(block_on(zip(blocked, async { sender.send(42) })), (Ok(42), Ok(())));
}
