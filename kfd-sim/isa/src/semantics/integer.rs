//! Integer and bitwise operations on a lane.

use std::hint::select_unpredictable;

use super::float::Env;
use super::kernel::{Form, Kernel, fast, fastest, slow};

pub(super) fn operation(name: &str) -> Option<Kernel> {
    arithmetic(name).or_else(|| bitwise(name)).or_else(|| ordering(name)).or_else(|| bytewise(name))
}

/// Narrows an exact result, saturating if the instruction has the clamp bit.
macro_rules! narrow {
    ($env:ident, $exact:expr => $type:ty) => {{
        let exact = $exact;
        (if $env.clamp { exact.clamp(<$type>::MIN.into(), <$type>::MAX.into()) } else { exact })
            as $type
    }};
}

#[inline(always)]
fn unsigned24(value: u32) -> u64 {
    u64::from(value & 0xff_ffff)
}

#[inline(always)]
fn signed24(value: i32) -> i64 {
    i64::from(value << 8 >> 8)
}

#[inline(always)]
fn add(env: &Env, a: u32, b: u32, carry: bool) -> (u32, bool) {
    // The compiler vectorises comparisons, but not `overflowing_add`.
    let partial = a.wrapping_add(b);
    let sum = partial.wrapping_add(carry.into());
    let (first, second) = (partial < a, sum < partial);
    (if env.clamp & (first | second) { u32::MAX } else { sum }, first | second)
}

#[inline(always)]
fn subtract(env: &Env, a: u32, b: u32, borrow: bool) -> (u32, bool) {
    let partial = a.wrapping_sub(b);
    let difference = partial.wrapping_sub(borrow.into());
    let (first, second) = (a < b, partial < borrow.into());
    (if env.clamp & (first | second) { 0 } else { difference }, first | second)
}

// Registers hold a 64-bit value as two rows of dwords, so these vectorise better than its own shifts.

#[inline(always)]
fn shift_left(value: u64, by: u32) -> u64 {
    let (low, high) = (value as u32, (value >> 32) as u32);
    let (moved, spilled) = (low.wrapping_shl(by), (low >> 1).wrapping_shr(!by));
    let is_far = by & 32 != 0;
    concatenate(
        select_unpredictable(is_far, moved, high.wrapping_shl(by) | spilled),
        if is_far { 0 } else { moved },
    )
}

#[inline(always)]
fn shift_right<const SIGNED: bool>(value: u64, by: u32) -> u64 {
    let (low, high) = (value as u32, (value >> 32) as u32);
    let (moved, fill) = match SIGNED {
        true => ((high as i32).wrapping_shr(by) as u32, (high as i32 >> 31) as u32),
        false => (high.wrapping_shr(by), 0),
    };
    let (is_far, spilled) = (by & 32 != 0, (high << 1).wrapping_shl(!by));
    concatenate(
        if is_far { fill } else { moved },
        select_unpredictable(is_far, moved, low.wrapping_shr(by) | spilled),
    )
}

#[inline(always)]
fn add_wide(a: u64, b: u64) -> (u64, bool) {
    let (low, carry) = add(&Env::default(), a as u32, b as u32, false);
    let (high, carry) = add(&Env::default(), (a >> 32) as u32, (b >> 32) as u32, carry);
    (concatenate(high, low), carry)
}

/// `v_add_co_u32` and the addition of its carry, as one. The flag is the first's carry or the `last`.
pub(crate) fn long_addition(last: bool) -> Kernel {
    match last {
        true => fastest(add_wide),
        false => fastest(|a: u64, b: u64| {
            (add_wide(a, b).0, add(&Env::default(), a as u32, b as u32, false).1)
        }),
    }
}

fn arithmetic(name: &str) -> Option<Kernel> {
    Some(match name {
        "add_u32" | "add_nc_u32" => fastest(|e: &mut Env, a: u32, b: u32| add(e, a, b, false).0),
        "sub_u32" | "sub_nc_u32" => {
            fastest(|e: &mut Env, a: u32, b: u32| subtract(e, a, b, false).0)
        }
        "subrev_u32" | "subrev_nc_u32" => {
            fastest(|e: &mut Env, a: u32, b: u32| subtract(e, b, a, false).0)
        }
        "add_co_u32" => fastest(|e: &mut Env, a: u32, b: u32| add(e, a, b, false)),
        "sub_co_u32" => fastest(|e: &mut Env, a: u32, b: u32| subtract(e, a, b, false)),
        "subrev_co_u32" => fast(|e: &mut Env, a: u32, b: u32| subtract(e, b, a, false)),
        "addc_co_u32" | "add_co_ci_u32" => {
            fastest(|e: &mut Env, a: u32, b: u32, c: bool| add(e, a, b, c))
        }
        "subb_co_u32" | "sub_co_ci_u32" => {
            fastest(|e: &mut Env, a: u32, b: u32, c: bool| subtract(e, a, b, c))
        }
        "subbrev_co_u32" | "subrev_co_ci_u32" => {
            fast(|e: &mut Env, a: u32, b: u32, c: bool| subtract(e, b, a, c))
        }
        "add_i32" | "add_nc_i32" => {
            slow(|e: &mut Env, a: i32, b: i32| narrow!(e, i64::from(a) + i64::from(b) => i32))
        }
        "sub_i32" | "sub_nc_i32" => {
            slow(|e: &mut Env, a: i32, b: i32| narrow!(e, i64::from(a) - i64::from(b) => i32))
        }
        "add_u16" | "add_nc_u16" => {
            fast(|e: &mut Env, a: u16, b: u16| narrow!(e, i32::from(a) + i32::from(b) => u16))
        }
        "sub_u16" | "sub_nc_u16" => {
            fast(|e: &mut Env, a: u16, b: u16| narrow!(e, i32::from(a) - i32::from(b) => u16))
        }
        "subrev_u16" => {
            slow(|e: &mut Env, a: u16, b: u16| narrow!(e, i32::from(b) - i32::from(a) => u16))
        }
        "add_i16" | "add_nc_i16" => {
            slow(|e: &mut Env, a: i16, b: i16| narrow!(e, i32::from(a) + i32::from(b) => i16))
        }
        "sub_i16" | "sub_nc_i16" => {
            fast(|e: &mut Env, a: i16, b: i16| narrow!(e, i32::from(a) - i32::from(b) => i16))
        }
        "add3_u32" => fastest(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "add_lshl_u32" => fastest(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_shl(c)),
        "lshl_add_u32" => fastest(|a: u32, b: u32, c: u32| a.wrapping_shl(b).wrapping_add(c)),
        "lshl_add_u64" => fastest(|a: u64, b: u32, c: u64| add_wide(shift_left(a, b & 7), c).0),
        "xad_u32" => fast(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "mul_lo_u16" => fast(|a: u16, b: u16| a.wrapping_mul(b)),
        "mul_lo_u32" | "mul_lo_i32" => fastest(|a: u32, b: u32| a.wrapping_mul(b)),
        "mul_hi_u32" => fastest(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => fast(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => {
            fastest(|e: &mut Env, a: u32, b: u32| narrow!(e, unsigned24(a) * unsigned24(b) => u32))
        }
        "mul_i32_i24" => {
            fast(|e: &mut Env, a: i32, b: i32| narrow!(e, signed24(a) * signed24(b) => i32))
        }
        "mul_hi_u32_u24" => fast(|a: u32, b: u32| ((unsigned24(a) * unsigned24(b)) >> 32) as u32),
        "mul_hi_i32_i24" => slow(|a: i32, b: i32| ((signed24(a) * signed24(b)) >> 32) as i32),
        "mad_u32_u24" => fastest(
            |e: &mut Env, a: u32, b: u32, c: u32| narrow!(e, unsigned24(a) * unsigned24(b) + u64::from(c) => u32),
        ),
        "mad_i32_i24" => fast(
            |e: &mut Env, a: i32, b: i32, c: i32| narrow!(e, signed24(a) * signed24(b) + i64::from(c) => i32),
        ),
        "mad_u16" | "mad_legacy_u16" => fast(
            |e: &mut Env, a: u16, b: u16, c: u16| narrow!(e, u32::from(a) * u32::from(b) + u32::from(c) => u16),
        ),
        "mad_i16" | "mad_legacy_i16" => slow(
            |e: &mut Env, a: i16, b: i16, c: i16| narrow!(e, i32::from(a) * i32::from(b) + i32::from(c) => i16),
        ),
        "mad_u32_u16" => slow(
            |e: &mut Env, a: u16, b: u16, c: u32| narrow!(e, u64::from(a) * u64::from(b) + u64::from(c) => u32),
        ),
        "mad_i32_i16" => slow(
            |e: &mut Env, a: i16, b: i16, c: i32| narrow!(e, i64::from(a) * i64::from(b) + i64::from(c) => i32),
        ),
        "mad_u64_u32" | "mad_co_u64_u32" => fastest(|e: &mut Env, a: u32, b: u32, c: u64| {
            let (sum, carry) = add_wide(u64::from(a) * u64::from(b), c);
            (if e.clamp & carry { u64::MAX } else { sum }, carry)
        }),
        "mad_i64_i32" | "mad_co_i64_i32" => fast(|e: &mut Env, a: i32, b: i32, c: i64| {
            // The flag is bit 64 of the exact sum, which is its sign.
            let product = i64::from(a) * i64::from(b);
            let saturated = product.saturating_add(c);
            (if e.clamp { saturated } else { product.wrapping_add(c) }, saturated < 0)
        }),
        _ => return None,
    })
}

/// The lookup `table[a b c]`, for each bit.
#[inline(always)]
fn truth_table(table: u8, a: u32, b: u32, c: u32) -> u32 {
    let choose = |by: u32, set: u32, clear: u32| by & set | !by & clear;
    let entry = |index: u8| u32::from(table >> index & 1).wrapping_neg();
    let pair = |first: u8| choose(c, entry(first + 1), entry(first));
    choose(a, choose(b, pair(6), pair(4)), choose(b, pair(2), pair(0)))
}

#[inline(always)]
fn concatenate(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn bitwise(name: &str) -> Option<Kernel> {
    let count_below =
        || fast(|mask: u32, base: u32, below: u32| (mask & below).count_ones().wrapping_add(base));
    Some(match name {
        "mov_b16" => fast(|a: u16| a),
        "mov_b32" | "accvgpr_mov_b32" | "accvgpr_read_b32" | "accvgpr_write_b32" => {
            fastest(|a: u32| a)
        }
        "mov_b64" => fastest(|a: u64| a),
        "cndmask_b16" => fast(|a: u16, b: u16, pick: bool| if pick { b } else { a }),
        "cndmask_b32" => fastest(|a: u32, b: u32, pick: bool| select_unpredictable(pick, b, a)),
        "not_b16" => slow(|a: u16| !a),
        "and_b16" => fast(|a: u16, b: u16| a & b),
        "or_b16" => fast(|a: u16, b: u16| a | b),
        "xor_b16" => fast(|a: u16, b: u16| a ^ b),
        "not_b32" => fast(|a: u32| !a),
        "and_b32" => fastest(|a: u32, b: u32| a & b),
        "or_b32" => fastest(|a: u32, b: u32| a | b),
        "xor_b32" => fastest(|a: u32, b: u32| a ^ b),
        "xnor_b32" => fast(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => fastest(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => fast(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => fastest(|a: u32, b: u32, c: u32| a & b | c),
        "lshl_or_b32" => fastest(|a: u32, b: u32, c: u32| a.wrapping_shl(b) | c),
        "bitop3_b32" => {
            fast(|e: &mut Env, a: u32, b: u32, c: u32| truth_table(e.immediate, a, b, c))
        }
        "bitop3_b16" => slow(|e: &mut Env, a: u16, b: u16, c: u16| {
            truth_table(e.immediate, a.into(), b.into(), c.into()) as u16
        }),
        "lshlrev_b16" => fast(|by: u16, a: u16| a << (by & 15)),
        "lshrrev_b16" => fast(|by: u16, a: u16| a >> (by & 15)),
        "ashrrev_i16" => fast(|by: u16, a: i16| a >> (by & 15)),
        "lshlrev_b32" => fastest(|by: u32, a: u32| a.wrapping_shl(by)),
        "lshrrev_b32" => fastest(|by: u32, a: u32| a.wrapping_shr(by)),
        "ashrrev_i32" => fastest(|by: u32, a: i32| a.wrapping_shr(by)),
        "lshlrev_b64" => fastest(|by: u32, a: u64| shift_left(a, by)),
        "lshrrev_b64" => fastest(|by: u32, a: u64| shift_right::<false>(a, by)),
        "ashrrev_i64" => fast(|by: u32, a: i64| shift_right::<true>(a as u64, by) as i64),
        "alignbit_b32" => fast(|a: u32, b: u32, by: u32| (concatenate(a, b) >> (by & 31)) as u32),
        "alignbyte_b32" => {
            slow(|a: u32, b: u32, by: u32| (concatenate(a, b) >> (8 * (by & 3))) as u32)
        }
        "bfe_u32" => fastest(|a: u32, offset: u32, width: u32| {
            a.wrapping_shr(offset) & !u32::MAX.wrapping_shl(width)
        }),
        "bfe_i32" => fast(|a: i32, offset: u32, width: u32| {
            let spare = width.wrapping_neg() & 31;
            if spare == 0 { 0 } else { a.wrapping_shr(offset) << spare >> spare }
        }),
        "bfi_b32" => fast(|mask: u32, a: u32, b: u32| mask & a | !mask & b),
        "bfm_b32" => {
            slow(|width: u32, offset: u32| (!u32::MAX.wrapping_shl(width)).wrapping_shl(offset))
        }
        "bfrev_b32" => fast(|a: u32| a.reverse_bits()),
        "bcnt_u32_b32" => fast(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "mbcnt_lo_u32_b32" => count_below().in_form(Form::LanesBelow(0)),
        "mbcnt_hi_u32_b32" => count_below().in_form(Form::LanesBelow(1)),
        "ffbh_u32" | "clz_i32_u32" => {
            fast(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() })
        }
        "ffbl_b32" | "ctz_i32_b32" => {
            fast(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() })
        }
        "ffbh_i32" | "cls_i32" => {
            slow(|a: i32| if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() })
        }
        "prng_b32" => slow(next_random),
        _ => return None,
    })
}

fn ordering(name: &str) -> Option<Kernel> {
    fn of<T: super::kernel::Value + Ord>(stem: &str) -> Option<Kernel> {
        Some(match stem {
            "min" => fast(|a: T, b: T| a.min(b)),
            "max" => fast(|a: T, b: T| a.max(b)),
            "min3" => fast(|a: T, b: T, c: T| a.min(b).min(c)),
            "max3" => fast(|a: T, b: T, c: T| a.max(b).max(c)),
            "med3" => fast(|a: T, b: T, c: T| a.max(b).min(c).max(a.min(b))),
            "minmax" => slow(|a: T, b: T, c: T| a.min(b).max(c)),
            "maxmin" => slow(|a: T, b: T, c: T| a.max(b).min(c)),
            _ => return None,
        })
    }
    match name.split_once('_')? {
        (stem, "u16") => of::<u16>(stem),
        (stem, "i16") => of::<i16>(stem),
        (stem, "u32") => of::<u32>(stem),
        (stem, "i32") => of::<i32>(stem),
        _ => None,
    }
}

/// The sum of the bytes' absolute differences; `masked` leaves out those where `reference` is zero.
fn byte_distance(a: u32, reference: u32, masked: bool) -> u64 {
    let pairs = a.to_le_bytes().into_iter().zip(reference.to_le_bytes());
    pairs.filter(|&(_, b)| !masked || b != 0).map(|(a, b)| u64::from(a.abs_diff(b))).sum()
}

/// The step of `v_prng_b32`, which stochastic conversions take between elements too.
pub(crate) fn next_random(state: u32) -> u32 {
    state << 1 ^ ((state >> 31) * 197)
}

/// Two of the four sums of `v_mqsad_u32_u8`, at the byte offsets from `first` on.
pub(crate) fn masked_distances(first: u8) -> Kernel {
    let kernel = slow(|e: &mut Env, a: u64, reference: u32, sums: u64| {
        let sum = |index: u8| {
            let distance =
                byte_distance((a >> (8 * (e.immediate + index))) as u32, reference, true);
            u64::from(narrow!(e, distance + (sums >> (32 * index) & 0xffff_ffff) => u32))
        };
        sum(0) | sum(1) << 32
    });
    kernel.with_immediate(first)
}

/// [`byte_distance`] at four byte offsets, each added to 16 bits of `sums`.
fn sliding_distance(env: &Env, a: u64, reference: u32, sums: u64, masked: bool) -> u64 {
    (0..4).fold(0, |result, index| {
        let sum = byte_distance((a >> (8 * index)) as u32, reference, masked)
            + (sums >> (16 * index) & 0xffff);
        result | u64::from(narrow!(env, sum => u16)) << (16 * index)
    })
}

#[inline(always)]
fn permuted_byte(high: u32, low: u32, selector: u32) -> u32 {
    let selector = selector & 0xff;
    let byte = if selector & 4 == 0 { low } else { high }.wrapping_shr(selector << 3);
    let sign = if selector & 2 == 0 { low } else { high }.wrapping_shr(selector << 4 | 15) & 1;
    let fill = if selector < 12 { sign != 0 } else { selector > 12 };
    (if selector < 8 { byte } else { u32::from(fill).wrapping_neg() }) & 0xff
}

fn bytewise(name: &str) -> Option<Kernel> {
    Some(match name {
        "perm_b32" => fast(
            #[inline(always)]
            |a: u32, b: u32, selectors: u32| {
                permuted_byte(a, b, selectors)
                    | permuted_byte(a, b, selectors >> 8) << 8
                    | permuted_byte(a, b, selectors >> 16) << 16
                    | permuted_byte(a, b, selectors >> 24) << 24
            },
        ),
        "lerp_u8" => slow(|a: u32, b: u32, c: u32| {
            let mean = |shift: u32| {
                ((a >> shift & 255) + (b >> shift & 255) + (c >> shift & 1)) >> 1 << shift
            };
            mean(0) | mean(8) | mean(16) | mean(24)
        }),
        "sad_u8" => slow(
            |e: &mut Env, a: u32, b: u32, c: u32| narrow!(e, byte_distance(a, b, false) + u64::from(c) => u32),
        ),
        "msad_u8" => slow(
            |e: &mut Env, a: u32, b: u32, c: u32| narrow!(e, byte_distance(a, b, true) + u64::from(c) => u32),
        ),
        "sad_hi_u8" => slow(
            |e: &mut Env, a: u32, b: u32, c: u32| narrow!(e, (byte_distance(a, b, false) << 16) + u64::from(c) => u32),
        ),
        "sad_u16" => slow(|e: &mut Env, a: u32, b: u32, c: u32| {
            let distance = (a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16);
            add(e, distance, c, false).0
        }),
        "sad_u32" => slow(|e: &mut Env, a: u32, b: u32, c: u32| add(e, a.abs_diff(b), c, false).0),
        "qsad_pk_u16_u8" => {
            slow(|e: &mut Env, a: u64, b: u32, c: u64| sliding_distance(e, a, b, c, false))
        }
        "mqsad_pk_u16_u8" => {
            slow(|e: &mut Env, a: u64, b: u32, c: u64| sliding_distance(e, a, b, c, true))
        }
        _ => return None,
    })
}
