//! Copies and fills by a kernel of our own. The source is `kernels/blit/blit.c`.

use kfd_abi::packet::Cursor;
use kfd_abi::{GpuAddr, KernelDescriptor, Target};
use kfd_pm4::dispatch::{Bindings, LaunchShape, Limits, Program};
use kfd_pm4::scratch::ScratchLayout;
use zerocopy::FromBytes;

use super::launch::refused;
use crate::driver::queue::QueueMemory;
use crate::error::{Result, error};

const BLOCK_THREADS: u32 = 256;
/// Each thread does one aligned piece of this size.
const LINE_BYTES: u64 = 16;
const IS_FILL: u64 = 1 << 32;

/// The descriptor, and the code after it.
const IMAGES: [(Target, &[u8]); 8] = [
    (Target::GFX9_GENERIC, include_bytes!("../generated/blit-gfx9-generic.bin")),
    (Target::GFX908, include_bytes!("../generated/blit-gfx908.bin")),
    (Target::GFX90A, include_bytes!("../generated/blit-gfx90a.bin")),
    (Target::GFX9_4_GENERIC, include_bytes!("../generated/blit-gfx9-4-generic.bin")),
    (Target::GFX10_1_GENERIC, include_bytes!("../generated/blit-gfx10-1-generic.bin")),
    (Target::GFX10_3_GENERIC, include_bytes!("../generated/blit-gfx10-3-generic.bin")),
    (Target::GFX11_GENERIC, include_bytes!("../generated/blit-gfx11-generic.bin")),
    (Target::GFX12_GENERIC, include_bytes!("../generated/blit-gfx12-generic.bin")),
];

fn image(target: Target) -> Option<(KernelDescriptor, &'static [u8])> {
    let (_, image) = IMAGES.iter().find(|(built_for, _)| target.runs(*built_for))?;
    Some((KernelDescriptor::read_from_prefix(image).ok()?.0, image))
}

#[derive(Clone)]
pub(super) struct Blit(Program);

impl Blit {
    /// Each queue has a copy, which therefore lives as long as any work that uses it.
    pub(super) fn install(target: Target, memory: &mut QueueMemory) -> Result<Self> {
        let (descriptor, image) = image(target)
            .ok_or_else(|| error!(Unsupported, "there is no copy kernel for {target}"))?;
        let address = memory.install_code(image);
        Program::new(target, &descriptor, address, Limits::default()).map(Self).map_err(refused)
    }

    pub(super) fn copy(
        &self,
        out: &mut Cursor<'_>,
        to: GpuAddr,
        from: GpuAddr,
        bytes: u64,
    ) -> Result<()> {
        self.dispatch(out, to, from, bytes, 0)
    }

    pub(super) fn fill(
        &self,
        out: &mut Cursor<'_>,
        to: GpuAddr,
        pattern: u32,
        bytes: u64,
    ) -> Result<()> {
        self.dispatch(out, to, GpuAddr::new(pattern.into()), bytes, IS_FILL)
    }

    fn dispatch(
        &self,
        out: &mut Cursor<'_>,
        to: GpuAddr,
        from: GpuAddr,
        bytes: u64,
        kind: u64,
    ) -> Result<()> {
        let groups =
            (to.get() % LINE_BYTES + bytes).div_ceil(LINE_BYTES * u64::from(BLOCK_THREADS));
        let shape = LaunchShape::new([groups as u32, 1, 1], [BLOCK_THREADS, 1, 1]);
        let geometry = self.0.geometry(&shape).map_err(refused)?;
        let mut operands = Bindings::new(GpuAddr::NULL);
        (operands.dispatch_packet, operands.queue, operands.dispatch_id) = (to, from, bytes | kind);
        self.0.write_setup(out, &geometry, &ScratchLayout::NONE).map_err(refused)?;
        self.0.write_launch(out, &geometry, &operands).map_err(refused)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::queue::CODE_BYTES;

    #[test]
    fn every_supported_gpu_has_a_kernel_with_room_for_prefetch() {
        // LLVM pads code by 16 cache lines for gfx90a, and by less for all others.
        const PREFETCH_BYTES: usize = 1024;
        for &target in Target::PROCESSORS {
            let (descriptor, image) = image(target).unwrap();
            assert!(image.len() + PREFETCH_BYTES <= CODE_BYTES, "{target}: {} bytes", image.len());
            assert_eq!(descriptor.private_segment_fixed_size, 0, "{target}");
        }
    }
}
