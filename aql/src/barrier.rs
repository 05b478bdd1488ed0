//! Packets that hold their queue until signals have the right values.

use kfd_abi::__private::ToLayout;
use kfd_abi::packet::{Describe, EncodeError, Fields, Value};
use kfd_abi::{GpuAddr, Target};

use crate::Header;
use crate::header::vendor_header;
use crate::layout::*;
use crate::signal::{check_signal, handle};

/// BARRIER_AND or BARRIER_OR: waits until all, or any, of up to five signals are 0. With no signal,
/// BARRIER_AND is just its header's order and fences.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct Barrier {
    /// Its order and its fences.
    pub header: Header,
    /// Whether one signal at 0 is enough.
    pub any: bool,
    /// Each is an `amd_signal_t`, or null.
    pub signals: [GpuAddr; 5],
    /// An `amd_signal_t` that is lowered by 1 at the end, or null.
    pub completion: GpuAddr,
}

impl Barrier {
    /// BARRIER_AND, as yet with no signals.
    #[inline]
    pub const fn all(header: Header) -> Self {
        Self { header, any: false, signals: [GpuAddr::NULL; 5], completion: GpuAddr::NULL }
    }

    /// BARRIER_OR. A null signal never satisfies it.
    pub const fn any(header: Header, signals: [GpuAddr; 5]) -> Self {
        Self { header, any: true, signals, completion: GpuAddr::NULL }
    }

    pub(crate) fn parse(c: hsa_barrier_and_packet_t, any: bool) -> Self {
        Self {
            header: Header::from_bits(c.header),
            any,
            signals: c.dep_signal.map(|signal| GpuAddr::new(signal.handle)),
            completion: GpuAddr::new(c.completion_signal.handle),
        }
    }

    #[inline]
    pub(crate) fn unchecked(&self) -> hsa_barrier_and_packet_t {
        let kind = if self.any { HSA_PACKET_TYPE_BARRIER_OR } else { HSA_PACKET_TYPE_BARRIER_AND };
        hsa_barrier_and_packet_t {
            header: self.header.bits(kind),
            dep_signal: self.signals.map(handle),
            completion_signal: handle(self.completion),
            ..Default::default()
        }
    }
}

// One layout serves both packets.
const _: () = {
    use core::mem::offset_of;
    type And = hsa_barrier_and_packet_t;
    type Or = hsa_barrier_or_packet_t;
    assert!(offset_of!(And, dep_signal) == offset_of!(Or, dep_signal));
    assert!(offset_of!(And, completion_signal) == offset_of!(Or, completion_signal));
};

impl ToLayout for Barrier {
    type Layout = hsa_barrier_and_packet_t;

    #[inline]
    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        self.header.check()?;
        self.signals.into_iter().chain([self.completion]).try_for_each(check_signal)?;
        if self.any {
            let signals = self.signals.iter().filter(|signal| !signal.is_null()).count();
            EncodeError::within("the number of BARRIER_OR's signals", signals as u64, 1, 5)?;
        }
        Ok(self.unchecked())
    }
}

impl Describe for Barrier {
    fn name(&self) -> &'static str {
        if self.any { "BARRIER_OR" } else { "BARRIER_AND" }
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        self.header.describe(fields);
        let names = ["dep_signal0", "dep_signal1", "dep_signal2", "dep_signal3", "dep_signal4"];
        for (name, signal) in names.into_iter().zip(self.signals).filter(|it| !it.1.is_null()) {
            fields.address(name, signal);
        }
        fields.address("completion_signal", self.completion);
    }
}

/// How [`BarrierValue`] compares, as signed numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
pub struct Condition(pub(crate) u32);

impl Condition {
    /// The signal equals the value.
    pub const EQUAL: Self = Self(HSA_SIGNAL_CONDITION_EQ);
    /// It does not.
    pub const NOT_EQUAL: Self = Self(HSA_SIGNAL_CONDITION_NE);
    /// It is less.
    pub const LESS: Self = Self(HSA_SIGNAL_CONDITION_LT);
    /// It is at least the value.
    pub const AT_LEAST: Self = Self(HSA_SIGNAL_CONDITION_GTE);

    /// Whether `signal`, already masked, satisfies this; `None` for an encoding with no meaning.
    pub const fn holds(self, signal: i64, value: i64) -> Option<bool> {
        Some(match self {
            Self::EQUAL => signal == value,
            Self::NOT_EQUAL => signal != value,
            Self::LESS => signal < value,
            Self::AT_LEAST => signal >= value,
            _ => return None,
        })
    }

    const fn value(self) -> Value<'static> {
        let name = match self {
            Self::EQUAL => "EQ",
            Self::NOT_EQUAL => "NE",
            Self::LESS => "LT",
            Self::AT_LEAST => "GTE",
            _ => return Value::Bits(self.0 as u64),
        };
        Value::Named(name, self.0)
    }
}

/// AMD's BARRIER_VALUE: waits until one signal, masked, compares so with a value. HIP sends it only
/// to gfx90a and later CDNA GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "arbitrary", derive(arbitrary::Arbitrary))]
#[non_exhaustive]
pub struct BarrierValue {
    /// Its order and its fences.
    pub header: Header,
    /// An `amd_signal_t`. Null passes at once.
    pub signal: GpuAddr,
    /// The bits of the signal that count.
    pub mask: i64,
    /// The comparison.
    pub condition: Condition,
    /// Its right side.
    pub value: i64,
    /// An `amd_signal_t` that is lowered by 1 at the end, or null.
    pub completion: GpuAddr,
}

impl BarrierValue {
    /// Compares all bits of `signal`.
    pub const fn new(header: Header, signal: GpuAddr, condition: Condition, value: i64) -> Self {
        Self { header, signal, mask: !0, condition, value, completion: GpuAddr::NULL }
    }

    pub(crate) fn parse(c: hsa_amd_barrier_value_packet_t) -> Self {
        Self {
            header: Header::from_bits(c.header.header),
            signal: GpuAddr::new(c.signal.handle),
            mask: c.mask,
            condition: Condition(c.cond),
            value: c.value,
            completion: GpuAddr::new(c.completion_signal.handle),
        }
    }

    pub(crate) fn unchecked(&self) -> hsa_amd_barrier_value_packet_t {
        hsa_amd_barrier_value_packet_t {
            header: vendor_header(self.header, HSA_AMD_PACKET_TYPE_BARRIER_VALUE),
            signal: handle(self.signal),
            value: self.value,
            mask: self.mask,
            cond: self.condition.0,
            completion_signal: handle(self.completion),
            ..Default::default()
        }
    }
}

impl ToLayout for BarrierValue {
    type Layout = hsa_amd_barrier_value_packet_t;

    fn layout(&self, _: Target) -> Result<Self::Layout, EncodeError> {
        self.header.check()?;
        [self.signal, self.completion].into_iter().try_for_each(check_signal)?;
        let condition = self.condition.0.into();
        EncodeError::within("BARRIER_VALUE's condition", condition, 0, HSA_SIGNAL_CONDITION_GTE)?;
        Ok(self.unchecked())
    }
}

impl Describe for BarrierValue {
    fn name(&self) -> &'static str {
        "BARRIER_VALUE"
    }

    fn describe(&self, fields: &mut Fields<'_>) {
        self.header.describe(fields);
        fields
            .address("signal", self.signal)
            .bits("value", self.value as u64)
            .bits("mask", self.mask as u64)
            .add("cond", self.condition.value())
            .address("completion_signal", self.completion);
    }
}
