//! Addresses as the GPU sees them.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A byte address in a GPU's virtual address space.
///
/// It has no `+`: arithmetic is named, and says what happens on overflow.
///
/// ```
/// # use kfd_abi::GpuAddr;
/// let address = GpuAddr::new(0x1_0000_2000).checked_add(8).unwrap();
/// assert_eq!((address.hi(), address.lo()), (1, 0x2008));
/// assert_eq!(address.to_string(), "0x100002008");
/// ```
#[derive(
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    FromBytes,
    IntoBytes,
    Immutable,
    KnownLayout,
)]
#[repr(transparent)]
pub struct GpuAddr(u64);

impl GpuAddr {
    /// Address zero, which is never mapped.
    pub const NULL: Self = Self(0);

    /// The address with this value.
    #[inline]
    pub const fn new(address: u64) -> Self {
        Self(address)
    }

    /// Joins the two dwords in which packets and registers hold an address.
    #[inline]
    pub const fn from_lo_hi(lo: u32, hi: u32) -> Self {
        Self((hi as u64) << 32 | lo as u64)
    }

    /// The address as a number.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }

    /// Bits 31:0.
    #[inline]
    pub const fn lo(self) -> u32 {
        self.0 as u32
    }

    /// Bits 63:32.
    #[inline]
    pub const fn hi(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// Whether this is [`NULL`](Self::NULL).
    #[inline]
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Whether the address is a multiple of `alignment`.
    #[inline]
    pub const fn is_aligned(self, alignment: u64) -> bool {
        self.0.is_multiple_of(alignment)
    }

    /// The address `bytes` higher; `None` on overflow.
    #[inline]
    pub const fn checked_add(self, bytes: u64) -> Option<Self> {
        Self::wrap(self.0.checked_add(bytes))
    }

    /// The address `bytes` higher or lower; `None` on overflow.
    #[inline]
    pub const fn checked_add_signed(self, bytes: i64) -> Option<Self> {
        Self::wrap(self.0.checked_add_signed(bytes))
    }

    /// The address `bytes` lower; `None` below zero.
    #[inline]
    pub const fn checked_sub(self, bytes: u64) -> Option<Self> {
        Self::wrap(self.0.checked_sub(bytes))
    }

    /// Bytes from `base` up to this address; `None` if `base` is higher.
    #[inline]
    pub const fn checked_offset_from(self, base: Self) -> Option<u64> {
        self.0.checked_sub(base.0)
    }

    /// The address `bytes` higher, for an offset already known to lie inside a mapping.
    #[inline]
    #[must_use]
    pub const fn wrapping_add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }

    #[inline]
    const fn wrap(address: Option<u64>) -> Option<Self> {
        match address {
            Some(address) => Some(Self(address)),
            None => None,
        }
    }
}

impl From<GpuAddr> for u64 {
    #[inline]
    fn from(address: GpuAddr) -> Self {
        address.0
    }
}

impl fmt::Display for GpuAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl fmt::Debug for GpuAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GpuAddr({self})")
    }
}

impl fmt::LowerHex for GpuAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::LowerHex::fmt(&self.0, f)
    }
}
