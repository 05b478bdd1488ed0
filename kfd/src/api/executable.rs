//! The code that one file holds for one GPU.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use kfd_elf_loader::{CodeObject, KernelKind, Name};

use crate::code::image::Image;
use crate::code::near::NotFound;
use crate::error::error;
use crate::{
    ArgumentList, Buffer, CodeLocation, ComputeQueue, Device, Element, Error, ErrorKind, GpuAddr,
    Grid, Kernel, Result, code_map,
};

/// Settings for [`Device::load_with`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct LoadOptions {
    accept_sibling: bool,
    accept_no_kernel: bool,
    skip_initializers: bool,
}

impl LoadOptions {
    /// The defaults.
    pub const fn new() -> Self {
        Self { accept_sibling: false, accept_no_kernel: false, skip_initializers: false }
    }

    /// Where the file has nothing for this GPU, takes code built for a
    /// [sibling](crate::Target::siblings), as gfx1030 is of gfx1031. Nobody promises that it runs.
    pub const fn accept_sibling(self) -> Self {
        Self { accept_sibling: true, ..self }
    }

    /// Takes code that has only variables.
    pub const fn accept_no_kernel(self) -> Self {
        Self { accept_no_kernel: true, ..self }
    }

    /// Hands out kernels even though [`Executable::initialize`] has not run, for code that runs its
    /// own constructors.
    pub const fn skip_initializers(self) -> Self {
        Self { skip_initializers: true, ..self }
    }
}

/// Code loaded on a device. Its memory is freed once it, its kernels and its globals are dropped
/// and their work has finished.
pub struct Executable {
    device: Device,
    images: Vec<Arc<Image>>,
    /// Why an object of the file did not load, though others did.
    left_out: Option<Error>,
    is_ready: AtomicBool,
}

impl Executable {
    pub(crate) fn load(device: &Device, file: &[u8], options: LoadOptions) -> Result<Self> {
        let mut executable = Self {
            device: device.clone(),
            images: Vec::new(),
            left_out: None,
            is_ready: AtomicBool::new(false),
        };
        let (upload, mut failure) =
            (&|region: &_, bytes: &_| device.0.transfers.write(region, bytes), Ok(()));
        kfd_elf_loader::select(
            file,
            &device.isa().with_siblings(options.accept_sibling),
            |bytes| {
                if failure.is_ok() {
                    match CodeObject::parse(&bytes)
                        .map_err(Error::from)
                        .and_then(|it| Image::load(device.allocator(), &it, upload))
                    {
                        Ok(image) => executable.images.push(Arc::new(image)),
                        Err(error) if error.kind() == ErrorKind::Load => {
                            executable.left_out = Some(error)
                        }
                        Err(error) => failure = Err(error),
                    }
                }
            },
        )
        .or_else(|error| match error {
            kfd_elf_loader::Error::NoKernel if options.accept_no_kernel => Ok(()),
            _ => Err(error),
        })?;
        failure?;
        if let Some(error) = executable.left_out.take_if(|_| executable.images.is_empty()) {
            return Err(error);
        }
        executable.is_ready =
            AtomicBool::new(options.skip_initializers || !executable.has_initializers());
        Ok(executable)
    }

    /// The device on which it is loaded.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Each kernel of a kind, as its image and index.
    fn kernels(&self, kind: KernelKind) -> impl DoubleEndedIterator<Item = (&Arc<Image>, usize)> {
        let all = self
            .images
            .iter()
            .flat_map(|image| (0..image.kernels.len()).map(move |index| (image, index)));
        all.filter(move |(image, index)| image.kernels[*index].kind == kind)
    }

    /// The names of its kernels, other than those that run constructors and destructors.
    pub fn kernel_names(&self) -> impl Iterator<Item = Name<'_>> {
        self.kernels(KernelKind::Normal).map(|(image, index)| Name::new(&image.kernels[index].name))
    }

    /// The names of its global variables.
    pub fn global_names(&self) -> impl Iterator<Item = Name<'_>> {
        self.images.iter().flat_map(|image| &image.globals).map(|global| Name::new(&global.name))
    }

    /// The kernel of this name, with or without `.kd`.
    ///
    /// # Errors
    ///
    /// [`NoSymbol`](crate::ErrorKind::NoSymbol) with the nearest names; or if the code has constructors and
    /// [`initialize`](Self::initialize) has not run.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let find = |name: &str| {
            self.kernels(KernelKind::Normal)
                .find(|(image, index)| *image.kernels[*index].name == *name.as_bytes())
        };
        let Some((image, index)) = find(name).or_else(|| find(name.strip_suffix(".kd")?)) else {
            let name = name.strip_suffix(".kd").unwrap_or(name);
            return Err(self.not_found(NotFound::new("kernel", name, &mut self.kernel_names())));
        };
        if !self.is_ready.load(Acquire) {
            return Err(error!(
                Invalid,
                "the code has global constructors; run Executable::initialize first"
            ));
        }
        Kernel::new(&self.device, image, index)
    }

    /// The global variable of this name, as a buffer of `T`. Any kernel of its code object may
    /// read or write it, so each use of the buffer is ordered against their launches, and a launch
    /// that is cut short spoils it.
    ///
    /// # Errors
    ///
    /// [`NoSymbol`](crate::ErrorKind::NoSymbol) with the nearest names, or if it is not whole, aligned elements of `T`.
    pub fn global<T: Element>(&self, name: &str) -> Result<Buffer<T>> {
        for image in &self.images {
            if let Some(global) =
                image.globals.iter().find(|global| *global.name == *name.as_bytes())
            {
                return Buffer::<u8>::new(&self.device, image.global(global)?).cast();
            }
        }
        Err(self.not_found(NotFound::new("global", name, &mut self.global_names())))
    }

    /// Names the function that holds the instruction at `pc`, if this code has one there.
    pub fn locate(&self, pc: GpuAddr) -> CodeLocation {
        code_map::locate(self.images.iter().map(|image| image.functions.clone()), pc)
    }

    fn not_found(&self, miss: NotFound<'_>) -> Error {
        match &self.left_out {
            Some(error) => error!(NoSymbol, "{miss}; one object of the file did not load: {error}"),
            None => error!(NoSymbol, "{miss}"),
        }
    }

    /// Whether it has global constructors.
    pub fn has_initializers(&self) -> bool {
        self.kernels(KernelKind::Init).next().is_some()
    }

    /// The kernels that [`initialize`](Self::initialize) runs, each on one thread and with no
    /// arguments; for a launcher that must [serve](crate::Fence::wait_serving) them.
    pub fn initializers(&self) -> impl Iterator<Item = Result<Kernel>> {
        self.kernels(KernelKind::Init).map(|(image, index)| Kernel::new(&self.device, image, index))
    }

    /// The same for [`finalize`](Self::finalize).
    pub fn finalizers(&self) -> impl Iterator<Item = Result<Kernel>> {
        let all = self.kernels(KernelKind::Fini).rev();
        all.map(|(image, index)| Kernel::new(&self.device, image, index))
    }

    /// Runs its global constructors, if it has any, and waits for them.
    ///
    /// # Errors
    ///
    /// As a launch, and [`Queue::finish`](crate::Queue::finish).
    ///
    /// # Safety
    ///
    /// As [`ComputeQueue::launch`], for the constructors.
    pub unsafe fn initialize(&self, queue: &mut ComputeQueue) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { run_once_each(queue, &mut self.initializers()) }?;
        self.is_ready.store(true, Release);
        Ok(())
    }

    /// Runs its global destructors, if it has any, and waits for them. Dropping does not.
    ///
    /// # Errors
    ///
    /// As [`initialize`](Self::initialize).
    ///
    /// # Safety
    ///
    /// As [`ComputeQueue::launch`], for the destructors.
    pub unsafe fn finalize(&self, queue: &mut ComputeQueue) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { run_once_each(queue, &mut self.finalizers()) }
    }
}

/// # Safety
///
/// As [`ComputeQueue::launch`].
unsafe fn run_once_each(
    queue: &mut ComputeQueue,
    kernels: &mut dyn Iterator<Item = Result<Kernel>>,
) -> Result<()> {
    for kernel in kernels {
        // SAFETY: the caller's promise.
        unsafe { queue.launch(&kernel?, Grid::new(1, 1), &ArgumentList::from_bytes(&[])) }?;
        queue.finish()?;
    }
    Ok(())
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kernels = self.kernel_names().count();
        f.debug_struct("Executable")
            .field("device", &self.device)
            .field("kernels", &kernels)
            .finish()
    }
}
