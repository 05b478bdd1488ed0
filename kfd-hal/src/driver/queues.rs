//! User queues.

use kfd_abi::GpuAddr;
use kfd_abi::ioctl as sys;

use crate::{Errno, GpuId, IoctlError, Kfd};

/// The driver's name for a queue. 0 is valid, and names are given out again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QueueId(pub u32);

/// Which engine reads a queue, and in what format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum QueueKind {
    /// The command processor, reading PM4.
    Compute,
    /// The command processor, reading AQL.
    ComputeAql,
    /// Any copy engine meant for PCIe. On gfx90a that may be engine 0, which is only for uploads.
    Sdma,
    /// Any copy engine meant for XGMI.
    SdmaXgmi,
    /// The copy engine with this number (interface 1.17).
    SdmaEngine(u32),
}

impl QueueKind {
    /// Whether it is the command processor's, and so runs kernels.
    pub const fn is_compute(self) -> bool {
        matches!(self, Self::Compute | Self::ComputeAql)
    }
}

/// A queue's ring and scheduling: all that can change after it is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ring {
    /// The start of a buffer object of exactly `bytes`.
    pub address: GpuAddr,
    /// A power of two, at least 1024.
    pub bytes: u32,
    /// 0 to 15.
    pub priority: u32,
    /// Whether the queue runs; false pauses it.
    pub active: bool,
    /// The chiplet that a PM4 queue drives. The driver does not check it.
    pub xcc: u8,
}

impl Ring {
    /// An active ring of middling priority on the first chiplet.
    pub const fn new(address: GpuAddr, bytes: u32) -> Self {
        let priority = sys::KFD_MAX_QUEUE_PRIORITY / 2;
        Self { address, bytes, priority, active: true, xcc: 0 }
    }

    fn percentage(&self) -> u32 {
        u32::from(self.xcc) << 8 | if self.active { sys::KFD_MAX_QUEUE_PERCENTAGE } else { 0 }
    }
}

/// What [`Kfd::create_queue`] needs. The driver compares each buffer with a whole mapping on that
/// GPU, so none can be carved from a larger one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueSetup {
    /// Where it runs.
    pub gpu: GpuId,
    /// Its engine and format.
    pub kind: QueueKind,
    /// Its ring.
    pub ring: Ring,
    /// 8 zeroed bytes in a one-page buffer. SDMA firmware uses the next 8 as well.
    pub read_pointer: GpuAddr,
    /// 8 zeroed bytes in a one-page GTT buffer of the same GPU.
    pub write_pointer: GpuAddr,
    /// Compute only: the end-of-pipe buffer, of [`EOP_BYTES`](Self::EOP_BYTES).
    pub eop: GpuAddr,
    /// Compute only: the wave-save area, of [`total_bytes`](crate::WaveSaveArea::total_bytes).
    pub wave_save: GpuAddr,
    /// Compute only: [`bytes_per_xcc`](crate::WaveSaveArea::bytes_per_xcc).
    pub wave_save_bytes: u32,
    /// Compute only: [`control_stack_bytes`](crate::WaveSaveArea::control_stack_bytes).
    pub control_stack_bytes: u32,
}

impl QueueSetup {
    /// The size of the end-of-pipe buffer.
    pub const EOP_BYTES: u32 = 4096;

    /// All that a copy queue needs. A compute queue needs the other fields set too.
    pub const fn new(
        gpu: GpuId,
        kind: QueueKind,
        ring: Ring,
        read_pointer: GpuAddr,
        write_pointer: GpuAddr,
    ) -> Self {
        Self {
            gpu,
            kind,
            ring,
            read_pointer,
            write_pointer,
            eop: GpuAddr::NULL,
            wave_save: GpuAddr::NULL,
            wave_save_bytes: 0,
            control_stack_bytes: 0,
        }
    }
}

/// Where a queue's 8-byte doorbell is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Doorbell(u64);

impl Doorbell {
    /// The size of a process's doorbells on one GPU, which are mapped whole.
    pub const MAPPING_BYTES: usize = 8192;

    /// The offset in `/dev/kfd` at which to map them; the same for all queues of a GPU.
    pub const fn mmap_offset(self) -> u64 {
        self.0 - self.byte_offset() as u64
    }

    /// Where this doorbell is in that mapping.
    pub const fn byte_offset(self) -> usize {
        (self.0 % Self::MAPPING_BYTES as u64) as usize
    }

    /// The number, below 1024, by which a trap handler knows the queue.
    pub const fn id(self) -> usize {
        self.byte_offset() / size_of::<u64>()
    }
}

impl Kfd<'_> {
    /// Makes a queue (`CREATE_QUEUE`).
    ///
    /// # Errors
    ///
    /// `EINVAL` for any buffer that is not as [`QueueSetup`] says; `ENOMEM` when the machine's
    /// SDMA slots are taken; `ENOSPC` or `EPERM` when the process or the GPU has too many queues.
    ///
    /// # Safety
    ///
    /// The buffers are the queue's alone until it is destroyed, and it runs whatever the ring is
    /// given.
    pub unsafe fn create_queue(
        self,
        setup: &QueueSetup,
    ) -> Result<(QueueId, Doorbell), IoctlError> {
        let (queue_type, sdma_engine_id) = match setup.kind {
            QueueKind::Compute => (sys::KFD_IOC_QUEUE_TYPE_COMPUTE, 0),
            QueueKind::ComputeAql => (sys::KFD_IOC_QUEUE_TYPE_COMPUTE_AQL, 0),
            QueueKind::Sdma => (sys::KFD_IOC_QUEUE_TYPE_SDMA, 0),
            QueueKind::SdmaXgmi => (sys::KFD_IOC_QUEUE_TYPE_SDMA_XGMI, 0),
            QueueKind::SdmaEngine(engine) => (sys::KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID, engine),
        };
        let args = sys::kfd_ioctl_create_queue_args {
            ring_base_address: setup.ring.address.get(),
            write_pointer_address: setup.write_pointer.get(),
            read_pointer_address: setup.read_pointer.get(),
            ring_size: setup.ring.bytes,
            gpu_id: setup.gpu.0,
            queue_type,
            queue_percentage: setup.ring.percentage(),
            queue_priority: setup.ring.priority,
            eop_buffer_address: setup.eop.get(),
            eop_buffer_size: if setup.eop.is_null() { 0 } else { QueueSetup::EOP_BYTES.into() },
            ctx_save_restore_address: setup.wave_save.get(),
            ctx_save_restore_size: setup.wave_save_bytes,
            ctl_stack_size: setup.control_stack_bytes,
            sdma_engine_id,
            ..Default::default()
        };
        // SAFETY: the caller vouches for the buffers.
        let args = unsafe { self.ioctl(args) }?;
        Ok((QueueId(args.queue_id), Doorbell(args.doorbell_offset)))
    }

    /// Replaces a queue's ring and scheduling, all together (`UPDATE_QUEUE`).
    ///
    /// # Errors
    ///
    /// `EFAULT` for a bad queue or ring.
    ///
    /// # Safety
    ///
    /// The caller owns `queue`, and the ring is as for [`create_queue`](Self::create_queue).
    pub unsafe fn update_queue(self, queue: QueueId, ring: &Ring) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_update_queue_args {
            ring_base_address: ring.address.get(),
            queue_id: queue.0,
            ring_size: ring.bytes,
            queue_percentage: ring.percentage(),
            queue_priority: ring.priority,
        };
        // SAFETY: the caller vouches for the ring.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Stops a queue and discards its pending work (`DESTROY_QUEUE`).
    ///
    /// # Errors
    ///
    /// After `ETIME` or `EIO` the queue is gone all the same: do not try again.
    ///
    /// # Safety
    ///
    /// The caller owns `queue` and does not use it again.
    pub unsafe fn destroy_queue(self, queue: QueueId) -> Result<(), IoctlError> {
        let args = sys::kfd_ioctl_destroy_queue_args { queue_id: queue.0, ..Default::default() };
        // SAFETY: the caller gives the queue up.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Confines a queue to the compute units whose bits are set (`SET_CU_MASK`).
    ///
    /// Consecutive bits go round the chiplets, then the shader engines.
    ///
    /// # Errors
    ///
    /// `EINVAL` for an empty mask or, from GFX10 on, bits that are not set in aligned pairs.
    pub fn set_cu_mask(self, queue: QueueId, mask: &[u32]) -> Result<(), IoctlError> {
        type Args = sys::kfd_ioctl_set_cu_mask_args;
        let bits = u32::try_from(mask.len()).ok().and_then(|words| words.checked_mul(u32::BITS));
        let args = Args {
            queue_id: queue.0,
            num_cu_mask: bits.ok_or(IoctlError::new::<Args>(Errno::E2BIG))?,
            cu_mask_ptr: mask.as_ptr().expose_provenance() as u64,
        };
        // SAFETY: the driver reads that many bits of `mask`, during the call.
        unsafe { self.ioctl(args) }.map(drop)
    }

    /// Gives a queue the GPU's global wave sync unit, or with `count` 0 takes it back
    /// (`ALLOC_QUEUE_GWS`). Returns the first barrier's number.
    ///
    /// # Errors
    ///
    /// `ENODEV` if the GPU has none; `EBUSY` if another queue of this process holds it.
    pub fn alloc_queue_gws(self, queue: QueueId, count: u32) -> Result<u32, IoctlError> {
        let args = sys::kfd_ioctl_alloc_queue_gws_args {
            queue_id: queue.0,
            num_gws: count,
            ..Default::default()
        };
        // SAFETY: it carries no address and frees no memory.
        Ok(unsafe { self.ioctl(args) }?.first_gws)
    }
}
