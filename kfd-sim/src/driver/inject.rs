//! Counting `Os` calls, and making them fail.

use std::sync::Mutex;

use kfd_abi::Request;
use kfd_hal::Errno;
use rustc_hash::FxHashMap;

use crate::sync::lock;

/// A method of [`Os`](kfd_hal::Os).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Call {
    /// [`Os::open`](kfd_hal::Os::open).
    Open,
    /// [`Os::read`](kfd_hal::Os::read).
    Read,
    /// [`Os::close`](kfd_hal::Os::close).
    Close,
    /// [`Os::read_dir`](kfd_hal::Os::read_dir).
    ReadDir,
    /// [`Os::read_link`](kfd_hal::Os::read_link).
    ReadLink,
    /// [`Os::ownership`](kfd_hal::Os::ownership).
    Ownership,
    /// [`Os::ioctl`](kfd_hal::Os::ioctl).
    Ioctl,
    /// [`Os::mmap`](kfd_hal::Os::mmap).
    Mmap,
    /// [`Os::munmap`](kfd_hal::Os::munmap).
    Munmap,
    /// [`Os::madvise`](kfd_hal::Os::madvise).
    Madvise,
    /// [`Os::now`](kfd_hal::Os::now).
    Now,
    /// [`Os::futex_wait`](kfd_hal::Os::futex_wait).
    FutexWait,
    /// [`Os::futex_wake`](kfd_hal::Os::futex_wake).
    FutexWake,
    /// [`Os::poll`](kfd_hal::Os::poll).
    Poll,
    /// [`Os::env_var`](kfd_hal::Os::env_var).
    EnvVar,
}

const CALL_KINDS: usize = Call::EnvVar as usize + 1;

impl Call {
    /// Whether a failure can be injected. Releasing a descriptor or a mapping always works.
    fn can_fail(self) -> bool {
        use Call::*;
        !matches!(self, Close | Munmap | Now | FutexWait | FutexWake | EnvVar)
    }
}

/// What tells one ioctl from another. The size may vary.
fn identity(request: u32) -> u32 {
    let request = Request::new(request);
    u32::from(request.group()) << 8 | u32::from(request.number())
}

/// How many `Os` calls a machine has served. Subtract two counts to measure a stretch of code.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    by_kind: [u64; CALL_KINDS],
    ioctls: FxHashMap<u32, u64>,
    fallible: u64,
}

impl Calls {
    /// All calls.
    pub fn total(&self) -> u64 {
        self.by_kind.iter().sum()
    }

    /// The calls of one method.
    pub fn of(&self, call: Call) -> u64 {
        self.by_kind[call as usize]
    }

    /// The ioctls with this request number, whatever their size.
    pub fn of_ioctl(&self, request: u32) -> u64 {
        self.ioctls.get(&identity(request)).copied().unwrap_or(0)
    }

    /// The calls that [`Sim::fail_nth_call`](crate::Sim::fail_nth_call) counts.
    pub fn fallible(&self) -> u64 {
        self.fallible
    }
}

/// The failures to come.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub(crate) calls: Calls,
    /// The value of `calls.fallible` at which a call fails.
    pub(crate) nth: Option<(u64, Errno)>,
    /// The name of the call that `nth` hit.
    pub(crate) failed: Option<String>,
    /// The period, and the error.
    pub(crate) interruptions: Option<(u64, Errno)>,
    /// By identity: how many more fail, and how.
    failing_ioctls: FxHashMap<u32, (u64, Errno)>,
}

impl Plan {
    pub(crate) fn fail_ioctl(&mut self, request: u32, times: u64, errno: Errno) {
        self.failing_ioctls.insert(identity(request), (times, errno));
    }

    fn nth_failure(&mut self, name: impl FnOnce() -> String) -> Result<(), Errno> {
        let index = self.calls.fallible;
        self.calls.fallible += 1;
        self.nth.take_if(|(nth, _)| *nth == index).map_or(Ok(()), |(_, errno)| {
            self.failed = Some(name());
            Err(errno)
        })
    }
}

#[derive(Debug, Default)]
pub(crate) struct Injector(pub(crate) Mutex<Plan>);

impl Injector {
    /// Counts a call, and fails it if that is the plan.
    pub(crate) fn call(&self, call: Call) -> Result<(), Errno> {
        let mut plan = lock(&self.0);
        plan.calls.by_kind[call as usize] += 1;
        if call.can_fail() { plan.nth_failure(|| format!("{call:?}")) } else { Ok(()) }
    }

    /// Counts an ioctl, and fails it if that is the plan.
    pub(crate) fn ioctl(&self, request: u32) -> Result<(), Errno> {
        let mut plan = lock(&self.0);
        plan.calls.by_kind[Call::Ioctl as usize] += 1;
        *plan.calls.ioctls.entry(identity(request)).or_default() += 1;
        plan.nth_failure(|| super::ioctl::ioctl_name(request))?;
        if let Some((times @ 1.., errno)) = plan.failing_ioctls.get_mut(&identity(request)) {
            *times -= 1;
            return Err(*errno);
        }
        match plan.interruptions {
            Some((period, errno)) if plan.calls.of(Call::Ioctl).is_multiple_of(period) => {
                Err(errno)
            }
            _ => Ok(()),
        }
    }
}
