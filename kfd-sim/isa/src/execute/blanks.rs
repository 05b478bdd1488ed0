//! Following blank bytes through a wave's instructions, until they are used.
//!
//! An instruction that meets undefined bits is tried with other values in their place. The bits of
//! its results that then differ are undefined too. So a mask, a shift or a product with zero gets
//! rid of them exactly as it does on hardware, and no operation needs a rule of its own.

use std::collections::HashMap;

use super::{Flow, Unit};
use crate::bus::{Access, Atomic, Bus};
use crate::check::taint::{self, Taint, Tainted, Values};
use crate::check::{Checker, Step, Suspect, Touch};
use crate::instruction::{
    Action, Condition, Control, CrossLane, Instruction, LanePart, Op, Place, Scalar, Space,
};
use crate::memory::{Blank, BusError, CacheControl, Provenance, Segment};
use crate::observer::{LINE_BYTES, Verb};
use crate::registers::{FIRST_AGPR, FIRST_SGPR, Span, sgpr};
use crate::report::{Hazard, Site, Use};
use crate::row::lanes_of;
use crate::wave::{Wave, mode};

/// What stands in for undefined bits: the extremes, and large numbers of each sign in any format.
const PATTERNS: [u32; 4] = [0, u32::MAX, 0x6b3c_7a69, 0xeac3_f596];

/// The operations that only move bits about, as a copy of a struct may need.
const MOVES: [&str; 24] = [
    "accvgpr",
    "alignbit",
    "alignbyte",
    "and",
    "bfe",
    "bfi",
    "bitop3",
    "cndmask",
    "cselect",
    "dual",
    "lshl",
    "lshlrev",
    "lshr",
    "lshrrev",
    "mov",
    "movreld",
    "movrels",
    "or",
    "or3",
    "pack",
    "perm",
    "readfirstlane",
    "readlane",
    "writelane",
];

/// The undefined bits of bytes in memory.
type Bytes = HashMap<(Segment, u64), (u8, Provenance)>;

/// Memory that holds only undefined bits, set as in `pattern`, and that keeps what is stored apart.
struct TrialBus<'a> {
    undefined: &'a Bytes,
    pattern: u8,
    stored: HashMap<u64, u8>,
}

impl Bus for TrialBus<'_> {
    fn fetch(&mut self, _: u64, _: &mut [u8]) -> Result<(), BusError> {
        Err(BusError::Refused)
    }

    fn load(&mut self, _: &Access<'_>, start: u64, bytes: &mut [u8]) -> Result<(), BusError> {
        for (address, byte) in (start..).zip(bytes) {
            let found =
                [Segment::Global, Segment::Scratch].map(|it| self.undefined.get(&(it, address)));
            *byte = found[0].or(found[1]).map_or(0, |(bits, _)| bits & self.pattern);
        }
        Ok(())
    }

    fn store(&mut self, _: &Access<'_>, start: u64, bytes: &[u8]) -> Result<(), BusError> {
        self.stored.extend((start..).zip(bytes.iter().copied()));
        Ok(())
    }

    fn atomic(&mut self, _: &Access<'_>, _: u64, _: &Atomic<'_>) -> Result<u64, BusError> {
        Err(BusError::Refused)
    }

    fn cache_control(&mut self, _: CacheControl) {}

    fn interrupt(&mut self, _: u32, _: bool, _: &Site) {}

    fn doorbell_id(&mut self) -> u32 {
        0
    }

    fn clock(&mut self) -> u64 {
        0
    }

    fn hazard(&mut self, _: &Hazard, _: &Site) -> Result<(), BusError> {
        Ok(())
    }
}

/// What some tries of one instruction have done to its registers.
struct Trials {
    registers: Vec<u16>,
    before: Vec<Values>,
    first: Vec<Values>,
    differing: Vec<Values>,
    /// For each register, the lanes that some try changed.
    changed: Vec<u64>,
}

impl Trials {
    fn new(wave: &Wave, spans: impl Iterator<Item = Span>) -> Self {
        let mut registers: Vec<_> = spans.flat_map(Span::registers).collect();
        registers.sort_unstable();
        registers.dedup();
        let (differing, changed) = (vec![[0; 64]; registers.len()], vec![0; registers.len()]);
        let before = registers.iter().map(|&it| taint::read(wave, it)).collect();
        Self { registers, before, first: Vec::new(), differing, changed }
    }

    fn values(&self, wave: &Wave) -> Vec<Values> {
        self.registers.iter().map(|&it| taint::read(wave, it)).collect()
    }

    fn restore(&self, wave: &mut Wave, values: &[Values]) {
        self.registers.iter().zip(values).for_each(|(&it, values)| taint::write(wave, it, values));
    }

    /// Runs `at` on `bus`, with `pattern` of each register and lane for the undefined bits.
    fn run(
        &mut self,
        (unit, bus): (&mut Unit<'_>, &mut TrialBus<'_>),
        at: &Instruction,
        taint: &Taint,
        pattern: impl Fn(u16, usize) -> u32,
    ) {
        let mut inputs = self.before.clone();
        for (&register, values) in self.registers.iter().zip(&mut inputs) {
            let Some(tainted) = taint.0.get(&register) else { continue };
            for (lane, (value, bits)) in values.iter_mut().zip(tainted.bits).enumerate() {
                *value = *value & !bits | pattern(register, lane) & bits;
            }
        }
        self.restore(unit.wave, &inputs);
        let (status, reported) = (unit.wave.trap.status, std::mem::take(&mut unit.shared.reported));
        let (wave, shared, work) = (&mut *unit.wave, &mut *unit.shared, &mut *unit.work);
        // Whatever goes wrong here is the trial's doing, or goes wrong in the real run too.
        let _ = Unit {
            wave,
            shared,
            work,
            bus,
            dispatch: unit.dispatch,
            simd: unit.simd,
            invalidate_code: false,
        }
        .perform(at);
        (unit.wave.trap.status, unit.shared.reported) = (status, reported);
        let outputs = self.values(unit.wave);
        if self.first.is_empty() {
            self.first.clone_from(&outputs);
        }
        for (index, output) in outputs.iter().enumerate() {
            for lane in 0..64 {
                self.differing[index][lane] |= output[lane] ^ self.first[index][lane];
                self.changed[index] |= u64::from(output[lane] != inputs[index][lane]) << lane;
            }
        }
    }

    /// Makes the differing bits the undefined ones. `blame` is asked for each lane that is new.
    fn conclude(&self, taint: &mut Taint, blame: impl Fn(&Taint, usize) -> Option<Provenance>) {
        let results = (0..self.registers.len()).map(|index| {
            let (register, bits) = (self.registers[index], self.differing[index]);
            let mut result: Option<Box<Tainted>> = None;
            for lane in (0..64).filter(|&lane| bits[lane] != 0) {
                let old = taint.0.get(&register).filter(|_| self.changed[index] >> lane & 1 == 0);
                let Some(from) = old.map(|old| old.from[lane]).or_else(|| blame(taint, lane))
                else {
                    continue;
                };
                let result = result
                    .get_or_insert_with(|| Box::new(Tainted { bits: [0; 64], from: [from; 64] }));
                (result.bits[lane], result.from[lane]) = (bits[lane], from);
            }
            (register, result)
        });
        for (register, result) in results.collect::<Vec<_>>() {
            match result {
                Some(tainted) => taint.0.insert(register, tainted),
                None => taint.0.remove(&register),
            };
        }
    }
}

fn span_of(scalar: Scalar) -> Span {
    Span::scalar(scalar.register, 1 + u16::from(scalar.wide))
}

/// The values that an instruction compares, of which each must be tried for the other.
fn compared(wave: &Wave, at: &Instruction) -> Vec<Values> {
    let spread = |scalar| [wave.scalar(scalar) as u32; 64];
    match &at.op {
        _ if !at.name.contains("_cmp") => Vec::new(),
        Op::Scalar(op) => op.sources.map(spread).into(),
        Op::Vector(ops) => (ops[0].operands())
            .filter_map(|(source, _)| match source.place {
                Place::Scalar(scalar) => Some(spread(scalar)),
                Place::Vector(register) => Some(taint::read(wave, register)),
                _ => None,
            })
            .collect(),
        _ => Vec::new(),
    }
}

impl Unit<'_> {
    /// Runs an instruction, and follows what it does with blank bytes.
    #[inline]
    pub(super) fn perform_following(&mut self, step: &Step, checker: &mut Checker) -> Flow {
        let (at, index) = (&step.instruction, self.wave.index as usize);
        match at.op {
            _ if !checker.follows_blanks => self.perform(at),
            Op::Memory(_) | Op::ScalarMemory(_) => self.follow_access(step, checker),
            Op::Control(Control::End) => {
                let suspects = checker.waves[index].copies.end();
                suspects.iter().try_for_each(|suspect| self.report_copy(suspect))?;
                self.perform(at)
            }
            _ if checker.waves[index].taint.0.is_empty() => self.perform(at),
            _ => self.follow_registers(step, &mut checker.waves[index].taint),
        }
    }

    /// Reports undefined bits in `span`, which from then on count as defined.
    fn demand(&mut self, at: &Instruction, taint: &mut Taint, span: Span, usage: Use) -> Flow {
        let lanes = self.wave.exec();
        let Some((lane, from)) = taint.find(span, lanes) else { return Ok(()) };
        taint.forget(span, lanes);
        self.hazard(at, lane, Hazard::BlankUsed { usage, from })
    }

    fn report_copy(&mut self, suspect: &Suspect) -> Flow {
        self.hazard_at(&suspect.site, &Hazard::BlankUsed { usage: Use::Stored, from: suspect.from })
    }

    #[inline(never)]
    fn follow_registers(&mut self, step: &Step, taint: &mut Taint) -> Flow {
        let (at, mask) = (&step.instruction, 1 + u16::from(self.wave.wave64));
        let (scc, exec) = (Span::scalar(sgpr::SCC, 1), Span::scalar(sgpr::EXEC, mask));
        let mut spans = step.named.to_vec();
        let crate::instruction::Footprint { vgprs, agprs, sgprs } = self.dispatch.allocation;
        let everything =
            [Span::vector(0, vgprs), Span::vector(FIRST_AGPR, agprs), Span::scalar(0, sgprs)];
        match at.op {
            Op::Branch { condition: Condition::Scc(_), .. } => {
                self.demand(at, taint, scc, Use::Branch)?
            }
            Op::Branch { condition: Condition::VccZero(_), .. } => {
                // Any set bit that is defined decides it.
                let undefined = [0, 1]
                    .map(|half| u64::from(taint.bits(FIRST_SGPR + u16::from(sgpr::VCC) + half, 0)));
                if self.wave.mask(sgpr::VCC) & !(undefined[0] | undefined[1] << 32) == 0 {
                    self.demand(at, taint, Span::scalar(sgpr::VCC, mask), Use::Branch)?;
                }
            }
            Op::Jump { target, .. } => self.demand(at, taint, span_of(target), Use::Branch)?,
            Op::Control(Control::MoveRelative { .. })
            | Op::CrossLane(CrossLane::MoveRelative { .. }) => {
                self.demand(at, taint, Span::scalar(sgpr::M0, 1), Use::Address)?;
                spans.extend(everything);
            }
            Op::Scalar(_) | Op::ScalarExec { .. } | Op::Uniform(_) => spans.push(scc),
            _ if self.wave.mode & mode::INDEXING != 0 => spans.extend(everything),
            _ => {}
        }
        let is_repeatable = matches!(at.op, Op::Control(Control::MoveRelative { .. }))
            || !at.op.ends_block() && !matches!(at.op, Op::CrossLane(CrossLane::Count { .. }));
        if !is_repeatable {
            spans.iter().for_each(|&span| taint.forget(span, u64::MAX));
        }
        if !taint.touches(&spans) {
            return self.perform(at);
        }

        let mut trials = Trials::new(self.wave, spans.into_iter().chain([exec]));
        let bus = &mut TrialBus { undefined: &Bytes::new(), pattern: 0, stored: HashMap::new() };
        let was_on = std::mem::take(&mut self.shared.tracer.is_on);
        for values in compared(self.wave, at) {
            trials.run((self, bus), at, taint, |_, lane| values[lane]);
        }
        for (index, pattern) in PATTERNS.into_iter().enumerate() {
            // Or the difference of two undefined registers would look defined.
            let salt = |register: u16| {
                if index < 2 {
                    0
                } else {
                    u32::from(register).wrapping_mul(0x0101_0101) & 0x0f7f_037f
                }
            };
            trials.run((self, bus), at, taint, |register, _| pattern ^ salt(register));
        }
        self.shared.tracer.is_on = was_on;
        trials.restore(self.wave, &trials.before);
        self.perform(at)?;

        let stem = at.name.replace("_pk_mov", "_mov");
        let stem = stem.split('_').nth(1).unwrap_or_default();
        let moves =
            step.counting.is_some() || stem.starts_with("permlane") || MOVES.contains(&stem);
        let computes = !moves || at.name.contains("lshl_add");
        let unchanged =
            trials.registers.iter().zip(&trials.changed).filter(|(_, changed)| **changed == 0);
        let sources: Vec<_> = unchanged.map(|(&register, _)| register).collect();
        trials.conclude(taint, |taint, lane| {
            let from =
                taint.source(&sources, lane).or_else(|| taint.source(&trials.registers, lane))?;
            Some(Provenance { is_computed: from.is_computed || computes, ..from })
        });
        self.demand(at, taint, exec, Use::Branch)
    }

    fn demand_operands(&mut self, at: &Instruction, taint: &mut Taint) -> Flow {
        let mut addresses = Vec::new();
        match &at.op {
            Op::ScalarMemory(memory) => {
                addresses.push(Span::scalar(memory.base, 2 << u8::from(memory.buffer)));
                addresses.push(span_of(memory.register_offset));
            }
            Op::Memory(memory) if self.wave.exec() != 0 => {
                addresses.push(span_of(memory.base));
                addresses.extend(match memory.lanes {
                    LanePart::Offset(register) => Some(Span::vector(register, 1)),
                    LanePart::Pointer(register) => Some(Span::vector(register, 2)),
                    LanePart::None | LanePart::Consecutive => None,
                });
                if let Space::Buffer { descriptor, index } = memory.space {
                    addresses.push(Span::scalar(descriptor, 4));
                    addresses.extend(index.map(|index| Span::vector(index, 1)));
                }
                if let Action::Atomic { update, data, second, .. } = memory.action {
                    let data = Span::vector(data, (update.bytes / 4).into());
                    // A compare-and-swap of part of a word carries the rest along, and loops on it.
                    if update.takes_second
                        && taint.find(Span { first: second, ..data }, self.wave.exec()).is_some()
                    {
                        taint.clear();
                    }
                    self.demand(at, taint, data, Use::Atomic)?;
                }
            }
            _ => {}
        }
        addresses.into_iter().try_for_each(|span| self.demand(at, taint, span, Use::Address))
    }

    fn follow_access(&mut self, step: &Step, checker: &mut Checker) -> Flow {
        let (at, lanes) = (&step.instruction, self.wave.exec());
        let taint = &mut checker.waves[self.wave.index as usize].taint;
        let is_tainted = taint.touches(&step.named);
        if is_tainted {
            self.demand_operands(at, taint)?;
        }
        let begin = |wave: &Wave| Trials::new(wave, step.named.iter().copied());
        let before: Vec<_> = match step.has_aliases {
            true => (step.named.iter().flat_map(|span| span.registers()))
                .map(|register| (register, taint::read(self.wave, register)))
                .collect(),
            false => Vec::new(),
        };
        self.perform(at)?;

        let touches = std::mem::take(&mut self.shared.tracer.touches);
        let outcome = if touches.iter().any(|it| matches!(it.verb, Verb::Update | Verb::Exchange)) {
            step.named.iter().for_each(|&span| taint.forget(span, lanes));
            Ok(())
        } else {
            let loaded = self.loaded_blanks(at, &touches, &checker.stored);
            let mut written = Bytes::new();
            if is_tainted || !loaded.is_empty() {
                let mut trials = begin(self.wave);
                for (register, values) in before {
                    let place = trials.registers.binary_search(&register);
                    place.into_iter().for_each(|place| trials.before[place] = values);
                }
                written = self.try_access(at, (trials, taint), &touches, &loaded);
            }
            touches
                .iter()
                .filter(|it| it.verb.writes())
                .try_for_each(|it| self.file_store(at, it, &written, checker))
        };
        self.shared.tracer.touches = touches;
        outcome
    }

    /// The undefined bits among the bytes that the instruction has loaded.
    fn loaded_blanks(&mut self, at: &Instruction, touches: &[Touch], stored: &Bytes) -> Bytes {
        let (mut found, met_blanks) = (Bytes::new(), self.shared.tracer.met_blanks);
        let mut observer = self.bus.observer().filter(|_| met_blanks);
        for touch in touches.iter().filter(|it| !it.verb.writes()) {
            let Touch { segment, is_scalar, .. } = *touch;
            if !met_blanks && (segment == Segment::Global || stored.is_empty()) {
                continue;
            }
            let mut line = (u64::MAX, [0; 2]);
            for (lane, address) in touch.each_byte() {
                if let Some(observer) =
                    observer.as_deref_mut().filter(|_| line.0 != address / LINE_BYTES)
                {
                    line = (
                        address / LINE_BYTES,
                        observer.blanks(segment, address - address % LINE_BYTES),
                    );
                }
                let blank = match line.1.map(|bytes| bytes >> (address % LINE_BYTES) & 1 != 0) {
                    [_, true] => Some(Blank::Outside),
                    [is_unwritten, _] => is_unwritten.then_some(Blank::Unwritten),
                };
                let (pc, wave, lane) = (at.pc, self.wave.index, (!is_scalar).then_some(lane as u8));
                let fresh = blank.map(|blank| {
                    (
                        u8::MAX,
                        Provenance { blank, segment, address, pc, wave, lane, is_computed: false },
                    )
                });
                if let Some(bits) = fresh.or_else(|| stored.get(&(segment, address)).copied()) {
                    found.entry((segment, address)).or_insert(bits);
                }
            }
        }
        found
    }

    /// Tries an access that has been made with zeros and with ones for all undefined bits. Returns
    /// those of the bytes that it wrote.
    #[inline(never)]
    fn try_access(
        &mut self,
        at: &Instruction,
        (mut trials, taint): (Trials, &mut Taint),
        touches: &[Touch],
        loaded: &Bytes,
    ) -> Bytes {
        let in_lds =
            touches.iter().filter(|it| it.segment == Segment::Lds).flat_map(Touch::each_byte);
        let lds_byte = |lds: &[u8], address: u64| Some((address, *lds.get(address as usize)?));
        let lds: Vec<_> =
            in_lds.filter_map(|(_, address)| lds_byte(&self.shared.lds, address)).collect();
        let after = trials.values(self.wave);
        let was_on = std::mem::take(&mut self.shared.tracer.is_on);
        let outcomes = [0, u8::MAX].map(|pattern| {
            for &(address, value) in &lds {
                let bits = loaded.get(&(Segment::Lds, address)).map_or(0, |(bits, _)| *bits);
                self.shared.lds[address as usize] = value & !bits | pattern & bits;
            }
            let mut bus = TrialBus { undefined: loaded, pattern, stored: HashMap::new() };
            trials.run((self, &mut bus), at, taint, |_, _| u32::from_ne_bytes([pattern; 4]));
            let lds: HashMap<_, _> =
                lds.iter().filter_map(|it| lds_byte(&self.shared.lds, it.0)).collect();
            (bus.stored, lds)
        });
        self.shared.tracer.is_on = was_on;
        lds.into_iter().for_each(|(address, value)| self.shared.lds[address as usize] = value);
        trials.restore(self.wave, &after);

        let (mut by_lane, mut any) = ([None; 64], None);
        for touch in touches.iter().filter(|it| !it.verb.writes() && !loaded.is_empty()) {
            for (lane, address) in touch.each_byte() {
                let found = loaded.get(&(touch.segment, address)).map(|&(_, from)| from);
                by_lane[lane] = [by_lane[lane], found]
                    .into_iter()
                    .flatten()
                    .min_by_key(Provenance::may_be_padding);
                any = any.or(found);
            }
        }
        let blame = |taint: &Taint, lane: usize| {
            by_lane[lane].or(any).or_else(|| taint.source(&trials.registers, lane))
        };
        let mut written = Bytes::new();
        for touch in touches.iter().filter(|it| it.verb.writes()) {
            let [zeros, ones] = outcomes
                .each_ref()
                .map(|it| if touch.segment == Segment::Lds { &it.1 } else { &it.0 });
            for (lane, address) in touch.each_byte() {
                let bits = zeros.get(&address).zip(ones.get(&address)).map_or(0, |(a, b)| a ^ b);
                if let Some(from) = (bits != 0).then(|| blame(taint, lane)).flatten() {
                    written.insert((touch.segment, address), (bits, from));
                }
            }
        }
        trials.conclude(taint, blame);
        written
    }

    /// Keeps the undefined bits that went to LDS or scratch, and judges those that left the workgroup.
    fn file_store(
        &mut self,
        at: &Instruction,
        touch: &Touch,
        written: &Bytes,
        checker: &mut Checker,
    ) -> Flow {
        if touch.segment != Segment::Global {
            if !written.is_empty() || !checker.stored.is_empty() {
                for key in touch.each_byte().map(|(_, address)| (touch.segment, address)) {
                    match written.get(&key) {
                        Some(&bits) => checker.stored.insert(key, bits),
                        None => checker.stored.remove(&key),
                    };
                }
            }
            return Ok(());
        }
        let byte = |lane: usize, offset: usize| {
            written.get(&(Segment::Global, touch.addresses[lane] + offset as u64))
        };
        let mut blank = 0;
        for lane in lanes_of(if written.is_empty() { 0 } else { touch.active }) {
            let mut bytes = (0..touch.bytes).filter_map(|offset| byte(lane, offset));
            if let Some(&(_, from)) = bytes.clone().find(|(_, from)| !from.may_be_padding()) {
                self.hazard(at, Some(lane), Hazard::BlankUsed { usage: Use::Stored, from })?;
            } else if bytes.clone().count() == touch.bytes
                && bytes.all(|(bits, _)| *bits == u8::MAX)
            {
                blank |= 1 << lane;
            }
        }
        if self.dispatch.checks.only_copies {
            return Ok(());
        }
        let origin = self.origin(at);
        let from = |lane| byte(lane, 0).map(|&(_, from)| from);
        let copies = &mut checker.waves[self.wave.index as usize].copies;
        let overdue = copies.store(&touch.addresses, (touch.active, blank), origin, from);
        overdue.map_or(Ok(()), |suspect| self.report_copy(&suspect))
    }
}
