//! `ioctl`, `mmap` and `munmap`.
//!
//! The last two go straight to the kernel, and not to the next library: allocators call them, and
//! looking a function up allocates.

use std::ffi::{c_int, c_long, c_ulong, c_void};
use std::ptr::with_exposed_provenance_mut;

use kfd_abi::Request;
use kfd_abi::ioctl::{
    AMDKFD_IOC_ALLOC_MEMORY_OF_GPU, AMDKFD_IOC_AVAILABLE_MEMORY, AMDKFD_IOC_EXPORT_DMABUF,
};
use kfd_hal::{Backing, Errno, Fd, Os, Placement, Protection};
use kfd_sim::__private::session;
use kfd_sim::Sim;

use crate::hook::{errno, hooks, set_errno};
use crate::inside::Inside;
use crate::model::{self, Model};
use crate::status::{Owner, owner};

const PAGE: u64 = 4096;

/// The kernel answers these for every kind of file.
const GENERIC_IOCTLS: [c_ulong; 4] = [libc::FIOCLEX, libc::FIONCLEX, libc::FIONBIO, libc::FIOASYNC];

/// Runs `call` if `fd` is the driver's, and turns its error into `errno`.
fn on_device<T>(
    fd: c_int,
    call: impl FnOnce(&Model, Fd, Inside) -> Result<T, Errno>,
) -> Option<Option<T>> {
    let owner = owner(fd);
    if owner == Owner::Host || (owner == Owner::Unsure && model::running().is_none()) {
        return None;
    }
    let inside = Inside::enter()?;
    // SAFETY: the program has it open.
    let fd = unsafe { Fd::from_raw(fd) };
    let before = errno();
    // A process that has not opened a device has inherited this one.
    let result = match model::running() {
        Some(model) if owner == Owner::Unsure && !model.sim.owns(fd) => return None,
        Some(model) => call(model, fd, inside),
        None => Err(Errno::EBADF),
    };
    set_errno(result.as_ref().map_or_else(|errno| errno.raw(), |_| before));
    Some(result.ok())
}

unsafe fn control(fd: c_int, request: c_ulong, argument: *mut c_void) -> Option<c_int> {
    // The kernel too ignores the upper half, where a caller's `int` leaves its sign.
    let request = request as u32;
    if GENERIC_IOCTLS.contains(&request.into()) {
        return None;
    }
    let is = |known| Request::new(known).number() == Request::new(request).number();
    loop {
        let mut restarts = false;
        let done = on_device(fd, |model, fd, inside| {
            if is(AMDKFD_IOC_EXPORT_DMABUF) {
                model.note_export();
            } else if is(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU) || is(AMDKFD_IOC_AVAILABLE_MEMORY) {
                model.release_closed_exports();
            }
            // SAFETY: the program vouches for the request.
            let done = unsafe { model.sim.ioctl(fd, request, argument) };
            restarts = done == Err(Errno::EINTR) && inside.restarts();
            done
        });
        if !restarts {
            return done.map(|done| done.map_or(-1, |()| 0));
        }
    }
}

hooks! {
    fn [ioctl] (fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int =
        |next| control(fd, request, argument).unwrap_or_else(|| next(fd, request, argument));
}

/// Makes a system call that takes away whatever is mapped in a range, and tells the driver.
fn unmapping(address: *mut c_void, len: usize, call: impl Fn() -> c_long) -> c_long {
    let Some((model, _inside)) = model::running().and_then(|model| Some((model, Inside::enter()?)))
    else {
        return call();
    };
    let start = address.addr() as u64;
    let end = start.saturating_add((len as u64).div_ceil(PAGE).saturating_mul(PAGE));
    let (mut result, mut error) = (-1, errno());
    session::unmapping(&model.sim, start..end, || {
        result = call();
        if result == -1 {
            error = errno();
        }
        result != -1
    });
    set_errno(error);
    result
}

unsafe fn map_device(
    sim: &Sim,
    address: *mut u8,
    len: usize,
    protection: c_int,
    flags: c_int,
    backing: Backing,
) -> Result<*mut c_void, Errno> {
    // The driver's pages cannot be copied on write.
    if flags & libc::MAP_TYPE == libc::MAP_PRIVATE && protection & libc::PROT_WRITE != 0 {
        return Err(Errno::EINVAL);
    }
    // SAFETY: the program owns what it asks to replace.
    let map = |placement| unsafe { sim.mmap(placement, len, Protection::None, backing) };
    let mapped = if flags & libc::MAP_FIXED_NOREPLACE != 0 {
        map(Placement::IfFree(address))
    } else if flags & libc::MAP_FIXED != 0 {
        map(Placement::Replace(address))
    } else if address.is_null() {
        map(Placement::Anywhere)
    } else {
        map(Placement::IfFree(address)).or_else(|_| map(Placement::Anywhere))
    }?;
    // SAFETY: the mapping is new.
    if unsafe { libc::mprotect(mapped.as_ptr().cast(), len, protection) } != 0 {
        let error = Errno::new(errno() as u16);
        // SAFETY: nobody else has seen the mapping.
        return unsafe { sim.munmap(mapped, len) }.and(Err(error));
    }
    Ok(mapped.as_ptr().cast())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    address: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: u64,
) -> *mut c_void {
    if flags & libc::MAP_ANONYMOUS == 0 {
        let mapped = on_device(fd, |model, fd, _inside| {
            // SAFETY: the program keeps the contract of `mmap`.
            unsafe {
                map_device(
                    &model.sim,
                    address.cast(),
                    len,
                    protection,
                    flags,
                    Backing::Shared { fd, offset },
                )
            }
        });
        if let Some(mapped) = mapped {
            return mapped.unwrap_or(libc::MAP_FAILED);
        }
    }
    let [protection, wide_flags, fd] = [protection, flags, fd].map(c_long::from);
    // SAFETY: the program keeps the contract of `mmap`.
    let map = || unsafe {
        libc::syscall(libc::SYS_mmap, address, len, protection, wide_flags, fd, offset)
    };
    if flags & libc::MAP_FIXED != 0 {
        return with_exposed_provenance_mut(unmapping(address, len, map) as usize);
    }
    let mapped = with_exposed_provenance_mut(map() as usize);
    if mapped != libc::MAP_FAILED {
        // The range was free, so glibc has unmapped, unseen, whatever the driver still has there.
        unmapping(mapped, len, || 0);
    }
    mapped
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    address: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: u64,
) -> *mut c_void {
    // SAFETY: the contract is the same.
    unsafe { mmap(address, len, protection, flags, fd, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: *mut c_void, len: usize) -> c_int {
    // SAFETY: the program owns the range.
    unmapping(address, len, || unsafe { libc::syscall(libc::SYS_munmap, address, len) }) as c_int
}
