//! One GPU, and what is set up on it once and never taken down.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::{AcqRel, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use kfd_abi::GpuAddr;
use kfd_hal::{
    Advice, Backing, ClockCounters, Doorbell, Errno, Fd, GpuId, MemoryHandle, Os, Placement,
    Protection,
};

use super::connection::{Connection, system};
use super::mapped::{Mapped, device_write_barrier};
use super::memory_kind::Memory;
use super::object::Object;
use super::reservation::AddressSpace;
use super::trap_code;
use crate::error::{Result, error};
use crate::fault::Fault;
use crate::lock::Mutex;
use crate::rank::Rank;

/// Where LDS and scratch lie among flat addresses.
#[derive(Clone, Copy, Default)]
pub(crate) struct Apertures {
    pub(crate) lds: GpuAddr,
    pub(crate) scratch: GpuAddr,
}

/// What is set up on a GPU when it is first needed.
#[derive(Default)]
struct State {
    /// The trap handler's records; `Some(None)` where it cannot be installed.
    trap_table: Option<Option<Mapped>>,
    doorbells: Option<Mapped>,
    /// `Some(None)` where the driver has no such page to give.
    flush_register: Option<Option<FlushRegister>>,
    /// The peers on which that page is mapped.
    flushers: Vec<GpuId>,
    fault: Option<Fault>,
}

/// Counts a GPU's compute queues that have been stopped under unfinished work.
#[derive(Default)]
pub(crate) struct Stops {
    pub(crate) all: AtomicUsize,
    /// Those that a write-back of L2 has followed.
    pub(crate) written_back: AtomicUsize,
}

pub(crate) struct Gpu {
    id: GpuId,
    pub(crate) node: kfd_hal::Gpu,
    /// The render node whose address space KFD acquired. Buffers are mapped through it.
    pub(crate) render: Fd,
    pub(crate) apertures: Apertures,
    pub(crate) addresses: Arc<AddressSpace>,
    /// The driver took a queue only with its own, too small, size for the wave save area.
    pub(crate) uses_fallback_save_area: AtomicBool,
    pub(crate) stops: Stops,
    state: Mutex<State>,
}

impl Gpu {
    pub(super) fn new(
        (id, node, render): (GpuId, kfd_hal::Gpu, Fd),
        apertures: Apertures,
        addresses: Arc<AddressSpace>,
    ) -> Self {
        let (state, uses_fallback_save_area) =
            (Mutex::new(Rank::Gpu, State::default()), false.into());
        let stops = Stops::default();
        Self { id, node, render, apertures, addresses, uses_fallback_save_area, stops, state }
    }

    pub(crate) fn clocks(&self, connection: &Connection) -> Result<ClockCounters> {
        Ok(connection.kfd().clock_counters(self.id)?)
    }

    pub(crate) fn available_memory(&self, connection: &Connection) -> Result<u64> {
        Ok(connection.kfd().available_memory(self.id)?)
    }

    pub(crate) fn id(&self) -> GpuId {
        self.id
    }

    pub(crate) fn install_trap_handler(&self, connection: &Connection) -> Result<()> {
        let mut state = self.state.lock(connection.os());
        if state.trap_table.is_some() {
            return Ok(());
        }
        // Without wave saving ours would be the first-level handler, and get no data address.
        let switch = kfd_hal::__private::read_file(
            connection.os(),
            "/sys/module/amdgpu/parameters/cwsr_enable",
            16,
        );
        if switch.is_ok_and(|text| text.starts_with(b"0")) {
            state.trap_table = Some(None);
            return Ok(());
        }
        let bytes = trap_code::CODE_BYTES + trap_code::TABLE_BYTES;
        let mut object = Object::allocate(connection, self, bytes, Memory::COMMANDS)?;
        let table = object.start().add(trap_code::CODE_BYTES);
        // SAFETY: the handler fits in `CODE_BYTES` of the new object.
        unsafe { object.start().write(trap_code::handler(self.node.target())) };
        device_write_barrier();
        // SAFETY: both addresses are mapped for good once this succeeds.
        unsafe {
            connection.kfd().set_trap_handler(self.id, object.address(), GpuAddr::new(table.addr()))
        }?;
        object.keep_for_good();
        state.trap_table = Some(Some(table));
        Ok(())
    }

    /// Reads and clears the address and the trap id with which a wave of the queue with this
    /// doorbell entered the handler.
    pub(crate) fn take_trap(&self, os: &dyn Os, doorbell_id: usize) -> Option<(GpuAddr, u32)> {
        let table = self.state.lock(os).trap_table??;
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
    pub(crate) fn doorbell(&self, connection: &Connection, doorbell: Doorbell) -> Result<Mapped> {
        const BYTES: usize = Doorbell::MAPPING_BYTES;
        let mut state = self.state.lock(connection.os());
        let page = match state.doorbells {
            Some(page) => page,
            None => {
                let backing = Backing::Shared { fd: connection.fd, offset: doorbell.mmap_offset() };
                // SAFETY: a fresh mapping replaces nothing.
                let page = unsafe {
                    connection.os.mmap(Placement::Anywhere, BYTES, Protection::ReadWrite, backing)
                }
                .map_err(system("mmap", BYTES))?;
                // Linux's driver asks for this itself, so a failure here changes nothing.
                // SAFETY: the range is ours, and a child's queues refuse to work.
                let _ = unsafe { connection.os.madvise(page, BYTES, Advice::DontFork) };
                *state.doorbells.insert(Mapped::new(page))
            }
        };
        Ok(page.add(doorbell.byte_offset()))
    }

    /// The register that pushes the CPU's buffered stores into VRAM. Virtual functions have none.
    pub(crate) fn flush_register(&self, connection: &Connection) -> Result<Option<FlushRegister>> {
        let mut state = self.state.lock(connection.os());
        if state.flush_register.is_none() {
            state.flush_register = Some(match Object::mmio(connection, self) {
                Ok(mut page) => {
                    let handle = page.handle();
                    page.keep_for_good();
                    Some(FlushRegister { word: page.start(), handle })
                }
                Err(error) if error.errno() == Some(Errno::ENOMEM) => None,
                Err(error) => return Err(error),
            });
        }
        Ok(state.flush_register.flatten())
    }

    /// The address at which `peer` reaches that register. Its writes over PCIe are buffered as the
    /// CPU's are (kfdtest, `DeviceHdpFlush`).
    pub(crate) fn flush_register_for(
        &self,
        connection: &Connection,
        peer: &Self,
    ) -> Result<GpuAddr> {
        let Some(register) = self.flush_register(connection)? else {
            return Err(error!(
                Unsupported,
                "the GPU of node {} has no flush register, so a peer cannot write its VRAM over \
                 PCIe; copy on a queue of its own",
                self.node.node()
            ));
        };
        let mut state = self.state.lock(connection.os());
        if !state.flushers.contains(&peer.id) {
            // SAFETY: the page and its addresses are kept for good.
            unsafe { connection.kfd().map_memory(register.handle, &[peer.id]) }
                .map_err(|failed| failed.error)?;
            state.flushers.push(peer.id);
        }
        Ok(GpuAddr::new(register.word.addr()))
    }

    /// The fault that took the GPU from this process.
    pub(crate) fn fault(&self, os: &dyn Os) -> Option<Fault> {
        self.state.lock(os).fault.clone()
    }

    /// Returns whether this is the first such fault.
    pub(crate) fn lose(&self, os: &dyn Os, fault: &Fault) -> bool {
        let first = &mut self.state.lock(os).fault;
        first.is_none() && first.replace(fault.clone()).is_none()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct FlushRegister {
    word: Mapped,
    handle: MemoryHandle,
}

impl FlushRegister {
    pub(crate) fn flush(&self) {
        device_write_barrier();
        // SAFETY: the page is never unmapped. A later doorbell cannot overtake this store.
        unsafe { self.word.atomic_u32() }.store(1, Release);
    }
}
