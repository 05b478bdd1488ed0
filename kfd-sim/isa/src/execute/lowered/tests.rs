//! Random blocks, lowered and on the general path, must leave the same state.
//!
//! Every other block does without AVX-512.

use fastrand::Rng;
use zerocopy::IntoBytes;

use super::dense::Dense;
use crate::bus::{Access, Atomic, Bus, Path};
use crate::chip::Chip;
use crate::decode::decode;
use crate::dispatch::{Dispatch, Registers};
use crate::execute::batches::tests::Shown;
use crate::execute::code::CodeCache;
use crate::execute::{Programs, Shared, Unit, Workspace};
use crate::instruction::{CrossLane, Footprint, Instruction, Op, Space};
use crate::memory::{BusError, CacheControl};
use crate::observer::Observer;
use crate::registers::sgpr;
use crate::report::{Hazard, Site};
use crate::row::{ROW, Row};
use crate::semantics::tests::edgy;
use crate::simd::{MAY_USE_AVX512, Simd};
use crate::wave::{SPARE_ROWS, Wave, mode};
use crate::window::{StoreWindow, Window};
use crate::workgroup::{Progress, Workgroup};

pub(in crate::execute) const BYTES: usize = 8192;

/// Targets, and whether their waves have 32 lanes.
const CDNA: (&str, bool) = ("gfx950", false);
const RDNA_3: (&str, bool) = ("gfx1100", false);
const RDNA_4: (&str, bool) = ("gfx1201", true);
pub(in crate::execute) const ALL: [(&str, bool); 4] = [CDNA, ("gfx1030", true), RDNA_3, RDNA_4];

/// The formats of memory instructions, and of some that change their operands.
pub(in crate::execute) const ACCESSES: [(u32, u32); 9] = [
    (0xd8 << 24, 6),
    FLAT,
    (0xe0 << 24, 6),
    (0xee << 24, 8),
    (0xc4 << 24, 8),
    (0, 1),
    (0xbe << 24, 8),
    (0xc00 << 20, 11),
    (0xf4 << 24, 10),
];

const FLAT: (u32, u32) = (0xdc << 24, 6);

/// Memory from address 0 on.
#[derive(Clone, PartialEq)]
pub(in crate::execute) struct Flat {
    bytes: Vec<u8>,
    pub(in crate::execute) hazards: Vec<Hazard>,
    pub(in crate::execute) shown: Shown,
}

impl Flat {
    pub(in crate::execute) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, hazards: Vec::new(), shown: Shown::default() }
    }

    fn at(&mut self, address: u64, len: usize) -> Result<&mut [u8], BusError> {
        let bytes = self.bytes.get_mut(address as usize..).and_then(|rest| rest.get_mut(..len));
        bytes.ok_or(BusError::Fault { address })
    }
}

impl Bus for Flat {
    fn fetch(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.at(address, bytes.len()).map(|from| bytes.copy_from_slice(from))
    }

    fn load(&mut self, _: &Access<'_>, address: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        self.fetch(address, bytes)
    }

    fn window(&mut self, _: Path, address: u64, _: u64) -> Option<Window<'_>> {
        self.bytes.get(address as usize..).filter(|_| !address.is_multiple_of(5)).map(Window::from)
    }

    fn store(&mut self, _: &Access<'_>, address: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.at(address, bytes.len()).map(|to| to.copy_from_slice(bytes))
    }

    fn store_window(&mut self, address: u64, len: u64) -> Option<StoreWindow<'_>> {
        let bytes = self.at(address, len as usize).ok().filter(|_| !address.is_multiple_of(5))?;
        // SAFETY: the window borrows `self`.
        Some(unsafe { StoreWindow::new(std::ptr::NonNull::from(bytes).cast(), len as usize) })
    }

    fn atomic(&mut self, _: &Access<'_>, _: u64, _: &Atomic<'_>) -> Result<u64, BusError> {
        Ok(7)
    }

    fn cache_control(&mut self, _: CacheControl) {}

    fn interrupt(&mut self, _: u32, _: bool, _: &Site) {}

    fn doorbell_id(&mut self) -> u32 {
        0
    }

    fn clock(&mut self) -> u64 {
        0
    }

    fn hazard(&mut self, hazard: &Hazard, _: &Site) -> Result<(), BusError> {
        self.hazards.push(hazard.clone());
        Ok(())
    }

    fn observer(&mut self) -> Option<&mut dyn Observer> {
        Some(&mut self.shown)
    }
}

/// An instruction of one of the `formats`, mostly on the first few registers.
pub(in crate::execute) fn instruction(
    random: &mut Rng,
    dispatch: &Dispatch,
    formats: &[(u32, u32)],
    is_wanted: fn(&Op) -> bool,
) -> Instruction {
    loop {
        let (prefix, bits) = formats[random.usize(..formats.len())];
        let mut field = |mask: u32| random.u32(..) & if random.u8(..4) == 0 { !0 } else { mask };
        let (low, high, literal) =
            (field(0xffff_0707), field(0x0707_0707) & field(0x0f07_0f07), field(!0));
        let high = [high, high | 0x0402_0100, high | 0x007c_0000, high | 0x007f_0000];
        let low = if random.u8(..8) == 0 { low & !0x1ff | random.u32(249..251) } else { low };
        let words = [prefix | low & (u32::MAX >> bits), high[random.usize(..4)], literal, 0];
        let at = decode(dispatch.chip, dispatch.wave64, 0, words);
        if is_wanted(&at.op) && at.footprint.fits(dispatch.allocation) {
            return at;
        }
    }
}

/// Offsets as kernels have them: consecutive, repeated, strided or scattered.
fn addresses(random: &mut Rng, rows: &mut [Row]) {
    let (first, period) = (random.u32(..1100) * 4, 1 << random.u32(1..12));
    let step = [0, 1, 2, 4, 4, 4, 8, 12, 16, 36][random.usize(..10)];
    let (kind, lanes) = (random.u8(..8), rows.iter_mut().flat_map(|row| &mut row.0));
    for (lane, value) in (0..).zip(lanes) {
        *value = match kind {
            0..3 => 0,
            3 => random.u32(..5000).wrapping_sub(20),
            _ => first + lane % period * step,
        };
    }
}

pub(in crate::execute) fn wave(random: &mut Rng, wave64: bool, for_memory: bool) -> Wave {
    let mut wave = Wave { wave64, ..Wave::default() };
    wave.reserve(Footprint { vgprs: 64, ..Footprint::default() });
    // One NaN sends a whole product down the general path, so half the waves have none.
    let kept = if random.bool() { u32::MAX } else { 0xbfff_bfff };
    for rows in wave.rows[SPARE_ROWS..].chunks_mut(1 + usize::from(wave64)) {
        if for_memory {
            addresses(random, rows);
        } else {
            rows.iter_mut()
                .for_each(|row| *row = Row([(); ROW].map(|()| edgy(random) as u32 & kept)));
        }
    }
    for (index, register) in wave.sgprs[..sgpr::EXEC.into()].iter_mut().enumerate() {
        // Four in a row are also a pointer, and a descriptor of a raw buffer.
        let small = [random.u32(..64) * 4, 0, random.u32(..9000), 3 << 28][index % 4];
        *register = if for_memory { small } else { edgy(random) as u32 };
    }
    let exec = [u64::MAX, u64::MAX, random.u64(..), 1 << random.u32(..64)][random.usize(..4)];
    wave.set_scalar(sgpr::EXEC, true, exec);
    let denormals = if random.bool() { 15 } else { random.u32(..16) };
    wave.set_mode(
        denormals << mode::DENORMALS_SHIFT | random.u32(..) & (mode::IEEE | mode::DX10_CLAMP),
    );
    wave
}

/// Returns how many blocks ran to their end.
fn compare(
    targets: &[(&str, bool)],
    blocks: usize,
    length: usize,
    formats: &[(u32, u32)],
    is_wanted: fn(&Op) -> bool,
) -> usize {
    compare_made(targets, blocks, formats.contains(&FLAT), &|random, dispatch| {
        (0..length).map(|_| instruction(random, dispatch, formats, is_wanted)).collect()
    })
}

fn compare_made(
    targets: &[(&str, bool)],
    blocks: usize,
    for_memory: bool,
    make: &dyn Fn(&mut Rng, &Dispatch) -> Vec<Instruction>,
) -> usize {
    assert!(Simd::detect().is_wide(), "this test needs AVX2");
    let (mut random, mut completed) = (Rng::with_seed(1), 0);
    let mut memory = Flat::new(vec![0; BYTES]);
    random.fill(&mut memory.bytes);
    for &(target, wave32) in targets {
        let rsrc1 = 0x3c0 | if wave32 || target == "gfx950" { 7 } else { 15 };
        let registers = Registers {
            rsrc1,
            rsrc2: 8 << 15,
            rsrc3: Some(15),
            block: [1; 3],
            wave32,
            ..Registers::default()
        };
        let dispatch = Dispatch::new(Chip::by_name(target).unwrap(), &registers).unwrap();
        let mut work = Workspace::default();
        for index in 0..blocks {
            MAY_USE_AVX512.set(index % 2 == 0);
            let block = make(&mut random, &dispatch);
            let seed = random.u64(..);
            // The second run meets the spreads that the first has left.
            let [first, fast, general] = [Simd::detect(), Simd::detect(), Simd::OFF].map(|simd| {
                let mut wave = wave(&mut Rng::with_seed(seed), !wave32, for_memory);
                let lds = memory.bytes.iter().cycle().take(dispatch.lds_bytes as usize).copied();
                let (mut bus, mut shared) =
                    (memory.clone(), Shared { lds: lds.collect(), ..Shared::default() });
                let (programs, shared_now, work) = (Programs::default(), &mut shared, &mut work);
                let mut unit = Unit {
                    wave: &mut wave,
                    shared: shared_now,
                    dispatch: &dispatch,
                    bus: &mut bus,
                    work,
                    simd,
                    invalidate_code: false,
                };
                let outcome = match simd.is_wide() {
                    // SAFETY: the CPU has the features.
                    true => unsafe { unit.run_lowered(programs.get(&block, unit.wave), &block) },
                    false => unit.straight(&block),
                };
                (outcome.err().map(|(at, _)| std::ptr::from_ref(at)), wave, bus, shared.lds)
            });
            let context = || format!("{target}, MODE {:#x}: {block:?}", fast.1.mode);
            assert!(
                (fast.0, &fast.2, &fast.3) == (general.0, &general.2, &general.3),
                "{}",
                context()
            );
            assert_eq!(fast.1.sgprs[..128], general.1.sgprs[..128], "{}", context());
            let registers = |wave: &Wave| wave.rows[SPARE_ROWS..].as_bytes().to_vec();
            assert!(
                (&first.2, &first.3) == (&fast.2, &fast.3)
                    && registers(&first.1) == registers(&fast.1),
                "{}",
                context()
            );
            assert_eq!((fast.1.scc(), fast.1.pc), (general.1.scc(), general.1.pc), "{}", context());
            let (ours, theirs) = (&fast.1.rows[SPARE_ROWS..], &general.1.rows[SPARE_ROWS..]);
            for (row, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                assert!(
                    ours.0 == theirs.0,
                    "{ours:x?}, not {theirs:x?}, in row {row} on {}",
                    context()
                );
            }
            completed += usize::from(fast.0.is_none());
        }
    }
    completed
}

#[test]
fn lane_operations_equal_the_general_path() {
    let formats = [
        (0, 1),
        (0x7c << 24, 6),
        (0xd << 28, 5),
        (0xd38 << 20, 9),
        (0xc8 << 24, 5),
        (0xd8 << 24, 6),
    ];
    let is_wanted = |op: &Op| {
        matches!(op, Op::Vector(_) | Op::Permuted(..) | Op::CrossLane(CrossLane::Gather { .. }))
    };
    assert_eq!(compare(&ALL, 5000, 1, &formats, is_wanted), 20_000);
}

#[test]
fn long_additions_equal_the_general_path_whatever_registers_they_share() {
    let make = |random: &mut Rng, dispatch: &Dispatch| {
        let is_cdna = dispatch.chip.unified_agprs;
        // SGPRs, VCC, EXEC, and null where there is one.
        let masks = &[0, 106, 106, 106, 106, 106, 126, 124][..8 - usize::from(is_cdna)];
        let [low, high] = if is_cdna { [0xd119, 0xd11c] } else { [0xd700, 0xd520] };
        let block = [low, high, low, high].map(|opcode: u32| {
            let [flags, carry] = [(); 2].map(|()| masks[random.usize(..masks.len())]);
            let sources = [0, 1, 2, 106, 107, 129, 192, 256, 257, 258, 259, 260];
            let [a, b] = [(); 2].map(|()| sources[random.usize(..sources.len())]);
            let words =
                [opcode << 16 | flags << 8 | random.u32(..4), carry << 18 | b << 9 | a, 0, 0];
            decode(dispatch.chip, dispatch.wave64, 0, words)
        });
        assert!(block[0].name == "v_add_co_u32" && block[1].name.contains("_co_"), "{block:?}");
        block.into()
    };
    assert_eq!(compare_made(&[CDNA, RDNA_3, RDNA_4], 2000, false, &make), 6000);
}

#[test]
fn masks_that_are_passed_from_step_to_step_equal_those_of_the_general_path() {
    let make = |random: &mut Rng, dispatch: &Dispatch| {
        let length = [0, 1, 2, 3, 30, 31, 32][random.usize(..7)];
        let mut words = Vec::new();
        for _ in 0..length {
            let [to, a, b] = [(); 3].map(|()| [0, 2, 106, 126][random.usize(..4)]);
            words.push(match random.u8(..4) {
                // v_cmp_lt_u32 and v_cmpx_lt_u32, s_and_saveexec, and the logic from s_and on.
                0 => 0x7c92_0300 | random.u32(..2) << 24,
                1 => 0xbe80_2000 | to << 16 | u32::from(dispatch.wave64) << 8 | a,
                _ => 0x8000_0000 | random.u32(22..38) << 23 | to << 16 | b << 8 | a,
            });
        }
        // Every kind of s_cbranch.
        words.push(0xbfa0_0007 | random.u32(1..7) << 16);
        let block: Vec<_> = words
            .iter()
            .map(|&word| decode(dispatch.chip, dispatch.wave64, 0, [word, 0, 0, 0]))
            .collect();
        assert!(matches!(block[length].op, Op::Branch { .. }));
        block
    };
    assert_eq!(compare_made(&[RDNA_3, RDNA_4], 1000, false, &make), 2000);
}

#[test]
fn any_product_equals_itself_without_vectors() {
    let formats = [(0xd38 << 20, 9), (0xcc40 << 16, 11)];
    let is_wanted = |op: &Op| matches!(op, Op::Matrix(_));
    assert_eq!(compare(&[CDNA, RDNA_3, RDNA_4], 100, 1, &formats, is_wanted), 300);
}

#[test]
fn scalar_operations_equal_the_general_path() {
    let is_wanted = |op: &Op| matches!(op, Op::Scalar(_) | Op::ScalarExec { .. });
    let formats = [(0x8 << 28, 2), (0x17d << 23, 9), (0x17e << 23, 9)];
    assert_eq!(compare(&ALL, 3000, 1, &formats, is_wanted), 12_000);
    // Longer than a chain of steps.
    assert_eq!(compare(&ALL, 20, 70, &formats, is_wanted), 80);
}

#[test]
fn accesses_equal_the_general_path() {
    let is_wanted = |op: &Op| match op {
        Op::Memory(memory) => memory.space != Space::Scratch,
        Op::Vector(ops) => !ops[0].has_floats && ops[0].destination < 4,
        Op::ScalarMemory(_) => true,
        Op::Scalar(op) => op.destination < 4 || op.destination == sgpr::EXEC,
        _ => false,
    };
    let completed = compare(&ALL, 3000, 3, &ACCESSES, is_wanted);
    assert!(completed > 500, "only {completed} blocks ran to their end");
}

#[test]
fn dense_products_equal_the_general_path() {
    let is_wanted = |op: &Op| matches!(op, Op::Matrix(it) if Dense::new(it, &Wave { wave64: true, ..Wave::default() }).is_some());
    let formats = [(0xd38 << 20, 9), (0xcc40 << 16, 14)];
    assert_eq!(compare(&[CDNA, RDNA_3, RDNA_4], 160, 1, &formats, is_wanted), 480);
}

#[test]
fn a_link_between_blocks_outlasts_neither_their_code_nor_the_allocation() {
    // s_branch 0; v_mov_b32 v20, 0; s_endpgm
    let words = [0xbfa0_0000u32, 0x7e28_0280, 0xbfb0_0000];
    let (mut bus, mut code) = (Flat::new(vec![0; 64]), CodeCache::default());
    bus.bytes[..12].copy_from_slice(words.as_bytes());
    let hazards = |bus: &mut Flat, code: &mut CodeCache, vgprs: u32| {
        let (rsrc1, rsrc3) = (vgprs / 8 - 1, Some(0));
        let registers =
            Registers { rsrc1, rsrc3, block: [1; 3], wave32: true, ..Registers::default() };
        let dispatch = Dispatch::new(Chip::by_name("gfx1100").unwrap(), &registers).unwrap();
        // The first workgroup of a dispatch follows no links, and the next makes them.
        for _ in 0..4 {
            let mut group = Workgroup::default();
            group.start(&dispatch, [0; 3], [1; 3], 0);
            assert_eq!(group.run(bus, code, 100), Progress::Finished);
        }
        std::mem::take(&mut bus.hazards)
    };
    let beyond =
        |register, allocated| vec![Hazard::VgprBeyondAllocation { register, allocated }; 4];
    assert_eq!(hazards(&mut bus, &mut code, 24), []);
    assert_eq!(hazards(&mut bus, &mut code, 16), beyond(20, 16));
    // v_mov_b32 v30, 0
    bus.bytes[4..8].copy_from_slice(0x7e3c_0280u32.as_bytes());
    code.invalidate();
    assert_eq!(hazards(&mut bus, &mut code, 24), beyond(30, 24));
}
