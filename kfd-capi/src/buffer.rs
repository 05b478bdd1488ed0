//! Memory that a GPU can reach.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use kfd::{Buffer, Element, Memory};

use crate::handles::{Handle, create, handle};
use crate::kfd_device;
use crate::loan::{Borrowed, Loan};
use crate::pointers::{array, output, required};
use crate::status::{Result, guard, invalid, kfd_status};

/// Bytes that a GPU can reach. The host waits for their uses before it reads or writes, and a use
/// on one queue waits for conflicting uses on others.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_buffer {
    /// 0 is null.
    pub id: u64,
}

handle!(kfd_buffer => Bytes, close);

pub(crate) struct Bytes {
    /// Its contents are reached only through [`Self::borrow`].
    pub(crate) buffer: Buffer<u8>,
    /// The address of its first byte, if the caller may have a pointer to that.
    pub(crate) host: Option<usize>,
    pub(crate) is_exportable: bool,
    loan: Option<Arc<Loan>>,
    is_slice: bool,
}

impl Bytes {
    pub(crate) fn new(buffer: Buffer<u8>) -> Self {
        Self { buffer, host: None, is_exportable: false, loan: None, is_slice: false }
    }

    pub(crate) fn lent(buffer: Buffer<u8>, host: usize) -> Self {
        Self { host: Some(host), loan: Some(Arc::default()), ..Self::new(buffer) }
    }

    /// A buffer of our own on the same bytes, which may be used while `used` lives.
    pub(crate) fn borrow(
        &self,
        used: &mut Borrowed,
        parameter: Option<usize>,
    ) -> Result<Buffer<u8>> {
        self.loan.iter().try_for_each(|loan| used.add(loan, parameter))?;
        Ok(self.buffer.slice(..)?)
    }
}

fn close(_: kfd_buffer, bytes: &Bytes) -> Result {
    let Some(loan) = bytes.loan.as_ref().filter(|_| !bytes.is_slice) else { return Ok(()) };
    // Reading nothing waits for every use, and for the caches of a queue that a fault has stopped.
    let settle = || bytes.buffer.read(0, &mut []);
    // A time-out here changes nothing. The second wait is for what other threads submit meanwhile.
    settle()?;
    loan.end();
    Ok(settle()?)
}

impl kfd_buffer {
    pub(crate) fn view(self, used: &mut Borrowed) -> Result<Buffer<u8>> {
        self.get()?.borrow(used, None)
    }

    pub(crate) fn part(
        self,
        offset: usize,
        size: usize,
        used: &mut Borrowed,
    ) -> Result<Buffer<u8>> {
        Ok(self.view(used)?.slice(offset..offset.saturating_add(size))?)
    }

    pub(crate) fn word<T: Element>(self, offset: usize, used: &mut Borrowed) -> Result<Buffer<T>> {
        Ok(self.part(offset, size_of::<T>(), used)?.cast()?)
    }

    /// The bytes that the host is to copy to or from `data`.
    fn beside(
        self,
        data: *const c_void,
        offset: usize,
        size: usize,
        used: &mut Borrowed,
    ) -> Result<Buffer<u8>> {
        let part = self.part(offset, size, used)?;
        if self.get()?.host.is_some_and(|host| (host + offset).abs_diff(data.addr()) < size) {
            let message = "`data` overlaps those same bytes of the buffer, which need no copy";
            return Err(invalid(message.into()));
        }
        Ok(part)
    }
}

/// The GPU's own memory.
pub const KFD_MEMORY_VRAM: u32 = 0;
/// System memory, which the GPU reaches over its link.
pub const KFD_MEMORY_HOST: u32 = 1;
/// Uncached system memory, which the host may use through `kfd_buffer_pointer` while kernels run,
/// with atomics. Its GPU address is that pointer. Queues do not wait for each other's uses of it.
pub const KFD_MEMORY_SHARED: u32 = 2;
/// Or this with a kind, for `kfd_buffer_export`. The buffer then takes whole pages.
pub const KFD_MEMORY_EXPORTABLE: u32 = 256;

/// Allocates `size` zeroed bytes of a `KFD_MEMORY_` kind.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_create(
    device: kfd_device,
    memory: u32,
    size: usize,
    out: Option<&mut MaybeUninit<kfd_buffer>>,
) -> kfd_status {
    create(out, || {
        let (kind, is_exportable) =
            (memory & !KFD_MEMORY_EXPORTABLE, memory & KFD_MEMORY_EXPORTABLE != 0);
        let memory = match kind {
            KFD_MEMORY_VRAM => Memory::vram(),
            KFD_MEMORY_HOST => Memory::gtt(),
            KFD_MEMORY_SHARED => Memory::gtt().coherent().uncached(),
            _ => return Err(invalid(format!("{memory} is not a KFD_MEMORY_ kind"))),
        };
        let memory = if is_exportable { memory.dedicated() } else { memory };
        let buffer = device.get()?.device.zeroed_in(size, memory)?;
        // The runtime maps GTT for the host at its GPU address.
        let host = (kind == KFD_MEMORY_SHARED).then(|| buffer.address().get() as usize);
        let buffer = if host.is_some() { buffer.unordered() } else { buffer };
        Ok(Bytes { host, is_exportable, ..Bytes::new(buffer) })
    })
}

/// Makes a buffer on some of another's bytes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_slice(
    buffer: kfd_buffer,
    offset: usize,
    size: usize,
    out: Option<&mut MaybeUninit<kfd_buffer>>,
) -> kfd_status {
    create(out, || {
        let (part, whole) = (buffer.part(offset, size, &mut Borrowed::default())?, buffer.get()?);
        let (host, loan) = (whole.host.map(|host| host + offset), whole.loan.clone());
        Ok(Bytes { host, loan, is_slice: true, ..Bytes::new(part) })
    })
}

/// Gives its size in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_size(
    buffer: kfd_buffer,
    out: Option<&mut MaybeUninit<usize>>,
) -> kfd_status {
    guard(|| {
        required(out, "out")?.write(buffer.get()?.buffer.len());
        Ok(())
    })
}

/// Gives its GPU address, for storing in other memory. A launch that follows such a pointer must
/// declare the buffer with a `KFD_ARGUMENT_INDIRECT_` argument.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_address(
    buffer: kfd_buffer,
    out: Option<&mut MaybeUninit<u64>>,
) -> kfd_status {
    guard(|| {
        required(out, "out")?.write(buffer.view(&mut Borrowed::default())?.address().get());
        Ok(())
    })
}

/// Waits for the buffer's uses, and copies `data` in. It is there when this returns.
///
/// # Safety
///
/// `data` has `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_buffer_write(
    buffer: kfd_buffer,
    offset: usize,
    data: *const c_void,
    size: usize,
) -> kfd_status {
    guard(|| {
        let used = &mut Borrowed::default();
        let mut part = buffer.beside(data, offset, size, used)?;
        // SAFETY: the caller's promise.
        Ok(part.write(0, unsafe { array(data.cast(), size, "data") }?)?)
    })
}

/// Waits for the buffer's uses, and copies bytes out. A time-out or a fault leaves `data` undefined.
///
/// # Safety
///
/// `data` has room for `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_buffer_read(
    buffer: kfd_buffer,
    offset: usize,
    data: *mut c_void,
    size: usize,
) -> kfd_status {
    guard(|| {
        let used = &mut Borrowed::default();
        let part = buffer.beside(data, offset, size, used)?;
        // SAFETY: the caller's promise.
        Ok(part.read(0, unsafe { output(data.cast(), size, "data") }?)?)
    })
}

/// Accepts whatever a fault has left in the buffer. Until this call, or until those bytes are
/// overwritten, whatever reads them fails with that fault.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_clear_fault(buffer: kfd_buffer) -> kfd_status {
    guard(|| Ok(buffer.get()?.buffer.clear_fault()?))
}
