//! The C library through its exported functions. `.ci/steps/70-install` builds C against it.
//!
//! Every `unsafe` block passes live pointers with their true lengths, or launches SAXPY within its
//! buffers, unless the test says otherwise.

#![cfg(feature = "software-gpu")]
#![allow(clippy::undocumented_unsafe_blocks, reason = "see above")]

/// Room for a result that a failing call never gives.
macro_rules! unused {
    () => {
        Some(&mut MaybeUninit::uninit())
    };
}

mod callbacks;
mod checks;
mod commands;
mod header;
mod mistakes;
mod output;
mod sharing;
mod signals;
mod work;

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::time::Duration;

use kfd_capi::*;

const SAXPY: &[u8] = include_bytes!("../../generated/saxpy.hsaco");

/// For what must happen. It only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

const ENGINES: [u32; 2] = [KFD_ENGINE_COMPUTE, KFD_ENGINE_COPY];

fn last_error() -> String {
    unsafe { CStr::from_ptr(kfd_last_error()) }.to_str().unwrap().to_owned()
}

#[track_caller]
fn ok(status: kfd_status) {
    assert_eq!(status, KFD_OK, "{}", last_error());
}

#[track_caller]
fn fails(status: kfd_status, expected: kfd_status, words: &str) {
    let text = last_error();
    assert!(status == expected && text.contains(words), "status {status}: {text}");
}

/// What a call that succeeds writes through its last parameter.
#[track_caller]
fn given<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> kfd_status) -> T {
    let mut out = MaybeUninit::uninit();
    ok(call(Some(&mut out)));
    unsafe { out.assume_init() }
}

fn value<T>(value: &T) -> kfd_argument {
    let (number, data) = (size_of::<T>() as u64, ptr::from_ref(value).cast());
    kfd_argument { kind: KFD_ARGUMENT_VALUE, number, data }
}

fn argument(kind: u32, number: u64) -> kfd_argument {
    kfd_argument { kind, number, data: ptr::null() }
}

fn threads(block: u32) -> kfd_grid {
    kfd_grid { groups: [1; 3], block: [block, 1, 1], ..Default::default() }
}

fn is_readable(fd: c_int, within: Duration) -> bool {
    let mut ready = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    unsafe { libc::poll(&mut ready, 1, within.as_millis() as c_int) };
    ready.revents == libc::POLLIN
}

#[track_caller]
fn is_pending(fence: kfd_fence) {
    fails(kfd_fence_wait(fence, 5_000_000), KFD_ERROR_TIMEOUT, "a fence");
}

#[track_caller]
fn finish(fence: kfd_fence) {
    ok(kfd_fence_wait(fence, PATIENCE.as_nanos() as u64));
}

fn download(buffer: kfd_buffer) -> Vec<f32> {
    let size = given(|out| kfd_buffer_size(buffer, out));
    let mut data = vec![f32::NAN; size / 4];
    ok(unsafe { kfd_buffer_read(buffer, 0, data.as_mut_ptr().cast(), size) });
    data
}

/// A software GPU with SAXPY loaded, `x = [1, 2, 3]` and `y = [10, 20, 30]`.
struct Bench {
    gpu: kfd_device,
    code: kfd_executable,
    saxpy: kfd_kernel,
    queue: kfd_queue,
    x: kfd_buffer,
    y: kfd_buffer,
}

impl Bench {
    fn new() -> Self {
        Self::on(given(|out| unsafe { kfd_device_open_software(c"gfx1030".as_ptr(), out) }))
    }

    fn on(gpu: kfd_device) -> Self {
        let file = SAXPY.as_ptr().cast();
        let code = given(|out| unsafe { kfd_executable_load(gpu, file, SAXPY.len(), out) });
        let saxpy = given(|out| unsafe { kfd_executable_kernel(code, c"saxpy".as_ptr(), out) });
        let queue = given(|out| kfd_queue_create(gpu, KFD_ENGINE_COMPUTE, out));
        let upload = |memory, data: [f32; 3]| {
            let buffer = given(|out| kfd_buffer_create(gpu, memory, 12, out));
            ok(unsafe { kfd_buffer_write(buffer, 0, data.as_ptr().cast(), 12) });
            buffer
        };
        let x = upload(KFD_MEMORY_HOST, [1.0, 2.0, 3.0]);
        Self { gpu, code, saxpy, queue, x, y: upload(KFD_MEMORY_VRAM, [10.0, 20.0, 30.0]) }
    }

    /// For `y = 2x + y`.
    fn arguments(&self) -> [kfd_argument; 4] {
        let y = argument(KFD_ARGUMENT_WRITE, self.y.id);
        [y, argument(KFD_ARGUMENT_READ, self.x.id), value(&2.0f32), value(&3u32)]
    }

    fn launch(
        &self,
        list: &[kfd_argument],
        fence: Option<&mut MaybeUninit<kfd_fence>>,
    ) -> kfd_status {
        let grid = Some(&threads(3));
        unsafe { kfd_queue_launch(self.queue, self.saxpy, grid, list.as_ptr(), list.len(), fence) }
    }

    /// A launch that faults in the page at 0xdead000.
    fn fault(&self) -> kfd_fence {
        let mut list = self.arguments();
        list[0] = argument(KFD_ARGUMENT_ADDRESS, 0xdead000);
        given(|out| self.launch(&list, out))
    }

    fn kernel(&self, file: &[u8], name: &CStr) -> kfd_kernel {
        let bytes = file.as_ptr().cast();
        let code = given(|out| unsafe { kfd_executable_load(self.gpu, bytes, file.len(), out) });
        given(|out| unsafe { kfd_executable_kernel(code, name.as_ptr(), out) })
    }

    /// Runs one workgroup of a kernel of another file.
    fn run(&self, file: &[u8], name: &CStr, block: u32, list: &[kfd_argument]) -> kfd_status {
        let (kernel, grid) = (self.kernel(file, name), Some(&threads(block)));
        let fence = given(|out| unsafe {
            kfd_queue_launch(self.queue, kernel, grid, list.as_ptr(), list.len(), out)
        });
        kfd_fence_wait(fence, KFD_FOREVER)
    }

    fn buffer(&self, memory: u32, size: usize) -> kfd_buffer {
        given(|out| kfd_buffer_create(self.gpu, memory, size, out))
    }

    fn signal(&self, value: u64) -> kfd_signal {
        given(|out| kfd_signal_create(self.gpu, value, out))
    }

    /// Holds the queue back until the signal is set to 1.
    fn hold(&self) -> kfd_signal {
        let go = self.signal(0);
        ok(kfd_queue_wait_signal(self.queue, go, KFD_CONDITION_EQUAL, 1, None));
        go
    }

    fn text(&self, key: u32) -> String {
        let length =
            given(|out| unsafe { kfd_device_text(self.gpu, key, ptr::null_mut(), 0, out) });
        let mut text = vec![1u8; length + 1];
        ok(unsafe { kfd_device_text(self.gpu, key, text.as_mut_ptr().cast(), length + 1, None) });
        CStr::from_bytes_with_nul(&text).unwrap().to_str().unwrap().to_owned()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        for id in [self.gpu.id, self.code.id, self.saxpy.id, self.queue.id, self.x.id, self.y.id] {
            kfd_release(id);
        }
    }
}
