//! Where a buffer lives, and how a GPU caches it.

use kfd_abi::GpuAddr;
use kfd_hal::MemoryFlags as Flags;

/// The kind of memory for a buffer: start from [`vram`](Self::vram), [`gtt`](Self::gtt) or
/// [`pinned`](Self::pinned), and add the driver's flags.
///
/// ```
/// let mailbox = kfd::Memory::gtt().coherent().uncached();
/// assert!(mailbox.is_host_visible());
/// assert!(!kfd::Memory::vram().is_host_visible());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Memory {
    pub(crate) flags: Flags,
    pub(crate) dedicated: bool,
    pub(crate) address: Option<GpuAddr>,
}

impl Memory {
    /// For words that the host and the GPU both watch. `COHERENT` alone leaves GFX12 cached.
    pub(crate) const MAILBOX: Self = Self::gtt().coherent().uncached();
    /// For packets: the engines fetch only from executable pages.
    pub(crate) const COMMANDS: Self = Self::MAILBOX.executable();

    const fn of(kind: Flags) -> Self {
        Self { flags: kind.union(Flags::WRITABLE), dedicated: false, address: None }
    }

    /// The GPU's own memory. The host reaches it by copying through a queue.
    pub const fn vram() -> Self {
        Self::of(Flags::VRAM)
    }

    /// System memory that the driver allocates. The host reaches it directly.
    pub const fn gtt() -> Self {
        Self::of(Flags::GTT)
    }

    /// Ordinary pages of this process, lent to the GPU. Unlike GTT, they count against no quota of
    /// GPU memory, and cannot be exported.
    pub const fn pinned() -> Self {
        Self::of(Flags::USERPTR)
    }

    const fn with(self, flag: Flags) -> Self {
        Self { flags: self.flags.union(flag), ..self }
    }

    /// Lets the host reach VRAM directly. That needs a large BAR, and reading is slow.
    pub const fn host_visible(self) -> Self {
        self.with(Flags::PUBLIC)
    }

    /// Forbids the GPU to write. Only host-visible memory can then be filled.
    pub const fn read_only(self) -> Self {
        Self { flags: self.flags.difference(Flags::WRITABLE), ..self }
    }

    /// Lets the GPU fetch instructions and packets.
    pub const fn executable(self) -> Self {
        self.with(Flags::EXECUTABLE)
    }

    /// Asks for fine-grained coherence with the host.
    pub const fn coherent(self) -> Self {
        self.with(Flags::COHERENT)
    }

    /// Asks for coherence among GPUs, for atomics of device scope.
    pub const fn ext_coherent(self) -> Self {
        self.with(Flags::EXT_COHERENT)
    }

    /// Bypasses the GPU's L2 cache.
    pub const fn uncached(self) -> Self {
        self.with(Flags::UNCACHED)
    }

    /// Asks the driver not to put another kind of memory in its place.
    pub const fn no_substitute(self) -> Self {
        self.with(Flags::NO_SUBSTITUTE)
    }

    /// Asks for physically contiguous VRAM, as RDMA needs. Linux before 6.11 ignores it.
    pub const fn contiguous(self) -> Self {
        self.with(Flags::CONTIGUOUS).dedicated()
    }

    /// Gives the buffer a driver allocation of its own, however small it is. Exporting needs that.
    pub const fn dedicated(self) -> Self {
        Self { dedicated: true, ..self }
    }

    /// Puts the buffer at a page-aligned address. Nothing of this process may be there.
    pub const fn at(self, address: GpuAddr) -> Self {
        Self { address: Some(address), ..self.dedicated() }
    }

    /// Whether the host reaches this memory without a queue.
    pub const fn is_host_visible(self) -> bool {
        !self.is_vram() || self.flags.contains(Flags::PUBLIC)
    }

    pub(crate) const fn is_vram(self) -> bool {
        self.flags.contains(Flags::VRAM)
    }

    pub(crate) const fn is_cached(self) -> bool {
        !self.flags.contains(Flags::COHERENT.union(Flags::UNCACHED))
    }

    pub(crate) const fn is_pinned(self) -> bool {
        self.flags.contains(Flags::USERPTR)
    }

    pub(crate) const fn is_writable(self) -> bool {
        self.flags.contains(Flags::WRITABLE)
    }

    pub(crate) const fn name(self) -> &'static str {
        match (self.is_vram(), self.is_pinned()) {
            (true, _) => "VRAM",
            (_, true) => "pinned host memory",
            _ => "GTT",
        }
    }
}

impl Default for Memory {
    /// [`Memory::vram`].
    fn default() -> Self {
        Self::vram()
    }
}
