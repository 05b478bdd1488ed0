//! GPU code: modules that a program loads, and the fat binaries that it was linked with.

pub(crate) mod registry;

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use kfd::{Buffer, Executable, Kernel, LoadOptions, loader};

use crate::error::{Result, ensure, log, unpoisoned};
use crate::gpu::Gpu;
use crate::pointers::Address;
use crate::sys::*;

/// Code on one device.
pub(crate) struct Module {
    pub(crate) id: u64,
    pub(crate) gpu: &'static Gpu,
    executable: Executable,
    functions: Mutex<HashMap<CString, Arc<Function>>>,
}

pub(crate) struct Function {
    pub(crate) kernel: Kernel,
    pub(crate) gpu: &'static Gpu,
    pub(crate) module_id: u64,
    pub(crate) name: CString,
    /// Where its last explicit argument ends.
    pub(crate) argument_bytes: usize,
    pub(crate) max_block_threads: u32,
    /// What a launch may add to the kernel's own.
    pub(crate) free_lds_bytes: u32,
    /// What `hipFuncSetAttribute` has set. As in AMD's library, it limits nothing.
    pub(crate) dynamic_lds_bytes: AtomicU32,
    /// Its `hipFunction_t`, once it has one.
    pub(crate) handle: std::sync::OnceLock<usize>,
}

/// The file that starts at `image`. HIP is never told its length.
///
/// # Safety
///
/// Nothing changes or unmaps the file while the result is used.
pub(crate) unsafe fn file_at<'a>(image: Address) -> Result<&'a [u8]> {
    let (mut checked, mut wanted) = (0, 4);
    loop {
        if wanted > checked {
            // The last byte will do for the parts between, which would otherwise be read from disk.
            image
                .add(wanted - 1)
                .and_then(|it| it.probe(1, false))
                .or(Err(hipErrorInvalidImage))?;
            checked = wanted;
        }
        // SAFETY: the file's own tables say that it is so long, and the caller vouches for it.
        let start = unsafe { image.bytes(wanted) };
        match loader::stated_size(start) {
            Ok(size) => return start.get(..size).ok_or(hipErrorInvalidImage),
            Err(loader::Error::Truncated { needed, .. }) if needed > wanted as u64 => {
                wanted = needed as usize;
            }
            Err(error) => {
                log(error);
                return Err(hipErrorInvalidImage);
            }
        }
    }
}

impl Module {
    pub(crate) fn load(gpu: &'static Gpu, file: &[u8]) -> kfd::Result<Self> {
        let executable = gpu.device.load_with(file, LoadOptions::new().accept_no_kernel())?;
        if executable.has_initializers() {
            // SAFETY: the program asks for its own code to run, as with any launch.
            unsafe { executable.initialize(&mut gpu.device.compute_queue()?) }?;
        }
        Ok(Self { id: crate::handles::unique_id(), gpu, executable, functions: Mutex::default() })
    }

    pub(crate) fn function(&self, name: &CStr) -> Result<Arc<Function>> {
        let mut functions = unpoisoned(self.functions.lock());
        if let Some(function) = functions.get(name) {
            return Ok(function.clone());
        }
        // rocBLAS asks one module after another, and the runtime's error would rank all names.
        let mut names = self.executable.kernel_names();
        ensure(names.any(|known| known.as_bytes() == name.to_bytes()), hipErrorNotFound)?;
        let kernel = self.executable.kernel(&name.to_string_lossy())?;
        let ends = kernel.parameters().into_iter().flatten().map(|slot| slot.offset + slot.size);
        let own_lds_bytes = kernel.descriptor().group_segment_fixed_size;
        let free_lds_bytes = self.gpu.lds_bytes().saturating_sub(own_lds_bytes);
        let function = Arc::new(Function {
            argument_bytes: ends.max().unwrap_or(0) as usize,
            max_block_threads: kernel.max_block_threads(),
            free_lds_bytes,
            dynamic_lds_bytes: free_lds_bytes.into(),
            kernel,
            gpu: self.gpu,
            module_id: self.id,
            name: name.into(),
            handle: Default::default(),
        });
        functions.insert(name.into(), function.clone());
        Ok(function)
    }

    pub(crate) fn variable(&self, name: &CStr) -> Result<Buffer<u8>> {
        Ok(self.executable.global(&name.to_string_lossy())?)
    }
}
