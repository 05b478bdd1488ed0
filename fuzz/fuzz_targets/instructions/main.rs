//! Any words as machine code, for one workgroup of the software GPU's interpreter.
//!
//! The input is a [`Setup`] and then the code.

#![no_main]

mod memory;
mod mutator;

use kfd_abi::Target;
use kfd_elf_loader::{CodeObject, Error, for_each_object};
use kfd_sim_isa::{Cause, Chip, CodeCache, Dispatch, Progress, Registers, TrapHandler, Workgroup};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use kfd_fuzz::files;
use kfd_fuzz::text::{accepted, assert_clear};
use memory::{CODE, DATA, Memory};

/// Wave instructions that an input may run.
const BUDGET: u64 = 300;
/// A run may finish the straight run of instructions that it is in.
const LONGEST_BLOCK: u64 = 256;
/// How often waves that sleep are woken again.
const WAKINGS: u32 = 8;

/// Seeds are pieces of real kernels too, so that no early branch hides their later instructions.
const PIECE_BYTES: usize = 48;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Setup {
    target: u8,
    flags: u8,
    /// The workgroup's size, less one.
    threads: u8,
    /// Where in the code the trap handler starts, in dwords; 0 for none.
    handler: u8,
    rsrc1: u32,
    rsrc2: u32,
    rsrc3: u32,
}

impl Setup {
    const WAVE32: u8 = 1;
    /// Only one range of addresses has data; otherwise all addresses lead to it.
    const PAGE_FAULTS: u8 = 2;

    fn target(&self) -> Target {
        Target::PROCESSORS[usize::from(self.target) % Target::PROCESSORS.len()]
    }

    /// With all registers, scratch and some LDS, few operands are out of range.
    fn roomy(self) -> Self {
        let vgprs = if self.flags & Self::WAVE32 == 0 { 0x3f } else { 0x1f };
        Self {
            rsrc1: self.rsrc1 & !0x3f | 0xf << 6 | vgprs,
            rsrc2: self.rsrc2 | 8 << 15 | 1,
            ..self
        }
    }

    fn registers(&self) -> Registers {
        let handler = TrapHandler { code: CODE + 4 * u64::from(self.handler), data: DATA };
        let pointers = |index| Some((DATA >> (index % 2 * 32)) as u32);
        Registers {
            program: CODE,
            rsrc1: self.rsrc1,
            rsrc2: self.rsrc2,
            rsrc3: Some(self.rsrc3),
            user_data: std::array::from_fn(pointers),
            block: [u32::from(self.threads) + 1, 1, 1],
            wave32: self.flags & Self::WAVE32 != 0,
            tmpring_size: Some(16 << 12 | 32),
            scratch_base: Some(DATA),
            shader_engines: 1,
            trap_handler: (self.handler != 0).then_some(handler),
        }
    }
}

kfd_fuzz::target!(run, seeds);
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutator::mutate(data, size, max_size, seed)
});

fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for file in files::ALL.iter().chain([&files::COVERING_BUNDLE]) {
        for_each_object(file, |found| found.parse().map(|object| add_seeds(&object, &mut seeds)))
            .unwrap_or_else(|error: Error| panic!("{error}"));
    }
    seeds
}

fn add_seeds(object: &CodeObject<'_>, seeds: &mut Vec<Vec<u8>>) {
    let is_served =
        |&target: &Target| kfd_elf_loader::DeviceIsa::new(target).check(object.target_id()).is_ok();
    let Some(target) = Target::PROCESSORS.iter().position(is_served) else { return };
    let mut image = vec![0; object.image_bytes()];
    object.load(&mut image, files::BASE).unwrap();
    for kernel in object.kernels().map(Result::unwrap) {
        let descriptor = kernel.descriptor();
        let setup = Setup {
            target: target as u8,
            flags: if kernel.wave_lanes() == 32 { Setup::WAVE32 } else { 0 },
            threads: 39,
            handler: 0,
            rsrc1: descriptor.compute_pgm_rsrc1,
            rsrc2: descriptor.compute_pgm_rsrc2,
            rsrc3: descriptor.compute_pgm_rsrc3,
        };
        let roomy = setup.roomy();
        let length = object.function_at(kernel.entry_offset()).map_or(0, |entry| entry.size);
        let code = &image[kernel.entry_offset() as usize..][..length.min(1024) as usize];
        seeds.push([setup.as_bytes(), code].concat());
        seeds.extend(code.chunks(PIECE_BYTES).map(|piece| [roomy.as_bytes(), piece].concat()));
    }
}

fn run(input: &[u8]) {
    let Ok((setup, code)) = Setup::read_from_prefix(input) else { return };
    let chip = Chip::by_name(setup.target().name()).expect("every processor is modelled");
    let mut cache = CodeCache::default();
    let Some(first) = execute(chip, &setup, code, &mut cache) else { return };
    // Code that is already decoded does what it did the first time.
    cache.audit();
    assert_eq!(execute(chip, &setup, code, &mut cache), Some(first));
}

/// How the workgroup ended, after how many instructions, and a digest of all that it did.
fn execute(
    chip: &'static Chip,
    setup: &Setup,
    code: &[u8],
    cache: &mut CodeCache,
) -> Option<(Progress, u64, u64)> {
    let registers = setup.registers();
    let dispatch = accepted(Dispatch::new(chip, &registers))?;
    let mut memory = Memory::new(code, setup.flags & Setup::PAGE_FAULTS != 0);
    let mut group = Workgroup::default();
    group.start(&dispatch, [1, 2, 3], registers.block, 0);
    let mut progress = Progress::Waiting;
    for _ in 0..WAKINGS {
        if progress == Progress::Waiting {
            let left = BUDGET.saturating_sub(group.instructions());
            progress = group.run(&mut memory, cache, left);
        }
    }
    let (instructions, digest) = (group.instructions(), memory.digest());
    assert!(instructions <= BUDGET + LONGEST_BLOCK, "{instructions} instructions ran");

    match &progress {
        Progress::Running | Progress::Waiting => return Some((progress, instructions, digest)),
        Progress::Finished => {}
        Progress::Halted(halt) => assert_clear(&halt.site),
        Progress::Stopped(stop) => {
            assert_clear(stop);
            assert_ne!(stop.cause, Cause::Refused, "the bus refused nothing");
            if let Cause::MemoryFault { address, .. } = stop.cause {
                assert!(memory.has_refused(address), "{stop}");
            }
        }
    }
    // An end is final.
    assert_eq!(group.run(&mut memory, cache, BUDGET), progress);
    assert_eq!((group.instructions(), memory.digest()), (instructions, digest));
    Some((progress, instructions, digest))
}
