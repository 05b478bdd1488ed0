//! Callbacks and descriptors, which last until their handle is released.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};

use kfd::{Callback, Completion, CompletionFd, Context};

use crate::handles::{Handle, create, handle, remove, unknown};
use crate::pointers::required;
use crate::signal::read_condition;
use crate::status::{
    Failure, KFD_ERROR_CANCELLED, KFD_ERROR_TIMEOUT, Result, guard, invalid, keeping_last_error,
    kfd_status, lock,
};
use crate::{kfd_fence, kfd_signal};

/// A callback, an output function or a signal's descriptor. Releasing it ends that, and never the
/// GPU's work. Once `kfd_release` has returned `KFD_OK`, the function will not be called again and
/// is running on no other thread, so its `user` may be freed. As that waits for a call under way,
/// hold no lock that the function takes.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct kfd_watch {
    /// 0 is null.
    pub id: u64,
}

// Whoever takes the watch out has released it.
handle!(kfd_watch => Mutex<Option<Watch>>, close);

pub(crate) enum Watch {
    Callback(Callback, Foreign<Done>),
    Descriptor(CompletionFd),
    /// A context forgets its output function when its last handle goes.
    Output(Arc<Mutex<Option<Foreign<Print>>>>, Context),
}

fn close(handle: kfd_watch, watch: &Mutex<Option<Watch>>) -> Result {
    // The lock is not held while waiting for a callback, which may be releasing this handle too.
    let watch = lock(watch)?.take().ok_or_else(|| unknown(kfd_watch::KIND, handle.id))?;
    match watch {
        Watch::Callback(callback, done) => {
            if callback.cancel() {
                done.call(Err(Failure(KFD_ERROR_CANCELLED, "the kfd_watch was released".into())));
            }
        }
        Watch::Descriptor(descriptor) => drop(descriptor),
        Watch::Output(print, _context) => *lock(&print)? = None,
    }
    Ok(())
}

/// A C function with its data.
#[derive(Clone, Copy)]
pub(crate) struct Foreign<F> {
    pub(crate) function: F,
    pub(crate) user: *mut c_void,
}

// SAFETY: whoever gives a function promises that any thread may call it with `user`.
unsafe impl<F> Send for Foreign<F> {}

pub(crate) type Print = unsafe extern "C" fn(*mut c_void, u32, *const c_char, usize);
type Done = unsafe extern "C" fn(*mut c_void, kfd_status);

impl Foreign<Done> {
    fn call(self, outcome: Result) {
        // SAFETY: the giver's promise; a callback either runs or is cancelled, and never both.
        keeping_last_error(|| unsafe { (self.function)(self.user, guard(|| outcome)) });
    }
}

/// Is called exactly once if the call that set it returned `KFD_OK`, and otherwise never, so it
/// may free `user`. `status` is what the blocking wait would give, and `kfd_last_error` has the
/// cause. If its watch is released first, `kfd_release` calls it, with `KFD_ERROR_CANCELLED`.
///
/// Otherwise it runs on the library's thread, perhaps before the call that set it has returned. It
/// may make any call, and may release its own watch unless it was cancelled. Other callbacks and
/// descriptors wait meanwhile, so it must not wait for them. It must not throw or longjmp.
pub type kfd_callback = Option<unsafe extern "C" fn(user: *mut c_void, status: kfd_status)>;

/// `out` is no reference, since the callback may free it before this returns.
///
/// # Safety
///
/// As `kfd_fence_callback`.
unsafe fn on_done(
    callback: kfd_callback,
    user: *mut c_void,
    out: *mut kfd_watch,
    completion: impl FnOnce() -> Result<Completion>,
) -> kfd_status {
    let give = |handle| {
        if !out.is_null() {
            // SAFETY: the caller's promise, and the callback has not been set, or could not be.
            unsafe { out.write(handle) };
        }
    };
    give(kfd_watch::default());
    guard(|| {
        let done = Foreign { function: required(callback, "callback")?, user };
        let completion = completion()?;
        let set = || completion.on_done(move |outcome| done.call(outcome.map_err(Failure::from)));
        if out.is_null() {
            return Ok(set().map(drop)?);
        }
        let handle = kfd_watch::new(Mutex::new(None));
        let watch = handle.get()?;
        // A callback that releases its watch waits here until there is one.
        let mut watch = lock(&watch)?;
        give(handle);
        let set = set().inspect_err(|_| {
            give(kfd_watch::default());
            let _ = remove(handle.id);
        });
        *watch = Some(Watch::Callback(set?, done));
        Ok(())
    })
}

/// Has `callback` called when the work has finished or failed, even if it already has. The fence
/// may be released at once. `watch` is written before the callback starts; pass null if you will
/// never cancel.
///
/// # Safety
///
/// Any thread may call `callback` with `user`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_fence_callback(
    fence: kfd_fence,
    callback: kfd_callback,
    user: *mut c_void,
    watch: *mut kfd_watch,
) -> kfd_status {
    // SAFETY: the caller's promise.
    unsafe { on_done(callback, user, watch, || Ok(fence.get()?.fence.completion())) }
}

fn meets(signal: kfd_signal, condition: u32, value: u64) -> Result<Completion> {
    Ok(signal.get()?.completion(read_condition(condition, value)?))
}

/// As `kfd_fence_callback`, for when a signal meets a `KFD_CONDITION_`.
///
/// # Safety
///
/// As `kfd_fence_callback`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kfd_signal_callback(
    signal: kfd_signal,
    condition: u32,
    value: u64,
    callback: kfd_callback,
    user: *mut c_void,
    watch: *mut kfd_watch,
) -> kfd_status {
    // SAFETY: the caller's promise.
    unsafe { on_done(callback, user, watch, || meets(signal, condition, value)) }
}

/// Gives a descriptor for poll, epoll or io_uring, which is readable once the signal has met a
/// `KFD_CONDITION_` or the wait has failed; `kfd_watch_status` then says which. It belongs to the
/// watch and closes when that is released, so neither read nor close it.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_signal_fd(
    signal: kfd_signal,
    condition: u32,
    value: u64,
    fd: Option<&mut MaybeUninit<c_int>>,
    out: Option<&mut MaybeUninit<kfd_watch>>,
) -> kfd_status {
    let fd = fd.map(|fd| fd.write(-1));
    create(out, || {
        let (fd, descriptor) = (required(fd, "fd")?, meets(signal, condition, value)?.into_fd()?);
        *fd = descriptor.as_raw_fd();
        Ok(Mutex::new(Some(Watch::Descriptor(descriptor))))
    })
}

/// Says how the wait behind `kfd_signal_fd` ended, even if the signal has changed since: `KFD_OK`
/// or `KFD_ERROR_FAULT`. Until then it gives `KFD_ERROR_TIMEOUT`, at once.
#[unsafe(no_mangle)]
pub extern "C" fn kfd_watch_status(watch: kfd_watch) -> kfd_status {
    guard(|| match &*lock(&*watch.get()?)? {
        Some(Watch::Descriptor(descriptor)) => {
            let pending = || Failure(KFD_ERROR_TIMEOUT, "the signal has not been met yet".into());
            Ok(descriptor.outcome().ok_or_else(pending)??)
        }
        Some(_) => Err(invalid("only a watch from kfd_signal_fd has a status".into())),
        None => Err(unknown(kfd_watch::KIND, watch.id)),
    })
}
