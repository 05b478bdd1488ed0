//! Memory queue descriptors (MQDs), from which a compute or copy queue is loaded.
//!
//! They hold what Linux's KFD gives a new PM4 or SDMA queue (`amdkfd/kfd_mqd_manager_v*.c`), with
//! the doorbell turned on. The queue is not yet active, and its waves cannot be preempted.

mod compute;
mod sdma;

use core::fmt;

use kfd_abi::ioctl::KFD_MIN_QUEUE_RING_SIZE;
use kfd_abi::{GpuAddr, Target, UnsupportedTarget};
use kfd_regs::{TypedField, TypedRegister};

pub use compute::ComputeQueue;
pub use sdma::SdmaQueue;

use crate::Member;
use crate::doorbell::Doorbell;
use crate::sys::mqd::v9_mqd;
use crate::unlisted::{ADDRESS_BITS, BASE_UNIT};

/// Why a queue cannot be described.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The target is not supported.
    #[error(transparent)]
    Unsupported(#[from] UnsupportedTarget),
    /// The descriptor would drop bits of an address.
    #[error("{what} must lie at a multiple of {alignment} bytes below 2^48, and not at {address}")]
    Address {
        /// What the address is of.
        what: &'static str,
        /// The address.
        address: GpuAddr,
        /// What it must be a multiple of.
        alignment: u64,
    },
    /// The descriptor cannot state a size.
    #[error("{what} must be a power of two from {min} bytes, and not {bytes}")]
    Size {
        /// What the size is of.
        what: &'static str,
        /// The size.
        bytes: u32,
        /// The least that will do.
        min: u32,
    },
    /// A number does not fit its field.
    #[error("{what} can be at most {max}, and not {value}")]
    TooLarge {
        /// What the number is.
        what: &'static str,
        /// The number.
        value: u64,
        /// The most that the field holds.
        max: u32,
    },
}

/// What every queue has. Its addresses are in the queue's own address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ring {
    /// Where the packets are: a multiple of 256.
    pub address: GpuAddr,
    /// The ring's size: a power of two, from 1 KiB.
    pub bytes: u32,
    /// Where the engine writes its read pointer: a multiple of 8.
    pub read_pointer: GpuAddr,
    /// Where it finds the write pointer: a multiple of 8.
    pub write_pointer: GpuAddr,
    /// What wakes the engine.
    pub doorbell: Doorbell,
    /// The address space; 0 is the driver's own.
    pub vmid: u32,
    /// Whether packets may do what only a driver should, such as write any register.
    pub privileged: bool,
}

impl Ring {
    /// An unprivileged ring in VMID 0.
    pub const fn new(
        address: GpuAddr,
        bytes: u32,
        read_pointer: GpuAddr,
        write_pointer: GpuAddr,
        doorbell: Doorbell,
    ) -> Self {
        Self { address, bytes, read_pointer, write_pointer, doorbell, vmid: 0, privileged: false }
    }

    /// Sets the address space.
    #[must_use]
    pub const fn with_vmid(self, vmid: u32) -> Self {
        Self { vmid, ..self }
    }

    /// Sets whether packets may do what only a driver should.
    #[must_use]
    pub const fn with_privileged(self, privileged: bool) -> Self {
        Self { privileged, ..self }
    }

    fn check(&self) -> Result<Checked, Error> {
        Ok(Checked {
            base: base("the ring", self.address)?,
            log2_dwords: log2_dwords("the ring's size", self.bytes, KFD_MIN_QUEUE_RING_SIZE)?,
            read_pointer: check_address("the read pointer", self.read_pointer, 8)?,
            write_pointer: check_address("the write pointer", self.write_pointer, 8)?,
        })
    }
}

/// A ring's numbers, as registers hold them.
struct Checked {
    base: u64,
    log2_dwords: u32,
    read_pointer: u64,
    write_pointer: u64,
}

/// The bytes of a descriptor.
#[derive(Clone, PartialEq, Eq)]
pub struct Mqd {
    bytes: [u8; v9_mqd::SIZE],
    len: usize,
    /// The first and last member that a compute queue's registers are loaded from.
    hqd: Option<[Member; 2]>,
}

impl Mqd {
    /// The descriptor of a PM4 queue. It enables every compute unit. With several XCCs, it is for
    /// one of them.
    ///
    /// # Errors
    ///
    /// If the target is not supported, or the descriptor cannot hold a value.
    pub fn compute(target: Target, queue: &ComputeQueue) -> Result<Self, Error> {
        queue.describe(target)
    }

    /// The descriptor of a copy queue.
    ///
    /// # Errors
    ///
    /// If the target is not supported, or the descriptor cannot hold a value.
    pub fn sdma(target: Target, queue: &SdmaQueue) -> Result<Self, Error> {
        queue.describe(target)
    }

    /// What to copy to the descriptor's address. Linux gives each a page of its own.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// For changing any [member](crate::sys::mqd), such as a priority or a mask of compute units.
    pub fn as_mut_bytes(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }

    /// The values of the registers from `CP_MQD_BASE_ADDR` to `CP_HQD_PQ_WPTR_HI`, for loading a
    /// compute queue with no scheduler. A copy queue has none.
    pub fn hqd_registers(&self) -> impl ExactSizeIterator<Item = u32> + Clone {
        let range =
            self.hqd.map_or(0..0, |[first, last]| first.offset()..last.offset() + last.size());
        self.bytes[range].as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword))
    }

    fn zeroed(len: usize) -> Self {
        Self { bytes: [0; v9_mqd::SIZE], len, hqd: None }
    }

    fn set(&mut self, member: Member, value: u32) {
        member.set(self.as_mut_bytes(), value);
    }

    fn set_pair(&mut self, low: Member, high: Member, value: u64) {
        self.set(low, value as u32);
        self.set(high, (value >> 32) as u32);
    }
}

impl fmt::Debug for Mqd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dwords = self.as_bytes().as_chunks().0.iter().map(|&dword| u32::from_le_bytes(dword));
        f.debug_map().entries(dwords.enumerate().filter(|&(_, dword)| dword != 0)).finish()
    }
}

fn check_address(what: &'static str, address: GpuAddr, alignment: u64) -> Result<u64, Error> {
    if address.is_aligned(alignment) && address.get() < 1 << ADDRESS_BITS {
        Ok(address.get())
    } else {
        Err(Error::Address { what, address, alignment })
    }
}

fn base(what: &'static str, address: GpuAddr) -> Result<u64, Error> {
    Ok(check_address(what, address, BASE_UNIT)? / BASE_UNIT)
}

fn log2_dwords(what: &'static str, bytes: u32, min: u32) -> Result<u32, Error> {
    if bytes.is_power_of_two() && bytes >= min {
        Ok((bytes / 4).ilog2())
    } else {
        Err(Error::Size { what, bytes, min })
    }
}

/// A caller's number, if it fits `field`.
fn fitting<R>(what: &'static str, value: u64, field: TypedField<R>) -> Result<u32, Error> {
    let max = field.max();
    u32::try_from(value).ok().filter(|&value| value <= max).ok_or(Error::TooLarge {
        what,
        value,
        max,
    })
}

/// A register's value, from fields whose values are known to fit.
fn word<R: TypedRegister>(fields: &[(TypedField<R>, u32)]) -> u32 {
    let all =
        fields.iter().try_fold(R::from_bits(0), |word, &(field, value)| word.with(field, value));
    all.expect("each value fits its field").into_bits()
}
