//! What a compute unit asks of the rest of the GPU.

use crate::memory::{BusError, CacheControl, Scope};
use crate::observer::Observer;
use crate::report::{Hazard, Origin, Site};
use crate::window::{StoreWindow, Window};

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
