//! Memory that others reach too: the host through a pointer, or another program through a dma-buf.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::IntoRawFd;
use std::ptr::{self, NonNull};

use kfd::hal::{Errno, Fd};

use crate::buffer::Bytes;
use crate::handles::{Handle, create};
use crate::loan::Borrowed;
use crate::pointers::{check_array, required};
use crate::status::{guard, invalid, kfd_status};
use crate::{kfd_buffer, kfd_device};

/// Lends the GPU writable memory of yours where it lies, at another address and with no copy.
///
/// Releasing this buffer ends the loan: `kfd_release` waits for the work that uses it, and slices
/// and batches that still name it give `KFD_ERROR_HANDLE` from then on. If the device's time-out
/// passes first, the handle stays, to be released again.
///
/// # Safety
///
/// `data` has `size` bytes, which stay allocated until `kfd_release` has returned `KFD_OK` for this
/// buffer. Touch them only while no unfinished work uses it. Every launch that reaches them names
/// the buffer, or a slice of it, among its arguments.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_buffer_register(
    device: kfd_device,
    data: *mut c_void,
    size: usize,
    out: Option<&mut MaybeUninit<kfd_buffer>>,
) -> kfd_status {
    create(out, || {
        let start = required(NonNull::new(data.cast::<u8>()), "data")?;
        check_array(start.as_ptr(), size, "data")?;
        let (gpu, bytes) = (device.get()?, NonNull::slice_from_raw_parts(start, size));
        // SAFETY: the caller's promise, and once the loan has ended no call uses the memory.
        match unsafe { gpu.device.register(bytes) } {
            Err(error) if error.errno() == Some(Errno::EFAULT) => Err(invalid(format!(
                "the {size} bytes at {data:p} are not all mapped and writable, which the driver \
                 needs even if the GPU only reads"
            ))),
            buffer => Ok(Bytes::lent(buffer?, data.expose_provenance())),
        }
    })
}

/// Gives the host's pointer to a buffer that is registered or `KFD_MEMORY_SHARED`. Shared memory
/// stays until its last buffer or slice is released, and a forked child does not have it.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_pointer(
    buffer: kfd_buffer,
    out: Option<&mut MaybeUninit<*mut c_void>>,
) -> kfd_status {
    guard(|| {
        let out = required(out, "out")?.write(ptr::null_mut());
        let lacks = || invalid("only KFD_MEMORY_SHARED or registered memory has a pointer".into());
        buffer.view(&mut Borrowed::default())?;
        *out = ptr::with_exposed_provenance_mut(buffer.get()?.host.ok_or_else(lacks)?);
        Ok(())
    })
}

/// Gives a new dma-buf for a buffer that is imported or `KFD_MEMORY_EXPORTABLE`. It is yours to
/// close, and keeps the memory alive by itself.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_buffer_export(
    buffer: kfd_buffer,
    out: Option<&mut MaybeUninit<c_int>>,
) -> kfd_status {
    guard(|| {
        let (out, bytes) = (required(out, "out")?.write(-1), buffer.get()?);
        if !bytes.is_exportable {
            let message = "only a buffer made with KFD_MEMORY_EXPORTABLE can be exported, and \
                           not a slice of it";
            return Err(invalid(message.into()));
        }
        *out = bytes.buffer.export()?.into_raw_fd();
        Ok(())
    })
}

/// Makes a buffer on the memory of an AMD GPU's dma-buf, whose size is whole pages. `fd` stays
/// yours, and may be closed at once. Work through other buffers on that memory is not waited for,
/// even in this process.
///
/// # Safety
///
/// No other thread closes `fd` during the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_buffer_import(
    device: kfd_device,
    fd: c_int,
    out: Option<&mut MaybeUninit<kfd_buffer>>,
) -> kfd_status {
    create(out, || {
        // SAFETY: it only reads the flags of a descriptor.
        if unsafe { libc::fcntl(fd, libc::F_GETFD) } < 0 {
            return Err(invalid(format!("{fd} is not an open descriptor")));
        }
        // SAFETY: it is open, and stays so by the caller's promise.
        let mut bytes = Bytes::new(device.get()?.device.import_fd(unsafe { Fd::from_raw(fd) })?);
        bytes.is_exportable = true;
        Ok(bytes)
    })
}
