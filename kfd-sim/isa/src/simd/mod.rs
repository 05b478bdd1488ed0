//! Operations on whole rows, for what the compiler does not vectorise well by itself.
//!
//! They are inlined into functions that [`wide!`] declares. Each is unsafe to call unless
//! [`Simd::detect`] has said yes.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable;
#[cfg(test)]
mod tests;

#[cfg(target_arch = "x86_64")]
pub(crate) use avx2::*;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use portable::*;

use crate::row::Row;
use crate::window::Window;

/// Compiles an unsafe function for the features that [`Simd::detect`] looks for.
macro_rules! wide {
    ($function:item) => {
        #[cfg_attr(
            target_arch = "x86_64",
            target_feature(enable = "avx2,fma,f16c,bmi1,bmi2,lzcnt,popcnt")
        )]
        $function
    };
}
pub(crate) use wide;

/// As [`wide!`], for a CPU of which [`has_avx512`] says yes too, if the compiler can.
macro_rules! widest {
    ($function:item) => {
        $crate::simd::wide! {
            #[cfg_attr(avx512, target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl"))]
            $function
        }
    };
}
pub(crate) use widest;

/// What [`widest!`] functions call.
pub(crate) mod zmm {
    #[cfg(avx512)]
    pub(crate) use super::avx512::{blend, top_bits};
    #[cfg(not(avx512))]
    pub(crate) use super::{blend, top_bits};
}

#[cfg(test)]
thread_local! {
    pub(crate) static MAY_USE_AVX512: std::cell::Cell<bool> = const { std::cell::Cell::new(true) };
}

pub(crate) fn has_avx512() -> bool {
    #[cfg(test)]
    if !MAY_USE_AVX512.get() {
        return false;
    }
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl")
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether steps that [`widest!`] declares are better than the others, and may run.
pub(crate) fn prefers_widest() -> bool {
    cfg!(avx512) && has_avx512()
}

/// Whether code compiled for wide vectors may run. Only [`Simd::detect`] says yes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Simd(bool);

impl Simd {
    #[cfg(test)]
    pub(crate) const OFF: Self = Self(false);

    pub(crate) fn is_wide(self) -> bool {
        self.0
    }

    pub(crate) fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            let vectors = has!("avx2") && has!("fma") && has!("f16c");
            Self(vectors && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt"))
        }
        #[cfg(not(target_arch = "x86_64"))]
        Self(true)
    }
}

/// How many bytes [`gather_near`] reads from each start.
const NEAR_BYTES: usize = 32;

/// Offsets where each eight lanes keep to eight consecutive dwords, as runs and broadcasts do.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Near {
    /// The first offset of each eight lanes, and which dword from there on each lane wants.
    starts: [u32; 4],
    choices: Row,
}

impl Near {
    /// The end of what [`gather_near`] reads.
    #[inline(always)]
    pub(crate) fn end(&self) -> usize {
        let [a, b, c, d] = self.starts;
        a.max(b).max(c.max(d)) as usize + NEAR_BYTES
    }
}

/// Each lane's `T` at its offset, as a dword.
///
/// # Safety
///
/// Every lane's bytes lie in the window.
#[inline(always)]
pub(crate) unsafe fn gather_narrow<T: Into<u32>>(from: Window<'_>, offsets: &Row) -> Row {
    let mut row = Row::default();
    for (value, &offset) in row.0.iter_mut().zip(&offsets.0) {
        // SAFETY: the caller's promise.
        *value = unsafe { from.read::<T>(offset as usize) }.into();
    }
    row
}

/// A half as a single, in a form that the compiler vectorises.
#[inline(always)]
pub(crate) fn widen_half(half: u16) -> f32 {
    let magnitude = u32::from(half & 0x7fff);
    let bits = if magnitude < 0x400 {
        (magnitude as f32 / (1 << 24) as f32).to_bits()
    } else if magnitude < 0x7c00 {
        (magnitude << 13) + (112 << 23)
    } else {
        magnitude << 13 | 0x7f80_0000
    };
    f32::from_bits(bits | u32::from(half & 0x8000) << 16)
}
