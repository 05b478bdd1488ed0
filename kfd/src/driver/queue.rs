//! The driver's side of a queue, and the memory that it demands.

use alloc::format;
use alloc::vec::Vec;
use core::mem::offset_of;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use kfd_abi::GpuAddr;
use kfd_abi::hsa::amd_queue_t;
use kfd_hal::{Errno, IoctlError, QueueId, QueueKind, QueueSetup, WaveSaveArea};
use zerocopy::IntoBytes;

use super::Driver;
use super::connection::{Connection, PAGE};
use super::gpu::Gpu;
use super::mapped::{Mapped, device_write_barrier};
use super::memory_kind::Memory;
use super::object::Object;
use crate::error::{Error, Result, error};

// The control page. Each word has a cache line of its own, which also leaves free the one after the
// read pointer, where SDMA firmware keeps a counter.
const READ_POINTER: usize = 0;
const WRITE_POINTER: usize = 64;
const ERROR_WORD: usize = 128;
const PATTERN_WORD: usize = 192;
const QUEUE_STRUCT: usize = 256;
const BARRIER_WORD: usize = 704;
const STREAM: usize = 768;
const CODE: usize = 1024;

/// Room in the control page for packets and for code of the queue's own.
pub(crate) const STREAM_DWORDS: usize = 16;
pub(crate) const CODE_BYTES: usize = PAGE - CODE;
/// Linux 6.12 lets a process choose its copy engine.
const CHOOSES_ENGINES: u32 = 17;

/// The driver compares each of these with a whole mapping, so none can come from a pool.
pub(crate) struct QueueMemory {
    pub(crate) ring: Object,
    control: Object,
    /// Where the read and the write pointer are in that.
    pointers: (usize, usize),
    /// A compute queue's end-of-pipe buffer and wave save area come first.
    others: Vec<Object>,
}

impl QueueMemory {
    #[inline]
    fn control(&self, offset: usize) -> GpuAddr {
        self.control.address().wrapping_add(offset as u64)
    }

    pub(crate) fn read_pointer(&self) -> Mapped {
        self.control.start().add(self.pointers.0)
    }

    pub(crate) fn write_pointer(&self) -> Mapped {
        self.control.start().add(self.pointers.1)
    }

    /// A dword for the queue's own commands to use.
    pub(crate) fn pattern_word(&self) -> GpuAddr {
        self.control(PATTERN_WORD)
    }

    /// Another, for barriers.
    #[inline]
    pub(crate) fn barrier_word(&self) -> GpuAddr {
        self.control(BARRIER_WORD)
    }

    /// Changes a part of the `amd_queue_t`, while firmware is not reading it.
    pub(crate) fn set_queue_struct(&mut self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= size_of::<amd_queue_t>());
        // SAFETY: it fits in the page, of which nothing else uses this part.
        unsafe { self.control.start().add(QUEUE_STRUCT + offset).write(bytes) };
    }

    /// The `amd_queue_t`, which an AQL queue's firmware reads. Older code looks up the apertures there.
    pub(crate) fn queue_struct(&self) -> GpuAddr {
        self.control(QUEUE_STRUCT)
    }

    /// Puts code in the control page, before the queue's first submission.
    pub(crate) fn install_code(&mut self, code: &[u8]) -> GpuAddr {
        assert!(code.len() <= CODE_BYTES);
        // SAFETY: it fits in the page, of which nothing else uses this part.
        unsafe { self.control.start().add(CODE).write(code) };
        self.control(CODE)
    }

    /// Likewise for packets.
    pub(crate) fn install_stream(&mut self, packets: &[u32]) -> GpuAddr {
        assert!(packets.len() <= STREAM_DWORDS);
        // SAFETY: as above.
        unsafe { self.control.start().add(STREAM).write(packets.as_bytes()) };
        self.control(STREAM)
    }

    /// Keeps other memory that the queue's packets name, and returns its start.
    pub(crate) fn keep(&mut self, object: Object) -> Mapped {
        let start = object.start();
        self.others.push(object);
        start
    }

    /// For when the driver may still be using it.
    pub(crate) fn keep_for_good(&mut self) {
        let others = self.others.iter_mut();
        others.chain([&mut self.ring, &mut self.control]).for_each(Object::keep_for_good);
    }
}

/// A queue that the driver has. It is destroyed by hand, before its [`QueueMemory`] is dropped.
pub(crate) struct Registration {
    pub(crate) gpu: usize,
    pub(crate) doorbell_id: usize,
    pub(crate) kind: QueueKind,
    id: Option<QueueId>,
    ring: kfd_hal::Ring,
    error_word: Mapped,
}

impl Registration {
    /// Where the driver reports a trap or a bad packet.
    pub(crate) fn error_word(&self) -> &AtomicU64 {
        // SAFETY: the control page outlives the registration.
        unsafe { self.error_word.atomic_u64() }
    }

    pub(crate) fn id(&self) -> Result<QueueId> {
        self.id.ok_or_else(Error::abandoned)
    }

    fn update(
        &mut self,
        connection: &Connection,
        change: impl FnOnce(&mut kfd_hal::Ring),
    ) -> Result<()> {
        let mut ring = self.ring;
        change(&mut ring);
        // SAFETY: the ring's address and size stay as they were.
        unsafe { connection.kfd().update_queue(self.id()?, &ring) }?;
        self.ring = ring;
        Ok(())
    }

    pub(crate) fn set_priority(&mut self, connection: &Connection, priority: u8) -> Result<()> {
        self.update(connection, |ring| ring.priority = priority.into())
    }

    /// Takes the queue off the GPU meanwhile, so that firmware then reads its `amd_queue_t` anew.
    pub(crate) fn while_paused(
        &mut self,
        connection: &Connection,
        change: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        self.update(connection, |ring| ring.active = false)?;
        let changed = change();
        device_write_barrier();
        self.update(connection, |ring| ring.active = true).and(changed)
    }

    pub(crate) fn set_cu_mask(&self, connection: &Connection, mask: &[u32]) -> Result<()> {
        Ok(connection.kfd().set_cu_mask(self.id()?, mask)?)
    }

    /// Takes the queue's waves off the GPU. Pausing is preferred to destroying: the owner may be
    /// about to ring the doorbell, which would by then be another queue's.
    pub(crate) fn halt(&mut self, connection: &Connection) {
        if self.id.is_some() && self.update(connection, |ring| ring.active = false).is_err() {
            self.destroy(connection);
        }
    }

    /// Returns whether the driver has let go of the queue.
    pub(crate) fn destroy(&mut self, connection: &Connection) -> bool {
        let Some(id) = self.id else { return true };
        // SAFETY: the queue is ours, and its id is forgotten once it is gone.
        let gone =
            connection.release(&mut || match unsafe { connection.kfd().destroy_queue(id) } {
                // After these it is gone all the same, and its id may already be another queue's.
                Err(error) => matches!(error.errno(), Errno::ETIME | Errno::EIO),
                Ok(()) => true,
            });
        if gone {
            self.id = None;
        }
        gone
    }
}

/// What a new queue is to be.
#[derive(Clone, Copy)]
pub(crate) struct QueueRequest {
    pub(crate) gpu: usize,
    pub(crate) kind: QueueKind,
    pub(crate) ring_bytes: usize,
    pub(crate) priority: u8,
    pub(crate) xcc: u8,
    pub(crate) cooperative: bool,
}

/// Gives new memory on the queue's GPU, making room for it if need be.
pub(crate) type Allocate<'a> = &'a dyn Fn(usize, Memory) -> Result<Object>;

pub(crate) struct NewQueue {
    pub(crate) memory: QueueMemory,
    pub(crate) registration: Registration,
    pub(crate) doorbell: Mapped,
}

impl QueueRequest {
    /// The kind to ask the driver for, if the GPU has such queues.
    fn available_kind(&self, driver: &Driver) -> Result<QueueKind> {
        let node = &driver.gpus[self.gpu].node;
        let (properties, architecture) = (node.properties(), node.target_properties());
        let can_cooperate = properties.num_gws != 0 || architecture.pm4.group_launch_guarantee;
        let has_sdma = architecture.sdma.usable && properties.num_sdma_engines != 0;
        let lacks = match (self.kind, architecture.sdma.download_engine) {
            _ if self.cooperative && !can_cooperate => "cooperative queues",
            (QueueKind::SdmaXgmi, _) if properties.num_sdma_xgmi_engines == 0 => {
                "XGMI copy engines"
            }
            (QueueKind::Sdma, _) if !has_sdma => "usable SDMA engine; a compute queue can copy too",
            (QueueKind::Sdma, Some(_)) if driver.version.minor < CHOOSES_ENGINES => {
                "way to avoid its upload-only SDMA engine before Linux 6.12; a compute queue can \
                 copy too"
            }
            (QueueKind::Sdma, Some(engine)) => return Ok(QueueKind::SdmaEngine(engine)),
            (kind, _) => return Ok(kind),
        };
        Err(error!(Unsupported, "this {} has no {lacks}", node.target()))
    }

    pub(crate) fn create(
        &self,
        connection: &Connection,
        driver: &Driver,
        allocate: Allocate<'_>,
        prepare_aql: fn(&Gpu, &mut QueueMemory) -> Result<()>,
    ) -> Result<NewQueue> {
        let (gpu, kind) = (&driver.gpus[self.gpu], self.available_kind(driver)?);
        let mut memory = QueueMemory {
            ring: allocate(self.ring_bytes, Memory::COMMANDS)?,
            control: allocate(PAGE, Memory::COMMANDS)?,
            pointers: (READ_POINTER, WRITE_POINTER),
            others: Vec::new(),
        };
        if kind == QueueKind::ComputeAql {
            let read = QUEUE_STRUCT + offset_of!(amd_queue_t, read_dispatch_id);
            memory.pointers = (read, QUEUE_STRUCT + offset_of!(amd_queue_t, write_dispatch_id));
            prepare_aql(gpu, &mut memory)?;
        } else {
            let queue_struct = amd_queue_t {
                group_segment_aperture_base_hi: gpu.apertures.lds.hi(),
                private_segment_aperture_base_hi: gpu.apertures.scratch.hi(),
                ..Default::default()
            };
            memory.set_queue_struct(0, queue_struct.as_bytes());
        }

        let mut ring = kfd_hal::Ring::new(memory.ring.address(), self.ring_bytes as u32);
        (ring.priority, ring.xcc) = (self.priority.into(), self.xcc);
        let (read, write) = (memory.control(memory.pointers.0), memory.control(memory.pointers.1));
        let mut attempt = |area: Option<WaveSaveArea>| {
            let mut setup = QueueSetup::new(gpu.id(), kind, ring, read, write);
            if let Some(area) = area {
                memory.add_compute_memory((connection, driver, gpu), allocate, area, &mut setup)?;
            }
            device_write_barrier();
            // SAFETY: `memory` is kept until the queue has been destroyed.
            unsafe { connection.kfd().create_queue(&setup) }
                .map_err(|error| self.explain(error, gpu, area.is_some()))
        };
        let is_compute = kind.is_compute();
        let (id, doorbell) = match attempt(is_compute.then(|| gpu.node.wave_save_area())) {
            // Some kernels insist on a size that their own formula has wrong.
            Err(error) if is_compute && error.errno() == Some(Errno::EINVAL) => {
                let created = attempt(Some(gpu.node.fallback_wave_save_area().ok_or(error)?))?;
                gpu.uses_fallback_save_area.store(true, Relaxed);
                created
            }
            result => result?,
        };

        let (error_word, doorbell_id) = (memory.control.start().add(ERROR_WORD), doorbell.id());
        let mut registration =
            Registration { gpu: self.gpu, doorbell_id, kind, id: Some(id), ring, error_word };
        // The doorbell's last owner may have left a record.
        gpu.take_trap(connection.os(), doorbell_id);
        match self.claim_gws(connection, gpu, id).and_then(|()| gpu.doorbell(connection, doorbell))
        {
            Ok(doorbell) => Ok(NewQueue { memory, registration, doorbell }),
            Err(error) => {
                if !registration.destroy(connection) {
                    memory.keep_for_good();
                }
                Err(error)
            }
        }
    }

    /// The scheduler keeps other processes' waves away from a queue that has GWS.
    fn claim_gws(&self, connection: &Connection, gpu: &Gpu, id: QueueId) -> Result<()> {
        if !self.cooperative || gpu.node.properties().num_gws == 0 {
            return Ok(());
        }
        connection.kfd().alloc_queue_gws(id, 1).map(drop).map_err(|error| match error.errno() {
            Errno::EBUSY => {
                error!(NoQueue, "this process already has a cooperative queue on GPU {}", self.gpu)
            }
            _ => error.into(),
        })
    }

    #[cold]
    fn explain(&self, error: IoctlError, gpu: &Gpu, is_compute: bool) -> Error {
        let index = self.gpu;
        match error.errno() {
            Errno::ENOMEM if !is_compute => error!(
                NoQueue,
                "every SDMA slot of GPU {index} is taken, perhaps by other processes; a compute queue can copy too"
            ),
            Errno::ENOSPC | Errno::EPERM => error!(
                NoQueue,
                "GPU {index} has as many queues as the driver allows; drop one, or share it"
            ),
            // The driver checks each size, and does not say which it disliked.
            _ => {
                let mut request = format!(", for a ring of {} bytes", self.ring_bytes);
                if is_compute {
                    request += &describe_compute_memory(&gpu.node);
                }
                Error::driver(error, request)
            }
        }
    }
}

fn describe_compute_memory(node: &kfd_hal::Gpu) -> alloc::string::String {
    let (area, given) = (node.wave_save_area(), node.properties());
    let from_sysfs = given.cwsr_size != 0 && given.ctl_stack_size != 0;
    let mut text = format!(
        ", an end-of-pipe buffer of {}, a save area of {} for each of {} XCCs ({} in all) and a \
         control stack of {}; the last two are from {}",
        QueueSetup::EOP_BYTES,
        area.bytes_per_xcc,
        area.xccs,
        area.total_bytes,
        area.control_stack_bytes,
        if from_sysfs { "sysfs" } else { "the driver's formula, as sysfs has none" }
    );
    if let Some(fallback) = node.fallback_wave_save_area() {
        text += &format!("; {} is the fallback save area", fallback.bytes_per_xcc);
    }
    text
}

impl QueueMemory {
    fn add_compute_memory(
        &mut self,
        (connection, driver, gpu): (&Connection, &Driver, &Gpu),
        allocate: Allocate<'_>,
        area: WaveSaveArea,
        setup: &mut QueueSetup,
    ) -> Result<()> {
        self.others.clear();
        let eop_bytes = QueueSetup::EOP_BYTES as usize;
        self.others.push(allocate(eop_bytes, Memory::vram().executable())?);
        // The driver reads the header through the CPU's mapping, so the area cannot be hidden VRAM.
        let kind = Memory::gtt().coherent().executable();
        let declared = area.total_bytes as usize;
        if area.overflow_bytes != 0 {
            // The hardware saves all its registers whatever the driver was told, and the driver
            // checks only the mapping that the area starts in.
            let sizes = (declared, declared + area.overflow_bytes as usize);
            self.others.extend(Object::allocate_split(connection, gpu, sizes, kind)?);
        } else {
            self.others.push(allocate(declared, kind)?);
        }
        let (eop, save) = (&self.others[0], &self.others[1]);
        for (offset, header) in area.headers(self.control(ERROR_WORD), driver.alarm) {
            // SAFETY: each header lies inside the new area.
            unsafe { save.start().add(offset as usize).write(header.as_bytes()) };
        }
        (setup.eop, setup.wave_save) = (eop.address(), save.address());
        (setup.wave_save_bytes, setup.control_stack_bytes) =
            (area.bytes_per_xcc, area.control_stack_bytes);
        Ok(())
    }
}
