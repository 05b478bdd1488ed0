//! Random blocks, by batches and an instruction at a time, must show and report the same.

use std::collections::BTreeMap;

use fastrand::Rng;
use zerocopy::IntoBytes;

use crate::chip::Chip;
use crate::dispatch::{Dispatch, Registers};
use crate::execute::code::CodeCache;
use crate::execute::lowered::tests::{ACCESSES, ALL, BYTES, Flat, instruction, wave};
use crate::execute::{Shared, Unit, Workspace};
use crate::instruction::{Op, Space};
use crate::memory::{BusError, Segment};
use crate::observer::sweep::Sweep;
use crate::observer::{Checks, Lanes, Observer, Synchronisation};
use crate::registers::sgpr;
use crate::report::Hazard;
use crate::simd::Simd;
use crate::wave::SPARE_ROWS;

/// The format of the waits.
const SOPP: (u32, u32) = (0x17f << 23, 9);

#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::execute) struct Shown {
    /// The bytes for each instruction and line, with whether that is of LDS, and is written.
    lines: BTreeMap<(u64, u64, bool, bool), u64>,
    steps: Vec<Synchronisation>,
    admitted: usize,
}

impl Observer for Shown {
    fn instruction(&mut self, _: u64, _: &'static str, _: u64) {}

    fn access(&mut self, lanes: &Lanes<'_>) -> Result<bool, BusError> {
        for line in lanes.lines {
            let key =
                (lanes.pc(), line.address, lanes.segment == Segment::Lds, lanes.verb.writes());
            *self.lines.entry(key).or_default() |= line.bytes;
        }
        Ok(false)
    }

    fn admit(&mut self, _: u32, sweeps: &[Sweep], _: &[u32]) -> bool {
        if sweeps.iter().any(|it| it.extent().end > BYTES as u64) {
            return false;
        }
        for sweep in sweeps {
            for (line, bytes, pieces) in sweep.lines() {
                assert_eq!(bytes, pieces.iter().fold(0, |all, it| all | it.bytes));
                let (first, last) =
                    (line + u64::from(bytes.trailing_zeros()), line + u64::from(bytes.ilog2()));
                assert!(sweep.extent().contains(&first) && sweep.extent().contains(&last));
                for piece in pieces {
                    let key = (piece.pc, line, sweep.segment() == Segment::Lds, sweep.writes());
                    *self.lines.entry(key).or_default() |= piece.bytes;
                }
            }
        }
        self.admitted += 1;
        true
    }

    fn synchronise(&mut self, _: u32, step: Synchronisation) {
        self.steps.push(step);
    }

    fn blanks(&mut self, _: Segment, _: u64) -> [u64; 2] {
        [0; 2]
    }

    fn peek(&mut self, _: u64, _: &mut [u8]) -> bool {
        false
    }
}

/// Accesses, arithmetic and waits, and then an illegal instruction.
fn code(random: &mut Rng, dispatch: &Dispatch) -> Flat {
    let is_wanted = |op: &Op| match op {
        Op::Memory(memory) => memory.space != Space::Scratch,
        Op::Vector(ops) => !ops[0].has_floats && ops[0].destination < 8,
        Op::Scalar(op) => op.destination < 4 || op.destination == sgpr::EXEC,
        _ => matches!(op, Op::ScalarMemory(_)),
    };
    let mut bytes = Vec::new();
    while bytes.len() < 40 {
        let at = match random.u8(..4) {
            0 => loop {
                let at = instruction(random, dispatch, &[SOPP], |op| matches!(op, Op::Nothing));
                if at.name.starts_with("s_wait") {
                    break at;
                }
            },
            _ => instruction(random, dispatch, &ACCESSES, is_wanted),
        };
        // Kernels load through one register again and again.
        for _ in 0..random.u8(1..3) {
            bytes.extend(at.words[..at.dwords.into()].as_bytes());
        }
    }
    bytes.resize(128, 0xff);
    Flat::new(bytes)
}

#[test]
fn batches_equal_single_steps() {
    assert!(Simd::detect().is_wide(), "this test needs AVX2");
    let (mut random, mut work) = (Rng::with_seed(1), Workspace::default());
    let (mut admitted, mut missing_waits, mut stores_done) = (0, 0, 0);
    let memory = Flat::new((0..BYTES).map(|at| (at % 4 == 0) as u8 * random.u8(..)).collect());
    for (target, wave32) in ALL {
        let (rsrc1, rsrc3) = (if wave32 || target == "gfx950" { 7 } else { 15 }, Some(15));
        let registers = Registers {
            rsrc1: 0x3c0 | rsrc1,
            rsrc2: 8 << 15,
            rsrc3,
            block: [1; 3],
            wave32,
            ..Registers::default()
        };
        let dispatches = [false, true].map(|counts| {
            let checks = Checks { waits: true, ordering: true, counts, ..Checks::default() };
            Dispatch::with_checks(Chip::by_name(target).unwrap(), &registers, checks).unwrap()
        });
        for _ in 0..1000 {
            let (mut code, mut cache) = (code(&mut random, &dispatches[0]), CodeCache::default());
            let Ok(block) = cache.block(&mut code, &dispatches[0], 0) else { panic!("no code") };
            let seed = random.u64(..);
            // The lanes move together, by lines or by less, and then one moves alone.
            for (shift, lanes) in [(0, 64), (64, 64), (4, 64), (u32::MAX - 63, 64), (8, 1)] {
                let [mut batched, stepped] = dispatches.each_ref().map(|dispatch| {
                    let mut wave = wave(&mut Rng::with_seed(seed), !wave32, true);
                    for row in wave.rows[SPARE_ROWS..].iter_mut().filter(|row| row.0 != [0; 32]) {
                        row.0
                            .iter_mut()
                            .rev()
                            .take(lanes)
                            .for_each(|it| *it = it.wrapping_add(shift));
                    }
                    let (mut bus, mut shared) = (memory.clone(), Shared::default());
                    shared.start([0; 3], 1, dispatch.lds_bytes, true);
                    shared.start_checker(1, false);
                    let mut unit = Unit {
                        wave: &mut wave,
                        shared: &mut shared,
                        dispatch,
                        bus: &mut bus,
                        work: &mut work,
                        simd: Simd::detect(),
                        invalidate_code: false,
                    };
                    let stop = unit.step_through(block, None).err().map(|(at, _)| at.pc);
                    let counters = format!("{:?}", shared.checker.unwrap().waves[0].counters);
                    (bus, stop, counters, wave.rows[SPARE_ROWS..].as_bytes().to_vec(), shared.lds)
                });
                admitted += std::mem::take(&mut batched.0.shown.admitted);
                assert!(batched == stepped, "{target}: {:?}", block.instructions);
                let Flat { hazards, shown, .. } = &stepped.0;
                missing_waits +=
                    hazards.iter().filter(|it| matches!(it, Hazard::MissingWait { .. })).count();
                stores_done += shown.steps.len();
            }
        }
    }
    let met = [admitted, missing_waits, stores_done];
    assert!(met.iter().all(|&count| count > 20), "too few cases: {met:?}");
}
