//! Memory that a GPU can reach.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use kfd::{Buffer, Memory};

use crate::handles::{Handle, create, handle};
use crate::kfd_device;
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

handle!(kfd_buffer => Buffer<u8>);

impl kfd_buffer {
    /// A buffer of our own on the same bytes, which may be borrowed mutably.
    pub(crate) fn view(self) -> Result<Buffer<u8>> {
        Ok(self.get()?.slice(..)?)
    }

    fn part(self, offset: usize, size: usize) -> Result<Buffer<u8>> {
        Ok(self.get()?.slice(offset..offset.saturating_add(size))?)
    }
}

/// The GPU's own memory.
pub const KFD_MEMORY_VRAM: u32 = 0;
/// System memory, which the GPU reaches over its link.
pub const KFD_MEMORY_HOST: u32 = 1;

/// Allocates `size` zeroed bytes of a `KFD_MEMORY_` kind.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_create(
    device: kfd_device,
    memory: u32,
    size: usize,
    out: Option<&mut MaybeUninit<kfd_buffer>>,
) -> kfd_status {
    create(out, || {
        let memory = match memory {
            KFD_MEMORY_VRAM => Memory::vram(),
            KFD_MEMORY_HOST => Memory::gtt(),
            _ => return Err(invalid(format!("{memory} is not a KFD_MEMORY_ kind"))),
        };
        Ok(device.get()?.device.zeroed_in(size, memory)?)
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
    create(out, || buffer.part(offset, size))
}

/// Gives its size in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_size(
    buffer: kfd_buffer,
    out: Option<&mut MaybeUninit<usize>>,
) -> kfd_status {
    guard(|| {
        required(out, "out")?.write(buffer.get()?.len());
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
        required(out, "out")?.write(buffer.get()?.address().get());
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
        let mut part = buffer.part(offset, size)?;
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
        let part = buffer.part(offset, size)?;
        // SAFETY: the caller's promise.
        Ok(part.read(0, unsafe { output(data.cast(), size, "data") }?)?)
    })
}

/// Accepts whatever a fault has left in the buffer. Until this call, or until those bytes are
/// overwritten, whatever reads them fails with that fault.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_clear_fault(buffer: kfd_buffer) -> kfd_status {
    guard(|| Ok(buffer.get()?.clear_fault()?))
}
