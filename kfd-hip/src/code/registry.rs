//! What a program's constructors register. That happens before `main`, for thousands of kernels
//! that may never run, so nothing is read or loaded until it is used.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex, RwLock};

use kfd::{Buffer, ErrorKind};

use super::{Function, Module, file_at};
use crate::error::{Result, ensure, say, unpoisoned};
use crate::gpu::Gpu;
use crate::handles::unique_id;
use crate::memory::Allocation;
use crate::pointers::Address;
use crate::sys::*;

/// What clang passes to `__hipRegisterFatBinary` (`CGCUDANV.cpp`).
#[derive(Clone, Copy)]
#[repr(C)]
struct Wrapper {
    magic: u32,
    version: u32,
    bundle: Address,
}

const MAGIC: u32 = u32::from_be_bytes(*b"HIPF");
/// Some builds of ROCm keep their code in archives beside the library.
const ARCHIVE_MAGIC: u32 = u32::from_le_bytes(*b"HIPK");

/// Its wrapper and its names last until it is unregistered.
struct FatBinary {
    wrapper: Address,
    /// By the device's ordinal.
    modules: Mutex<BTreeMap<usize, Result<Arc<Module>>>>,
    /// The variables on the device that must point to managed memory.
    managed: Mutex<Vec<(&'static CStr, Arc<Allocation>)>>,
}

/// A kernel or a variable, which the program names by an address of the host's.
struct Symbol {
    binary: Arc<FatBinary>,
    name: &'static CStr,
    /// By the device's ordinal.
    functions: Vec<Option<Arc<Function>>>,
}

struct Registry {
    /// By handle, each with the addresses of its symbols.
    binaries: BTreeMap<usize, (Arc<FatBinary>, Vec<usize>)>,
    symbols: BTreeMap<usize, Symbol>,
}

static REGISTRY: RwLock<Registry> =
    RwLock::new(Registry { binaries: BTreeMap::new(), symbols: BTreeMap::new() });

/// Returns the handle.
pub(crate) fn add_binary(wrapper: Address) -> usize {
    let binary = FatBinary { wrapper, modules: Mutex::default(), managed: Mutex::default() };
    let handle = unique_id() as usize;
    unpoisoned(REGISTRY.write()).binaries.insert(handle, (Arc::new(binary), Vec::new()));
    handle
}

/// Returns what was loaded of it, and where its managed variables are.
pub(crate) fn remove_binary(handle: usize) -> Option<(Vec<Arc<Module>>, Vec<Address>)> {
    let mut registry = unpoisoned(REGISTRY.write());
    let (binary, addresses) = registry.binaries.remove(&handle)?;
    addresses.iter().for_each(|address| drop(registry.symbols.remove(address)));
    drop(registry);
    let modules = unpoisoned(binary.modules.lock()).values().flatten().cloned().collect();
    Some((modules, unpoisoned(binary.managed.lock()).iter().map(|(_, it)| it.start).collect()))
}

/// Each translation unit registers the templates that it uses, and the first stands.
pub(crate) fn add_symbol(handle: usize, address: usize, name: &'static CStr) {
    let Registry { binaries, symbols } = &mut *unpoisoned(REGISTRY.write());
    if let Some((binary, addresses)) = binaries.get_mut(&handle) {
        symbols.entry(address).or_insert_with(|| {
            addresses.push(address);
            Symbol { binary: binary.clone(), name, functions: Vec::new() }
        });
    }
}

pub(crate) fn add_managed(handle: usize, name: &'static CStr, memory: Arc<Allocation>) {
    if let Some((binary, _)) = unpoisoned(REGISTRY.read()).binaries.get(&handle) {
        unpoisoned(binary.managed.lock()).push((name, memory));
    }
}

#[inline]
pub(crate) fn function(address: Address, gpu: &'static Gpu) -> Result<Arc<Function>> {
    let registry = unpoisoned(REGISTRY.read());
    let symbol = registry.symbols.get(&address.get());
    let known = symbol.and_then(|symbol| symbol.functions.get(gpu.ordinal)?.clone());
    drop(registry);
    known.map_or_else(|| load_function(address, gpu), Ok)
}

#[cold]
fn load_function(address: Address, gpu: &'static Gpu) -> Result<Arc<Function>> {
    let (binary, name) = find(address).ok_or(hipErrorInvalidDeviceFunction)?;
    let function = binary.module(gpu)?.function(name).map_err(|error| match error {
        hipErrorNotFound => hipErrorInvalidDeviceFunction,
        other => other,
    })?;
    if let Some(Symbol { functions, .. }) =
        unpoisoned(REGISTRY.write()).symbols.get_mut(&address.get())
    {
        functions.resize(functions.len().max(gpu.ordinal + 1), None);
        functions[gpu.ordinal] = Some(function.clone());
    }
    Ok(function)
}

pub(crate) fn variable(address: Address, gpu: &'static Gpu) -> Result<Buffer<u8>> {
    let (binary, name) = find(address).ok_or(hipErrorInvalidSymbol)?;
    binary.module(gpu)?.variable(name).or(Err(hipErrorInvalidSymbol))
}

fn find(address: Address) -> Option<(Arc<FatBinary>, &'static CStr)> {
    let registry = unpoisoned(REGISTRY.read());
    registry.symbols.get(&address.get()).map(|symbol| (symbol.binary.clone(), symbol.name))
}

/// The device loads all code anew, so its variables start afresh.
pub(crate) fn unload(gpu: &Gpu) {
    let mut registry = unpoisoned(REGISTRY.write());
    let functions = registry.symbols.values_mut().map(|symbol| &mut symbol.functions);
    functions.filter_map(|all| all.get_mut(gpu.ordinal)).for_each(|function| *function = None);
    for (binary, _) in registry.binaries.values() {
        unpoisoned(binary.modules.lock()).remove(&gpu.ordinal);
    }
}

impl FatBinary {
    fn module(&self, gpu: &'static Gpu) -> Result<Arc<Module>> {
        let mut modules = unpoisoned(self.modules.lock());
        let module = modules.entry(gpu.ordinal).or_insert_with(|| self.load(gpu)).clone();
        // Only a fault of the file's own would come again.
        if matches!(module, Err(error) if ![hipErrorNoBinaryForGpu, hipErrorInvalidImage].contains(&error))
        {
            modules.remove(&gpu.ordinal);
        }
        module
    }

    fn load(&self, gpu: &'static Gpu) -> Result<Arc<Module>> {
        self.wrapper.probe(size_of::<Wrapper>(), false).or(Err(hipErrorInvalidImage))?;
        // SAFETY: it is readable, and any bits are a `Wrapper`.
        let wrapper = unsafe { self.wrapper.as_ptr::<Wrapper>().read_unaligned() };
        if wrapper.magic == ARCHIVE_MAGIC {
            say("this program keeps its GPU code in kpack archives, which are not supported");
        }
        ensure((wrapper.magic, wrapper.version) == (MAGIC, 1), hipErrorInvalidImage)?;
        // SAFETY: the bundle is a constant of the program, which has not unregistered it.
        let module = Module::load(gpu, unsafe { file_at(wrapper.bundle) }?).map_err(|error| {
            // `<<<…>>>` returns nothing, so many a program would never learn that no kernel ran.
            if error.kind() == ErrorKind::Load {
                say(&error);
            }
            gpu.fail(error)
        })?;
        for (name, memory) in &*unpoisoned(self.managed.lock()) {
            module.variable(name)?.write(0, &memory.start.get().to_ne_bytes())?;
        }
        Ok(Arc::new(module))
    }
}
