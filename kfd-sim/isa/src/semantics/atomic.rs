//! The read-modify-write operations that LDS, vector memory and scalar memory share.

use super::float::{Env, Float, Half, from_brain, to_brain};
use super::kernel::Value;
use super::real::pick_number;

/// An atomic operation on a word of one size.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    /// From the old value, the data and the second datum (the one compared with) to the new value.
    pub(crate) apply: fn(u64, u64, u64) -> u64,
    pub(crate) bytes: u8,
    pub(crate) takes_second: bool,
    pub(crate) pcie_has_it: bool,
}

fn float<F: Float>(stem: &str) -> Option<fn(u64, u64, u64) -> u64> {
    Some(match stem {
        "add" => |old, data, _| Env::default().add(F::from_bits(old), F::from_bits(data)).bits(),
        "min" | "min_num" | "fmin" => {
            |old, data, _| pick_number::<F, false>(F::from_bits(old), F::from_bits(data)).bits()
        }
        "max" | "max_num" | "fmax" => {
            |old, data, _| pick_number::<F, true>(F::from_bits(old), F::from_bits(data)).bits()
        }
        "cmpswap" | "fcmpswap" | "cmpst" | "cmpstore" => |old, data, expected| {
            if F::from_bits(old).host() == F::from_bits(expected).host() { data } else { old }
        },
        _ => return None,
    })
}

fn signed<T: Value + Ord>(stem: &str) -> Option<fn(u64, u64, u64) -> u64> {
    Some(match stem {
        "min" | "smin" => |old, data, _| T::from_bits(old).min(T::from_bits(data)).bits(),
        "max" | "smax" => |old, data, _| T::from_bits(old).max(T::from_bits(data)).bits(),
        _ => return None,
    })
}

/// These work on zero-extended words of either size; the caller drops any excess.
fn unsigned(stem: &str) -> Option<fn(u64, u64, u64) -> u64> {
    Some(match stem {
        "swap" | "wrxchg" | "storexchg" => |_, data, _| data,
        "cmpswap" | "cmpst" | "cmpstore" => {
            |old, data, expected| if old == expected { data } else { old }
        }
        "add" => |old, data, _| old.wrapping_add(data),
        "sub" => |old, data, _| old.wrapping_sub(data),
        "rsub" => |old, data, _| data.wrapping_sub(old),
        "csub" | "sub_clamp" => |old, data, _| old.saturating_sub(data),
        "cond_sub" => |old, data, _| old.checked_sub(data).unwrap_or(old),
        "wrap" => |old, data, second| old.checked_sub(data).unwrap_or(old.wrapping_add(second)),
        "min" | "umin" => |old, data, _| old.min(data),
        "max" | "umax" => |old, data, _| old.max(data),
        "and" => |old, data, _| old & data,
        "or" => |old, data, _| old | data,
        "xor" => |old, data, _| old ^ data,
        // Each dword whose top bit is set is written, without that bit.
        "condxchg32" => |old, data, _| {
            let written = (data >> 31 & 0x1_0000_0001) * 0xffff_ffff;
            old & !written | data & written & 0x7fff_ffff_7fff_ffff
        },
        // The low dword is a ticket of 12 bits. Its holder adds to the high one, and passes it on.
        "ordered_add" => |old, data, _| match old as u32 == data as u32 {
            true => (old >> 32).wrapping_add(data >> 32) << 32 | old.wrapping_add(1) & 0xfff,
            false => old,
        },
        "mskor" => |old, mask, bits| old & !mask | bits,
        "inc" => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |old, limit, _| if old == 0 || old > limit { limit } else { old - 1 },
        _ => return None,
    })
}

fn on_both_halves(old: u64, data: u64, add: fn(u16, u16) -> u16) -> u64 {
    u64::from(add(old as u16, data as u16))
        | u64::from(add((old >> 16) as u16, (data >> 16) as u16)) << 16
}

/// The operation named by what follows `ds_` or `atomic_` in a mnemonic, less any `_rtn`.
pub(crate) fn update(name: &str) -> Option<Update> {
    let (stem, suffix) = name.rsplit_once('_').unwrap_or((name, ""));
    let wide = suffix == "x2" || suffix.ends_with("64");
    let untyped = suffix == "x2" || suffix.is_empty();
    let is_float = if untyped { stem.starts_with('f') } else { suffix.contains('f') };
    let is_signed = if untyped { stem.starts_with("sm") } else { suffix.starts_with('i') };
    let apply: fn(u64, u64, u64) -> u64 = match (name, wide) {
        ("pk_add_f16", _) => {
            |old, data, _| on_both_halves(old, data, |a, b| Env::default().add(Half(a), Half(b)).0)
        }
        ("pk_add_bf16", _) => {
            |old, data, _| on_both_halves(old, data, |a, b| to_brain(from_brain(a) + from_brain(b)))
        }
        (_, false) if is_float => float::<f32>(stem)?,
        (_, true) if is_float => float::<f64>(stem)?,
        (_, false) if is_signed => signed::<i32>(stem)?,
        (_, true) if is_signed => signed::<i64>(stem)?,
        _ => unsigned(stem)?,
    };
    Some(Update {
        apply,
        bytes: if wide { 8 } else { 4 },
        takes_second: stem.contains("cmp") || matches!(stem, "mskor" | "wrap"),
        pcie_has_it: !is_float && matches!(stem, "add" | "swap" | "cmpswap"),
    })
}
