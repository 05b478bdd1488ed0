//! The scalar unit's integer operations.

use super::compare::{EQUAL, GREATER, LESS, relations};
use super::kernel::Kind::{self, Absent, Int32, Int64, Uint64};

/// From two sources, the destination's old value and SCC to the new value and SCC.
///
/// 32-bit operands come zero-extended, and a 32-bit result may have anything above.
pub(crate) type ScalarFn = fn(u64, u64, u64, bool) -> (u64, bool);

/// A scalar operation and the types of its operands.
#[derive(Clone, Copy)]
pub(crate) struct ScalarOperation {
    pub(crate) apply: ScalarFn,
    pub(crate) result: Kind,
    pub(crate) sources: [Kind; 2],
}

/// Sets SCC if the result is not zero.
fn tested(result: impl Into<u64>) -> (u64, bool) {
    let result = result.into();
    (result, result != 0)
}

/// Bit 32 of an exact sum or difference goes to SCC.
fn carried(exact: u64) -> (u64, bool) {
    (exact, exact >> 32 != 0)
}

fn overflowed((result, overflow): (i32, bool)) -> (u64, bool) {
    (result as u64, overflow)
}

fn chosen(first: bool, a: u64, b: u64) -> (u64, bool) {
    (if first { a } else { b }, first)
}

/// A count of bits, or -1 if there is nothing to find.
fn position(found: bool, count: u32, scc: bool) -> (u64, bool) {
    (if found { count.into() } else { u64::MAX }, scc)
}

fn low_bits(count: u64) -> u64 {
    !u64::MAX.checked_shl(count as u32).unwrap_or(0)
}

fn signed_field(value: i64, offset: u64, control: u64) -> u64 {
    match (control >> 16 & 127).min(64) {
        0 => 0,
        width => (value >> offset << (64 - width) >> (64 - width)) as u64,
    }
}

/// Bit `4n` says whether any of the bits `4n` to `4n + 3` is set.
fn quads(mask: u64) -> u64 {
    (mask | mask >> 1 | mask >> 2 | mask >> 3) & 0x1111_1111_1111_1111
}

/// Bitwise operations, which also have `saveexec` and `wrexec` forms.
pub(crate) fn logic(stem: &str, wide: bool) -> Option<ScalarFn> {
    if wide { logic_within::<{ u64::MAX }>(stem) } else { logic_within::<0xffff_ffff>(stem) }
}

fn logic_within<const MASK: u64>(stem: &str) -> Option<ScalarFn> {
    Some(match stem {
        "and" => |a, b, _, _| tested(a & b),
        "or" => |a, b, _, _| tested(a | b),
        "xor" => |a, b, _, _| tested(a ^ b),
        "nand" => |a, b, _, _| tested(!(a & b) & MASK),
        "nor" => |a, b, _, _| tested(!(a | b) & MASK),
        "xnor" => |a, b, _, _| tested(!(a ^ b) & MASK),
        "andn1" | "and_not0" => |a, b, _, _| tested(!a & b),
        "andn2" | "and_not1" => |a, b, _, _| tested(a & !b),
        "orn1" | "or_not0" => |a, b, _, _| tested((!a | b) & MASK),
        "orn2" | "or_not1" => |a, b, _, _| tested((a | !b) & MASK),
        _ => return None,
    })
}

/// Operations that come as `_b32` and `_b64`.
fn of_either_width<const BITS: u64>(stem: &str) -> Option<ScalarOperation> {
    let word = if BITS == 64 { Uint64 } else { Int32 };
    let (unary, binary) = ([word, word, Absent], [word; 3]);
    let (shift, count, test, set) =
        ([word, word, Int32], [Int32, word, Absent], [Absent, word, Int32], [word, Int32, Absent]);
    let ([result, a, b], apply): (_, ScalarFn) = match stem {
        "mov" => (unary, |a, _, _, scc| (a, scc)),
        "cmov" => (unary, |a, _, old, scc| chosen(scc, a, old)),
        "cselect" => (binary, |a, b, _, scc| chosen(scc, a, b)),
        "not" => (unary, |a, _, _, _| tested(!a & low_bits(BITS))),
        "brev" => (unary, |a, _, _, scc| (a.reverse_bits() >> (64 - BITS), scc)),
        "wqm" => (unary, |a, _, _, _| tested(quads(a) * 15)),
        "quadmask" => (unary, |a, _, _, _| {
            tested((0..16).map(|quad| (quads(a) >> (4 * quad) & 1) << quad).sum::<u64>())
        }),
        "lshl" => (shift, |a, b, _, _| tested(a << (b % BITS) & low_bits(BITS))),
        "lshr" => (shift, |a, b, _, _| tested(a >> (b % BITS))),
        "bfe" => (shift, |a, b, _, _| tested(a >> (b % BITS) & low_bits(b >> 16 & 127))),
        "bfm" => ([word, Int32, Int32], |a, b, _, scc| (low_bits(a % BITS) << (b % BITS), scc)),
        "bcnt0_i32" => (count, |a, _, _, _| tested(BITS as u32 - a.count_ones())),
        "bcnt1_i32" => (count, |a, _, _, _| tested(a.count_ones())),
        "ff0_i32" => (count, |a, _, _, scc| position(a != low_bits(BITS), a.trailing_ones(), scc)),
        "ff1_i32" | "ctz_i32" => (count, |a, _, _, scc| position(a != 0, a.trailing_zeros(), scc)),
        "flbit_i32" | "clz_i32" => {
            (count, |a, _, _, scc| position(a != 0, (a << (64 - BITS)).leading_zeros(), scc))
        }
        "bitset0" => (set, |a, _, old, scc| (old & !(1 << (a % BITS)), scc)),
        "bitset1" => (set, |a, _, old, scc| (old | 1 << (a % BITS), scc)),
        "bitcmp0" => (test, |a, b, _, _| (0, a >> (b % BITS) & 1 == 0)),
        "bitcmp1" => (test, |a, b, _, _| (0, a >> (b % BITS) & 1 != 0)),
        _ => (binary, logic(stem, BITS == 64)?),
    };
    Some(ScalarOperation { apply, result, sources: [a, b] })
}

fn comparison(name: &str) -> Option<ScalarOperation> {
    fn test<const RELATIONS: u8>(signed: bool) -> ScalarFn {
        fn holds<T: Ord>(relations: u8, a: T, b: T) -> (u64, bool) {
            (0, relations >> (a.cmp(&b) as i8 + 1) & 1 != 0)
        }
        if signed {
            |a, b, _, _| holds(RELATIONS, a as i32, b as i32)
        } else {
            |a, b, _, _| holds(RELATIONS, a, b)
        }
    }
    let (predicate, operands) = name.strip_prefix("cmp_")?.split_once('_')?;
    let (kind, signed) = match operands {
        "i32" => (Int32, true),
        "u32" => (Int32, false),
        "u64" => (Uint64, false),
        _ => return None,
    };
    let apply = match relations(predicate)? {
        LESS => test::<LESS>(signed),
        EQUAL => test::<EQUAL>(signed),
        GREATER => test::<GREATER>(signed),
        other if other & GREATER == 0 => test::<{ LESS | EQUAL }>(signed),
        other if other & LESS == 0 => test::<{ GREATER | EQUAL }>(signed),
        _ => test::<{ LESS | GREATER }>(signed),
    };
    Some(ScalarOperation { apply, result: Absent, sources: [kind; 2] })
}

/// The operation with this mnemonic, less its `s_`.
pub(crate) fn operation(name: &str) -> Option<ScalarOperation> {
    let (unary, binary, wide) = ([Int32, Int32, Absent], [Int32; 3], [Uint64; 3]);
    let ([result, a, b], apply): (_, ScalarFn) = match name {
        "add_u32" | "add_co_u32" => (binary, |a, b, _, _| carried(a + b)),
        "sub_u32" | "sub_co_u32" => (binary, |a, b, _, _| carried(a.wrapping_sub(b))),
        "addc_u32" | "add_co_ci_u32" => (binary, |a, b, _, scc| carried(a + b + u64::from(scc))),
        "subb_u32" | "sub_co_ci_u32" => {
            (binary, |a, b, _, scc| carried(a.wrapping_sub(b + u64::from(scc))))
        }
        "add_i32" | "add_co_i32" => {
            (binary, |a, b, _, _| overflowed((a as i32).overflowing_add(b as i32)))
        }
        "sub_i32" | "sub_co_i32" => {
            (binary, |a, b, _, _| overflowed((a as i32).overflowing_sub(b as i32)))
        }
        "add_nc_u64" => (wide, |a, b, _, scc| (a.wrapping_add(b), scc)),
        "sub_nc_u64" => (wide, |a, b, _, scc| (a.wrapping_sub(b), scc)),
        "mul_u64" => (wide, |a, b, _, scc| (a.wrapping_mul(b), scc)),
        "mul_i32" => (binary, |a, b, _, scc| (a * b, scc)),
        "mul_hi_u32" => (binary, |a, b, _, scc| ((a * b) >> 32, scc)),
        "mul_hi_i32" => {
            (binary, |a, b, _, scc| ((i64::from(a as i32) * i64::from(b as i32)) as u64 >> 32, scc))
        }
        "lshl1_add_u32" => (binary, |a, b, _, _| carried((a << 1) + b)),
        "lshl2_add_u32" => (binary, |a, b, _, _| carried((a << 2) + b)),
        "lshl3_add_u32" => (binary, |a, b, _, _| carried((a << 3) + b)),
        "lshl4_add_u32" => (binary, |a, b, _, _| carried((a << 4) + b)),
        "min_u32" => (binary, |a, b, _, _| chosen(a < b, a, b)),
        "max_u32" => (binary, |a, b, _, _| chosen(a >= b, a, b)),
        "min_i32" => (binary, |a, b, _, _| chosen((a as i32) < b as i32, a, b)),
        "max_i32" => (binary, |a, b, _, _| chosen(a as i32 >= b as i32, a, b)),
        "abs_i32" => (unary, |a, _, _, _| tested((a as i32).unsigned_abs())),
        "absdiff_i32" => (binary, |a, b, _, _| tested((a.wrapping_sub(b) as i32).unsigned_abs())),
        "ashr_i32" => (binary, |a, b, _, _| tested((a as i32 >> (b & 31)) as u32)),
        "ashr_i64" => ([Int64, Int64, Int32], |a, b, _, _| tested((a as i64 >> (b & 63)) as u64)),
        "bfe_i32" => {
            (binary, |a, b, _, _| tested(signed_field((a as i32).into(), b & 31, b) as u32))
        }
        "bfe_i64" => {
            ([Int64, Int64, Int32], |a, b, _, _| tested(signed_field(a as i64, b & 63, b)))
        }
        "sext_i32_i8" => (unary, |a, _, _, scc| (a as i8 as u64, scc)),
        "sext_i32_i16" => (unary, |a, _, _, scc| (a as i16 as u64, scc)),
        "flbit_i32" | "cls_i32" => (unary, |a, _, _, scc| {
            let differing = a as i32 ^ a as i32 >> 31;
            position(differing != 0, differing.leading_zeros(), scc)
        }),
        "flbit_i32_i64" | "cls_i32_i64" => ([Int32, Int64, Absent], |a, _, _, scc| {
            let differing = a as i64 ^ a as i64 >> 63;
            position(differing != 0, differing.leading_zeros(), scc)
        }),
        "bitreplicate_b64_b32" => ([Uint64, Int32, Absent], |a, _, _, scc| {
            ((0..32).map(|bit| ((a >> bit & 1) * 3) << (2 * bit)).sum(), scc)
        }),
        "pack_ll_b32_b16" => (binary, |a, b, _, scc| (a & 0xffff | b << 16, scc)),
        "pack_lh_b32_b16" => (binary, |a, b, _, scc| (a & 0xffff | b & 0xffff_0000, scc)),
        "pack_hl_b32_b16" => (binary, |a, b, _, scc| (a >> 16 | b << 16, scc)),
        "pack_hh_b32_b16" => (binary, |a, b, _, scc| (a >> 16 | b & 0xffff_0000, scc)),
        _ => {
            return comparison(name).or_else(|| match name.rsplit_once('_')? {
                (stem, "b32" | "u32") => of_either_width::<32>(stem),
                (stem, "b64" | "u64") => of_either_width::<64>(stem),
                _ => None,
            });
        }
    };
    Some(ScalarOperation { apply, result, sources: [a, b] })
}
