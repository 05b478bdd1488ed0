//! Opening the driver, in the one order that it accepts.

use alloc::boxed::Box;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_hal::{
    Errno, EventId, EventKind, EventReset, Fd, GpuId, IoctlError, Kfd, Os, RenderNode, Topology,
    Version,
};

use super::Process;
use super::driver::{Apertures, Driver, Gpu};
use super::fault_events::FaultEvents;
use super::link::{ForkWord, Link};
use crate::error::error;
use crate::lock::Mutex;
use crate::memory::object::Object;
use crate::sync::wakeup::Age;
use crate::{Error, Memory, Result};

/// Without event ages, a second waiter can sleep through a signal. They came with Linux 6.5.
const OLDEST: (u32, u32) = (1, 14);

/// What the `Os`'s slot holds.
struct Anchor {
    fork_word: ForkWord,
    progress: Mutex<Progress>,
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
    process: Weak<Process>,
}

/// This process's state. `xnack` sets the mode, or leaves it.
pub(crate) fn open(os: Arc<dyn Os>, xnack: Option<bool>) -> Result<Arc<Process>> {
    let anchor = anchor(&*os)?;
    let mut progress = anchor.progress.lock(&*os);
    let fd = once(&mut progress.kfd, || Ok(Kfd::open(&*os)?.fd()))?;
    let link = Link { os: os.clone(), fd, fork_word: anchor.fork_word };
    let driver = match progress.driver.clone() {
        Some(driver) => driver,
        None => {
            let driver = Arc::new(progress.start(&link)?);
            progress.driver.insert(driver).clone()
        }
    };
    if let Some(wanted) = xnack.filter(|&wanted| wanted != driver.xnack.load(Relaxed)) {
        link.kfd().set_xnack(wanted).map_err(explain_xnack)?;
        driver.xnack.store(wanted, Relaxed);
    }
    Ok(progress.process.upgrade().unwrap_or_else(|| {
        let process = Arc::new(Process::new(link, driver));
        progress.process = Arc::downgrade(&process);
        process
    }))
}

/// Finds or makes the anchor without a lock: in a forked child, the parent's may be held for ever.
fn anchor(os: &dyn Os) -> Result<&Anchor> {
    loop {
        let held = os.state().get();
        match held.map(|state| state.downcast_ref::<Anchor>()) {
            Some(Some(anchor)) if anchor.fork_word.is_ours() => return Ok(anchor),
            Some(None) => return Err(taken()),
            Some(Some(_)) | None => {}
        }
        let fork_word = ForkWord::new(os)?;
        if os
            .state()
            .replace(held, Box::new(Anchor { fork_word, progress: Mutex::default() }))
            .is_err()
        {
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
    fn start(&mut self, link: &Link) -> Result<Driver> {
        let kfd = link.kfd();
        let version = kfd.version()?;
        check_version(version)?;
        let topology = Topology::usable(&*link.os)?;
        let mut gpus = Vec::new();
        for node in topology.gpus {
            let Some(id) = node.id() else { continue };
            let render = self.acquire(link, id, node.properties().drm_render_minor)?;
            gpus.push(Gpu::new(id, node, render, Apertures::default()));
        }
        if gpus.is_empty() {
            return Err(crate::context::no_device(0, 0, &topology.skipped));
        }
        for found in kfd.apertures()? {
            if let Some(gpu) = gpus.iter_mut().find(|gpu| gpu.id().0 == found.gpu_id) {
                let (lds, scratch) =
                    (GpuAddr::new(found.lds_base), GpuAddr::new(found.scratch_base));
                gpu.apertures = Apertures { lds, scratch };
            }
        }
        // It is on by default for some APUs.
        let xnack = AtomicBool::new(match kfd.xnack() {
            // A kernel built without SVM refuses even the query.
            Err(error) if error.errno() == Errno::EPERM => false,
            answer => answer?,
        });
        let (event_page, alarm) = once(&mut self.event_page, || install_event_page(link, &gpus))?;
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
            event_page,
            alarm,
            alarm_age: Age::new(),
            fault_events: FaultEvents::new(memory_event, reset_event),
        })
    }

    fn acquire(&mut self, link: &Link, gpu: GpuId, minor: u32) -> Result<Fd> {
        if let Some(&(_, fd)) = self.acquired.iter().find(|(id, _)| *id == gpu) {
            return Ok(fd);
        }
        let render = RenderNode::open(&*link.os, minor)?;
        if let Err(error) = link.kfd().acquire_vm(gpu, render) {
            // SAFETY: it was opened just above, and the driver did not take it.
            unsafe { render.close() };
            return Err(explain_busy(error));
        }
        self.acquired.push((gpu, render.fd()));
        Ok(render.fd())
    }
}

fn install_event_page(link: &Link, gpus: &[Gpu]) -> Result<(GpuAddr, EventId)> {
    let mut page = Object::allocate(link, &gpus[0], EventId::PAGE_BYTES, Memory::MAILBOX)?;
    gpus.iter().try_for_each(|gpu| page.map_on(gpu))?;
    // SAFETY: the page is ours, and is kept for good once the driver has it.
    let alarm = unsafe { link.kfd().create_first_event(page.handle(), EventReset::Auto) }?;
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
