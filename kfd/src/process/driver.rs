//! What the driver lets a process set up once, and never take down.

use alloc::boxed::Box;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{AcqRel, Release};

use kfd_abi::GpuAddr;
use kfd_hal::{
    Advice, Backing, Doorbell, Errno, EventId, Fd, GpuId, Os, Placement, Protection, SkippedNode,
    Version,
};

use super::fault_events::FaultEvents;
use super::link::{Link, system};
use crate::lock::Mutex;
use crate::memory::mapped::{Mapped, device_write_barrier};
use crate::memory::object::Object;
use crate::sync::wakeup::Age;
use crate::{Fault, Memory, Result, trap_code};

/// It holds no `Os`, because the `Os` holds it.
pub(crate) struct Driver {
    pub(crate) version: Version,
    pub(crate) gpus: Box<[Gpu]>,
    pub(crate) skipped: Box<[SkippedNode]>,
    pub(crate) xnack: AtomicBool,
    pub(crate) event_page: GpuAddr,
    /// In every wait. The driver sets it when a queue fails, and we when a fault is latched.
    pub(crate) alarm: EventId,
    pub(crate) alarm_age: Age,
    pub(crate) fault_events: FaultEvents,
}

/// Where LDS and scratch lie among flat addresses.
#[derive(Clone, Copy, Default)]
pub(crate) struct Apertures {
    pub(crate) lds: GpuAddr,
    pub(crate) scratch: GpuAddr,
}

/// What is set up on a GPU when it is first needed.
#[derive(Default)]
struct Fittings {
    /// The trap handler's records; `Some(None)` where it cannot be installed.
    trap_table: Option<Option<Mapped>>,
    doorbells: Option<Mapped>,
    /// `Some(None)` where the driver has no such page to give.
    flush_register: Option<Option<Mapped>>,
    fault: Option<Fault>,
}

pub(crate) struct Gpu {
    id: GpuId,
    pub(crate) node: kfd_hal::Gpu,
    /// The render node whose address space KFD acquired. Buffers are mapped through it.
    pub(crate) render: Fd,
    pub(crate) apertures: Apertures,
    fittings: Mutex<Fittings>,
}

impl Gpu {
    pub(crate) fn new(id: GpuId, node: kfd_hal::Gpu, render: Fd, apertures: Apertures) -> Self {
        Self { id, node, render, apertures, fittings: Mutex::default() }
    }

    pub(crate) fn id(&self) -> GpuId {
        self.id
    }

    pub(crate) fn install_trap_handler(&self, link: &Link) -> Result<()> {
        let mut fittings = self.fittings.lock(&*link.os);
        if fittings.trap_table.is_some() {
            return Ok(());
        }
        // Without wave saving ours would be the first-level handler, and get no data address.
        let switch = kfd_hal::read_file(&*link.os, "/sys/module/amdgpu/parameters/cwsr_enable", 16);
        if switch.is_ok_and(|text| text.starts_with(b"0")) {
            fittings.trap_table = Some(None);
            return Ok(());
        }
        let bytes = trap_code::CODE_BYTES + trap_code::TABLE_BYTES;
        let mut object = Object::allocate(link, self, bytes, Memory::COMMANDS)?;
        let table = object.start().add(trap_code::CODE_BYTES);
        // SAFETY: the handler fits in `CODE_BYTES` of the new object.
        unsafe { object.start().write(trap_code::handler(self.node.target())) };
        device_write_barrier();
        // SAFETY: both addresses are mapped for good once this succeeds.
        unsafe {
            link.kfd().set_trap_handler(self.id, object.address(), GpuAddr::new(table.addr()))
        }?;
        object.keep_for_good();
        fittings.trap_table = Some(Some(table));
        Ok(())
    }

    /// Reads and clears the address and the trap id with which a wave of the queue with this
    /// doorbell entered the handler.
    pub(crate) fn take_trap(&self, os: &dyn Os, doorbell_id: usize) -> Option<(GpuAddr, u32)> {
        let table = self.fittings.lock(os).trap_table??;
        let record = table.add(doorbell_id * trap_code::RECORD_BYTES % trap_code::TABLE_BYTES);
        // SAFETY: the words are aligned and inside the table, which is never unmapped.
        let (pc, id) = unsafe {
            (
                record.add(trap_code::RECORD_PC).atomic_u64(),
                record.add(trap_code::RECORD_TRAP_ID).atomic_u32(),
            )
        };
        let (pc, id) = (pc.swap(0, AcqRel), id.swap(0, AcqRel));
        (pc != 0).then_some((GpuAddr::new(pc), id))
    }

    /// The host's address of a queue's doorbell. All of a GPU's share one mapping.
    pub(crate) fn doorbell(&self, link: &Link, doorbell: Doorbell) -> Result<Mapped> {
        const BYTES: usize = Doorbell::MAPPING_BYTES;
        let mut fittings = self.fittings.lock(&*link.os);
        let page = match fittings.doorbells {
            Some(page) => page,
            None => {
                let backing = Backing::Shared { fd: link.fd, offset: doorbell.mmap_offset() };
                // SAFETY: a fresh mapping replaces nothing.
                let page = unsafe {
                    link.os.mmap(Placement::Anywhere, BYTES, Protection::ReadWrite, backing)
                }
                .map_err(system("mmap", BYTES))?;
                // Linux's driver asks for this itself, so a failure here changes nothing.
                // SAFETY: the range is ours, and a child's queues refuse to work.
                let _ = unsafe { link.os.madvise(page, BYTES, Advice::DontFork) };
                *fittings.doorbells.insert(Mapped::new(page))
            }
        };
        Ok(page.add(doorbell.byte_offset()))
    }

    /// The register that pushes the CPU's buffered stores into VRAM. Virtual functions have none.
    pub(crate) fn flush_register(&self, link: &Link) -> Result<Option<FlushRegister>> {
        let mut fittings = self.fittings.lock(&*link.os);
        if fittings.flush_register.is_none() {
            fittings.flush_register = Some(match Object::mmio(link, self) {
                Ok(mut page) => {
                    page.keep_for_good();
                    Some(page.start())
                }
                Err(error) if error.errno() == Some(Errno::ENOMEM) => None,
                Err(error) => return Err(error),
            });
        }
        Ok(fittings.flush_register.flatten().map(FlushRegister))
    }

    /// The fault that took the GPU from this process.
    pub(crate) fn fault(&self, os: &dyn Os) -> Option<Fault> {
        self.fittings.lock(os).fault.clone()
    }

    /// Returns whether this is the first such fault.
    pub(crate) fn lose(&self, os: &dyn Os, fault: &Fault) -> bool {
        let first = &mut self.fittings.lock(os).fault;
        first.is_none() && first.replace(fault.clone()).is_none()
    }
}

pub(crate) struct FlushRegister(Mapped);

impl FlushRegister {
    pub(crate) fn flush(&self) {
        device_write_barrier();
        // SAFETY: the page is never unmapped. A later doorbell cannot overtake this store.
        unsafe { self.0.atomic_u32() }.store(1, Release);
    }
}
