//! Turns a closure over one lane's values into an operation on rows of lanes.

use std::hint::select_unpredictable;
use std::ptr::NonNull;

use super::float::{Env, Format};
use crate::instruction::sgpr;
use crate::simd::{blend, top_bits, wide};
use crate::wave::lanes_of;

/// Lanes in a [`Row`]. A wave64 register is two rows.
pub(crate) const ROW: usize = 32;

/// One dword for each of 32 lanes.
#[derive(
    Clone, Copy, Debug, Default, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable,
)]
#[repr(C, align(64))]
pub(crate) struct Row(pub(crate) [u32; ROW]);

impl Row {
    /// Writes the lanes of `active`.
    #[inline(always)]
    pub(crate) fn write(&mut self, active: u32, values: &Self) {
        if active == u32::MAX {
            *self = *values;
        } else {
            for lane in 0..ROW {
                let is_active = active & 1 << lane != 0;
                self.0[lane] = if is_active { values.0[lane] } else { self.0[lane] };
            }
        }
    }
}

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
    pub(crate) fn format(self) -> Option<Format> {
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

/// The integers that an instruction can hold without a literal, each in every lane.
static CONSTANTS: [Row; 81] = {
    let (mut rows, mut index) = ([Row([0; ROW]); 81], 0);
    while index < rows.len() {
        rows[index] = Row([(index as u32).wrapping_sub(16); ROW]);
        index += 1;
    }
    rows
};

/// The byte offset of a row: from a wave's first, or if negative from the end of [`CONSTANTS`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RowAt(i32);

impl RowAt {
    pub(crate) fn in_wave(index: usize) -> Self {
        Self((index * size_of::<Row>()) as i32)
    }

    pub(crate) fn constant(value: u32) -> Option<Self> {
        let index = value.wrapping_add(16) as usize;
        (index < CONSTANTS.len()).then(|| Self(-Self::in_wave(CONSTANTS.len() - index).0))
    }

    #[inline(always)]
    fn source(self, rows: *const Row) -> *const Row {
        let base = select_unpredictable(self.0 < 0, CONSTANTS.as_ptr_range().end, rows);
        base.wrapping_byte_offset(self.0 as isize)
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

/// An operation on one lane, which gives a value and a flag.
pub(crate) type OneFn = fn(&mut Env, [u64; 4]) -> (u64, bool);

/// An operation on a row of a wave's rows and SGPRs. It rounds to nearest, and neither raises nor
/// saturates.
///
/// # Safety
///
/// [`Simd::detect`](crate::simd::Simd::detect) has said yes. The operands' rows exist, and the
/// result's are the wave's.
pub(crate) type RowFn = unsafe fn(&RowOp, *mut Row, &mut [u32; 256]);

/// The closure that was given to [`slow`], which made sure that it has no size.
#[inline(always)]
fn conjure<F>() -> &'static F {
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
        op: &RowOp,
        rows: *mut Row,
        sgprs: &mut [u32; 256],
    ) {
        let (active, mask) = (sgprs[usize::from(op.exec)], sgprs[usize::from(op.mask)]);
        // Constant fields let the compiler drop the software floats, and vectorise the rest.
        let plain = Env { ieee: op.ieee, immediate: op.immediate, ..Env::default() };
        let [mut low, mut high, mut flags, mut deferred] = [Row([0; ROW]); 4];
        // SAFETY: the rows exist, and nothing is written until the last has been read.
        let rows_of = |[low, high]: [RowAt; 2]| unsafe { [&*low.source(rows), &*high.source(rows)] };
        let [a, b, c] = [rows_of(op.sources[0]), rows_of(op.sources[1]), rows_of(op.sources[2])];
        macro_rules! compute {
            ($lane:ident, $function:expr, $env:expr) => {
                let bit = u64::from(mask & 1 << $lane != 0);
                let third = match const { matches!(F::SOURCES, [_, _, Kind::Mask]) } {
                    true => bit,
                    false => join(c, $lane),
                };
                let (value, flag) = $function($env, [join(a, $lane), join(b, $lane), third, bit]);
                (low.0[$lane], high.0[$lane]) = (value as u32, (value >> 32) as u32);
                flags.0[$lane] = u32::from(flag).wrapping_neg();
            };
        }
        for lane in 0..ROW {
            let mut env = Env { is_in_row: true, ..plain };
            compute!(lane, inline_one::<F, Shape>, &mut env);
            deferred.0[lane] = u32::from(env.is_deferred).wrapping_neg();
        }
        if DEFERS {
            // SAFETY: the CPU has the features.
            for lane in lanes_of((unsafe { top_bits(&deferred) } & active).into()) {
                compute!(lane, one::<F, Shape>, &mut { plain });
            }
        }
        // SAFETY: the CPU has the features, and the result's rows are the wave's.
        unsafe {
            if const { !matches!(F::Output::VALUE, Kind::Absent) } {
                blend(&mut *rows.byte_offset(op.result[0].0 as isize), active, &low);
            }
            if const { F::Output::VALUE.is_64_bit() } {
                blend(&mut *rows.byte_offset(op.result[1].0 as isize), active, &high);
            }
            if const { F::Output::FLAG } && op.flags_to != [sgpr::SINK; 2] {
                let flags = top_bits(&flags) & active;
                sgprs[usize::from(op.flags_to[0])] = flags;
                sgprs[usize::from(op.flags_to[1])] = flags;
            }
        }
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
    pub(crate) row: Option<RowFn>,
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
    fn new(one: OneFn, kinds: &[Kind], result: Kind, flag: bool) -> Self {
        let sources = std::array::from_fn(|index| kinds.get(index).copied().unwrap_or_default());
        Self { one, row: None, sources, result, flag, form: Form::Plain, immediate: 0 }
    }
}

/// An operation that is also compiled as a loop over a whole row.
pub(crate) fn fast<F: LaneFn<Shape>, Shape>(closure: F) -> Kernel {
    Kernel { row: Some(row::<F, Shape, false>), ..slow(closure) }
}

/// As [`fast`], for an operation that calls [`Env::assumes`].
pub(crate) fn mostly_fast<F: LaneFn<Shape>, Shape>(closure: F) -> Kernel {
    Kernel { row: Some(row::<F, Shape, true>), ..slow(closure) }
}

/// An operation that is called lane by lane: it is rare, or would not vectorise.
pub(crate) fn slow<F: LaneFn<Shape>, Shape>(_: F) -> Kernel {
    Kernel::new(one::<F, Shape>, F::SOURCES, F::Output::VALUE, F::Output::FLAG)
}
