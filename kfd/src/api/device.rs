//! One GPU.

use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;
use core::time::Duration;

use kfd_abi::Target;
use kfd_elf_loader::DeviceIsa;
use kfd_hal::{ClockCounters, DeviceInfo, RenderNode};

use super::process::Process;
use super::services::DeviceServices;
use crate::lock::Mutex;
use crate::memory::allocator::GpuAllocator;
use crate::memory::region::Region;
use crate::rank::Rank;
use crate::transfer::Transfers;
use crate::{
    Buffer, ComputeQueue, Context, Element, Executable, Fault, LoadOptions, Memory, QueueOptions,
    Result, SdmaQueue, SharedBuffer, Word,
};

pub(super) struct DeviceState {
    pub(super) services: Mutex<DeviceServices>,
    pub(super) transfers: Transfers,
    pub(super) process: Arc<Process>,
}

/// One GPU. Clones are the same device, and threads may share it.
#[derive(Clone)]
pub struct Device(pub(super) Arc<DeviceState>);

impl Device {
    pub(super) fn open(process: &Arc<Process>, index: usize) -> Result<Self> {
        let gpu = GpuAllocator { all: process.allocator.clone(), index };
        gpu.connection().check()?;
        let mut devices = process.devices.lock(process.waiter().os());
        if let Some(state) = devices[index].upgrade() {
            return Ok(Self(state));
        }
        gpu.gpu().install_trap_handler(gpu.connection())?;
        let transfers = Transfers::new(gpu, process.settings[index].clone());
        let services = Mutex::new(Rank::DeviceServices, DeviceServices::default());
        let state = Arc::new(DeviceState { services, transfers, process: process.clone() });
        devices[index] = Arc::downgrade(&state);
        Ok(Self(state))
    }

    #[inline]
    pub(super) fn allocator(&self) -> &GpuAllocator {
        &self.0.transfers.gpu
    }

    /// The same, unless this is a forked child.
    pub(super) fn checked(&self) -> Result<&GpuAllocator> {
        self.allocator().connection().check().map(|()| self.allocator())
    }

    /// Its context.
    pub fn context(&self) -> Context {
        Context { process: self.0.process.clone() }
    }

    /// Its index in the context.
    #[inline]
    pub fn index(&self) -> usize {
        self.allocator().index
    }

    /// The processor, as `-mcpu` names it.
    pub fn target(&self) -> Target {
        self.node().target()
    }

    /// What code must be built for: the processor with its XNACK and SRAM ECC modes.
    pub fn isa(&self) -> DeviceIsa {
        let xnack = self.0.process.waiter().driver.xnack.load(Relaxed);
        DeviceIsa::new(self.target()).with_xnack(xnack).with_sramecc(self.node().has_sramecc())
    }

    /// All that the topology says of it: compute units, memory, links and firmware.
    pub fn node(&self) -> &kfd_hal::Gpu {
        self.allocator().node()
    }

    /// Whether its read-modify-write operations work on host memory. Over PCIe they need atomics.
    pub fn has_host_atomics(&self) -> bool {
        self.node().has_host_atomics()
    }

    /// What the graphics driver says of it: clocks, the memory bus, and the rate of timestamps.
    ///
    /// # Errors
    ///
    /// If the driver refuses.
    pub fn info(&self) -> Result<DeviceInfo> {
        self.checked()?;
        // SAFETY: the node is this AMD GPU's.
        Ok(unsafe { self.render_node().device_info() }?)
    }

    /// Its render node, for requests that the runtime does not make.
    pub fn render_node(&self) -> RenderNode<'_> {
        // SAFETY: the descriptor is this GPU's render node, and is never closed.
        unsafe { RenderNode::from_fd(self.allocator().os(), self.allocator().gpu().render) }
    }

    /// The GPU's and the host's clocks, read together, for placing timestamps in time.
    ///
    /// # Errors
    ///
    /// If the driver refuses.
    pub fn clocks(&self) -> Result<ClockCounters> {
        self.checked()?.gpu().clocks(self.allocator().connection())
    }

    /// Bytes of VRAM that could still be allocated, after [`Context::trim`].
    ///
    /// # Errors
    ///
    /// If the driver refuses.
    pub fn available_memory(&self) -> Result<u64> {
        self.allocator().available_bytes()
    }

    /// The memory fault or reset that took this GPU from the process, once a wait has seen it.
    pub fn fault(&self) -> Option<Fault> {
        self.checked().ok()?.gpu().fault(self.allocator().os())
    }

    /// Whether the driver has taken a compute queue only with its own, too small, size for the wave
    /// save area, as Linux 6.12.0 to 6.17.8 do on gfx1151. The missing part is then mapped behind it.
    pub fn uses_fallback_save_area(&self) -> bool {
        self.allocator().gpu().uses_fallback_save_area.load(Relaxed)
    }

    /// How long copying into or out of a buffer may block, at each step. New queues inherit it.
    pub fn timeout(&self) -> Option<Duration> {
        self.0.transfers.timeout()
    }

    /// Sets [`timeout`](Self::timeout) for every handle to the device. By default there is none.
    pub fn set_timeout(&self, timeout: Option<Duration>) {
        self.0.transfers.set_timeout(timeout);
    }

    /// Sets whether loading code and copying into or out of VRAM may use a copy engine, as they do
    /// by default. If not, they use a compute queue: a way round an SDMA engine that misbehaves.
    ///
    /// ```
    /// # let sim = kfd_sim::Sim::new(kfd::Target::GFX1100)?;
    /// # let gpu = kfd::Context::with_os(sim.clone())?.device(0)?;
    /// let buffer = gpu.upload(&[1u32, 2])?;
    /// assert_eq!(sim.statistics().sdma_bytes, 8);
    /// gpu.set_sdma_transfers(false);
    /// assert_eq!(buffer.to_vec()?, [1, 2]);
    /// assert_eq!(sim.statistics().sdma_bytes, 8);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_sdma_transfers(&self, allowed: bool) {
        self.0.transfers.allow_sdma(allowed);
    }

    /// Makes later compute queues take [AQL](QueueOptions::aql) unless they choose an XCC. It is for
    /// trying both kinds of queue with one program.
    pub fn set_prefer_aql(&self, prefer: bool) {
        self.0.transfers.settings.prefers_aql.store(prefer, core::sync::atomic::Ordering::Relaxed);
    }

    /// A buffer of `len` elements in VRAM, holding whatever this process last left there. Small
    /// ones come from a pool, with no system call.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn alloc<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_in(len, Memory::vram())
    }

    /// As [`alloc`](Self::alloc), in any kind of memory.
    ///
    /// # Errors
    ///
    /// Also if the device lacks that kind, or a fixed address is taken.
    pub fn alloc_in<T: Element>(&self, len: usize, memory: Memory) -> Result<Buffer<T>> {
        let region = Region::allocate_buffer(self.allocator(), len, Buffer::<T>::SIZE, memory)?;
        if let Some(tool) = self.allocator().connection().tool() {
            tool.note(kfd_hal::Note::Buffer(region.address));
            memory.address.into_iter().for_each(|at| tool.note(kfd_hal::Note::Exposed(at)));
        }
        Ok(Buffer::new(self, region))
    }

    /// A buffer of `len` zeroed elements in VRAM.
    ///
    /// # Errors
    ///
    /// As [`upload`](Self::upload).
    pub fn zeroed<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.zeroed_in(len, Memory::vram())
    }

    /// As [`zeroed`](Self::zeroed), in any kind of memory.
    ///
    /// # Errors
    ///
    /// As [`upload_in`](Self::upload_in).
    pub fn zeroed_in<T: Element>(&self, len: usize, memory: Memory) -> Result<Buffer<T>> {
        let buffer = self.alloc_in(len, memory)?;
        self.0.transfers.zero(&buffer.region).map(|()| buffer)
    }

    /// A copy of `data` in VRAM.
    ///
    /// # Errors
    ///
    /// As [`alloc`](Self::alloc) and [`Buffer::write`].
    pub fn upload<T: Element>(&self, data: &[T]) -> Result<Buffer<T>> {
        self.upload_in(data, Memory::vram())
    }

    /// As [`upload`](Self::upload), in any kind of memory.
    ///
    /// # Errors
    ///
    /// As [`alloc_in`](Self::alloc_in) and [`Buffer::write`].
    pub fn upload_in<T: Element>(&self, data: &[T], memory: Memory) -> Result<Buffer<T>> {
        let mut buffer = self.alloc_in(data.len(), memory)?;
        buffer.write(0, data).map(|()| buffer)
    }

    /// `len` zeroed words that the host and running kernels can share.
    ///
    /// # Errors
    ///
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory).
    pub fn shared<T: Word>(&self, len: usize) -> Result<SharedBuffer<T>> {
        SharedBuffer::allocate(self, len)
    }

    /// Loads the code in `file` that best fits this GPU. It may be a code object, an offload
    /// bundle or binary, or a host library that holds any number of them. No GPU code runs.
    ///
    /// # Errors
    ///
    /// [`Load`](crate::ErrorKind::Load), which says what the file holds and how to build one
    /// that fits; or as [`upload`](Self::upload).
    pub fn load(&self, file: &[u8]) -> Result<Executable> {
        self.load_with(file, LoadOptions::new())
    }

    /// As [`load`](Self::load), with options.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load).
    pub fn load_with(&self, file: &[u8], options: LoadOptions) -> Result<Executable> {
        Executable::load(self, file, options)
    }

    /// A new queue that runs kernels, and can also copy.
    ///
    /// # Errors
    ///
    /// [`NoQueue`](crate::ErrorKind::NoQueue), lack of memory, or an earlier
    /// [`fault`](Self::fault).
    pub fn compute_queue(&self) -> Result<ComputeQueue> {
        self.compute_queue_with(QueueOptions::new())
    }

    /// As [`compute_queue`](Self::compute_queue), with options.
    ///
    /// # Errors
    ///
    /// Also if an option is out of range or unsupported.
    pub fn compute_queue_with(&self, options: QueueOptions) -> Result<ComputeQueue> {
        ComputeQueue::new(self, options)
    }

    /// A new queue on a copy engine, which works beside the kernels.
    ///
    /// # Errors
    ///
    /// As [`compute_queue`](Self::compute_queue). All processes share a few slots, and a
    /// gfx1013, or a gfx90a before Linux 6.12, has none that can be trusted; a compute queue can do all that this one does.
    #[doc(alias = "copy_queue")]
    pub fn sdma_queue(&self) -> Result<SdmaQueue> {
        self.sdma_queue_with(QueueOptions::new())
    }

    /// As [`sdma_queue`](Self::sdma_queue), with options.
    ///
    /// # Errors
    ///
    /// Also if an option is out of range or unsupported.
    pub fn sdma_queue_with(&self, options: QueueOptions) -> Result<SdmaQueue> {
        SdmaQueue::new(self, options)
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.allocator().fmt(f)
    }
}
