//! Lane operations, with the steps that prepare their sources and commit their results.

use super::{Lowering, is_exec};
use crate::execute::lowered::shuffle::{Table, gather_by};
use crate::execute::lowered::{
    Broadcast, Commit, Preparation, broadcast, broadcast_widest, prepare, write_half, write_result,
};
use crate::execute::vector::flushed;
use crate::instruction::{Dpp, Instruction, Op, Place, Rest, Scalar, Slice, Source, VectorOp};
use crate::registers::sgpr;
use crate::semantics::integer::long_addition;
use crate::semantics::kernel::{Kind, RowAt, RowOp};
use crate::simd::prefers_widest;
use crate::step::{Step, StepFn};
use crate::wave::{TEMPORARY_ROWS, constant_row, mode};

/// Whether an addend may be a part of the lane mask that starts at the SGPR `mask`.
fn adds_mask(op: &VectorOp, mask: u8) -> bool {
    op.sources[..2]
        .iter()
        .any(|it| matches!(it.place, Place::Scalar(it) if it.register.wrapping_sub(mask) < 2))
}

/// The SGPRs of the operation's source that has a bit for each lane.
fn mask_of(op: &VectorOp) -> Option<Option<Scalar>> {
    let (source, _) = op.operands().find(|(_, kind)| *kind == Kind::Mask)?;
    Some(if let Place::Scalar(scalar) = source.place { Some(scalar) } else { None })
}

fn pair(first: u16) -> [RowAt; 2] {
    [first, first + 1].map(|row| RowAt::new(row.into()))
}

impl Lowering<'_> {
    pub(super) fn suits(&self, ops: &[VectorOp]) -> bool {
        let wave = self.wave;
        let suits = |op: &VectorOp| {
            // The halves of a wave64 run in turn, so the first's flags must not be the second's mask.
            let is_in_sgprs = |mask: Scalar| {
                mask.constant == 0
                    && mask.wide == wave.wave64
                    && !(mask.wide && mask.register.wrapping_add(1) == op.flags_to)
            };
            let is_unusual = wave.needs_exact_floats() || wave.mode & mode::HALF_OVERFLOW != 0;
            op.kernel.row.is_some()
                && !(op.has_floats && is_unusual)
                && !(op.clamp && op.kernel.result.format().is_none())
                && !(op.kernel.flag && (ops.len() > 1 || self.needs_commit(op)))
                && !(op.kernel.flag && wave.wave64 && op.flags_to == sgpr::EXEC + 1)
                && mask_of(op).is_none_or(|mask| mask.is_some_and(is_in_sgprs))
        };
        wave.mode & mode::INDEXING == 0 && ops.iter().all(suits)
    }

    fn needs_commit(&self, op: &VectorOp) -> bool {
        op.part.is_some() || self.needs_finish(op)
    }

    fn needs_finish(&self, op: &VectorOp) -> bool {
        let result = op.kernel.result;
        let is_scaled = result.format().is_some() && (op.clamp || op.scale != 0);
        is_scaled || flushed(self.wave, result, 1).is_some()
    }

    fn take_spare(&mut self) -> u16 {
        self.spare += 2;
        assert!(usize::from(self.spare) <= TEMPORARY_ROWS);
        self.spare - 2
    }

    fn register(&mut self, first: u16, kind: Kind, half: usize) -> [RowAt; 2] {
        let rows = [first, first + u16::from(kind.is_64_bit())];
        let rows = rows.map(|register| self.wave.row_index(register, half));
        self.rows = self.rows.max(rows[1] + 1);
        rows.map(RowAt::new)
    }

    fn broadcast(&mut self, scalar: Scalar, kind: Kind) -> [RowAt; 2] {
        let (first, mut rows) = (self.take_spare(), [RowAt::default(); 2]);
        let register = if scalar.wide { scalar.register.wrapping_add(1) } else { sgpr::ZERO };
        let high = Scalar { constant: scalar.constant >> 32, register, wide: false };
        for ((to, row), scalar) in (first..first + kind.dwords()).zip(&mut rows).zip([scalar, high])
        {
            let constant = constant_row(scalar.constant as u32).map(RowAt::new);
            *row = constant.filter(|_| scalar.register == sgpr::ZERO).unwrap_or_else(|| {
                let (register, constant) = (scalar.register, scalar.constant as u32);
                let to = RowAt::new(to.into());
                self.broadcasts.push(Broadcast { to, register, constant });
                to
            });
        }
        rows
    }

    /// The rows that hold a source in each half, after the steps that this adds.
    fn source(&mut self, source: &Source, kind: Kind) -> [[RowAt; 2]; 2] {
        let is_direct = source.modifiers.is_none() && flushed(self.wave, kind, 0).is_none();
        let mut rows = [[RowAt::default(); 2]; 2];
        for half in 0..self.wave.halves() {
            rows[half] = match source.place {
                Place::Vector(first) if is_direct => self.register(first, kind, half),
                Place::Scalar(_) if half == 1 => rows[0],
                Place::Scalar(scalar) if is_direct => self.broadcast(scalar, kind),
                _ => {
                    let to = self.take_spare();
                    let preparation = Preparation { to: to.into(), half, kind, source: *source };
                    self.infallible(move |unit| unsafe { prepare(unit, &preparation) });
                    pair(to)
                }
            };
        }
        rows
    }

    fn end_broadcasts(&mut self) {
        let (pairs, rest) = self.broadcasts.as_chunks::<2>();
        let [one, two]: [StepFn; 2] = match prefers_widest() {
            true => [broadcast_widest::<1>, broadcast_widest::<2>],
            false => [broadcast::<1>, broadcast::<2>],
        };
        self.steps.extend(pairs.iter().map(|&pair| Step::new(two, pair)));
        self.steps.extend(rest.iter().map(|&last| Step::new(one, [last])));
        self.broadcasts.clear();
    }

    /// The first two instructions, if they add 64-bit numbers and nothing but the carry links them.
    /// That is how compilers work out nearly every address.
    pub(super) fn as_long_addition<'i>(
        &self,
        instructions: &'i [Instruction],
    ) -> Option<[&'i VectorOp; 2]> {
        let plain = |at: &'i Instruction, names: &[&str]| match &at.op {
            Op::Vector(ops) if names.contains(&at.name) && self.suits(ops) => ops.first(),
            _ => None,
        };
        let low = plain(instructions.first()?, &["v_add_co_u32"])?;
        let high = plain(instructions.get(1)?, &["v_addc_co_u32", "v_add_co_ci_u32"])?;
        let suits = mask_of(high)??.register == low.flags_to
            && !is_exec(low.flags_to)
            && [low.flags_to, sgpr::SINK].contains(&high.flags_to)
            && !high.reads(low.destination)
            && !adds_mask(high, low.flags_to);
        suits.then_some([low, high])
    }

    pub(super) fn long_addition(
        &mut self,
        ops @ [low, high]: [&VectorOp; 2],
        next: Option<[&VectorOp; 2]>,
    ) {
        let is_carry_lost = next.is_some_and(|[next, _]| {
            next.flags_to == low.flags_to && !adds_mask(next, low.flags_to)
        });
        self.end_lds_loads();
        self.spare = 0;
        let sources =
            [0, 1].map(|index| ops.map(|op| self.source(&op.sources[index], Kind::Int32)));
        self.end_broadcasts();
        for half in 0..self.wave.halves() {
            let [a, b] = sources.map(|dwords| dwords.map(|rows| rows[half][0]));
            let operands = RowOp {
                sources: [a, b, Default::default()],
                result: ops.map(|op| self.register(op.destination, Kind::Int32, half)[0]),
                exec: sgpr::EXEC + half as u8,
                flags_to: [
                    if is_carry_lost { sgpr::SINK } else { low.flags_to + half as u8 },
                    sgpr::SINK,
                ],
                ..RowOp::default()
            };
            let kernel = long_addition(high.flags_to == low.flags_to);
            self.steps.extend(kernel.row.map(|run| Step::new(run, operands)));
        }
    }

    /// All sources are prepared, then the results computed, then those that need it committed.
    pub(super) fn vector(&mut self, ops: &[VectorOp], dpp: Option<&Dpp>) {
        self.spare = 0;
        if let Some(table) = dpp.map(|dpp| Table::new(dpp, ops[0].kernel.sources[0])) {
            self.infallible(move |unit| unsafe { gather_by(unit, &table) });
        }
        let exec = if dpp.is_some() { sgpr::DPP_LANES } else { sgpr::EXEC };
        let first = &ops[0];
        let is_read_later = |op: &VectorOp| {
            (0..first.kernel.result.dwords()).any(|dword| op.reads(first.destination + dword))
        };
        let commits =
            ops.iter().any(|op| self.needs_commit(op)) || ops[1..].iter().any(is_read_later);
        let (mut computing, mut committing) = (Vec::new(), Vec::new());
        for op in ops {
            let (kernel, mut sources) = (op.kernel, [[[RowAt::default(); 2]; 2]; 3]);
            for (rows, (source, kind)) in sources.iter_mut().zip(op.operands()) {
                if kind != Kind::Mask {
                    *rows = self.source(source, kind);
                }
            }
            for half in 0..self.wave.halves() {
                let of_half = |register: u8| register.wrapping_add(half as u8);
                let result = if kernel.result == Kind::Absent {
                    [RowAt::default(); 2]
                } else if commits {
                    let from = self.take_spare();
                    committing.push(Commit {
                        from: from.into(),
                        half,
                        exec: of_half(exec),
                        op: *op,
                    });
                    pair(from)
                } else {
                    self.register(op.destination, kernel.result, half)
                };
                let also = if op.flags_to_exec { sgpr::EXEC } else { sgpr::SINK };
                let operands = RowOp {
                    sources: sources.map(|rows| rows[half]),
                    result,
                    exec: of_half(exec),
                    mask: of_half(mask_of(op).flatten().map_or(sgpr::ZERO, |mask| mask.register)),
                    flags_to: [op.flags_to, also]
                        .map(|to| if to == sgpr::SINK { to } else { of_half(to) }),
                    ieee: self.wave.mode & mode::IEEE != 0,
                    immediate: kernel.immediate,
                };
                computing.extend(kernel.row.map(|run| Step::new(run, operands)));
            }
        }
        self.end_broadcasts();
        self.steps.append(&mut computing);
        if first.kernel.result == Kind::Absent && !self.wave.wave64 {
            self.passed = (first.flags_to, self.steps.len());
        }
        for commit in committing {
            match commit.op.part {
                Some((Slice { bits: 16, .. }, Rest::Keep)) if !self.needs_finish(&commit.op) => {
                    self.infallible(move |unit| unsafe { write_half(unit.wave, &commit) })
                }
                _ => self.infallible(move |unit| unsafe { write_result(unit.wave, &commit) }),
            }
        }
    }
}
