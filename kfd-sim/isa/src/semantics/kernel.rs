//! Turns a closure over one lane's values into an operation on rows of lanes.

use std::ptr::NonNull;

use super::float::{Env, Format};
use crate::registers::sgpr;
use crate::row::{ROW, Row, lanes_of};
use crate::simd::{self, prefers_widest, wide, widest, zmm};
use crate::step::{Context, Cursor, Passed, Registers, StepFn};

/// An operand's type, which decides its size, how constants read and whether denormals are flushed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Absent,
    /// One bit per lane, held in SGPRs.
    Mask,
    Int16,
    Int32,
    Half,
    Single,
    /// Takes constants as the float type does, but is never flushed.
    HalfBits,
    HalfPair,
    BrainPair,
    Uint64,
    Int64,
    Double,
    DoubleBits,
}

impl Kind {
    #[inline(always)]
    pub(crate) const fn is_64_bit(self) -> bool {
        matches!(self, Self::Uint64 | Self::Int64 | Self::Double | Self::DoubleBits)
    }

    pub(crate) fn is_16_bit(self) -> bool {
        matches!(self, Self::Int16 | Self::Half | Self::HalfBits)
    }

    pub(crate) fn dwords(self) -> u16 {
        u16::from(self != Self::Absent) + u16::from(self.is_64_bit())
    }

    #[inline(always)]
    pub(crate) const fn format(self) -> Option<Format> {
        match self {
            Self::Half => Some(Format::Half),
            Self::Single => Some(Format::Single),
            Self::Double => Some(Format::Double),
            _ => None,
        }
    }
}

/// A type that a lane's operand or result can have.
pub(crate) trait Value: Copy + 'static {
    const KIND: Kind;
    fn from_bits(bits: u64) -> Self;
    /// Zero-extended.
    fn bits(self) -> u64;
}

macro_rules! values {
    ($($type:ty: $kind:ident, $from:expr, $to:expr;)*) => {$(
        impl $crate::semantics::kernel::Value for $type {
            const KIND: $crate::semantics::kernel::Kind = $crate::semantics::kernel::Kind::$kind;
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                ($from)(bits)
            }
            #[inline(always)]
            fn bits(self) -> u64 {
                ($to)(self)
            }
        }
    )*};
}
pub(crate) use values;

values! {
    bool: Mask, |bits| bits & 1 != 0, u64::from;
    u16: Int16, |bits| bits as u16, u64::from;
    i16: Int16, |bits| bits as i16, |value| u64::from(value as u16);
    u32: Int32, |bits| bits as u32, u64::from;
    i32: Int32, |bits| bits as i32, |value| u64::from(value as u32);
    u64: Uint64, |bits| bits, |value| value;
    i64: Int64, |bits| bits as i64, |value| value as u64;
    f32: Single, |bits| f32::from_bits(bits as u32), |value| u64::from(f32::to_bits(value));
    f64: Double, f64::from_bits, f64::to_bits;
}

/// What a closure returns: a value, a flag for a lane mask, or both.
pub(crate) trait Outcome {
    const VALUE: Kind;
    const FLAG: bool;
    fn split(self) -> (u64, bool);
}

impl<T: Value> Outcome for T {
    const VALUE: Kind = if Self::FLAG { Kind::Absent } else { T::KIND };
    const FLAG: bool = matches!(T::KIND, Kind::Mask);
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.bits(), self.bits() != 0)
    }
}

impl<T: Value> Outcome for (T, bool) {
    const VALUE: Kind = T::KIND;
    const FLAG: bool = true;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.bits(), self.1)
    }
}

/// A closure of up to four [`Value`]s, perhaps after an [`Env`]. `Shape` only keeps the impls apart.
pub(crate) trait LaneFn<Shape>: Sync + 'static {
    const SOURCES: &'static [Kind];
    type Output: Outcome;
    fn call(&self, env: &mut Env, sources: [u64; 4]) -> Self::Output;
}

macro_rules! lane_fn {
    ($($type:ident $index:literal),*) => {
        impl<F, R: Outcome, $($type: Value),*> LaneFn<((), $($type),*)> for F
        where
            F: Fn($($type),*) -> R + Sync + 'static,
        {
            const SOURCES: &'static [Kind] = &[$($type::KIND),*];
            type Output = R;
            #[inline(always)]
            fn call(&self, _: &mut Env, sources: [u64; 4]) -> R {
                self($($type::from_bits(sources[$index])),*)
            }
        }

        impl<F, R: Outcome, $($type: Value),*> LaneFn<(Env, $($type),*)> for F
        where
            F: Fn(&mut Env, $($type),*) -> R + Sync + 'static,
        {
            const SOURCES: &'static [Kind] = &[$($type::KIND),*];
            type Output = R;
            #[inline(always)]
            fn call(&self, env: &mut Env, sources: [u64; 4]) -> R {
                self(env, $($type::from_bits(sources[$index])),*)
            }
        }
    };
}
lane_fn!(A 0);
lane_fn!(A 0, B 1);
lane_fn!(A 0, B 1, C 2);
lane_fn!(A 0, B 1, C 2, D 3);

/// The byte offset of a row from a wave's first.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowAt(u32);

impl RowAt {
    pub(crate) fn new(index: usize) -> Self {
        Self((index * size_of::<Row>()) as u32)
    }

    #[inline(always)]
    pub(crate) fn of(self, registers: Registers) -> *mut Row {
        registers.rows.wrapping_byte_add(self.0 as usize)
    }
}

/// The operands of an operation on 32 lanes. Pairs of rows are low and high dwords.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowOp {
    pub(crate) sources: [[RowAt; 2]; 3],
    pub(crate) result: [RowAt; 2],
    /// The SGPRs with the active lanes and with the source that is a mask, and those for the flags.
    pub(crate) exec: u8,
    pub(crate) mask: u8,
    pub(crate) flags_to: [u8; 2],
    pub(crate) ieee: bool,
    pub(crate) immediate: u8,
}

impl RowOp {
    #[inline(always)]
    fn has_flags(&self) -> bool {
        u16::from_ne_bytes(self.flags_to) != u16::from_ne_bytes([sgpr::SINK; 2])
    }

    /// Constant fields let the compiler drop the software floats, and vectorise the rest.
    #[inline(always)]
    fn env(&self) -> Env {
        Env { ieee: self.ieee, immediate: self.immediate, ..Env::default() }
    }
}

/// An operation on one lane, which gives a value and a flag.
pub(crate) type OneFn = fn(&mut Env, [u64; 4]) -> (u64, bool);

/// A closure with no size, which its operation's maker was given.
#[inline(always)]
pub(super) fn conjure<F>() -> &'static F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: any aligned pointer points to a value with no size, and one of this type has existed.
    unsafe { NonNull::dangling().as_ref() }
}

#[inline(always)]
fn inline_one<F: LaneFn<Shape>, Shape>(env: &mut Env, sources: [u64; 4]) -> (u64, bool) {
    conjure::<F>().call(env, sources).split()
}

#[inline(never)]
fn one<F: LaneFn<Shape>, Shape>(env: &mut Env, sources: [u64; 4]) -> (u64, bool) {
    inline_one::<F, Shape>(env, sources)
}

wide! {
    unsafe fn row<F: LaneFn<Shape>, Shape, const DEFERS: bool>(
        at: Cursor,
        registers: Registers,
        context: Context, _: Passed) -> Passed {
        // SAFETY: as for any `StepFn`.
        unsafe { row_inline::<F, Shape, DEFERS, false>(at, registers, context) }
    }
}

widest! {
    unsafe fn row_widest<F: LaneFn<Shape>, Shape>(at: Cursor, registers: Registers, context: Context, _: Passed) -> Passed {
        // SAFETY: as for any `StepFn`, and whoever chose this one has looked for AVX-512.
        unsafe { row_inline::<F, Shape, false, true>(at, registers, context) }
    }
}

#[inline(always)]
unsafe fn blend<const ZMM: bool>(to: &mut Row, active: u32, values: &Row) {
    // SAFETY: the caller vouches for the CPU's features.
    unsafe { if ZMM { zmm::blend(to, active, values) } else { simd::blend(to, active, values) } }
}

#[inline(always)]
unsafe fn top_bits<const ZMM: bool>(row: &Row) -> u32 {
    // SAFETY: the caller vouches for the CPU's features.
    unsafe { if ZMM { zmm::top_bits(row) } else { simd::top_bits(row) } }
}

/// The step for a [`RowOp`]. It rounds to nearest, and neither raises nor saturates.
#[inline(always)]
unsafe fn row_inline<F: LaneFn<Shape>, Shape, const DEFERS: bool, const ZMM: bool>(
    at: Cursor,
    registers: Registers,
    context: Context,
) -> Passed {
    // SAFETY: as for any `StepFn`. Nothing is written until the last source has been read.
    unsafe {
        let op = at.operands::<RowOp>();
        let (active, mask) = (registers.sgpr(op.exec), registers.sgpr(op.mask));
        let [mut low, mut high, mut flags, mut deferred] = [Row([0; ROW]); 4];
        let (sources, plain) = (source_rows(op, registers), op.env());
        let mut lane = 0;
        while lane < ROW {
            let mut env = Env { is_in_row: true, ..plain };
            let is_third_mask = const { matches!(F::SOURCES, [_, _, Kind::Mask]) };
            let values = source_values(&sources, mask, is_third_mask, lane);
            let (value, flag) = inline_one::<F, Shape>(&mut env, values);
            (low.0[lane], high.0[lane]) = (value as u32, (value >> 32) as u32);
            flags.0[lane] = 0u32.wrapping_sub(flag as u32);
            // The host picks a NaN's sign and payload, and may pick otherwise in a vector.
            let is_nan = match const { F::Output::VALUE.format() } {
                Some(Format::Single) => f32::from_bits(value as u32).is_nan(),
                Some(format) => value & (format.sign() - 1) > format.infinity(),
                None => false,
            };
            deferred.0[lane] = 0u32.wrapping_sub((env.is_deferred | is_nan) as u32);
            lane += 1;
        }
        let may_defer = const { DEFERS || F::Output::VALUE.format().is_some() };
        let deferred = if may_defer { top_bits::<ZMM>(&deferred) & active } else { 0 };
        let done = active & !deferred;
        if const { F::Output::VALUE.is_64_bit() } {
            blend::<ZMM>(&mut *op.result[0].of(registers), done, &low);
            blend::<ZMM>(&mut *op.result[1].of(registers), done, &high);
        } else if const { !matches!(F::Output::VALUE, Kind::Absent) } {
            blend::<ZMM>(&mut *op.result[0].of(registers), done, &low);
        }
        let mut passed = Passed::default();
        // An operation that gives nothing else is hardly ever told to drop its flags.
        if const { F::Output::FLAG }
            && (const { matches!(F::Output::VALUE, Kind::Absent) } || op.has_flags())
        {
            let flags = top_bits::<ZMM>(&flags) & done;
            registers.set_sgpr(op.flags_to[0], flags);
            registers.set_sgpr(op.flags_to[1], flags);
            passed = Passed::new(flags);
        }
        if may_defer && deferred != 0 {
            let kernel = const { &Kernel::of::<F, Shape>(None) };
            return finish_lanes(at, registers, context, deferred, kernel);
        }
        at.go_on(registers, context, passed)
    }
}

/// # Safety
///
/// The rows exist, and are not written while the result is in use.
#[inline(always)]
unsafe fn source_rows<'r>(op: &RowOp, registers: Registers) -> [[&'r Row; 2]; 3] {
    let [[a, b], [c, d], [e, f]] = op.sources;
    // SAFETY: the caller's promise.
    let row = |at: RowAt| unsafe { &*at.of(registers) };
    [[row(a), row(b)], [row(c), row(d)], [row(e), row(f)]]
}

#[inline(always)]
fn source_values(
    &[a, b, c]: &[[&Row; 2]; 3],
    mask: u32,
    is_third_mask: bool,
    lane: usize,
) -> [u64; 4] {
    let bit = u64::from(mask & 1 << lane != 0);
    [join(a, lane), join(b, lane), if is_third_mask { bit } else { join(c, lane) }, bit]
}

/// Does the `lanes` that [`row`] has left as they were, and goes on. None that defers has both a
/// mask and flags, so the mask is as it was too.
#[cold]
#[inline(never)]
unsafe fn finish_lanes(
    at: Cursor,
    registers: Registers,
    context: Context,
    lanes: u32,
    kernel: &Kernel,
) -> Passed {
    // SAFETY: as for `row`.
    unsafe {
        let op = at.operands::<RowOp>();
        let (mask, is_third_mask) = (registers.sgpr(op.mask), kernel.sources[2] == Kind::Mask);
        for lane in lanes_of(lanes.into()) {
            let values = source_values(&source_rows(op, registers), mask, is_third_mask, lane);
            let (value, flag) = (kernel.one)(&mut op.env(), values);
            for dword in 0..usize::from(kernel.result.dwords()) {
                (*op.result[dword].of(registers)).0[lane] = (value >> (32 * dword)) as u32;
            }
            for to in op.flags_to.into_iter().filter(|_| kernel.flag && flag) {
                registers.set_sgpr(to, registers.sgpr(to) | 1 << lane);
            }
        }
        at.go_on(registers, context, Passed::default())
    }
}

/// One lane's low and high dwords as one number.
#[inline(always)]
pub(crate) fn join([low, high]: [&Row; 2], lane: usize) -> u64 {
    u64::from(low.0[lane]) | u64::from(high.0[lane]) << 32
}

/// Where an operation's sources come from, other than the instruction's source fields in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// The third is the destination.
    Accumulate,
    /// The third is a literal.
    AddLiteral,
    /// The second is a literal, and the second field gives the third.
    MultiplyLiteral,
    /// The third has a bit for each lower lane in this half of the wave.
    LanesBelow(u8),
}

/// A per-lane operation and the types of its operands.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub(crate) one: OneFn,
    /// A step that takes a [`RowOp`].
    pub(crate) row: Option<StepFn>,
    pub(crate) sources: [Kind; 4],
    pub(crate) result: Kind,
    /// It also, or only, gives a bit for each lane.
    pub(crate) flag: bool,
    pub(crate) form: Form,
    /// Becomes [`Env::immediate`].
    pub(crate) immediate: u8,
}

impl Kernel {
    pub(crate) fn in_form(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub(crate) fn with_immediate(self, immediate: u8) -> Self {
        Self { immediate, ..self }
    }

    #[inline(never)]
    fn or_widest(self, widest: Option<StepFn>) -> Self {
        Self { row: widest.filter(|_| prefers_widest()).or(self.row), ..self }
    }

    const fn of<F: LaneFn<Shape>, Shape>(row: Option<StepFn>) -> Self {
        let (mut sources, result, flag) = ([Kind::Absent; 4], F::Output::VALUE, F::Output::FLAG);
        sources.split_at_mut(F::SOURCES.len()).0.copy_from_slice(F::SOURCES);
        Self { one: one::<F, Shape>, row, sources, result, flag, form: Form::Plain, immediate: 0 }
    }
}

/// An operation that is also compiled as a loop over a whole row.
#[inline(always)]
pub(crate) fn fast<F: LaneFn<Shape>, Shape>(_: F) -> Kernel {
    const { Kernel::of::<F, Shape>(Some(row::<F, Shape, false>)) }
}

/// As [`fast`], for an operation that calls [`Env::assumes`].
#[inline(always)]
pub(crate) fn mostly_fast<F: LaneFn<Shape>, Shape>(_: F) -> Kernel {
    const { Kernel::of::<F, Shape>(Some(row::<F, Shape, true>)) }
}

/// As [`fast`], for one that is so common as to be compiled for AVX-512 too, unless it is on halves
/// or doubles.
#[inline(always)]
pub(crate) fn fastest<F: LaneFn<Shape>, Shape>(closure: F) -> Kernel {
    let widest: Option<StepFn> = const {
        let is_common = !matches!(F::SOURCES[0], Kind::Half | Kind::Double);
        if cfg!(avx512) && is_common { Some(row_widest::<F, Shape>) } else { None }
    };
    fast(closure).or_widest(widest)
}

/// An operation that is called lane by lane: it is rare, or would not vectorise.
#[inline(always)]
pub(crate) fn slow<F: LaneFn<Shape>, Shape>(_: F) -> Kernel {
    const { Kernel::of::<F, Shape>(None) }
}
