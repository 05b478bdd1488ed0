//! Opening the driver, in the one order that it accepts.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt::Write;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_hal::{
    Errno, EventId, EventKind, EventReset, Fd, GpuId, IoctlError, Kfd, MemoryPolicy, Os,
    RenderNode, SkippedNode, Topology, Version,
};

use super::Driver;
use super::connection::{Connection, ForkWord};
use super::fault_events::FaultEvents;
use super::gpu::{Apertures, Gpu};
use super::memory_kind::Memory;
use super::object::Object;
use super::reservation::AddressSpace;
use super::wakeup::Age;
use crate::error::{Error, Result, error};
use crate::lock::Mutex;
use crate::rank::Rank;

/// Without event ages, a second waiter can sleep through a signal. They came with Linux 6.5.
const OLDEST: (u32, u32) = (1, 14);

/// What the `Os`'s slot holds.
struct Anchor<S> {
    fork_word: ForkWord,
    state: Mutex<(Progress, S)>,
}

/// Most steps cannot be undone or repeated, so after a failure the next attempt goes on from here.
#[derive(Default)]
struct Progress {
    kfd: Option<Fd>,
    acquired: Vec<(GpuId, Fd)>,
    event_page: Option<(GpuAddr, EventId)>,
    memory_event: Option<EventId>,
    reset_event: Option<EventId>,
    driver: Option<Arc<Driver>>,
}

/// Starts the driver unless this process has, and sets the XNACK mode if `xnack` gives one. Then
/// calls `finish`, one thread at a time, with an `S` that lasts as long as the `Os`.
pub(crate) fn open<S: Default + Send + 'static, T>(
    os: Arc<dyn Os>,
    xnack: Option<bool>,
    finish: impl FnOnce(&mut S, Connection, Arc<Driver>) -> T,
) -> Result<T> {
    let anchor = anchor::<S>(&*os)?;
    let mut state = anchor.state.lock(&*os);
    let (progress, shared) = &mut *state;
    let fd = once(&mut progress.kfd, || Ok(Kfd::open(&*os)?.fd()))?;
    let connection = Connection::new(os.clone(), fd, anchor.fork_word);
    let driver = match progress.driver.clone() {
        Some(driver) => driver,
        None => {
            let driver = Arc::new(progress.start(&connection)?);
            progress.driver.insert(driver).clone()
        }
    };
    if let Some(wanted) = xnack.filter(|&wanted| wanted != driver.xnack.load(Relaxed)) {
        connection.kfd().set_xnack(wanted).map_err(explain_xnack)?;
        driver.xnack.store(wanted, Relaxed);
    }
    Ok(finish(shared, connection, driver))
}

/// Finds or makes the anchor without a lock: in a forked child, the parent's may be held for ever.
fn anchor<S: Default + Send + 'static>(os: &dyn Os) -> Result<&Anchor<S>> {
    loop {
        let held = os.state().get();
        match held.map(|state| state.downcast_ref::<Anchor<S>>()) {
            Some(Some(anchor)) if anchor.fork_word.is_ours() => return Ok(anchor),
            Some(None) => return Err(taken()),
            Some(Some(_)) | None => {}
        }
        let fork_word = ForkWord::new(os)?;
        let state = Mutex::new(Rank::Startup, (Progress::default(), S::default()));
        if os.state().replace(held, Box::new(Anchor { fork_word, state })).is_err() {
            // SAFETY: the only other copy was in the anchor that has just been refused.
            unsafe { fork_word.discard(os) };
        }
    }
}

fn once<T: Copy>(done: &mut Option<T>, step: impl FnOnce() -> Result<T>) -> Result<T> {
    match *done {
        Some(value) => Ok(value),
        None => Ok(*done.insert(step()?)),
    }
}

impl Progress {
    fn start(&mut self, connection: &Connection) -> Result<Driver> {
        let kfd = connection.kfd();
        let version = kfd.version()?;
        check_version(version)?;
        let topology = Topology::usable(&*connection.os)?;
        let mut nodes = Vec::new();
        for node in topology.gpus {
            let Some(id) = node.id() else { continue };
            let render = self.acquire(connection, id, node.properties().drm_render_minor)?;
            // The values are ignored, but on GFX10 nothing else sets up the LDS and scratch
            // apertures or unaligned access (`set_cache_memory_policy_v10`). It precedes all queues.
            kfd.set_memory_policy(id, MemoryPolicy::NonCoherent)?;
            nodes.push((id, node, render));
        }
        if nodes.is_empty() {
            return Err(no_device(0, 0, &topology.skipped));
        }
        let gpus = with_apertures(kfd, nodes)?;
        // It is on by default for some APUs.
        let xnack = AtomicBool::new(match kfd.xnack() {
            // A kernel built without SVM refuses even the query.
            Err(error) if error.errno() == Errno::EPERM => false,
            answer => answer?,
        });
        let (event_page, alarm) =
            once(&mut self.event_page, || install_event_page(connection, &gpus))?;
        let fault_event = |kind| Ok(kfd.create_event(kind, EventReset::Manual)?);
        let memory_event = once(&mut self.memory_event, || fault_event(EventKind::MemoryFault))?;
        let reset_event =
            once(&mut self.reset_event, || fault_event(EventKind::HardwareException))?;
        // Without this, a trap hangs its queue and nobody is told.
        kfd.runtime_enable(true).map_err(explain_busy)?;
        Ok(Driver {
            version,
            gpus: gpus.into(),
            skipped: topology.skipped.into(),
            xnack,
            has_untracked: false.into(),
            event_page,
            alarm,
            alarm_age: Age::new(),
            fault_events: FaultEvents::new(memory_event, reset_event),
        })
    }

    fn acquire(&mut self, connection: &Connection, gpu: GpuId, minor: u32) -> Result<Fd> {
        if let Some(&(_, fd)) = self.acquired.iter().find(|(id, _)| *id == gpu) {
            return Ok(fd);
        }
        let render = RenderNode::open(&*connection.os, minor)?;
        if let Err(error) = connection.kfd().acquire_vm(gpu, render) {
            // SAFETY: it was opened just above, and the driver did not take it.
            unsafe { render.close() };
            return Err(explain_busy(error));
        }
        self.acquired.push((gpu, render.fd()));
        Ok(render.fd())
    }
}

fn with_apertures(kfd: Kfd<'_>, nodes: Vec<(GpuId, kfd_hal::Gpu, Fd)>) -> Result<Vec<Gpu>> {
    let mut all = kfd.apertures()?;
    all.retain(|found| nodes.iter().any(|(id, ..)| id.0 == found.gpu_id));
    let base = all.iter().map(|found| found.gpuvm_base).max().unwrap_or(0);
    let limit = all.iter().map(|found| found.gpuvm_limit).min().unwrap_or(u64::MAX);
    let addresses = Arc::new(AddressSpace::new(base..=limit));
    let gpus = nodes.into_iter().map(|node| {
        let found = all.iter().find(|found| found.gpu_id == node.0.0);
        let apertures = found.map_or_else(Apertures::default, |found| Apertures {
            lds: GpuAddr::new(found.lds_base),
            scratch: GpuAddr::new(found.scratch_base),
        });
        Gpu::new(node, apertures, addresses.clone())
    });
    Ok(gpus.collect())
}

fn install_event_page(connection: &Connection, gpus: &[Gpu]) -> Result<(GpuAddr, EventId)> {
    let mut page = Object::allocate(connection, &gpus[0], EventId::PAGE_BYTES, Memory::MAILBOX)?;
    gpus.iter().try_for_each(|gpu| page.map_on(gpu))?;
    // SAFETY: the page is ours, and is kept for good once the driver has it.
    let alarm = unsafe { connection.kfd().create_first_event(page.handle(), EventReset::Auto) }?;
    page.keep_for_good();
    Ok((page.address(), alarm))
}

fn check_version(version: Version) -> Result<()> {
    if version.major == OLDEST.0 && version.minor >= OLDEST.1 {
        return Ok(());
    }
    Err(error!(
        Unsupported,
        "the KFD interface is version {version}, but 1.14 (Linux 6.5) or a later 1.x is needed"
    ))
}

#[cold]
pub(crate) fn no_device(index: usize, count: usize, skipped: &[SkippedNode]) -> Error {
    let mut message = String::new();
    let _ = match count {
        0 => write!(message, "the driver shows no usable AMD GPU"),
        _ => write!(message, "there is no GPU {index}: the usable ones are 0 to {}", count - 1),
    };
    for SkippedNode { node, reason, .. } in skipped {
        let _ = write!(message, "; node {node} is skipped: {reason}");
    }
    error!(NoDevice, "{message}")
}

fn taken() -> Error {
    error!(
        Unsupported,
        "another runtime (ROCm, or a second version of this library) already drives the GPU in \
         this process, and the driver allows only one"
    )
}

fn explain_busy(error: IoctlError) -> Error {
    match error.errno() {
        Errno::EBUSY | Errno::EEXIST => taken(),
        _ => error.into(),
    }
}

fn explain_xnack(error: IoctlError) -> Error {
    match error.errno() {
        Errno::EBUSY => {
            error!(Invalid, "the XNACK mode cannot change while the process has a queue")
        }
        Errno::EPERM => error!(
            Unsupported,
            "XNACK cannot be turned on: every GPU of the machine must be able to retry faults, \
             as gfx90a and gfx942 can, and the kernel must have CONFIG_HSA_AMD_SVM"
        ),
        _ => error.into(),
    }
}
