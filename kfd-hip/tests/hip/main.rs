//! HIP's functions, called from Rust on the strict software GPU. What AMD's library does too is
//! compared with it by `cargo xtask clients hip`.

#![expect(clippy::undocumented_unsafe_blocks, reason = "each call is as HIP's header describes it")]

mod graphs;
mod memory;
mod mistakes;
mod streams;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use kfd::{Context, Target};
use kfd_hip::sys::*;
use kfd_hip::*;
use kfd_sim::{Class, GpuOptions, Sim};

const SAXPY: &[u8] = include_bytes!("../generated/saxpy.hsaco");
const NULL: hipStream_t = null_mut();

/// Devices 0 and 1 take PM4 and AQL. No peer reaches device 2, and device 3 is for faults.
static SIM: LazyLock<Arc<Sim>> = LazyLock::new(|| {
    let small = || GpuOptions::new(Target::GFX1100).small_bar(true).vram_bytes(1 << 30);
    let sim = Sim::builder().gpu(Target::GFX1100).gpu(Target::GFX942).gpu(small()).gpu(small());
    let sim = sim.strict(true).build().unwrap();
    start_with(Context::with_os(sim.clone()).unwrap()).unwrap();
    sim
});

macro_rules! ok {
    ($call:expr) => {
        assert_eq!(unsafe { $call }, kfd_hip::sys::hipSuccess, "{}", stringify!($call))
    };
}

/// The result that a call leaves in `$out`.
macro_rules! made {
    (|$out:ident| $call:expr) => {{
        let mut made = Default::default();
        let $out = &raw mut made;
        ok!($call);
        made
    }};
}

pub(crate) use {made, ok};

/// A process has one null stream for each device, so the tests take turns.
struct Rig {
    saxpy: hipFunction_t,
    _turn: MutexGuard<'static, ()>,
}

impl Rig {
    fn on(device: i32) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        LazyLock::force(&SIM);
        ok!(hipSetDevice(device));
        let module = made!(|module| hipModuleLoadData(module, SAXPY.as_ptr().cast()));
        Self {
            saxpy: made!(|kernel| hipModuleGetFunction(kernel, module, c"saxpy".as_ptr())),
            _turn,
        }
    }

    /// Adds `factor` times the number at `x` to the one at `y`.
    fn add(&self, stream: hipStream_t, y: *mut c_void, x: *mut c_void, factor: f32) {
        assert_eq!(launch(self.saxpy, stream, (y, x, factor)), hipSuccess);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(unsafe { hipDeviceReset() }, hipSuccess);
            assert!(
                SIM.problems().iter().all(|it| it.class() == Class::Fault),
                "{:?}",
                SIM.problems()
            );
        }
    }
}

fn launch(
    saxpy: hipFunction_t,
    stream: hipStream_t,
    (mut y, mut x, mut factor): (*mut c_void, *mut c_void, f32),
) -> hipError_t {
    let mut count = 1u32;
    let mut arguments: [*mut c_void; 4] = [
        (&raw mut y).cast(),
        (&raw mut x).cast(),
        (&raw mut factor).cast(),
        (&raw mut count).cast(),
    ];
    let arguments = arguments.as_mut_ptr();
    unsafe { hipModuleLaunchKernel(saxpy, 1, 1, 1, 1, 1, 1, 0, stream, arguments, null_mut()) }
}

fn number(value: f32) -> *mut c_void {
    let pointer = made!(|pointer| hipMalloc(pointer, 4));
    ok!(hipMemcpy(pointer, (&raw const value).cast(), 4, hipMemcpyDefault));
    pointer
}

fn read(pointer: *mut c_void, stream: hipStream_t) -> f32 {
    made!(|value| hipMemcpyWithStream(
        <*mut f32>::cast(value),
        pointer,
        4,
        hipMemcpyDefault,
        stream
    ))
}

fn stream(flags: u32) -> hipStream_t {
    made!(|stream| hipStreamCreateWithFlags(stream, flags))
}

fn recorded(stream: hipStream_t) -> hipEvent_t {
    let event = made!(|event| hipEventCreate(event));
    ok!(hipEventRecord(event, stream));
    event
}

/// Holds the stream in a host function until the result is dropped.
fn hold(stream: hipStream_t) -> Sender<()> {
    unsafe extern "C" fn wait(gate: *mut c_void) {
        let _ = unsafe { Box::from_raw(gate.cast::<Receiver<()>>()) }.recv();
    }
    let (sender, receiver) = channel::<()>();
    ok!(hipLaunchHostFunc(stream, Some(wait), Box::into_raw(Box::new(receiver)).cast()));
    sender
}
