//! The bytes that neighbouring loads through one register touch, or that a store does.
//!
//! An instruction's lanes mostly lie to each other as they did the last time that it ran. So its
//! lines are worked out once, relative to the first, and only compared afterwards.

use std::ops::Range;

use crate::instruction::{Action, LanePart, Op, Scalar, ScalarAction, Space};
use crate::memory::{Scope, Segment};
use crate::observer::{LINE_BYTES, Line, find_lines};
use crate::row::{ROW, Row, lanes_of};
use crate::wave::Wave;

/// How many arrangements of its lanes a sweep remembers.
const SHAPES: usize = 4;

/// What an address is made of, besides the instruction's offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Base {
    Vector { space: Space, scalar: Scalar, lanes: LanePart },
    Scalar { pointer: u8, offset: Scalar },
}

/// One access by one instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pc: u64,
    offset: i32,
    width: u8,
}

/// The accesses of a load or store that is no more than that: no atomic, and not to scratch.
pub(crate) fn plain_accesses(op: &Op, pc: u64) -> Option<(Base, bool, Vec<Part>)> {
    match op {
        Op::Memory(memory) => {
            let is_plain = matches!(memory.action, Action::Load { .. } | Action::Store { .. })
                && !matches!(memory.space, Space::Scratch | Space::Buffer { index: Some(_), .. })
                && memory.lanes != LanePart::Consecutive
                && memory.scope == Scope::ComputeUnit
                && memory.reshape.is_none();
            let offsets = [memory.offset].into_iter().chain(memory.second.map(|it| it.0));
            is_plain.then(|| {
                (
                    Base::Vector { space: memory.space, scalar: memory.base, lanes: memory.lanes },
                    matches!(memory.action, Action::Store { .. }),
                    offsets.map(|offset| Part { pc, offset, width: memory.bytes }).collect(),
                )
            })
        }
        Op::ScalarMemory(memory) => {
            let is_plain = matches!(memory.action, ScalarAction::Load { .. })
                && (memory.buffer, memory.scope) == (false, Scope::ComputeUnit)
                && (memory.bytes % 4, memory.offset % 4) == (0, 0);
            let base = Base::Scalar { pointer: memory.base, offset: memory.register_offset };
            let part = Part { pc, offset: memory.offset, width: memory.bytes };
            is_plain.then(|| (base, false, vec![part]))
        }
        _ => None,
    }
}

/// What one instruction touches of a line.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    /// The instruction's address.
    pub pc: u64,
    /// A bit for each byte.
    pub bytes: u64,
    /// As [`Line::first_lane`].
    pub first_lane: Option<(u8, i8)>,
    /// How many bytes each lane has.
    pub width: u8,
}

/// How the lanes lie to each other and to the lines.
#[derive(Debug, Default)]
struct Shape {
    active: u64,
    /// Where in its line the first byte is.
    misalignment: u64,
    /// How much more than the lowest lane the first active one has, and the highest.
    lead: u32,
    span: u32,
    /// Each active lane's value less the lowest, and all ones for each.
    offsets: [Row; 2],
    masks: [Row; 2],
    /// Each line once: its distance from the first, its bytes, and its part of `pieces`.
    lines: Vec<(u64, u64, Range<usize>)>,
    pieces: Vec<Piece>,
}

/// Loads that differ only in their offsets, or one store, as they are about to be made.
#[derive(Debug)]
pub struct Sweep {
    pub(crate) base: Base,
    writes: bool,
    parts: Vec<Part>,
    /// The lowest of their offsets, and how far beyond it one lane's bytes end.
    offset: i32,
    reach: u64,
    start: u64,
    shapes: Vec<Shape>,
    current: usize,
}

impl Sweep {
    /// Global memory or LDS.
    #[inline]
    pub fn segment(&self) -> Segment {
        match self.base {
            Base::Vector { space: Space::Lds, .. } => Segment::Lds,
            _ => Segment::Global,
        }
    }

    /// Whether it is a store.
    #[inline]
    pub fn writes(&self) -> bool {
        self.writes
    }

    /// How many of its accesses go through the vector caches.
    #[inline]
    pub fn vector_accesses(&self) -> usize {
        match self.base {
            Base::Vector { space, .. } if space != Space::Lds => self.parts.len(),
            _ => 0,
        }
    }

    /// From its first byte to the end of its last.
    #[inline]
    pub fn extent(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.shapes[self.current].span) + self.reach
    }

    /// Each line in order: its address, the bytes that are touched, and by whom.
    #[inline]
    pub fn lines(&self) -> impl ExactSizeIterator<Item = (u64, u64, &[Piece])> {
        let (shape, first) = (&self.shapes[self.current], self.start - self.start % LINE_BYTES);
        (shape.lines.iter())
            .map(move |(line, bytes, pieces)| (first + line, *bytes, &shape.pieces[pieces.clone()]))
    }

    pub(crate) fn new(base: Base, writes: bool) -> Self {
        let (parts, shapes) = (Vec::new(), Vec::new());
        Self { base, writes, parts, offset: 0, reach: 0, start: 0, shapes, current: 0 }
    }

    pub(crate) fn add(&mut self, part: Part) {
        self.parts.push(part);
        self.offset = self.parts.iter().map(|it| it.offset).fold(part.offset, i32::min);
        let end = |it: &Part| u64::from(it.offset.abs_diff(self.offset)) + u64::from(it.width);
        self.reach = self.parts.iter().map(end).fold(0, u64::max);
    }

    /// Each active lane's address for the lowest offset.
    #[inline(always)]
    pub(crate) fn addresses(&self) -> [u64; 64] {
        let offsets = &self.shapes[self.current].offsets;
        std::array::from_fn(|lane| self.start + u64::from(offsets[lane / ROW].0[lane % ROW]))
    }

    /// Finds where `wave` would go, and returns whether that is simple enough to be shown this way.
    ///
    /// `place` gets the lowest lane's value, the lowest offset and the length. It gives the first
    /// byte's address, if all bytes lie where adding those says.
    #[inline(always)]
    pub(crate) fn locate(
        &mut self,
        wave: &Wave,
        place: impl Fn(u64, i32, u64) -> Option<u64>,
    ) -> Option<()> {
        const ZEROS: [Row; 2] = [Row([0; ROW]); 2];
        let (active, lanes) = match self.base {
            Base::Vector { lanes, .. } => (wave.exec(), lanes),
            Base::Scalar { .. } => (1, LanePart::None),
        };
        let first = lanes_of(active).next()?;
        let rows = |register| &wave.rows[wave.row_index(register, 0)..][..wave.halves()];
        let (values, highs) = match lanes {
            LanePart::Offset(register) => (rows(register), None),
            LanePart::Pointer(register) => (rows(register), Some(rows(register + 1))),
            _ => (&ZEROS[..], None),
        };
        // An address in LDS may be negative until the offset is added.
        let bias = u32::from(self.segment() == Segment::Lds) << 31;
        let value = |lane: usize| values[lane / ROW].0[lane % ROW] ^ bias;
        let high = highs.map_or(0, |rows| rows[first / ROW].0[first % ROW]);
        let place = |low: u32, span: u32| {
            let value = u64::from(high) << 32 | u64::from(low ^ bias);
            place(value, self.offset, u64::from(span) + self.reach)
        };

        for (index, shape) in self.shapes.iter().enumerate() {
            if shape.active == active
                && let Some(low) = value(first).checked_sub(shape.lead)
                && low.checked_add(shape.span).is_some()
                && (lanes == LanePart::None
                    || exceed(values, &shape.offsets, low ^ bias, &shape.masks))
                && highs.is_none_or(|highs| exceed(highs, &ZEROS, high, &shape.masks))
            {
                let start = place(low, shape.span)?;
                if start % LINE_BYTES == shape.misalignment {
                    (self.start, self.current) = (start, index);
                    return Some(());
                }
            }
        }

        let (mut low, mut top) = (u32::MAX, 0);
        for lane in lanes_of(active) {
            (low, top) = (low.min(value(lane)), top.max(value(lane)));
            if highs.is_some_and(|rows| rows[lane / ROW].0[lane % ROW] != high) {
                return None;
            }
        }
        self.start = place(low, top - low)?;
        self.learn(active, top - low, &|lane| value(lane) - low);
        Some(())
    }

    #[inline(never)]
    fn learn(&mut self, active: u64, span: u32, offset_of: &dyn Fn(usize) -> u32) {
        if self.shapes.len() < SHAPES {
            self.current = self.shapes.len();
            self.shapes.push(Shape::default());
        } else {
            self.current = (self.current + 1) % SHAPES;
        }
        let shape = &mut self.shapes[self.current];
        (shape.active, shape.span, shape.misalignment) = (active, span, self.start % LINE_BYTES);
        (shape.lead, shape.masks) =
            (offset_of(active.trailing_zeros() as usize), Default::default());
        for lane in lanes_of(active) {
            shape.offsets[lane / ROW].0[lane % ROW] = offset_of(lane);
            shape.masks[lane / ROW].0[lane % ROW] = u32::MAX;
        }
        let (mut lines, mut all) = (Vec::new(), Vec::new());
        for &Part { pc, offset, width } in &self.parts {
            let start = shape.misalignment + u64::from(offset.abs_diff(self.offset));
            let addresses: [u64; 64] = std::array::from_fn(|lane| {
                start + u64::from(shape.offsets[lane / ROW].0[lane % ROW])
            });
            find_lines(&addresses, active, width.into(), &mut lines);
            all.extend(lines.iter().map(|&Line { address, bytes, first_lane }| {
                (address, Piece { pc, bytes, first_lane, width })
            }));
        }
        all.sort_by_key(|it| it.0);
        all.dedup_by(|(line, later), (earlier_line, earlier)| {
            let merges = (*line, later.pc) == (*earlier_line, earlier.pc);
            if merges && later.bytes & !earlier.bytes != 0 {
                (earlier.bytes, earlier.first_lane) = (earlier.bytes | later.bytes, None);
            }
            merges
        });
        shape.lines.clear();
        shape.pieces.clear();
        for same in all.chunk_by(|a, b| a.0 == b.0) {
            let pieces = shape.pieces.len()..shape.pieces.len() + same.len();
            shape.lines.push((same[0].0, same.iter().fold(0, |all, it| all | it.1.bytes), pieces));
            shape.pieces.extend(same.iter().map(|it| it.1));
        }
    }
}

/// Whether `values` are `offsets` plus `low`, where `masks` has ones.
#[inline(always)]
fn exceed(values: &[Row], offsets: &[Row; 2], low: u32, masks: &[Row; 2]) -> bool {
    let mut differences = 0;
    for ((values, offsets), masks) in values.iter().zip(offsets).zip(masks) {
        for lane in 0..ROW {
            differences |= (values.0[lane] ^ offsets.0[lane].wrapping_add(low)) & masks.0[lane];
        }
    }
    differences == 0
}
