//! Builds a whole GPU job with no `std`, no libc, no allocation and no driver: it loads a kernel
//! that needs scratch, fills its arguments, and writes the packets up to the fence.
//!
//! The system that calls [`prepare`] has mapped the memory and made a compute queue. It copies
//! [`Job::stream`] into the ring, rings the doorbell, and waits for [`Job::fence`].

#![no_std]
#![forbid(unsafe_code)]

use kfd_abi::packet::{Cursor, EncodeError, Full};
use kfd_abi::{GpuAddr, Target};
use kfd_elf_loader::ArgumentValue::{Address, Bytes};
use kfd_elf_loader::{ArgumentError, CodeObject, DeviceIsa, HiddenValues, select_first};
use kfd_pm4::dispatch::{Bindings, DispatchError, LaunchShape, Limits, Program};
use kfd_pm4::scratch::DeviceShape;
use kfd_pm4::sequence::{Acquire, Fence, Stale};
use zerocopy::IntoBytes;

/// The kernel finds the median of each run of this many numbers.
pub const RUN: usize = 15;
/// What the fence holds once the job has finished.
pub const DONE: u64 = 1;

const CODE: &[u8] = include_bytes!("../generated/median.hsaco");
const BLOCK: u16 = 64;

/// What the system knows of its GPU, and the memory that it has set aside as scratch.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    /// The processor.
    pub target: Target,
    /// Its compute units and engines.
    pub shape: DeviceShape,
    /// Where scratch starts. The host need not reach it.
    pub scratch: GpuAddr,
    /// Its size. With less, fewer waves run at a time.
    pub scratch_bytes: u64,
}

/// Memory that both the host and the GPU reach, uncached and executable. It is handed out in order.
#[derive(Debug)]
pub struct Window<'a> {
    /// As the host sees it.
    pub bytes: &'a mut [u8],
    /// Where the GPU sees it.
    pub address: GpuAddr,
}

impl<'a> Window<'a> {
    fn take(&mut self, size: usize, alignment: u64) -> Result<Window<'a>, Error> {
        let padding = (self.address.get().wrapping_neg() % alignment) as usize;
        let no_room = Error::NoRoom { size, left: self.bytes.len() };
        let taken = self.bytes.split_off_mut(..padding + size).ok_or(no_room)?;
        let address = self.address.wrapping_add(padding as u64);
        self.address = address.wrapping_add(size as u64);
        taken.fill(0);
        Ok(Window { bytes: &mut taken[padding..], address })
    }
}

/// A job that is ready to run.
#[derive(Debug)]
pub struct Job<'a> {
    /// The PM4 packets.
    pub stream: &'a [u32],
    /// The 64-bit word that becomes [`DONE`].
    pub fence: GpuAddr,
    /// Where the medians then are.
    pub medians: GpuAddr,
}

/// Why there is no job. With no allocator there is no `Box<dyn Error>`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The window is too small.
    #[error("{size} bytes do not fit the {left} that are left of the window")]
    NoRoom {
        /// Bytes wanted.
        size: usize,
        /// Bytes left.
        left: usize,
    },
    /// The code does not suit the GPU.
    #[error(transparent)]
    Load(#[from] kfd_elf_loader::Error),
    /// The arguments do not suit the kernel.
    #[error(transparent)]
    Arguments(#[from] ArgumentError),
    /// The grid or the scratch does not suit the kernel.
    #[error(transparent)]
    Dispatch(#[from] DispatchError),
    /// A packet cannot hold a value.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The stream is too short.
    #[error(transparent)]
    Full(#[from] Full),
}

/// Lays out in `window` the job of finding the median of each of `runs`, and writes its packets.
pub fn prepare<'a>(
    gpu: &Gpu,
    mut window: Window<'_>,
    runs: &[[u32; RUN]],
    stream: &'a mut [u32],
) -> Result<Job<'a>, Error> {
    let file = select_first(CODE, &DeviceIsa::new(gpu.target))?;
    let object = CodeObject::parse(&file)?;
    let image = window.take(object.image_bytes(), object.image_alignment())?;
    object.load(image.bytes, image.address)?;
    let kernel = object.kernel("median")?.ok_or(kfd_elf_loader::Error::NoKernel)?;

    let numbers = window.take(size_of_val(runs), 4)?;
    numbers.bytes.copy_from_slice(runs.as_bytes());
    let medians = window.take(runs.len() * size_of::<u32>(), 4)?.address;
    let fence = window.take(size_of::<u64>(), 8)?.address;

    let count = runs.len() as u32;
    let groups = [count.div_ceil(BLOCK.into()), 1, 1];
    let kernarg =
        window.take(kernel.kernarg_bytes() as usize, kernel.kernarg_alignment().into())?;
    let arguments = [Address(medians), Address(numbers.address), Bytes(count.as_bytes())];
    kernel.write_arguments(kernarg.bytes, &arguments)?;
    kernel.hidden_layout().fill(kernarg.bytes, &HiddenValues::new(groups, [BLOCK, 1, 1]))?;

    let descriptor = image.address.wrapping_add(kernel.descriptor_offset());
    let program = Program::new(gpu.target, kernel.descriptor(), descriptor, Limits::default())?;
    let geometry = program.geometry(&LaunchShape::new(groups, [BLOCK.into(), 1, 1]))?;
    let need = program.scratch_need(gpu.shape, &geometry, kernel.private_bytes())?;
    let scratch = need.layout(gpu.scratch, gpu.scratch_bytes)?;
    let mut bindings = Bindings::new(kernarg.address);
    bindings.scratch = &scratch;

    let mut out = Cursor::new(stream);
    Acquire::new(gpu.target, Stale::Code)?.write(&mut out)?;
    program.write_setup(&mut out, &geometry, &scratch)?;
    program.write_launch(&mut out, &geometry, &bindings)?;
    Fence::new(gpu.target, fence)?.write(&mut out, DONE)?;
    Ok(Job { stream: out.finish(), fence, medians })
}
