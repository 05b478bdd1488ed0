//! The driver's side of a queue, and the memory that it demands.

use core::sync::atomic::AtomicU64;

use kfd_abi::GpuAddr;
use kfd_abi::hsa::amd_queue_t;
use kfd_hal::{Errno, QueueId, QueueKind, QueueSetup, WaveSaveArea};
use zerocopy::IntoBytes;

use super::options::QueueOptions;
use crate::error::error;
use crate::memory::mapped::{Mapped, device_write_barrier};
use crate::memory::object::Object;
use crate::process::Process;
use crate::process::link::{Link, PAGE};
use crate::{Error, Memory, Result};

// The control page. Each word has a cache line of its own, which also leaves free the one after the
// read pointer, where SDMA firmware keeps a counter.
const READ_POINTER: usize = 0;
const WRITE_POINTER: usize = 64;
const ERROR_WORD: usize = 128;
const PATTERN_WORD: usize = 192;
const QUEUE_STRUCT: usize = 256;

/// The driver compares each of these with a whole mapping, so none can come from a pool.
pub(crate) struct QueueMemory {
    pub(crate) ring: Object,
    control: Object,
    /// A compute queue's end-of-pipe buffer and wave save area.
    compute: Option<[Object; 2]>,
}

impl QueueMemory {
    fn control(&self, offset: usize) -> GpuAddr {
        self.control.address().wrapping_add(offset as u64)
    }

    pub(crate) fn read_pointer(&self) -> Mapped {
        self.control.start().add(READ_POINTER)
    }

    pub(crate) fn write_pointer(&self) -> Mapped {
        self.control.start().add(WRITE_POINTER)
    }

    /// A dword for the queue's own commands to use.
    pub(crate) fn pattern_word(&self) -> GpuAddr {
        self.control(PATTERN_WORD)
    }

    /// The `amd_queue_t` in which older code looks up the apertures.
    pub(crate) fn queue_struct(&self) -> GpuAddr {
        self.control(QUEUE_STRUCT)
    }

    /// For when the driver may still be using it.
    pub(crate) fn keep_for_good(&mut self) {
        let compute = self.compute.iter_mut().flatten();
        compute.chain([&mut self.ring, &mut self.control]).for_each(Object::keep_for_good);
    }
}

/// A queue that the driver has. It is destroyed by hand, before its [`QueueMemory`] is dropped.
pub(crate) struct Registration {
    pub(crate) gpu: usize,
    pub(crate) doorbell_id: usize,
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

    pub(crate) fn xcc(&self) -> u32 {
        self.ring.xcc.into()
    }

    pub(crate) fn id(&self) -> Result<QueueId> {
        self.id.ok_or_else(Error::abandoned)
    }

    fn update(&mut self, link: &Link, change: impl FnOnce(&mut kfd_hal::Ring)) -> Result<()> {
        let mut ring = self.ring;
        change(&mut ring);
        // SAFETY: the ring's address and size stay as they were.
        unsafe { link.kfd().update_queue(self.id()?, &ring) }?;
        self.ring = ring;
        Ok(())
    }

    pub(crate) fn set_priority(&mut self, link: &Link, priority: u8) -> Result<()> {
        self.update(link, |ring| ring.priority = priority.into())
    }

    pub(crate) fn set_cu_mask(&self, link: &Link, mask: &[u32]) -> Result<()> {
        Ok(link.kfd().set_cu_mask(self.id()?, mask)?)
    }

    /// Takes the queue's waves off the GPU. Pausing is preferred to destroying: the owner may be
    /// about to ring the doorbell, which would by then be another queue's.
    pub(crate) fn halt(&mut self, link: &Link) {
        if self.id.is_some() && self.update(link, |ring| ring.active = false).is_err() {
            self.destroy(link);
        }
    }

    /// Returns whether the driver has let go of the queue.
    pub(crate) fn destroy(&mut self, link: &Link) -> bool {
        let Some(id) = self.id else { return true };
        // SAFETY: the queue is ours, and its id is forgotten once it is gone.
        let gone = link.release(&mut || match unsafe { link.kfd().destroy_queue(id) } {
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

/// A new queue, and the address of its doorbell.
pub(crate) fn create(
    process: &Process,
    index: usize,
    kind: QueueKind,
    options: &QueueOptions,
) -> Result<(QueueMemory, Registration, Mapped)> {
    let (gpu, link) = (process.gpu(index), &process.link);
    let mut memory = QueueMemory {
        ring: process.allocate_object(index, options.ring_bytes, Memory::COMMANDS)?,
        control: process.allocate_object(index, PAGE, Memory::MAILBOX)?,
        compute: None,
    };
    let queue_struct = amd_queue_t {
        group_segment_aperture_base_hi: gpu.apertures.lds.hi(),
        private_segment_aperture_base_hi: gpu.apertures.scratch.hi(),
        ..Default::default()
    };
    // SAFETY: it fits in the new page, which the driver has zeroed.
    unsafe { memory.control.start().add(QUEUE_STRUCT).write(queue_struct.as_bytes()) };

    let mut ring = kfd_hal::Ring::new(memory.ring.address(), options.ring_bytes as u32);
    (ring.priority, ring.xcc) = (options.priority.into(), options.xcc as u8);
    let setup = QueueSetup::new(
        gpu.id(),
        kind,
        ring,
        memory.control(READ_POINTER),
        memory.control(WRITE_POINTER),
    );
    let mut attempt = |area: Option<WaveSaveArea>| {
        let mut setup = setup;
        if let Some(area) = area {
            add_compute_memory(process, index, area, &mut memory, &mut setup)?;
        }
        device_write_barrier();
        // SAFETY: `memory` is kept until the queue has been destroyed.
        unsafe { link.kfd().create_queue(&setup) }.map_err(|error| explain(error, kind, index))
    };
    let is_compute = kind == QueueKind::Compute;
    let (id, doorbell) = match attempt(is_compute.then(|| gpu.node.wave_save_area())) {
        // Some kernels insist on a size that their own formula has wrong.
        Err(error) if is_compute && error.errno() == Some(Errno::EINVAL) => {
            attempt(Some(gpu.node.fallback_wave_save_area().ok_or(error)?))
        }
        result => result,
    }?;

    let error_word = memory.control.start().add(ERROR_WORD);
    let mut registration =
        Registration { gpu: index, doorbell_id: doorbell.id(), id: Some(id), ring, error_word };
    // The doorbell's last owner may have left a record.
    gpu.take_trap(process.os(), doorbell.id());
    let finish = || {
        if options.cooperative && gpu.node.properties().num_gws != 0 {
            link.kfd().alloc_queue_gws(id, 1).map_err(|error| match error.errno() {
                Errno::EBUSY => {
                    error!(NoQueue, "this process already has a cooperative queue on GPU {index}")
                }
                _ => error.into(),
            })?;
        }
        gpu.doorbell(link, doorbell)
    };
    match finish() {
        Ok(doorbell) => Ok((memory, registration, doorbell)),
        Err(error) => {
            if !registration.destroy(link) {
                memory.keep_for_good();
            }
            Err(error)
        }
    }
}

fn add_compute_memory(
    process: &Process,
    index: usize,
    area: WaveSaveArea,
    memory: &mut QueueMemory,
    setup: &mut QueueSetup,
) -> Result<()> {
    memory.compute = None;
    let eop = process.allocate_object(
        index,
        QueueSetup::EOP_BYTES as usize,
        Memory::vram().executable(),
    )?;
    // The driver reads the header through the CPU's mapping, so the area cannot be hidden VRAM.
    let save = process.allocate_object(
        index,
        area.total_bytes as usize,
        Memory::gtt().coherent().executable(),
    )?;
    for (offset, header) in area.headers(memory.control(ERROR_WORD), process.driver.alarm) {
        // SAFETY: each header lies inside the new area.
        unsafe { save.start().add(offset as usize).write(header.as_bytes()) };
    }
    (setup.eop, setup.wave_save) = (eop.address(), save.address());
    (setup.wave_save_bytes, setup.control_stack_bytes) =
        (area.bytes_per_xcc, area.control_stack_bytes);
    memory.compute = Some([eop, save]);
    Ok(())
}

fn explain(error: kfd_hal::IoctlError, kind: QueueKind, index: usize) -> Error {
    match error.errno() {
        Errno::ENOMEM if kind != QueueKind::Compute => error!(
            NoQueue,
            "every SDMA slot of GPU {index} is taken, perhaps by other processes; a compute queue can copy too"
        ),
        Errno::ENOSPC | Errno::EPERM => {
            error!(
                NoQueue,
                "GPU {index} has as many queues as the driver allows; drop one, or share it"
            )
        }
        _ => error.into(),
    }
}
