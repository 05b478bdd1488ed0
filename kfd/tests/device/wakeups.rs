//! No wake-up is lost or repeated.
//!
//! A lost one only costs the runtime 100 ms, which no test may measure. So these cases take that
//! safety net away, and count the sleeps.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use kfd::abi::ioctl::{
    AMDKFD_IOC_WAIT_EVENTS, KFD_IOC_WAIT_RESULT_TIMEOUT, kfd_ioctl_wait_events_args,
};
use kfd::hal::{Advice, Backing, Errno, Fd, OpenMode, Os, Placement, Protection, StateSlot};
use kfd::{Compute, Condition, Context, Grid, QueueOptions, Sdma, SignalUpdate};
use kfd_sim::Sim;

use crate::harness::*;

pub(crate) const CASES: &[Case] = &[
    case!(every_sleeper_is_woken_and_none_spins::<Compute>).on(FEW).simulated(),
    case!(every_sleeper_is_woken_and_none_spins::<Sdma>).on(FEW).simulated(),
    case!(a_trap_and_an_abort_wake_their_sleepers).once().simulated(),
    case!(a_launch_that_is_overlapped_still_wakes_its_sleeper).on(FEW).simulated(),
];

/// A machine on which a sleep ends only by an event.
#[derive(Debug)]
struct DeepSleep {
    sim: Arc<Sim>,
    sleeps: AtomicU64,
}

macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $name(&self, $($argument: $type),*) -> $result {
            self.sim.$name($($argument),*)
        }
    )*};
    ($(unsafe fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        unsafe fn $name(&self, $($argument: $type),*) -> $result {
            // SAFETY: the caller's promise.
            unsafe { self.sim.$name($($argument),*) }
        }
    )*};
}

// SAFETY: every call goes to the software GPU, and only time-outs change.
unsafe impl Os for DeepSleep {
    forward! {
        fn open(path: &str, mode: OpenMode) -> Result<Fd, Errno>;
        fn read(fd: Fd, buffer: &mut [u8]) -> Result<usize, Errno>;
        fn read_dir(path: &str, each: &mut dyn FnMut(&str)) -> Result<(), Errno>;
        fn now() -> Duration;
        fn futex_wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) -> ();
        fn futex_wake(word: &AtomicU32, count: u32) -> ();
        fn state() -> &StateSlot;
    }

    forward! {
        unsafe fn close(fd: Fd) -> ();
        unsafe fn mmap(at: Placement, len: usize, access: Protection, backing: Backing)
            -> Result<NonNull<u8>, Errno>;
        unsafe fn munmap(at: NonNull<u8>, len: usize) -> Result<(), Errno>;
        unsafe fn madvise(at: NonNull<u8>, len: usize, advice: Advice) -> Result<(), Errno>;
    }

    unsafe fn ioctl(&self, fd: Fd, request: u32, argument: *mut c_void) -> Result<(), Errno> {
        let wait = argument.cast::<kfd_ioctl_wait_events_args>();
        // SAFETY: the caller's promise, by which this request has that argument.
        unsafe {
            if request != AMDKFD_IOC_WAIT_EVENTS {
                return self.sim.ioctl(fd, request, argument);
            }
            self.sleeps.fetch_add(1, Relaxed);
            (*wait).timeout = PATIENCE.as_millis() as u32;
            let result = self.sim.ioctl(fd, request, argument);
            assert_ne!((*wait).wait_result, KFD_IOC_WAIT_RESULT_TIMEOUT, "a wake-up was lost");
            result
        }
    }
}

fn deep_sleep(rig: &Rig) -> Outcome<(Arc<DeepSleep>, Context)> {
    let os = Arc::new(DeepSleep { sim: Sim::new(rig.gpu.target())?, sleeps: 0.into() });
    let context = Context::with_os(os.clone())?;
    context.device(0)?.set_prefer_aql(rig.queue::<Compute>()?.is_aql());
    Ok((os, context))
}

/// A baton goes from the host to a queue, and from there to four threads, which all answer.
fn every_sleeper_is_woken_and_none_spins<E: AnyEngine>(rig: &Rig) -> Outcome {
    const ROUNDS: u64 = 60;
    let (os, context) = deep_sleep(rig)?;
    let mut queue = E::open(&context.device(0)?, QueueOptions::new())?;
    let (go, passed, seen) = (context.signal(0)?, context.signal(0)?, context.signal(0)?);
    let mut fences = Vec::new();
    for round in 1..=ROUNDS {
        queue.wait_signal(&go, Condition::AtLeast(round))?;
        fences.push(queue.signal(&passed, SignalUpdate::Set(round))?);
    }
    on_threads(5, |index| {
        for (fence, round) in fences.iter().zip(1..) {
            match index {
                0 => {
                    std::thread::sleep(Duration::from_micros(round % 4 * 100));
                    go.store(round)?;
                    seen.wait(Condition::Equal(4 * round))?;
                    continue;
                }
                1 | 2 => fence.wait()?,
                _ => assert_eq!(passed.wait(Condition::AtLeast(round))?, round),
            }
            seen.add(1)?;
        }
        Ok(())
    })?;
    // A round has twelve wake-ups, and the driver may keep a signal for each waiter too.
    let sleeps = os.sleeps.load(Relaxed);
    assert!((1..=24 * ROUNDS).contains(&sleeps), "{sleeps} sleeps");
    assert_eq!(os.sim.problems(), []);
    Ok(())
}

fn a_trap_and_an_abort_wake_their_sleepers(rig: &Rig) -> Outcome {
    let (_, context) = deep_sleep(rig)?;
    let gpu = context.device(0)?;
    let kernels = Basics::load(&gpu, BASICS)?;
    for traps in [true, false] {
        let (mut queue, go, done) = (gpu.compute_queue()?, context.signal(0)?, context.signal(0)?);
        queue.wait_signal(&go, Condition::Equal(1))?;
        kernels.trap(&mut queue, "aborts", &mut gpu.alloc(1)?)?;
        let fence = queue.signal(&done, SignalUpdate::Set(1))?;
        let queue = std::sync::Mutex::new(Some(queue));
        on_threads(5, |index| {
            let error = match index {
                0 | 1 => fence.wait().unwrap_err(),
                2 | 3 => done.wait(Condition::Equal(1)).unwrap_err(),
                _ => {
                    std::thread::sleep(BRIEF);
                    match traps {
                        true => go.store(1)?,
                        false => queue.lock().unwrap().take().unwrap().abort(),
                    }
                    return Ok(());
                }
            };
            assert_eq!(error.fault().is_some(), traps, "{error}");
            Ok(())
        })?;
    }
    Ok(())
}

/// The second launch ends only after the sleeper has woken, so its interrupt cannot serve.
fn a_launch_that_is_overlapped_still_wakes_its_sleeper(rig: &Rig) -> Outcome {
    let (_, context) = deep_sleep(rig)?;
    let gpu = context.device(0)?;
    let kernel = Basics::load(&gpu, BASICS)?.code.kernel("rendezvous")?;
    let mut queue = gpu.compute_queue_with(QueueOptions::new().xcc(0))?;
    let words = [gpu.shared::<u32>(1)?, gpu.shared::<u32>(1)?];
    let arrive = |index: usize| words[index].atomics().map(|it| it[0].fetch_add(1, Relaxed));
    // SAFETY: each touches its word, and waits there for the host.
    let first = unsafe {
        let first = queue.launch(&kernel, Grid::new(1, 1), (&words[0], 2u32))?;
        queue.overlap().launch(&kernel, Grid::new(1, 1), (&words[1], 2u32))?;
        first
    };
    words.iter().try_for_each(|word| await_word(word, 0))?;
    let woken = on_threads(2, |index| {
        if index == 0 {
            return Ok(first.wait()?);
        }
        std::thread::sleep(BRIEF);
        Ok(arrive(0).map(drop)?)
    });
    arrive(1)?;
    woken
}
