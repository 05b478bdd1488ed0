//! What compiled code calls by itself: registration, and the two halves of `<<<…>>>`.

use super::prelude::*;
use crate::code::registry;
use crate::error::say;
use crate::memory::{FINE_GRAINED, Kind};
use crate::properties::ALIGNMENT;

type Binary = *mut *mut c_void;

pub(crate) fn __hipRegisterFatBinary(wrapper: Address) -> Binary {
    std::ptr::without_provenance_mut(registry::add_binary(wrapper))
}

/// It waits for the binary's kernels, so that what they print is not lost at exit.
pub(crate) fn __hipUnregisterFatBinary(binary: Binary) {
    let removed = registry::remove_binary(binary.addr());
    if let Some(((modules, variables), runtime)) = removed.zip(Runtime::if_started()) {
        modules.iter().for_each(|module| runtime.unload(module));
        variables
            .into_iter()
            .for_each(|it| drop(runtime.memory.remove(it, |kind| kind == Kind::Variable)));
    }
}

pub(crate) fn __hipRegisterFunction(binary: Binary, address: Address, name: Option<&'static CStr>) {
    registry::add_symbol(binary.addr(), address.get(), name.unwrap_or_default());
}

pub(crate) use __hipRegisterFunction as __hipRegisterVar;

/// The host uses the variable with no call of HIP, so this cannot wait for a first one.
pub(crate) fn __hipRegisterManagedVar(
    binary: Binary,
    pointer: Out<*mut c_void>,
    initial: Address,
    name: Option<&'static CStr>,
    bytes: usize,
    alignment: c_uint,
) {
    let name = name.unwrap_or_default();
    let registered = Runtime::get().and_then(|runtime| {
        let is_page = alignment as usize > ALIGNMENT;
        let memory = if is_page { FINE_GRAINED.dedicated() } else { FINE_GRAINED };
        let gpu = runtime.current().gpu;
        let allocation = runtime.memory.allocate(gpu, bytes, (Kind::Variable, 0), memory)?;
        // SAFETY: the compiler passes the variable's first value.
        allocation.buffer.slice(..)?.write(0, unsafe { initial.bytes(bytes) })?;
        pointer.set(allocation.start.as_ptr())?;
        registry::add_managed(binary.addr(), name, allocation);
        Ok(())
    });
    if let Err(error) = registered {
        say(format_args!("the managed variable {name:?} has no memory on a GPU: {error}"));
        // The host's code may then go on until it finds that no kernel runs.
        pointer.set_if_wanted(initial.as_ptr());
    }
}

pub(crate) fn __hipPushCallConfiguration(
    groups: dim3,
    block: dim3,
    lds_bytes: usize,
    stream: hipStream_t,
) -> hipError_t {
    crate::boundary::finish(THREAD.with(|thread| thread.push((groups, block, lds_bytes, stream))))
}

pub(crate) fn __hipPopCallConfiguration(
    groups: Out<dim3>,
    block: Out<dim3>,
    lds_bytes: Out<usize>,
    stream: Out<hipStream_t>,
) -> hipError_t {
    crate::boundary::finish(THREAD.with(|thread| thread.pop()).and_then(|it| {
        groups.set(it.0).and(block.set(it.1)).and(lds_bytes.set(it.2)).and(stream.set(it.3))
    }))
}

pub(crate) fn hipGetSymbolAddress(
    runtime: &Runtime,
    address: Out<*mut c_void>,
    symbol: Address,
) -> Result {
    address.check()?;
    address
        .set(Address::from(registry::variable(symbol, runtime.current().gpu)?.address()).as_ptr())
}

pub(crate) fn hipGetSymbolSize(runtime: &Runtime, bytes: Out<usize>, symbol: Address) -> Result {
    bytes.check()?;
    bytes.set(registry::variable(symbol, runtime.current().gpu)?.len())
}
