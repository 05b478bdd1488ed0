//! The client's own memory, which it may unmap at any moment.
//!
//! The host's kernel makes each copy, so a bad address is an error and not a crash. Only
//! addresses that the client gave to the driver for the purpose may be passed.

use std::ptr::with_exposed_provenance_mut;

use kfd_hal::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{PAGE, errno, shared};

/// Copies with `process_vm_readv` or `process_vm_writev`; `None` if a sandbox forbids them.
fn transfer(
    call: libc::c_long,
    ours: *mut u8,
    theirs: u64,
    len: usize,
) -> Option<Result<(), Errno>> {
    let local = libc::iovec { iov_base: ours.cast(), iov_len: len };
    let remote =
        libc::iovec { iov_base: with_exposed_provenance_mut(theirs as usize), iov_len: len };
    let pid = std::process::id() as usize;
    // SAFETY: `ours` is valid for `len` bytes, and the client lent `theirs`, which the kernel checks.
    let moved = unsafe {
        libc::syscall(call, pid, &raw const local, 1usize, &raw const remote, 1usize, 0usize)
    };
    match std::io::Error::last_os_error().raw_os_error() {
        _ if moved == len as libc::c_long => Some(Ok(())),
        Some(libc::ENOSYS | libc::EPERM) if moved < 0 => None,
        _ => Some(Err(Errno::EFAULT)),
    }
}

/// Checks that a range has no hole, without touching it.
pub(crate) fn check_mapped(address: u64, len: u64) -> Result<(), Errno> {
    let start = address / PAGE * PAGE;
    let end = address.checked_add(len).ok_or(Errno::EFAULT)?;
    let pointer = with_exposed_provenance_mut(start as usize);
    // SAFETY: an asynchronous sync changes nothing.
    let synced = unsafe {
        rustix::mm::msync(pointer, (end - start) as usize, rustix::mm::MsyncFlags::ASYNC)
    };
    synced.map_err(errno).map_err(|_| Errno::EFAULT)
}

/// Faults whole pages in for writing, as the driver does with a user pointer.
pub(crate) fn populate(address: u64, len: u64) -> Result<(), Errno> {
    let pointer = with_exposed_provenance_mut(address as usize);
    let advice = rustix::mm::Advice::LinuxPopulateWrite;
    // SAFETY: this advice changes no contents.
    match unsafe { rustix::mm::madvise(pointer, len as usize, advice) } {
        Ok(()) => Ok(()),
        // Also what hosts before Linux 5.14 answer, so see whether the range can be written.
        Err(rustix::io::Errno::INVAL) if len > 0 => {
            // SAFETY: an empty range is never touched.
            let is_known = unsafe { rustix::mm::madvise(pointer, 0, advice) }.is_ok();
            if is_known { Err(Errno::EFAULT) } else { check_mapped(address, len) }
        }
        Err(_) => Err(Errno::EFAULT),
    }
}

pub(crate) fn read(address: u64, bytes: &mut [u8]) -> Result<(), Errno> {
    let copied = transfer(libc::SYS_process_vm_readv, bytes.as_mut_ptr(), address, bytes.len());
    copied.unwrap_or_else(|| {
        check_mapped(address, bytes.len() as u64)?;
        // SAFETY: the client lent the range, and it is mapped.
        unsafe { shared::read(with_exposed_provenance_mut(address as usize), bytes) };
        Ok(())
    })
}

pub(crate) fn write(address: u64, bytes: &[u8]) -> Result<(), Errno> {
    let ours = bytes.as_ptr().cast_mut();
    transfer(libc::SYS_process_vm_writev, ours, address, bytes.len()).unwrap_or_else(|| {
        check_mapped(address, bytes.len() as u64)?;
        // SAFETY: the client lent the range, and it is mapped.
        unsafe { shared::write(with_exposed_provenance_mut(address as usize), bytes) };
        Ok(())
    })
}

/// An atomic update of an aligned word. No system call does that, so the page is checked first.
pub(crate) fn update(address: u64, size: usize, new: &dyn Fn(u64) -> u64) -> Result<u64, Errno> {
    populate(address / PAGE * PAGE, PAGE)?;
    // SAFETY: the client lent the word, and it was writable a moment ago.
    Ok(unsafe { shared::update(with_exposed_provenance_mut(address as usize), size, new) })
}

pub(crate) fn get<T: FromBytes + IntoBytes>(address: u64) -> Result<T, Errno> {
    let mut value = T::new_zeroed();
    read(address, value.as_mut_bytes()).map(|()| value)
}

/// The caller bounds `count`.
pub(crate) fn get_array<T: FromBytes + IntoBytes>(
    address: u64,
    count: usize,
) -> Result<Vec<T>, Errno> {
    let mut values: Vec<T> = (0..count).map(|_| T::new_zeroed()).collect();
    read(address, values.as_mut_bytes()).map(|()| values)
}

pub(crate) fn put<T: IntoBytes + Immutable + ?Sized>(address: u64, value: &T) -> Result<(), Errno> {
    write(address, value.as_bytes())
}
