//! Turns a closure over one lane's values into an operation on rows of lanes.

use std::marker::PhantomData;

use super::float::{Env, Format};

/// Lanes in a [`Row`]. A wave64 register is two rows.
pub(crate) const ROW: usize = 32;

/// One dword for each of 32 lanes.
#[derive(Clone, Copy, Debug, Default, zerocopy::FromBytes, zerocopy::IntoBytes)]
#[repr(C, align(64))]
pub(crate) struct Row(pub(crate) [u32; ROW]);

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
    pub(crate) fn is_64_bit(self) -> bool {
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

/// The low and high dwords of each source.
pub(crate) type Inputs<'a> = [[&'a Row; 2]; 4];

/// A row of results.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outputs {
    pub(crate) value: [Row; 2],
    pub(crate) flags: u32,
}

/// An operation, with its closure's type erased.
pub(crate) trait Lanes: Sync {
    fn one(&self, env: &mut Env, sources: [u64; 4]) -> (u64, bool);

    /// All 32 lanes at once, rounding to nearest and raising nothing. Only if [`Kernel::vectorised`].
    ///
    /// # Safety
    ///
    /// The CPU has the features that [`crate::execute::Simd::detect`] looks for.
    unsafe fn all(&self, env: &Env, inputs: &Inputs<'_>, outputs: &mut Outputs);
}

struct Closure<F, Shape, const VECTORISED: bool>(F, PhantomData<fn(Shape)>);

impl<F: LaneFn<Shape>, Shape, const VECTORISED: bool> Lanes for Closure<F, Shape, VECTORISED> {
    fn one(&self, env: &mut Env, sources: [u64; 4]) -> (u64, bool) {
        self.0.call(env, sources).split()
    }

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt"))]
    unsafe fn all(&self, env: &Env, inputs: &Inputs<'_>, outputs: &mut Outputs) {
        if !VECTORISED {
            return;
        }
        // A constant `exact` lets the compiler drop the software floats, and vectorise the rest.
        let mut env = Env { exact: false, ..*env };
        let [a, b, c, d] = *inputs;
        let mut flags = 0;
        for lane in 0..ROW {
            let sources = [join(a, lane), join(b, lane), join(c, lane), join(d, lane)];
            let (value, flag) = self.0.call(&mut env, sources).split();
            if const { !matches!(F::Output::VALUE, Kind::Absent) } {
                outputs.value[0].0[lane] = value as u32;
            }
            if F::Output::VALUE.is_64_bit() {
                outputs.value[1].0[lane] = (value >> 32) as u32;
            }
            if F::Output::FLAG {
                flags |= u32::from(flag) << lane;
            }
        }
        outputs.flags = flags;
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
    pub(crate) lanes: &'static dyn Lanes,
    pub(crate) sources: [Kind; 4],
    pub(crate) result: Kind,
    /// It also, or only, gives a bit for each lane.
    pub(crate) flag: bool,
    pub(crate) vectorised: bool,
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
    fn new(
        lanes: &'static dyn Lanes,
        kinds: &[Kind],
        result: Kind,
        flag: bool,
        vectorised: bool,
    ) -> Self {
        let sources = std::array::from_fn(|index| kinds.get(index).copied().unwrap_or_default());
        Self { lanes, sources, result, flag, vectorised, form: Form::Plain, immediate: 0 }
    }
}

fn kernel<F: LaneFn<Shape>, Shape: 'static, const VECTORISED: bool>(closure: F) -> Kernel {
    // A closure that captures nothing has no size, so this leaks no memory.
    const { assert!(size_of::<F>() == 0) };
    let lanes = Box::leak(Box::new(Closure::<F, Shape, VECTORISED>(closure, PhantomData)));
    Kernel::new(lanes, F::SOURCES, F::Output::VALUE, F::Output::FLAG, VECTORISED)
}

/// An operation that is also compiled as a loop over a whole row.
pub(crate) fn fast<F: LaneFn<Shape>, Shape: 'static>(closure: F) -> Kernel {
    kernel::<F, Shape, true>(closure)
}

/// An operation that is called lane by lane: it is rare, or would not vectorise.
pub(crate) fn slow<F: LaneFn<Shape>, Shape: 'static>(closure: F) -> Kernel {
    kernel::<F, Shape, false>(closure)
}
