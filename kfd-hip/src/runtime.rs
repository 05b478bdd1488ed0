//! The process's one HIP runtime, started by the first call that needs a GPU.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::env;
use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use kfd::{Buffer, Context, Device};

use crate::capture::Captures;
use crate::code::{Function, Module, registry};
use crate::error::{Result, ensure};
use crate::event::Event;
use crate::gpu::Gpu;
use crate::graph::{Executable, Graph};
use crate::handles::Handles;
use crate::memory::Allocations;
use crate::process;
use crate::properties::Properties;
use crate::stream::{DeviceStreams, Stream};
use crate::sys::*;
use crate::thread::THREAD;

/// It is never dropped, since other libraries' destructors call HIP until the process ends.
static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();

/// Has HIP use the GPUs of `context`, such as a software GPU, in place of [`Context::open`].
///
/// # Errors
///
/// `hipErrorContextAlreadyInUse` if HIP has started, or why it cannot.
pub fn start_with(context: Context) -> Result {
    let mut is_first = false;
    let started = RUNTIME.get_or_init(|| {
        is_first = true;
        Runtime::new(context)
    });
    ensure(is_first, hipErrorContextAlreadyInUse)?;
    started.as_ref().map(drop).map_err(|&error| error)
}

/// The context that HIP uses. HIP's functions take the [address](kfd::Buffer::address) of any of
/// its buffers, and [`Context::buffer_at`] finds the memory that HIP allocates.
///
/// # Errors
///
/// If HIP cannot start.
pub fn context() -> Result<Context> {
    Runtime::get().map(|runtime| runtime.context.clone())
}

pub(crate) struct PerDevice {
    pub(crate) gpu: &'static Gpu,
    pub(crate) streams: &'static DeviceStreams,
    properties: OnceLock<Result<Properties>>,
    /// What `hipMemPoolSetAttribute` has set.
    pub(crate) release_threshold: AtomicU64,
}

impl PerDevice {
    pub(crate) fn properties(&self) -> Result<&Properties> {
        self.properties.get_or_init(|| Properties::read(self.gpu)).as_ref().map_err(|&error| error)
    }
}

pub(crate) struct Runtime {
    pub(crate) context: Context,
    pub(crate) devices: Vec<PerDevice>,
    pub(crate) memory: Allocations,
    pub(crate) captures: &'static Captures,
    pub(crate) streams: Handles<ihipStream_t, Stream>,
    pub(crate) events: Handles<ihipEvent_t, Event>,
    pub(crate) modules: Handles<ihipModule_t, Module>,
    pub(crate) functions: Handles<ihipModuleSymbol_t, Function>,
    /// The memory of `hipMemCreate`.
    pub(crate) unmapped: Handles<ihipMemGenericAllocationHandle, Buffer<u8>>,
    pub(crate) graphs: Handles<ihipGraph, Graph>,
    pub(crate) executables: Handles<hipGraphExec, Executable>,
}

/// The indices that a list such as `HIP_VISIBLE_DEVICES` names, up to its first mistake. `uuid` is
/// a device's name in the other form, `GPU-` and 16 digits.
fn visible(list: &str, count: usize, uuid: impl Fn(usize) -> String) -> Vec<usize> {
    let mut chosen = Vec::new();
    for name in list.split(',').map(str::trim) {
        match (0..count).find(|&index| name.parse() == Ok(index) || name == uuid(index)) {
            Some(index) if chosen.contains(&index) => {}
            Some(index) => chosen.push(index),
            None => break,
        }
    }
    chosen
}

impl Runtime {
    #[inline]
    pub(crate) fn get() -> Result<&'static Self> {
        let started = RUNTIME.get_or_init(|| Self::new(process::open().map_err(no_device)?));
        started.as_ref().map_err(|&error| error)
    }

    pub(crate) fn if_started() -> Option<&'static Self> {
        RUNTIME.get()?.as_ref().ok()
    }

    fn new(context: Context) -> Result<Self> {
        let all: Vec<Device> = context.devices().collect::<kfd::Result<_>>().map_err(no_device)?;
        let lists = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].map(env::var);
        let uuid = |index: usize| format!("GPU-{:016x}", all[index].node().properties().unique_id);
        let chosen = match lists.into_iter().flatten().find(|list| !list.is_empty()) {
            Some(list) => visible(&list, all.len(), uuid),
            None => (0..all.len()).collect(),
        };
        ensure(!chosen.is_empty(), hipErrorNoDevice)?;
        let gpus = chosen.iter().enumerate().map(|(at, &index)| Gpu::new(at, all[index].clone()));
        let (gpus, captures) = (&*Vec::leak(gpus.collect()), &*Box::leak(Box::default()));
        let devices = gpus.iter().map(|gpu| PerDevice {
            gpu,
            streams: Box::leak(Box::new(DeviceStreams::new(gpu, captures))),
            properties: OnceLock::new(),
            release_threshold: 0.into(),
        });
        Ok(Self {
            devices: devices.collect(),
            memory: Allocations::new(context.clone(), gpus),
            context,
            captures,
            streams: Handles::default(),
            events: Handles::default(),
            modules: Handles::default(),
            functions: Handles::default(),
            unmapped: Handles::default(),
            graphs: Handles::default(),
            executables: Handles::default(),
        })
    }

    pub(crate) fn device(&self, ordinal: c_int) -> Result<&PerDevice> {
        self.devices.get(ordinal as usize).ok_or(hipErrorInvalidDevice)
    }

    /// The calling thread's device.
    #[inline]
    pub(crate) fn current(&self) -> &PerDevice {
        &self.devices[THREAD.with(|thread| thread.device.get())]
    }

    /// Whether the handle stands for the null stream in this call.
    pub(crate) fn is_null_stream(handle: hipStream_t) -> bool {
        handle.addr() <= STREAM_LEGACY && !THREAD.with(|thread| thread.has_own_null_stream.get())
    }

    #[inline]
    pub(crate) fn stream(&self, handle: hipStream_t) -> Result<Cow<'static, Arc<Stream>>> {
        match Self::is_null_stream(handle) {
            true => Ok(Cow::Borrowed(self.current().streams.null())),
            false => self.other_stream(handle),
        }
    }

    fn other_stream(&self, handle: hipStream_t) -> Result<Cow<'static, Arc<Stream>>> {
        let handle = match handle.addr() {
            ..=STREAM_PER_THREAD => match self.own_stream() {
                Some(own) => own,
                // The thread is ending, and the null stream follows what its own was given.
                None => return Ok(Cow::Borrowed(self.current().streams.null())),
            },
            _ => handle,
        };
        self.streams.get(handle).map(Cow::Owned).ok_or(hipErrorContextIsDestroyed)
    }

    /// The calling thread's stream on its device.
    fn own_stream(&self) -> Option<hipStream_t> {
        let device = self.current();
        let find = |OwnStreams(own): &OwnStreams| {
            let mut own = own.borrow_mut();
            let handle = own.entry(device.gpu.ordinal).or_default();
            if self.streams.get(*handle).is_none() {
                *handle = self.streams.insert(Stream::new(device.streams, hipStreamDefault, 0));
            }
            *handle
        };
        OWN_STREAMS.try_with(find).ok()
    }

    pub(crate) fn function_handle(&self, function: &Arc<Function>) -> hipFunction_t {
        let handle = function.handle.get_or_init(|| self.functions.insert(function.clone()).addr());
        std::ptr::without_provenance_mut(*handle)
    }

    /// Waits for the module's device, and ends its functions' handles.
    pub(crate) fn unload(&self, module: &Module) {
        // A fault has been printed, and the next call returns it.
        let _ = self.devices[module.gpu.ordinal].streams.synchronize();
        self.functions.remove_all(|function| function.module_id == module.id);
    }

    /// Destroys all that the program has on the device.
    pub(crate) fn reset(&self, device: &PerDevice) {
        // A reset is the way on from a fault.
        let _ = device.streams.synchronize();
        let is_here = |gpu: &Gpu| gpu.ordinal == device.gpu.ordinal;
        self.captures.abandon(|capture| capture.device == device.gpu.ordinal);
        self.executables.remove_all(|it| is_here(it.gpu()));
        self.graphs.remove_all(|it| is_here(it.gpu));
        self.events.remove_all(|it| is_here(it.gpu));
        self.streams.remove_all(|it| is_here(it.gpu));
        self.functions.remove_all(|it| is_here(it.gpu));
        self.modules.remove_all(|it| is_here(it.gpu));
        self.unmapped.remove_all(|it| *it.device() == device.gpu.device);
        registry::unload(device.gpu);
        self.memory.reset(device.gpu);
        device.streams.reset();
        device.gpu.reset();
    }
}

fn no_device(error: kfd::Error) -> hipError_t {
    crate::error::log(error);
    hipErrorNoDevice
}

/// By the device's ordinal.
struct OwnStreams(RefCell<BTreeMap<usize, hipStream_t>>);

thread_local! {
    static OWN_STREAMS: OwnStreams = const { OwnStreams(RefCell::new(BTreeMap::new())) };
}

impl Drop for OwnStreams {
    fn drop(&mut self) {
        let Some(runtime) = Runtime::if_started() else { return };
        let streams = self.0.get_mut().values().filter_map(|&it| runtime.streams.remove(it));
        streams.for_each(|stream| stream.retire());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_list_of_devices_ends_at_its_first_mistake() {
        let visible = |list| super::visible(list, 3, |index| format!("GPU-{index}f"));
        assert_eq!(visible("2, 0,2"), [2, 0]);
        assert_eq!(visible("GPU-1f,3,0"), [1]);
        assert_eq!(visible("-1,0"), [0usize; 0]);
    }
}
