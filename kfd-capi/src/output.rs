//! The text of kernels.

use std::ffi::{c_char, c_void};
use std::fs::File;
use std::io::Write;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::FromRawFd;
use std::sync::{Arc, Mutex};

use kfd::OutputStream;

use crate::handles::{Handle, create};
use crate::pointers::required;
use crate::status::{kfd_status, lock, refusing_calls};
use crate::watch::{Foreign, Print, Watch};
use crate::{kfd_device, kfd_watch};

/// The stream of a kernel's `printf`. It is also the number of the descriptor.
pub const KFD_STREAM_STDOUT: u32 = 1;
/// The stream of a failed `assert`.
pub const KFD_STREAM_STDERR: u32 = 2;

/// Gets the text of one `printf` or `assert` for a `KFD_STREAM_`: `size` bytes and then a 0, which
/// last until it returns. It runs on the library's thread, or inside any call that waits for a GPU,
/// on one thread at a time. The kernel may be waiting for it, so its own calls of this library are
/// refused. It must not throw or longjmp.
pub type kfd_output =
    Option<unsafe extern "C" fn(user: *mut c_void, stream: u32, text: *const c_char, size: usize)>;

fn deliver(print: &Mutex<Option<Foreign<Print>>>, stream: OutputStream, text: &[u8]) {
    let stream = match stream {
        OutputStream::Stdout => KFD_STREAM_STDOUT,
        OutputStream::Stderr => KFD_STREAM_STDERR,
    };
    if let Ok(Some(Foreign { function, user })) = lock(print).as_deref() {
        let terminated = [text, b"\0"].concat();
        // SAFETY: the giver's promise, and the lock keeps the watch from being released.
        refusing_calls(|| unsafe {
            function(*user, stream, terminated.as_ptr().cast(), text.len());
        });
    } else {
        // SAFETY: a standard descriptor is the whole process's, and this never closes it.
        let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(stream.cast_signed()) });
        // As with C's `printf`, a closed stream is no reason to stop.
        let _ = file.write_all(text);
    }
}

/// Sends the text of kernels to `output`: that of one software GPU, or of all real ones. It takes
/// the place of any earlier function for good. Before this, and once the latest watch is released,
/// text goes to descriptors 1 and 2. A fence is done only when all its text has been given out.
///
/// # Safety
///
/// Any thread may call `output` with `user`, until the watch is released.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_device_output(
    device: kfd_device,
    output: kfd_output,
    user: *mut c_void,
    out: Option<&mut MaybeUninit<kfd_watch>>,
) -> kfd_status {
    create(out, || {
        let (function, context) = (required(output, "output")?, device.get()?.device.context());
        let print = Arc::new(Mutex::new(Some(Foreign { function, user })));
        let theirs = print.clone();
        context.set_output(move |stream, text| deliver(&theirs, stream, text))?;
        Ok(Mutex::new(Some(Watch::Output(print, context))))
    })
}
