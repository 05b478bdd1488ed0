//! Code that a program loads by itself.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::prelude::*;
use crate::code::{Module, file_at};

fn load(runtime: &Runtime, module: Out<hipModule_t>, file: &[u8]) -> Result {
    module.check()?;
    let gpu = runtime.current().gpu;
    module.set(runtime.modules.insert(Module::load(gpu, file).map_err(|error| gpu.fail(error))?))
}

pub(crate) fn hipModuleLoad(
    runtime: &Runtime,
    module: Out<hipModule_t>,
    path: Option<&CStr>,
) -> Result {
    let path = path.filter(|path| !path.is_empty()).ok_or(hipErrorInvalidValue)?;
    let file = std::fs::read(OsStr::from_bytes(path.to_bytes())).or(Err(hipErrorFileNotFound))?;
    ensure(!file.is_empty(), by_release(hipErrorInvalidValue, hipErrorInvalidImage))?;
    load(runtime, module, &file)
}

pub(crate) fn hipModuleLoadData(
    runtime: &Runtime,
    module: Out<hipModule_t>,
    image: Address,
) -> Result {
    valid(!image.is_null())?;
    // SAFETY: the program keeps the file during the call.
    load(runtime, module, unsafe { file_at(image) }?)
}

// Its options are for a compiler, and the code is compiled.
pub(crate) use hipModuleLoadData as hipModuleLoadDataEx;

pub(crate) fn hipModuleUnload(runtime: &Runtime, module: hipModule_t) -> Result {
    ensure(!module.is_null(), hipErrorInvalidHandle)?;
    runtime.modules.remove(module).map(|module| runtime.unload(&module)).ok_or(hipErrorNotFound)
}

fn find<'a>(
    runtime: &Runtime,
    module: hipModule_t,
    name: Option<&'a CStr>,
) -> Result<(Arc<Module>, &'a CStr)> {
    let name = name.filter(|name| !name.is_empty()).ok_or(hipErrorInvalidValue)?;
    ensure(!module.is_null(), hipErrorInvalidHandle)?;
    Ok((runtime.modules.get(module).ok_or(hipErrorNotFound)?, name))
}

pub(crate) fn hipModuleGetFunction(
    runtime: &Runtime,
    function: Out<hipFunction_t>,
    module: hipModule_t,
    name: Option<&CStr>,
) -> Result {
    function.check()?;
    let (module, name) = find(runtime, module, name)?;
    function.set(runtime.function_handle(&module.function(name)?))
}

pub(crate) fn hipModuleGetGlobal(
    runtime: &Runtime,
    address: Out<hipDeviceptr_t>,
    bytes: Out<usize>,
    module: hipModule_t,
    name: Option<&CStr>,
) -> Result {
    address.check().or(bytes.check())?;
    let (module, name) = find(runtime, module, name)?;
    let variable = module.variable(name)?;
    address.set_if_wanted(Address::from(variable.address()).as_ptr());
    bytes.set_if_wanted(variable.len());
    Ok(())
}
