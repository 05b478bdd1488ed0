//! Loading GPU code.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use kfd::{Executable, Kernel};

use crate::buffer::Bytes;
use crate::handles::{Handle, create, handle};
use crate::pointers::{array, text};
use crate::status::kfd_status;
use crate::{kfd_buffer, kfd_device};

/// Code loaded on a GPU.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_executable {
    /// 0 is null.
    pub id: u64,
}

/// One kernel of an executable.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_kernel {
    /// 0 is null.
    pub id: u64,
}

handle!(kfd_executable => Executable);
handle!(kfd_kernel => Kernel);

/// Loads the code that best fits the GPU from the bytes of a code object, an offload bundle or a
/// host library. They are copied, and no GPU code runs.
///
/// # Safety
///
/// `file` has `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_executable_load(
    device: kfd_device,
    file: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<kfd_executable>>,
) -> kfd_status {
    // SAFETY: the caller's promise.
    create(out, || Ok(device.get()?.device.load(unsafe { array(file.cast(), size, "file") }?)?))
}

/// Finds a kernel by its name, mangled if its language mangles.
///
/// # Safety
///
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_executable_kernel(
    executable: kfd_executable,
    name: *const c_char,
    out: Option<&mut MaybeUninit<kfd_kernel>>,
) -> kfd_status {
    // SAFETY: the caller's promise.
    create(out, || Ok(executable.get()?.kernel(unsafe { text(name, "name") }?)?))
}

/// Makes a buffer on a global variable.
///
/// # Safety
///
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_executable_global(
    executable: kfd_executable,
    name: *const c_char,
    out: Option<&mut MaybeUninit<kfd_buffer>>,
) -> kfd_status {
    // SAFETY: the caller's promise.
    create(out, || Ok(Bytes::new(executable.get()?.global(unsafe { text(name, "name") }?)?)))
}
