//! Copies, fills and the set-up of a grid barrier, by a kernel of our own.
//! The source is `kernels/blit/blit.c`.

use kfd_abi::packet::Cursor;
use kfd_abi::{GpuAddr, KernelDescriptor, Target};
use kfd_pm4::dispatch::{Bindings, LaunchShape, Limits, Program};
use kfd_pm4::scratch::ScratchLayout;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::aql::Dispatch;
use super::command::{Command, MAX_TRANSFER_BYTES};
use super::launch::refused;
use crate::driver::queue::QueueMemory;
use crate::error::{Result, error};

const BLOCK_THREADS: u32 = 256;
/// Each thread does one aligned piece of this size.
const LINE_BYTES: u64 = 16;
/// The most threads of one dispatch.
const MAX_THREADS: usize = MAX_TRANSFER_BYTES / LINE_BYTES as usize;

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

/// The kernel's parameters.
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct BlitArguments {
    to: u64,
    from_or_pattern: u64,
    bytes: u32,
    job: Job,
    pitches: [u64; 2],
    rows: u32,
    /// Each row has two to the power of this many threads.
    row_shift: u32,
}

#[derive(IntoBytes, Immutable)]
#[repr(u32)]
enum Job {
    Copy,
    Fill,
    InitBarrier,
}

impl BlitArguments {
    pub(super) fn of(command: Command<'_>) -> Option<Self> {
        let (to, from_or_pattern, bytes, job) = match command {
            Command::Copy { to, from, bytes } => (to, from.get(), bytes, Job::Copy),
            Command::Fill { to, pattern, bytes } => (to, pattern.into(), bytes, Job::Fill),
            _ => return None,
        };
        Some(Self::one_row(to.get(), from_or_pattern, bytes as u32, job))
    }

    fn one_row(to: u64, from_or_pattern: u64, bytes: u32, job: Job) -> Self {
        Self { to, from_or_pattern, bytes, job, pitches: [0; 2], rows: 1, row_shift: u32::BITS - 1 }
    }

    /// `first` and the rows after it, at most [`Self::max_rows`] in all. The pitches are those of
    /// the target and the source.
    pub(crate) fn of_rows(first: Command<'_>, rows: usize, pitches: [usize; 2]) -> Option<Self> {
        let first = Self::of(first)?;
        let (pitches, row_shift) = (pitches.map(|it| it as u64), row_shift(first.bytes.into()));
        Some(Self { pitches, rows: rows as u32, row_shift, ..first })
    }

    pub(crate) fn max_rows(row_bytes: usize) -> usize {
        MAX_THREADS >> row_shift(row_bytes as u64)
    }

    /// Readies the queue's first GWS resource for a barrier among so many workgroups. Run it as one
    /// workgroup.
    pub(crate) fn init_barrier(groups: u64) -> Self {
        Self::one_row(0, groups.saturating_sub(1), 0, Job::InitBarrier)
    }

    pub(super) fn bytes(&self) -> u32 {
        self.bytes
    }

    /// The command that runs the kernel, once these are at `arguments`.
    pub(crate) fn command(&self, arguments: GpuAddr) -> Command<'static> {
        let threads = match self.rows {
            1 => (self.to % LINE_BYTES + u64::from(self.bytes)).div_ceil(LINE_BYTES) as u32,
            rows => rows << self.row_shift,
        };
        Command::Blit { arguments, groups: threads.div_ceil(BLOCK_THREADS) }
    }
}

/// Gives a row a thread for each line that it can touch, wherever it starts.
fn row_shift(row_bytes: u64) -> u32 {
    (row_bytes + LINE_BYTES - 1).div_ceil(LINE_BYTES).next_power_of_two().ilog2()
}

#[derive(Clone)]
pub(super) struct Blit {
    program: Program,
    descriptor: GpuAddr,
}

impl Blit {
    /// Each queue has a copy, which therefore lives as long as any work that uses it.
    pub(super) fn install(target: Target, memory: &mut QueueMemory) -> Result<Self> {
        let (descriptor, image) = image(target)
            .ok_or_else(|| error!(Unsupported, "there is no copy kernel for {target}"))?;
        let address = memory.install_code(image);
        let program = Program::new(target, &descriptor, address, Limits::default());
        Ok(Self { program: program.map_err(refused)?, descriptor: address })
    }

    pub(super) fn write(
        &self,
        out: &mut Cursor<'_>,
        arguments: GpuAddr,
        groups: u32,
    ) -> Result<()> {
        let shape = LaunchShape::new([groups, 1, 1], [BLOCK_THREADS, 1, 1]);
        let geometry = self.program.geometry(&shape).map_err(refused)?;
        self.program.write_setup(out, &geometry, &ScratchLayout::NONE).map_err(refused)?;
        self.program.write_launch(out, &geometry, &Bindings::new(arguments)).map_err(refused)
    }

    pub(super) fn dispatch(&self, arguments: GpuAddr, groups: u32) -> Dispatch {
        Dispatch::new((self.descriptor, arguments), ([groups, 1, 1], [BLOCK_THREADS, 1, 1]), (0, 0))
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
