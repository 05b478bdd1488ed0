//! The kernel driver's half: descriptors, mappings and ioctls, with the driver's checks and errors.
//!
//! Names in backticks are the functions of Linux's amdkfd and amdgpu whose rules are followed.

mod buffers;
mod cpu_mappings;
mod drm;
mod events;
mod files;
mod handlers;
pub(crate) mod inject;
mod ioctl;
pub(crate) mod machine;
mod queue_buffers;
mod queues;
mod sdma_slots;
mod setup;
mod svm;

pub(crate) use cpu_mappings::{CpuMappings, mmap, munmap, unmapping};
pub(crate) use drm::drm_ioctl;
pub(crate) use events::Events;
pub(crate) use files::{File, Files, is_inherited};
pub(crate) use handlers::Handlers;
pub(crate) use ioctl::kfd_ioctl;
pub(crate) use svm::Svm;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kfd_hal::Errno;

use self::machine::Machine;
use crate::gpu::Device;
use crate::{Cause, Report};

/// Why a call fails. The real driver returns only the number.
#[derive(Debug)]
pub(crate) struct Refusal {
    errno: Errno,
    cause: Cause,
    why: String,
}

type Outcome<T = ()> = Result<T, Refusal>;

fn refuse<T>(errno: Errno, why: impl Into<String>) -> Outcome<T> {
    Err(Refusal { errno, cause: Cause::CallRefused, why: why.into() })
}

fn not_modelled<T>(what: impl Into<String>) -> Outcome<T> {
    Err(Refusal { errno: Errno::EOPNOTSUPP, cause: Cause::NotModelled, why: what.into() })
}

/// Refuses the call with an errno and a formatted reason, unless the condition holds.
macro_rules! require {
    ($condition:expr, $errno:ident, $($why:tt)+) => {
        if !$condition {
            return $crate::driver::refuse(kfd_hal::Errno::$errno, format!($($why)+));
        }
    };
}
use require;

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        let why = match errno {
            Errno::EFAULT => "an address in the arguments is not accessible",
            _ => "the host refused what the model asked of it",
        };
        Self { errno, cause: Cause::CallRefused, why: why.into() }
    }
}

impl Refusal {
    /// Logs the reason, and leaves what the caller gets to see.
    fn report(self, machine: &Machine, call: &str) -> Errno {
        if self.errno == Errno::EINTR {
            return self.errno;
        }
        let mut report =
            Report::new(self.cause, format!("{call} gives {}: {}", self.errno, self.why));
        report.errno = Some(self.errno);
        machine.reports.record(&report);
        self.errno
    }
}

/// Objects by number. The lowest free number is always the next one.
#[derive(Debug)]
struct Numbered<T> {
    objects: BTreeMap<u32, T>,
    /// The free numbers below the highest one ever used.
    gaps: BTreeSet<u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), gaps: BTreeSet::new() }
    }
}

impl<T> Numbered<T> {
    fn next(&self) -> u32 {
        self.gaps.first().copied().unwrap_or(self.objects.len() as u32)
    }

    fn add(&mut self, object: T) -> u32 {
        let number = self.next();
        self.gaps.remove(&number);
        self.objects.insert(number, object);
        number
    }

    fn remove(&mut self, number: u32) -> Option<T> {
        let object = self.objects.remove(&number)?;
        self.gaps.insert(number);
        Some(object)
    }
}

/// A process's state on one GPU.
#[derive(Debug, Default)]
struct ProcessDevice {
    /// The render node's open file that `ACQUIRE_VM` was given.
    vm: Option<files::FileId>,
    has_memory_policy: bool,
    buffers: Numbered<buffers::Buffer>,
}

/// What the driver keeps for a process behind its big lock.
#[derive(Debug)]
pub(crate) struct Process {
    devices: Vec<ProcessDevice>,
    queues: Numbered<queues::QueueRecord>,
    /// The handle of each buffer object, by the offset at which a render node maps it.
    by_mmap_offset: HashMap<u64, u64>,
    event_page: Option<u64>,
}

impl Process {
    pub(crate) fn new(gpus: usize) -> Self {
        Self {
            devices: (0..gpus).map(|_| ProcessDevice::default()).collect(),
            queues: Numbered::default(),
            by_mmap_offset: HashMap::new(),
            event_page: None,
        }
    }

    pub(crate) fn buffer_count(&self) -> usize {
        self.devices.iter().map(|device| device.buffers.objects.len()).sum()
    }

    pub(crate) fn queue_count(&self) -> usize {
        self.queues.objects.len()
    }

    /// The GPU `gpu_id`, which must have been acquired; if not, the error is `unbound`.
    fn bind<'m>(&self, machine: &'m Machine, gpu_id: u32, unbound: Errno) -> Outcome<&'m Device> {
        let device = device_by_id(machine, gpu_id)?;
        match self.devices[device.node.index].vm {
            Some(_) => Ok(device),
            None => refuse(unbound, format!("ACQUIRE_VM has not been called for GPU {gpu_id}")),
        }
    }
}

fn device_by_id(machine: &Machine, gpu_id: u32) -> Outcome<&Device> {
    match machine.visible_devices().find(|device| device.node.gpu_id == gpu_id) {
        Some(device) => Ok(device),
        None => refuse(Errno::EINVAL, format!("no visible GPU has the id {gpu_id}")),
    }
}
