//! The least of a KFD client: buffers at fixed GPU addresses, and rings that take any dwords.

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use kfd_abi::GpuAddr;
use kfd_aql::PACKET_DWORDS;
use kfd_aql::queue::{
    self, READ_INDEX_OFFSET as READ_POINTER, WRITE_INDEX_OFFSET as WRITE_POINTER,
};
use kfd_hal::{
    Allocation, Backing, Doorbell, EventKind, EventReset, EventWait, Gpu, GpuId, Kfd, MemoryFlags,
    Os, Placement, Protection, QueueKind, QueueSetup, RenderNode, Ring, Topology, WaitFor,
};
use kfd_sim::Sim;
use zerocopy::IntoBytes;

pub(super) const PAGE: usize = 4096;
pub(super) const RING_BYTES: usize = 2 * PAGE;

/// Where the first GPU's queue has its own buffers; the second's follow.
const QUEUE_BUFFERS: u64 = 0x40_0000_0000;

/// Memory that the GPU's thread may use at the same time. It lasts as long as the machine.
pub(super) struct Mapping<'s> {
    start: NonNull<u8>,
    bytes: usize,
    sim: PhantomData<&'s Sim>,
}

impl<'s> Mapping<'s> {
    fn new(sim: &'s Sim, placement: Placement, bytes: usize, backing: Backing) -> Self {
        // SAFETY: no caller asks to replace a mapping.
        let start = unsafe { sim.mmap(placement, bytes, Protection::ReadWrite, backing) }.unwrap();
        Self { start, bytes, sim: PhantomData }
    }

    fn at<T>(&self, offset: usize) -> *mut T {
        assert!(offset + size_of::<T>() <= self.bytes && offset.is_multiple_of(align_of::<T>()));
        self.start.as_ptr().wrapping_add(offset).cast()
    }

    fn dword(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: `at` checks bounds and alignment, and the mapping outlives `self`.
        unsafe { AtomicU32::from_ptr(self.at(offset)) }
    }

    fn qword(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: as in `dword`.
        unsafe { AtomicU64::from_ptr(self.at(offset)) }
    }

    /// For memory that no queue has been told of yet.
    pub(super) fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= self.bytes);
        // SAFETY: the range is within the mapping, and nothing else uses it yet.
        unsafe { self.start.add(offset).as_ptr().copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// For when the machine is stalled.
    pub(super) fn read_page(&self) -> [u8; PAGE] {
        // SAFETY: `at` checks the bounds, and a stalled machine writes nothing.
        unsafe { self.at::<[u8; PAGE]>(0).read() }
    }
}

/// A process's hold on one GPU.
pub(super) struct Client<'s> {
    sim: &'s Sim,
    kfd: Kfd<'s>,
    render: RenderNode<'s>,
    gpu: Gpu,
    id: GpuId,
    exceptions: [EventWait; 2],
    next_address: GpuAddr,
}

impl<'s> Client<'s> {
    pub(super) fn open(sim: &'s Sim) -> [Self; 2] {
        let kfd = Kfd::open(sim).unwrap();
        let exceptions = [EventKind::MemoryFault, EventKind::HardwareException]
            .map(|kind| EventWait::exception(kfd.create_event(kind, EventReset::Manual).unwrap()));
        let gpus: [Gpu; 2] = Topology::read(sim).unwrap().gpus.try_into().unwrap();
        gpus.map(|gpu| {
            let render = RenderNode::open(sim, gpu.properties().drm_render_minor).unwrap();
            let id = gpu.id().unwrap();
            kfd.acquire_vm(id, render).unwrap();
            kfd.set_memory_policy(id, kfd_hal::MemoryPolicy::NonCoherent).unwrap();
            let next_address = GpuAddr::new(QUEUE_BUFFERS * u64::from(gpu.node()));
            Self { sim, kfd, render, gpu, id, exceptions, next_address }
        })
    }

    /// Whether the driver has announced a fault or a reset.
    pub(super) fn has_heard_of_a_stop(&self) -> bool {
        let mut events = self.exceptions;
        self.kfd.wait_events(&mut events, WaitFor::Any, Some(Duration::ZERO)).unwrap()
    }

    fn allocate(&self, address: GpuAddr, bytes: usize, flags: MemoryFlags) -> Allocation {
        let bytes = bytes.next_multiple_of(PAGE) as u64;
        // SAFETY: the memory is the driver's own, and no Rust object has this GPU address.
        unsafe { self.kfd.alloc_memory(self.id, address, bytes, flags) }.unwrap()
    }

    fn map_on_host(&self, allocation: Allocation, bytes: usize) -> Mapping<'s> {
        let backing = Backing::Shared { fd: self.render.fd(), offset: allocation.mmap_offset };
        Mapping::new(self.sim, Placement::Anywhere, bytes.next_multiple_of(PAGE), backing)
    }

    pub(super) fn device_buffer(
        &self,
        at: GpuAddr,
        bytes: usize,
        flags: MemoryFlags,
    ) -> Allocation {
        let allocation = self.allocate(at, bytes, flags);
        // SAFETY: the host reaches this memory only through a `Mapping`.
        unsafe { self.kfd.map_memory(allocation.handle, &[self.id]) }.unwrap();
        allocation
    }

    pub(super) fn buffer(&self, at: GpuAddr, bytes: usize, flags: MemoryFlags) -> Mapping<'s> {
        self.map_on_host(self.device_buffer(at, bytes, flags), bytes)
    }

    pub(super) fn unmapped_buffer(
        &self,
        at: GpuAddr,
        bytes: usize,
        flags: MemoryFlags,
    ) -> Mapping<'s> {
        self.map_on_host(self.allocate(at, bytes, flags), bytes)
    }

    pub(super) fn host_page(&self, at: GpuAddr) -> Mapping<'s> {
        let place = Placement::IfFree(std::ptr::without_provenance_mut(at.get() as usize));
        Mapping::new(self.sim, place, PAGE, Backing::Anonymous)
    }

    fn reserve(&mut self, bytes: u64) -> GpuAddr {
        let after = self.next_address.wrapping_add(bytes);
        std::mem::replace(&mut self.next_address, after)
    }

    pub(super) fn queue(&mut self, kind: QueueKind) -> Queue<'s> {
        let usable = MemoryFlags::WRITABLE | MemoryFlags::EXECUTABLE;
        let shared = usable | MemoryFlags::GTT | MemoryFlags::COHERENT | MemoryFlags::UNCACHED;
        let (ring_address, page) = (self.reserve(RING_BYTES as u64), self.reserve(PAGE as u64));
        let ring = self.buffer(ring_address, RING_BYTES, shared);
        let pointers = self.buffer(page, PAGE, shared);
        if kind == QueueKind::ComputeAql {
            let packets = (RING_BYTES / kfd_aql::PACKET_BYTES) as u32;
            pointers.write(
                0,
                queue::QueueSetup::new(ring_address, packets, 1, 1).build().unwrap().as_bytes(),
            );
        }
        let [read_pointer, write_pointer] =
            [READ_POINTER, WRITE_POINTER].map(|offset| page.wrapping_add(offset as u64));
        let place = Ring::new(ring_address, RING_BYTES as u32);
        let mut setup = QueueSetup::new(self.id, kind, place, read_pointer, write_pointer);
        if kind != QueueKind::Sdma {
            let area = self.gpu.wave_save_area();
            (setup.eop, setup.wave_save) =
                (self.reserve(PAGE as u64), self.reserve(area.total_bytes));
            (setup.wave_save_bytes, setup.control_stack_bytes) =
                (area.bytes_per_xcc, area.control_stack_bytes);
            self.device_buffer(setup.eop, PAGE, usable | MemoryFlags::VRAM);
            self.device_buffer(
                setup.wave_save,
                area.total_bytes as usize,
                usable | MemoryFlags::GTT,
            );
        }
        // SAFETY: all the queue's buffers last as long as the machine, and the GPU is given no
        // other memory of the host.
        let (_, doorbell) = unsafe { self.kfd.create_queue(&setup) }.unwrap();
        let backing = Backing::Shared { fd: self.kfd.fd(), offset: doorbell.mmap_offset() };
        let doorbells =
            Mapping::new(self.sim, Placement::Anywhere, Doorbell::MAPPING_BYTES, backing);
        let count = pointers.qword(WRITE_POINTER).load(SeqCst);
        let position = match kind {
            QueueKind::Sdma => count / 4,
            QueueKind::ComputeAql => count * PACKET_DWORDS as u64,
            _ => count,
        };
        Queue { sim: self.sim, ring, pointers, doorbells, doorbell, kind, position }
    }
}

pub(super) struct Queue<'s> {
    sim: &'s Sim,
    ring: Mapping<'s>,
    pointers: Mapping<'s>,
    doorbells: Mapping<'s>,
    doorbell: Doorbell,
    kind: QueueKind,
    /// Dwords written, since the ring's start.
    position: u64,
}

impl Queue<'_> {
    fn ring_offset(&self) -> usize {
        (self.position * 4 % RING_BYTES as u64) as usize
    }

    /// The position, in the write pointer's units.
    fn end(&self) -> u64 {
        match self.kind {
            QueueKind::Sdma => self.position * 4,
            QueueKind::ComputeAql => self.position / PACKET_DWORDS as u64,
            _ => self.position,
        }
    }

    pub(super) fn submit(&mut self, stream: &[u32]) {
        for &dword in stream {
            self.ring.dword(self.ring_offset()).store(dword, Relaxed);
            self.position += 1;
        }
        self.pointers.qword(WRITE_POINTER).store(self.end(), SeqCst);
        // An AQL doorbell names the last packet.
        let rung = self.end().wrapping_sub((self.kind == QueueKind::ComputeAql).into());
        self.doorbells.qword(self.doorbell.byte_offset()).store(rung, SeqCst);
        // It also has the doorbells looked at now, rather than after a sleep.
        self.sim.resume();
    }

    pub(super) fn is_consumed(&self) -> bool {
        let read = self.pointers.qword(READ_POINTER).load(SeqCst);
        match self.kind {
            QueueKind::Sdma => read == self.end(),
            // The last slot may be empty.
            QueueKind::ComputeAql => read + 1 >= self.end(),
            _ => read as u32 as usize == self.ring_offset() / 4,
        }
    }
}
