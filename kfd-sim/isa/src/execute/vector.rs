//! Lane operations: fetching their sources, with modifiers, and writing their results.

use super::{Flow, Unit, raise};
use crate::instruction::{
    Footprint, Instruction, Modifiers, Place, Rest, Select, Slice, Source, VectorOp,
};
use crate::registers::sgpr;
use crate::report::Exception;
use crate::row::{ROW, Row, lanes_of};
use crate::semantics::float::{Env, Float, Format, Half, raised};
use crate::semantics::kernel::{Kind, join};
use crate::wave::{Wave, mode};

/// The low and high dwords of each source.
type Inputs = [[Row; 2]; 4];

/// A row of results.
#[derive(Debug, Default)]
struct Outputs {
    value: [Row; 2],
    flags: u32,
}

#[derive(Debug, Default)]
pub(super) struct Temporaries {
    pub(super) sources: Inputs,
    results: [Outputs; 2],
    /// DPP's source: for each half of the wave, the low and high dwords.
    pub(super) gathered: [[Row; 2]; 2],
}

#[inline(always)]
fn map(row: &mut Row, function: impl Fn(u32) -> u32) {
    for value in &mut row.0 {
        *value = function(*value);
    }
}

#[inline(always)]
fn fill(row: &mut Row, function: impl Fn(usize) -> u32) {
    for lane in 0..ROW {
        row.0[lane] = function(lane);
    }
}

#[inline(always)]
fn modify(rows: &mut [Row; 2], kind: Kind, modifiers: Modifiers) {
    match modifiers.select {
        Select::Whole => {}
        Select::Slice { slice: Slice { shift, bits }, signed } => {
            let (up, down) = (u32::from(32 - bits - shift), u32::from(32 - bits));
            if signed {
                map(&mut rows[0], |value| {
                    (value.wrapping_shl(up) as i32).wrapping_shr(down) as u32
                });
            } else {
                map(&mut rows[0], |value| value.wrapping_shl(up).wrapping_shr(down));
            }
        }
        Select::Widened { high } => map(&mut rows[0], |value| {
            Half((value >> (16 * u32::from(high))) as u16).to_f32().to_bits()
        }),
        Select::Halves(high) => {
            let [low, high] = high.map(|high| 16 * u32::from(high));
            map(&mut rows[0], |value| value >> low & 0xffff | value >> high << 16);
        }
    }
    map(&mut rows[usize::from(kind.is_64_bit())], |value| {
        value & !modifiers.clear ^ modifiers.flip
    });
}

#[inline(always)]
fn flush_denormals([low, high]: &mut [Row; 2], format: Format) {
    if format == Format::Double {
        for lane in 0..ROW {
            let denormal = high.0[lane] & 0x7ff0_0000 == 0;
            low.0[lane] = if denormal { 0 } else { low.0[lane] };
            high.0[lane] &= if denormal { 1 << 31 } else { u32::MAX };
        }
    } else {
        let (exponent, sign) = (format.infinity() as u32, format.sign() as u32);
        map(low, |value| if value & exponent == 0 { value & sign } else { value });
    }
}

/// The format of `kind`, if MODE wants its denormals flushed on the way in (0) or out (1).
#[inline(always)]
pub(super) fn flushed(wave: &Wave, kind: Kind, direction: usize) -> Option<Format> {
    kind.format().filter(|format| {
        wave.mode >> mode::DENORMALS_SHIFT >> (2 * format.mode_field() + direction) & 1 == 0
    })
}

/// Copies a source's rows, and does to them what its modifiers and MODE say.
#[inline(always)]
pub(super) fn fetch(
    wave: &Wave,
    source: &Source,
    kind: Kind,
    half: usize,
    gathered: &[Row; 2],
    copy: &mut [Row; 2],
) {
    match source.place {
        Place::Vector(register) => {
            copy[0] = *wave.row(register, half);
            if kind.is_64_bit() {
                copy[1] = *wave.row(register + 1, half);
            }
        }
        Place::Scalar(scalar) => {
            let value = wave.scalar(scalar);
            if kind == Kind::Mask {
                let bits = (value >> (ROW * half)) as u32;
                fill(&mut copy[0], |lane| bits >> lane);
            } else {
                copy[0] = Row([value as u32; ROW]);
            }
            if kind.is_64_bit() {
                copy[1] = Row([(value >> 32) as u32; ROW]);
            }
        }
        Place::Gathered => *copy = *gathered,
        Place::LanesBelow(which) => {
            let (own, all) = (half == usize::from(which), half > usize::from(which));
            fill(&mut copy[0], |lane| {
                if own { !(u32::MAX << lane) } else { 0u32.wrapping_sub(all.into()) }
            });
        }
    }
    if let Some(modifiers) = source.modifiers {
        modify(copy, kind, modifiers);
    }
    if let Some(format) = flushed(wave, kind, 0) {
        flush_denormals(copy, format);
    }
}

#[inline(never)]
fn lane_by_lane(op: &VectorOp, env: &mut Env, inputs: &Inputs, active: u32, outputs: &mut Outputs) {
    outputs.flags = 0;
    for lane in lanes_of(active.into()) {
        let sources = [0, 1, 2, 3].map(|index| join(inputs[index].each_ref(), lane));
        // Moves, comparisons and the like raise nothing for their inputs.
        if env.exact && op.kernel.result.format().is_some() {
            for (kind, bits) in op.kernel.sources.into_iter().zip(sources) {
                env.raise_if(
                    kind.format().is_some_and(|format| format.is_signalling(bits)),
                    raised::INVALID,
                );
                env.raise_if(
                    kind.format().is_some_and(|format| format.is_denormal(bits)),
                    raised::INPUT_DENORMAL,
                );
            }
        }
        let (value, flag) = (op.kernel.one)(env, sources);
        (outputs.value[0].0[lane], outputs.value[1].0[lane]) = (value as u32, (value >> 32) as u32);
        outputs.flags |= u32::from(flag) << lane;
    }
}

/// FP16_OVFL: a result is infinite only if a source was.
#[inline(never)]
fn saturate_halves(op: &VectorOp, inputs: &Inputs, results: &mut Row) {
    let is_infinite = |format: Format, bits: u64| bits & (format.sign() - 1) == format.infinity();
    for lane in 0..ROW {
        let from_infinity = op.kernel.sources.into_iter().zip(inputs).any(|(kind, rows)| {
            let bits = join(rows.each_ref(), lane);
            match kind {
                Kind::HalfPair => {
                    is_infinite(Format::Half, bits) || is_infinite(Format::Half, bits >> 16)
                }
                _ => kind.format().is_some_and(|format| is_infinite(format, bits)),
            }
        });
        if !from_infinity {
            results.0[lane] = Half(results.0[lane] as u16).saturated().0.into();
        }
    }
}

/// The output modifier and clamp.
#[inline(never)]
fn scale_and_clamp(op: &VectorOp, format: Format, wave: &Wave, rows: &mut [Row; 2]) {
    fn each<F: Float>(op: &VectorOp, wave: &Wave, [low, high]: &mut [Row; 2]) {
        let nan_to_zero = wave.mode & mode::DX10_CLAMP != 0;
        // Hardware ignores an output modifier in IEEE mode, and where denormal results are kept.
        let scales =
            op.scale != 0 && wave.mode & mode::IEEE == 0 && flushed(wave, F::KIND, 1).is_some();
        let factor = [1.0, 2.0, 4.0, 0.5][usize::from(op.scale & 3)];
        for lane in 0..ROW {
            let result = F::from_bits(join([low, high], lane));
            // An output modifier also turns -0 into +0.
            let scaled = if scales { result.to_f64() * factor + 0.0 } else { result.to_f64() };
            let bits = match op.clamp {
                true if scaled <= 0.0 || (scaled.is_nan() && nan_to_zero) => 0,
                true if scaled > 1.0 => F::nearest(1.0).bits(),
                _ => F::nearest(scaled).bits(),
            };
            (low.0[lane], high.0[lane]) = (bits as u32, (bits >> 32) as u32);
        }
    }
    match format {
        Format::Half => each::<Half>(op, wave, rows),
        Format::Single => each::<f32>(op, wave, rows),
        Format::Double => each::<f64>(op, wave, rows),
    }
}

/// The output modifier, the clamp, and flushing.
#[inline(always)]
pub(super) fn finish(wave: &Wave, op: &VectorOp, rows: &mut [Row; 2]) {
    if let Some(format) = op.kernel.result.format().filter(|_| op.clamp || op.scale != 0) {
        scale_and_clamp(op, format, wave, rows);
    }
    if let Some(format) = flushed(wave, op.kernel.result, 1) {
        flush_denormals(rows, format);
    }
}

/// Leaves one row of results in `temporaries.results[slot]`, and returns the exceptions raised.
fn compute(
    wave: &Wave,
    op: &VectorOp,
    (half, active): (usize, u32),
    temporaries: &mut Temporaries,
    slot: usize,
) -> u8 {
    let Temporaries { sources: inputs, results, gathered } = temporaries;
    let outputs = &mut results[slot & 1];
    for (rows, (source, kind)) in inputs.iter_mut().zip(op.operands()) {
        fetch(wave, source, kind, half, &gathered[half & 1], rows);
    }
    let mut env = Env {
        rounding: wave.mode as u8 & 15,
        exact: op.has_floats && wave.needs_exact_floats(),
        ieee: wave.mode & mode::IEEE != 0,
        clamp: op.clamp,
        saturate: wave.mode & mode::HALF_OVERFLOW != 0,
        immediate: op.kernel.immediate,
        ..Env::default()
    };
    lane_by_lane(op, &mut env, inputs, active, outputs);
    if env.saturate && op.kernel.result == Kind::Half {
        saturate_halves(op, inputs, &mut outputs.value[0]);
    }
    finish(wave, op, &mut outputs.value);
    env.raised
}

/// Puts a result in its part of the destination, whose active lanes `write` changes.
#[inline(always)]
pub(super) fn commit(
    wave: &mut Wave,
    op: &VectorOp,
    half: usize,
    [low, high]: &mut [Row; 2],
    write: impl Fn(&mut Row, &Row),
) {
    if let Some((slice, rest)) = op.part {
        let (shift, mask) = (u32::from(slice.shift), slice.mask());
        let kept = if rest == Rest::Keep { !mask } else { 0 };
        let sign = if rest == Rest::SignExtend { mask & !(mask >> 1) } else { 0 };
        let old = wave.row(op.destination, half);
        for lane in 0..ROW {
            let placed = low.0[lane].wrapping_shl(shift) & mask;
            low.0[lane] = (placed ^ sign).wrapping_sub(sign) | old.0[lane] & kept;
        }
    }
    write(wave.row_mut(op.destination, half), low);
    if op.kernel.result.is_64_bit() {
        write(wave.row_mut(op.destination + 1, half), high);
    }
}

fn write_flags(wave: &mut Wave, op: &VectorOp, flags: u64) {
    if op.kernel.flag {
        wave.set_scalar(op.flags_to, wave.wave64, flags);
        if op.flags_to_exec {
            wave.set_scalar(sgpr::EXEC, wave.wave64, flags);
        }
    }
}

impl Unit<'_> {
    pub(super) fn vector(&mut self, ops: &[VectorOp], exec: u64) -> Flow {
        let (wave, temporaries) = (&mut *self.wave, &mut self.work.vector);
        let (mut flags, mut exceptions) = (0, 0);
        for half in 0..wave.halves() {
            let active = (exec >> (ROW * half)) as u32;
            if active == 0 {
                continue;
            }
            for (slot, op) in ops.iter().enumerate() {
                exceptions |= compute(wave, op, (half, active), temporaries, slot);
            }
            for (op, outputs) in ops.iter().zip(&mut temporaries.results) {
                if op.kernel.result != Kind::Absent {
                    commit(wave, op, half, &mut outputs.value, |to, row| to.write(active, row));
                }
            }
            flags |= u64::from(temporaries.results[0].flags & active) << (ROW * half);
        }
        // Only single operations have flags.
        if let [op] = ops {
            write_flags(wave, op, flags);
        }
        if exceptions == 0 { Ok(()) } else { self.record_exceptions(exceptions) }
    }

    #[inline(never)]
    pub(super) fn uniform(&mut self, op: &VectorOp) -> Flow {
        let exceptions = compute(self.wave, op, (0, 1), &mut self.work.vector, 0);
        let outputs = &self.work.vector.results[0];
        if op.kernel.flag {
            self.wave.set_scc(outputs.flags & 1 != 0);
        }
        self.wave.set_scalar(op.destination as u8, false, outputs.value[0].0[0].into());
        self.record_exceptions(exceptions)
    }

    #[cold]
    fn record_exceptions(&mut self, exceptions: u8) -> Flow {
        self.wave.trap.status |= u32::from(exceptions);
        match exceptions & self.wave.enabled_exceptions() {
            enabled if enabled == 0 || self.wave.trap.in_handler => Ok(()),
            enabled => Err(raise(Exception::Arithmetic(enabled), None)),
        }
    }

    /// `ops` under GFX9's VGPR indexing, where M0 holds an offset and the operands that it applies to.
    #[cold]
    pub(super) fn indexed(&mut self, at: &Instruction, ops: &[VectorOp]) -> Flow<Box<[VectorOp]>> {
        let m0 = self.wave.sgpr(sgpr::M0);
        let offset =
            |operand: usize| if m0 >> (12 + operand) & 1 == 0 { 0 } else { m0 as u16 & 255 };
        let (mut ops, mut footprint) = (Box::<[VectorOp]>::from(ops), Footprint::default());
        for op in &mut ops {
            for (operand, (source, kind)) in
                op.sources.iter_mut().zip(op.kernel.sources).enumerate()
            {
                if let Place::Vector(register) = &mut source.place {
                    *register += offset(operand);
                    footprint.cover(*register, kind.dwords());
                }
            }
            if op.kernel.result != Kind::Absent {
                op.destination += offset(3);
                footprint.cover(op.destination, op.kernel.result.dwords());
            }
        }
        self.check_footprint(at, footprint)?;
        Ok(ops)
    }
}
