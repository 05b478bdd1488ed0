//! The handle to a machine.

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use kfd_hal::{Errno, Fd, StateSlot};
use rustix::process::{Pid, getpid};

use crate::config::{Config, Options};
use crate::driver::machine::Machine;
use crate::gpu::Device;
use crate::sync::lock;
use crate::{Calls, Cause, Census, Error, Profile, Report, Statistics};

/// A machine with a KFD driver and AMD GPUs, as one process sees it.
///
/// Use it through [`Os`](kfd_hal::Os). Dropping it is like the process's exit: its threads end,
/// and every mapping and descriptor that it handed out is released, except exported dma-bufs.
///
/// In a forked child, inherited descriptors give `EBADF`, and opening `/dev/kfd` again starts
/// afresh, with no counts, reports or injected faults.
pub struct Sim {
    /// The client's state. It comes first so that it is dropped before the memory it points to.
    pub(crate) client: StateSlot,
    /// Holds a `Tenant`. A slot needs no lock, which a fork could leave held.
    tenant: StateSlot,
    config: Arc<Config>,
}

/// A machine, and the process that it belongs to.
struct Tenant {
    pid: Pid,
    machine: ManuallyDrop<Arc<Machine>>,
}

impl Drop for Tenant {
    fn drop(&mut self) {
        // A forked child has neither the threads nor the right to free the parent's memory.
        if self.pid == getpid() {
            self.machine.exit();
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.machine) };
        }
    }
}

impl Sim {
    pub(crate) fn start(config: Config) -> Result<Arc<Self>, Error> {
        let sim =
            Self { client: StateSlot::new(), tenant: StateSlot::new(), config: config.into() };
        sim.machine().map_err(Error::Host)?;
        Ok(Arc::new(sim))
    }

    /// The calling process's machine. It can only fail in a forked child.
    pub(crate) fn machine(&self) -> Result<&Arc<Machine>, Errno> {
        let pid = getpid();
        loop {
            let held = self.tenant.get();
            match held.and_then(|held| held.downcast_ref::<Tenant>()) {
                Some(tenant) if tenant.pid == pid => return Ok(&tenant.machine),
                _ => {
                    let machine = ManuallyDrop::new(Machine::new(self.config.clone())?);
                    // If another thread came first, the next round finds its machine.
                    let _ = self.tenant.replace(held, Box::new(Tenant { pid, machine }));
                }
            }
        }
    }

    pub(crate) fn options(&self) -> &Options {
        &self.config.options
    }

    fn with<T: Default>(&self, action: impl FnOnce(&Machine) -> T) -> T {
        self.machine().map(|machine| action(machine)).unwrap_or_default()
    }

    fn with_gpu(&self, index: usize, action: impl FnOnce(&Machine, &Device)) -> Result<(), Error> {
        let machine = self.machine().map_err(Error::Host)?;
        let count = machine.gpus.devices.len();
        action(machine, machine.gpus.devices.get(index).ok_or(Error::NoSuchGpu { index, count })?);
        Ok(())
    }

    /// Whether `fd` is one of the machine's devices, files or dma-bufs, or a duplicate of one.
    pub fn owns(&self, fd: Fd) -> bool {
        self.with(|machine| machine.files.find(fd.raw()).is_some())
    }

    /// Every report so far, oldest first.
    ///
    /// A cause is reported once for each queue and instruction (or kernel), and 256 times at most.
    /// [`Report::count`] counts the repeats.
    pub fn reports(&self) -> Vec<Report> {
        self.with(|machine| machine.reports.journal.all())
    }

    /// The reports without [`Cause::CallRefused`], which a sound client may meet and handle.
    pub fn problems(&self) -> Vec<Report> {
        self.reports().into_iter().filter(|report| report.cause != Cause::CallRefused).collect()
    }

    /// The `Os` calls so far.
    pub fn calls(&self) -> Calls {
        self.with(|machine| lock(&machine.injector.0).calls.clone())
    }

    /// The driver objects that are alive.
    pub fn census(&self) -> Census {
        self.with(Machine::census)
    }

    /// The work done so far. It includes all that precedes a fence which the caller has seen.
    pub fn statistics(&self) -> Statistics {
        self.with(|machine| *lock(&machine.reports.statistics))
    }

    /// The same work by kernel and source line. It is empty without [`stats`](crate::Builder::stats).
    pub fn profile(&self) -> Profile {
        self.with(|machine| lock(&machine.gpus.checker.profiler).profile())
    }
}

/// Fault injection.
impl Sim {
    /// Fails the `n`-th call from now, counted from 0, without carrying it out.
    ///
    /// Only calls that return a `Result` count, and not `munmap`.
    pub fn fail_nth_call(&self, n: u64, errno: Errno) {
        self.with(|machine| {
            let mut plan = lock(&machine.injector.0);
            plan.nth = Some((plan.calls.fallible().saturating_add(n), errno));
            plan.failed = None;
        });
    }

    /// The name of the call or ioctl that [`Sim::fail_nth_call`] failed, once it has.
    pub fn failed_call(&self) -> Option<String> {
        self.with(|machine| lock(&machine.injector.0).failed.clone())
    }

    /// Fails the next `times` ioctls with this request number, without carrying them out.
    pub fn fail_ioctl(&self, request: u32, times: u64, errno: Errno) {
        self.with(|machine| lock(&machine.injector.0).fail_ioctl(request, times, errno));
    }

    /// Fails every `period`-th ioctl with `errno`, such as `EINTR` or `EAGAIN`. Period 0 ends it.
    pub fn interrupt_ioctls(&self, period: u64, errno: Errno) {
        let interruptions = (period > 0).then_some((period, errno));
        self.with(|machine| lock(&machine.injector.0).interruptions = interruptions);
    }

    /// Lets other processes take all but `free` bytes of a GPU's unused VRAM. `u64::MAX` ends it.
    ///
    /// # Errors
    ///
    /// If there is no such GPU.
    pub fn leave_vram(&self, gpu: usize, free: u64) -> Result<(), Error> {
        self.with_gpu(gpu, |_, device| device.vram.leave(free))
    }

    /// Lets other processes hold `slots` of a GPU's SDMA queues; `u32::MAX` is all that are free.
    ///
    /// # Errors
    ///
    /// If there is no such GPU.
    pub fn take_sdma_slots(&self, gpu: usize, slots: u32) -> Result<(), Error> {
        self.with_gpu(gpu, |_, device| device.foreign_sdma_queues.store(slots, Relaxed))
    }

    /// Stops all rings and waves until [`Sim::resume`]. Nothing moves once it has returned.
    pub fn stall(&self) {
        self.with(|machine| machine.gpus.scheduler.stall());
    }

    /// Ends a stall.
    pub fn resume(&self) {
        self.with(|machine| machine.gpus.scheduler.resume());
    }

    /// Sets whether interrupts that signal events are lost, as when the driver's buffer is full.
    pub fn drop_interrupts(&self, drop: bool) {
        self.with(|machine| machine.host.drops_interrupts.store(drop, SeqCst));
    }

    /// From now on, raises memory faults and resets at the worst moment: when a wait has its answer
    /// but has not yet returned. An auto-reset event in that wait then loses them.
    pub fn delay_faults(&self) {
        self.with(|machine| machine.host.events.delay_faults());
    }

    /// Breaks the GPUs' caches: from now on, the packets' action that prevents `hazard` does nothing.
    ///
    /// This shows that a test of that action can fail. It takes the four `Stale…` causes and
    /// [`Cause::MissingRelease`]; any other has no effect.
    pub fn ignore_cache_action(&self, hazard: Cause) {
        self.with(|machine| {
            machine
                .gpus
                .devices
                .iter()
                .for_each(|device| lock(&device.ignored_actions).push(hazard));
        });
    }

    /// From now on, DMA_DATA is a bad packet, as on a GPU whose command processor cannot copy.
    pub fn refuse_cp_dma(&self) {
        self.with(|machine| machine.gpus.refuses_cp_dma.store(true, SeqCst));
    }

    /// Resets a GPU: hardware exception events fire, and the process's queues there stop for good.
    ///
    /// # Errors
    ///
    /// If there is no such GPU.
    pub fn reset(&self, gpu: usize) -> Result<(), Error> {
        self.with_gpu(gpu, |machine, device| {
            machine.gpus.raise(device, Report::new(Cause::Reset, "the GPU was reset on request"));
        })
    }

    /// Makes each new queue look as if it had already consumed `bytes`, rounded down to 256.
    ///
    /// `CREATE_QUEUE` then presets the queue's read and write pointers. The real driver starts at
    /// 0, so this only suits a client that reads its first position from the write pointer. A PM4
    /// counter passes 2^32 at 2^34 bytes, and an SDMA counter at 2^32.
    pub fn start_rings_at(&self, bytes: u64) {
        self.with(|machine| {
            machine.gpus.first_ring_byte.store(bytes & (u64::MAX >> 1) & !255, Relaxed)
        });
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let targets: Vec<_> = self.config.nodes.iter().map(|node| node.target).collect();
        f.debug_struct("Sim")
            .field("gpus", &targets)
            .field("options", &self.config.options)
            .finish()
    }
}
