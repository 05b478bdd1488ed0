//! What a compute unit asks of the rest of the GPU.

use std::marker::PhantomData;
use std::ptr::NonNull;

use crate::observer::Observer;
use crate::report::{Hazard, Origin, Site};

/// The memory system and services behind a compute unit. Addresses are GPU virtual addresses.
///
/// LDS never reaches the bus. Scratch does, at the swizzled addresses that hardware would use.
pub trait Bus {
    /// Reads instruction bytes. A call never crosses a 4 KiB page.
    ///
    /// # Errors
    ///
    /// If the page is not mapped or not executable.
    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError>;

    /// Reads a run of neighbouring lanes' data, which may be unaligned and may cross pages.
    ///
    /// Naturally aligned 4- and 8-byte words within the run must not tear.
    ///
    /// # Errors
    ///
    /// If any byte is not readable.
    fn load(&mut self, access: &Access<'_>, address: u64, bytes: &mut [u8])
    -> Result<(), BusError>;

    /// Memory from `address` on, for at least `len` bytes, if any load of it through `path` at
    /// [`Scope::ComputeUnit`] would only copy bytes. The default is `None`, which is always right.
    fn window(&mut self, path: Path, address: u64, len: u64) -> Option<Window<'_>> {
        let _ = (path, address, len);
        None
    }

    /// Writes a run of neighbouring lanes' data, under the rules of [`Bus::load`].
    ///
    /// # Errors
    ///
    /// If any byte is not writable.
    fn store(&mut self, access: &Access<'_>, address: u64, bytes: &[u8]) -> Result<(), BusError>;

    /// Where a vector store of `len` bytes at [`Scope::ComputeUnit`] goes, if it would only copy them.
    /// The bus then counts them all as written. The default is `None`, which is always right.
    fn store_window(&mut self, address: u64, len: u64) -> Option<StoreWindow<'_>> {
        let _ = (address, len);
        None
    }

    /// Atomically replaces a naturally aligned word with [`Atomic::apply`] of it; returns the old value.
    ///
    /// # Errors
    ///
    /// If the word is not writable.
    fn atomic(
        &mut self,
        access: &Access<'_>,
        address: u64,
        atomic: &Atomic<'_>,
    ) -> Result<u64, BusError>;

    /// Carries out a cache-control instruction.
    fn cache_control(&mut self, control: CacheControl);

    /// `s_sendmsg MSG_INTERRUPT`. `privileged` is the wave's PRIV bit, which a trap handler has.
    fn interrupt(&mut self, m0: u32, privileged: bool, site: &Site);

    /// The doorbell id of the queue that the wave came from (10 bits).
    fn doorbell_id(&mut self) -> u32;

    /// The XCC that the wave runs on, as `HW_REG_XCC_ID` has it. The default is 0.
    fn xcc_id(&mut self) -> u32 {
        0
    }

    /// The GPU's constant-rate clock, as `s_memrealtime` reads it.
    fn clock(&mut self) -> u64;

    /// Carries out a global wave sync operation, or returns `false` if the wave must wait and ask again.
    ///
    /// # Errors
    ///
    /// If the queue has no GWS, which is the default.
    fn global_wave_sync(&mut self, resource: u32, operation: WaveSync) -> Result<bool, BusError> {
        let _ = (resource, operation);
        Err(BusError::Refused)
    }

    /// Reports something that may go wrong on hardware. A workgroup reports a kind once per instruction.
    ///
    /// # Errors
    ///
    /// [`BusError::Refused`] stops the workgroup, as a strict machine wants.
    fn hazard(&mut self, hazard: &Hazard, site: &Site) -> Result<(), BusError>;

    /// Who watches a workgroup that is checked or counted. The default is nobody.
    fn observer(&mut self) -> Option<&mut dyn Observer> {
        None
    }
}

/// Bytes that may be read directly, though others may be writing them.
#[derive(Clone, Copy, Debug)]
pub struct Window<'a> {
    start: NonNull<u8>,
    len: usize,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Window<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: NonNull::from(bytes).cast(), len: bytes.len(), memory: PhantomData }
    }
}

impl Window<'_> {
    /// # Safety
    ///
    /// The `len` bytes at `start` stay readable for as long as the window lasts.
    pub unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn start(self) -> *const u8 {
        self.start.as_ptr()
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    /// # Safety
    ///
    /// A `T` at `offset` lies within the window, and any bits are a `T`.
    #[inline(always)]
    pub(crate) unsafe fn read<T>(self, offset: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { self.start.add(offset).cast::<T>().read_unaligned() }
    }
}

/// Bytes that are to be written directly, though others may be reading them.
#[derive(Debug)]
pub struct StoreWindow<'a> {
    start: NonNull<u8>,
    len: usize,
    memory: PhantomData<&'a mut [u8]>,
}

impl StoreWindow<'_> {
    /// # Safety
    ///
    /// The `len` bytes at `start` stay writable for as long as the window lasts.
    pub unsafe fn new(start: NonNull<u8>, len: usize) -> Self {
        Self { start, len, memory: PhantomData }
    }

    pub(crate) fn as_window(&self) -> Window<'_> {
        Window { start: self.start, len: self.len, memory: PhantomData }
    }

    /// Writes a whole wave's bytes. So few are copied in whole vectors, and words do not tear.
    #[inline(always)]
    pub(crate) fn fill(self, bytes: &[u8]) {
        assert!(bytes.len() == self.len);
        // SAFETY: the window has that many bytes, and no register is among them.
        unsafe { self.start.as_ptr().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    }
}

/// Why the bus did not complete a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BusError {
    /// A page fault.
    Fault {
        /// The first byte that could not be accessed.
        address: u64,
    },
    /// The bus wants the workgroup stopped, and keeps the reason itself.
    Refused,
    /// A load reaches out of its buffer. The workgroup makes it again, and from there on follows
    /// [`Blank`](crate::Blank) bytes. So no load may write a register before its last bus call.
    Overhang,
}

/// The cache that an access goes through first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    /// The scalar cache.
    Scalar,
    /// The vector caches.
    Vector,
    /// The vector caches, for an instruction or aperture that can only mean the lane's own scratch.
    Scratch,
}

/// How far an instruction's cache policy makes it coherent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// May hit in the scalar or vector cache.
    ComputeUnit,
    /// Goes to L2.
    Device,
    /// Asks for coherence with the host (gfx942's `sc0 sc1`, GFX12's `SCOPE_SYS`).
    System,
}

/// The circumstances of a load, store or atomic.
#[derive(Clone, Copy, Debug)]
pub struct Access<'a> {
    /// Which cache it goes through.
    pub path: Path,
    /// Its cache policy. Atomics are at least [`Scope::Device`].
    pub scope: Scope,
    pub(crate) origin: Origin<'a>,
    pub(crate) first_lane: Option<u8>,
    pub(crate) bytes_per_lane: u8,
}

impl Access<'_> {
    /// The address of the instruction.
    pub fn pc(&self) -> u64 {
        self.origin.pc()
    }

    /// How many bytes of the run each lane has, unless the access is scalar.
    pub fn bytes_per_lane(&self) -> Option<u64> {
        self.first_lane.map(|_| self.bytes_per_lane.into())
    }

    /// Who touches the byte `offset` bytes into the run. This formats text: call it only to report.
    pub fn site(&self, offset: u64) -> Site {
        let lanes_in = offset.checked_div(u64::from(self.bytes_per_lane)).unwrap_or(0).min(63);
        self.origin.site(self.first_lane.map(|lane| u32::from(lane) + lanes_in as u32))
    }
}

/// One lane's read-modify-write.
#[derive(Clone, Copy)]
pub struct Atomic<'a> {
    /// The size of the word: 4 or 8.
    pub bytes: u8,
    /// Whether it is an integer add, swap or compare-and-swap, the only atomics that PCIe carries.
    pub pcie_has_it: bool,
    pub(crate) update: &'a dyn Fn(u64) -> u64,
}

impl Atomic<'_> {
    /// The new value for `old`. Pure, so it may be called again in a compare-and-swap loop.
    pub fn apply(&self, old: u64) -> u64 {
        (self.update)(old)
    }
}

impl std::fmt::Debug for Atomic<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Atomic").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

/// What a cache-control instruction does. One instruction may do several of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheControl {
    /// Drops the scalar cache.
    InvalidateScalar,
    /// Writes back scalar stores.
    WriteBackScalar,
    /// Drops the vector caches in front of L2.
    InvalidateVector,
    /// Drops L2's non-coherent lines.
    InvalidateL2,
    /// Writes back L2.
    WriteBackL2,
    /// Drops the instruction cache. The running [`CodeCache`](crate::CodeCache) has been invalidated.
    InvalidateInstructions,
}

/// An operation on one of the queue's global wave sync resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaveSync {
    /// `ds_gws_init`: sets the counter and empties the barrier.
    Init(u32),
    /// `ds_gws_barrier`, once per wave: completes when the counter was 0, which reloads it with this
    /// value and releases the waiters; otherwise decrements it.
    Arrive {
        /// The counter's next value.
        reload: u32,
        /// Names the wave in the [`WaveSync::Released`] calls that follow.
        ticket: u64,
    },
    /// `ds_gws_sema_v` and `ds_gws_sema_br`: releases up to this many waiters, and counts the rest.
    Post(u32),
    /// `ds_gws_sema_p`: completes when it can decrement the counter.
    Take {
        /// As in [`WaveSync::Arrive`].
        ticket: u64,
    },
    /// `ds_gws_sema_release_all`: releases every waiter.
    ReleaseAll,
    /// Asks whether the wave that waits with `ticket` has been released.
    Released {
        /// As in [`WaveSync::Arrive`].
        ticket: u64,
    },
}
