//! Addresses that memory is put behind, and taken from, piece by piece.

use alloc::sync::Arc;
use core::fmt;

use kfd_abi::GpuAddr;

use crate::driver::connection::PAGE;
use crate::driver::reservation::Reservation;
use crate::error::error;
use crate::{Buffer, Context, Element, Result};

/// Addresses that no other memory gets, until this and all that it has [mapped](Self::map) are
/// dropped. For memory that only grows, [`Device::reserve`](crate::Device::reserve) is simpler.
///
/// ```
/// # let gpu = kfd::Context::with_os(kfd_sim::Sim::new(kfd::Target::GFX1100)?)?.device(0)?;
/// let range = gpu.context().reserve_addresses(1 << 30, 4096)?;
/// let page = gpu.upload_in(&[7u8; 4096], kfd::Memory::vram().dedicated())?;
/// let mapped = range.map(8192, &page)?;
/// assert_eq!(mapped.address(), range.address().wrapping_add(8192));
/// assert_eq!(mapped.to_vec()?, [7; 4096]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct AddressRange {
    reservation: Arc<Reservation>,
    bytes: usize,
    context: Context,
}

impl Context {
    /// Reserves whole pages of addresses on every GPU, at a multiple of `align`.
    ///
    /// # Errors
    ///
    /// If `align` is no power of two, or the process has no such range.
    pub fn reserve_addresses(&self, bytes: usize, align: usize) -> Result<AddressRange> {
        let fits = bytes.saturating_add(align) <= isize::MAX as usize;
        if !(fits && bytes != 0 && bytes.is_multiple_of(PAGE) && align.is_power_of_two()) {
            return Err(error!(
                Invalid,
                "cannot reserve {bytes} bytes aligned to {align} as pages"
            ));
        }
        let waiter = self.process.waiter();
        waiter.connection.check()?;
        let space = &waiter.driver.gpus[0].addresses;
        let reservation = Reservation::anywhere(&waiter.connection, space, bytes, align.max(PAGE))?;
        Ok(AddressRange { reservation: Arc::new(reservation), bytes, context: self.clone() })
    }
}

impl AddressRange {
    /// Its first address.
    pub fn address(&self) -> GpuAddr {
        GpuAddr::new(self.reservation.start.addr())
    }

    /// Its length.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes all pages of `memory` appear from `offset` on too, until the result is freed. The two
    /// buffers are as after an [import](crate::Device::import_fd): neither knows the other's work.
    ///
    /// # Errors
    ///
    /// As [`Buffer::export_fd`]; or unless those are whole, free pages of this range.
    pub fn map<T: Element>(&self, offset: usize, memory: &Buffer<T>) -> Result<Buffer<u8>> {
        let device = memory.device();
        if !Arc::ptr_eq(&device.0.process, &self.context.process) {
            return Err(error!(Invalid, "the memory belongs to a Context on another `Os`"));
        }
        if !offset.is_multiple_of(PAGE) {
            return Err(error!(Invalid, "offset {offset} is not the start of a page"));
        }
        let dmabuf = memory.export_fd()?;
        let mapped = device.import_to(dmabuf, Some((self.reservation.clone(), offset..self.bytes)));
        // SAFETY: the descriptor is ours, and this is its last use.
        unsafe { self.context.os().close(dmabuf) };
        mapped
    }
}

impl fmt::Debug for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AddressRange({} bytes at {})", self.bytes, self.address())
    }
}
