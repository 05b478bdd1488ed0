//! The scalar unit's integer operations.

use super::compare::{EQUAL, GREATER, LESS, relations};
use super::kernel::Kind::{self, Absent, Int32, Int64, Uint64};
use super::kernel::conjure;
use crate::registers::sgpr;
use crate::step::{Context, Cursor, Passed, Registers, StepFn};

#[derive(Clone, Copy)]
pub(crate) struct ScalarFn {
    pub(crate) call: Plain,
    /// For the common ones, a step that takes [`ScalarOperands`].
    pub(crate) step: Option<StepFn>,
    /// For those that work out lane masks, steps whose first or second source is [`Passed`].
    pub(crate) passing: Option<[StepFn; 2]>,
}

/// From two sources, the destination's old value and SCC to the new value and SCC.
///
/// 32-bit operands come zero-extended, and a 32-bit result may have anything above.
type Plain = fn(u64, u64, u64, bool) -> (u64, bool);

/// Each pair of SGPRs is a low and a high dword. A source is its SGPRs or its constant, and the
/// other is zero.
#[derive(Clone, Copy)]
pub(crate) struct ScalarOperands {
    pub(crate) constants: [u64; 2],
    pub(crate) sources: [[u8; 2]; 2],
    pub(crate) destination: [u8; 2],
}

/// No operand has more than `BITS` bits. The source of index `PASSED`, if there is one, is passed.
unsafe fn step<
    const BITS: u64,
    const PASSED: usize,
    F: Fn(u64, u64, bool) -> (u64, bool) + 'static,
>(
    at: Cursor,
    registers: Registers,
    context: Context,
    passed: Passed,
) -> Passed {
    // SAFETY: as for any `StepFn`.
    unsafe {
        let ScalarOperands { constants, sources, destination } = at.operands();
        let source = |index: usize| {
            let ([low, high], constant) = (sources[index], constants[index]);
            match BITS {
                32 if index == PASSED => passed.value().into(),
                32 => u64::from(registers.sgpr(low) | constant as u32),
                _ => {
                    u64::from(registers.sgpr(low))
                        | u64::from(registers.sgpr(high)) << 32
                        | constant
                }
            }
        };
        let (result, scc) = conjure::<F>()(source(0), source(1), registers.sgpr(sgpr::SCC) != 0);
        registers.set_sgpr(sgpr::SCC, scc.into());
        registers.set_sgpr(destination[0], result as u32);
        if BITS == 64 {
            registers.set_sgpr(destination[1], (result >> 32) as u32);
        }
        at.go_on(registers, context, Passed::new(result as u32))
    }
}

/// An operation that is also compiled as a step. It ignores the destination's old value.
fn fast<const BITS: u64, F: Fn(u64, u64, bool) -> (u64, bool) + 'static>(_: F) -> ScalarFn {
    ScalarFn { step: Some(step::<BITS, 2, F>), ..slow(|a, b, _, scc| conjure::<F>()(a, b, scc)) }
}

/// As [`fast`], for one that steers divergent lanes.
fn masking<const BITS: u64, F: Fn(u64, u64, bool) -> (u64, bool) + 'static>(
    closure: F,
) -> ScalarFn {
    let passing: Option<[StepFn; 2]> =
        const { if BITS == 32 { Some([step::<BITS, 0, F>, step::<BITS, 1, F>]) } else { None } };
    ScalarFn { passing, ..fast::<BITS, F>(closure) }
}

fn slow(call: Plain) -> ScalarFn {
    ScalarFn { call, step: None, passing: None }
}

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
    if wide { logic_within::<64>(stem) } else { logic_within::<32>(stem) }
}

fn logic_within<const BITS: u64>(stem: &str) -> Option<ScalarFn> {
    Some(match stem {
        "and" => masking::<BITS, _>(|a, b, _| tested(a & b)),
        "or" => masking::<BITS, _>(|a, b, _| tested(a | b)),
        "xor" => masking::<BITS, _>(|a, b, _| tested(a ^ b)),
        "nand" => slow(|a, b, _, _| tested(!(a & b) & low_bits(BITS))),
        "nor" => slow(|a, b, _, _| tested(!(a | b) & low_bits(BITS))),
        "xnor" => slow(|a, b, _, _| tested(!(a ^ b) & low_bits(BITS))),
        "andn1" | "and_not0" => fast::<BITS, _>(|a, b, _| tested(!a & b)),
        "andn2" | "and_not1" => masking::<BITS, _>(|a, b, _| tested(a & !b)),
        "orn1" | "or_not0" => slow(|a, b, _, _| tested((!a | b) & low_bits(BITS))),
        "orn2" | "or_not1" => fast::<BITS, _>(|a, b, _| tested((a | !b) & low_bits(BITS))),
        _ => return None,
    })
}

pub(crate) fn mov(wide: bool) -> ScalarFn {
    let unchanged = |a, _, scc| (a, scc);
    if wide { fast::<64, _>(unchanged) } else { fast::<32, _>(unchanged) }
}

/// Operations that come as `_b32` and `_b64`.
fn of_either_width<const BITS: u64>(stem: &str) -> Option<ScalarOperation> {
    let word = if BITS == 64 { Uint64 } else { Int32 };
    let (unary, binary) = ([word, word, Absent], [word; 3]);
    let (shift, count, test, set) =
        ([word, word, Int32], [Int32, word, Absent], [Absent, word, Int32], [word, Int32, Absent]);
    let ([result, a, b], apply) = match stem {
        "mov" => (unary, mov(BITS == 64)),
        "cmov" => (unary, slow(|a, _, old, scc| chosen(scc, a, old))),
        "cselect" => (binary, fast::<BITS, _>(|a, b, scc| chosen(scc, a, b))),
        "not" => (unary, slow(|a, _, _, _| tested(!a & low_bits(BITS)))),
        "brev" => (unary, slow(|a, _, _, scc| (a.reverse_bits() >> (64 - BITS), scc))),
        "wqm" => (unary, slow(|a, _, _, _| tested(quads(a) * 15))),
        "quadmask" => (
            unary,
            slow(|a, _, _, _| {
                tested((0..16).map(|quad| (quads(a) >> (4 * quad) & 1) << quad).sum::<u64>())
            }),
        ),
        "lshl" => (shift, fast::<BITS, _>(|a, b, _| tested(a << (b % BITS) & low_bits(BITS)))),
        "lshr" => (shift, fast::<BITS, _>(|a, b, _| tested(a >> (b % BITS)))),
        "bfe" => (shift, slow(|a, b, _, _| tested(a >> (b % BITS) & low_bits(b >> 16 & 127)))),
        "bfm" => {
            ([word, Int32, Int32], slow(|a, b, _, scc| (low_bits(a % BITS) << (b % BITS), scc)))
        }
        "bcnt0_i32" => (count, slow(|a, _, _, _| tested(BITS as u32 - a.count_ones()))),
        "bcnt1_i32" => (count, slow(|a, _, _, _| tested(a.count_ones()))),
        "ff0_i32" => {
            (count, slow(|a, _, _, scc| position(a != low_bits(BITS), a.trailing_ones(), scc)))
        }
        "ff1_i32" | "ctz_i32" => {
            (count, slow(|a, _, _, scc| position(a != 0, a.trailing_zeros(), scc)))
        }
        "flbit_i32" | "clz_i32" => {
            (count, slow(|a, _, _, scc| position(a != 0, (a << (64 - BITS)).leading_zeros(), scc)))
        }
        "bitset0" => (set, slow(|a, _, old, scc| (old & !(1 << (a % BITS)), scc))),
        "bitset1" => (set, slow(|a, _, old, scc| (old | 1 << (a % BITS), scc))),
        "bitcmp0" => (test, slow(|a, b, _, _| (0, a >> (b % BITS) & 1 == 0))),
        "bitcmp1" => (test, slow(|a, b, _, _| (0, a >> (b % BITS) & 1 != 0))),
        _ => (binary, logic(stem, BITS == 64)?),
    };
    Some(ScalarOperation { apply, result, sources: [a, b] })
}

fn comparison(name: &str) -> Option<ScalarOperation> {
    fn test<const RELATIONS: u8>(kind: Kind, signed: bool) -> ScalarFn {
        fn holds<T: Ord>(relations: u8, a: T, b: T) -> (u64, bool) {
            (0, relations >> (a.cmp(&b) as i8 + 1) & 1 != 0)
        }
        match (kind, signed) {
            (Int32, true) => fast::<32, _>(|a, b, _| holds(RELATIONS, a as i32, b as i32)),
            (Int32, false) => fast::<32, _>(|a, b, _| holds(RELATIONS, a, b)),
            _ => slow(|a, b, _, _| holds(RELATIONS, a, b)),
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
        LESS => test::<LESS>(kind, signed),
        EQUAL => test::<EQUAL>(kind, signed),
        GREATER => test::<GREATER>(kind, signed),
        other if other & GREATER == 0 => test::<{ LESS | EQUAL }>(kind, signed),
        other if other & LESS == 0 => test::<{ GREATER | EQUAL }>(kind, signed),
        _ => test::<{ LESS | GREATER }>(kind, signed),
    };
    Some(ScalarOperation { apply, result: Absent, sources: [kind; 2] })
}

/// The operation with this mnemonic, less its `s_`.
pub(crate) fn operation(name: &str) -> Option<ScalarOperation> {
    let (unary, binary, wide) = ([Int32, Int32, Absent], [Int32; 3], [Uint64; 3]);
    let ([result, a, b], apply) = match name {
        "add_u32" | "add_co_u32" => (binary, fast::<32, _>(|a, b, _| carried(a + b))),
        "sub_u32" | "sub_co_u32" => (binary, fast::<32, _>(|a, b, _| carried(a.wrapping_sub(b)))),
        "addc_u32" | "add_co_ci_u32" => {
            (binary, fast::<32, _>(|a, b, scc| carried(a + b + u64::from(scc))))
        }
        "subb_u32" | "sub_co_ci_u32" => {
            (binary, slow(|a, b, _, scc| carried(a.wrapping_sub(b + u64::from(scc)))))
        }
        "add_i32" | "add_co_i32" => {
            (binary, fast::<32, _>(|a, b, _| overflowed((a as i32).overflowing_add(b as i32))))
        }
        "sub_i32" | "sub_co_i32" => {
            (binary, fast::<32, _>(|a, b, _| overflowed((a as i32).overflowing_sub(b as i32))))
        }
        "add_nc_u64" => (wide, slow(|a, b, _, scc| (a.wrapping_add(b), scc))),
        "sub_nc_u64" => (wide, slow(|a, b, _, scc| (a.wrapping_sub(b), scc))),
        "mul_u64" => (wide, slow(|a, b, _, scc| (a.wrapping_mul(b), scc))),
        "mul_i32" => (binary, fast::<32, _>(|a, b, scc| (a * b, scc))),
        "mul_hi_u32" => (binary, slow(|a, b, _, scc| ((a * b) >> 32, scc))),
        "mul_hi_i32" => (
            binary,
            slow(|a, b, _, scc| ((i64::from(a as i32) * i64::from(b as i32)) as u64 >> 32, scc)),
        ),
        "lshl1_add_u32" => (binary, slow(|a, b, _, _| carried((a << 1) + b))),
        "lshl2_add_u32" => (binary, slow(|a, b, _, _| carried((a << 2) + b))),
        "lshl3_add_u32" => (binary, slow(|a, b, _, _| carried((a << 3) + b))),
        "lshl4_add_u32" => (binary, slow(|a, b, _, _| carried((a << 4) + b))),
        "min_u32" => (binary, slow(|a, b, _, _| chosen(a < b, a, b))),
        "max_u32" => (binary, slow(|a, b, _, _| chosen(a >= b, a, b))),
        "min_i32" => (binary, slow(|a, b, _, _| chosen((a as i32) < b as i32, a, b))),
        "max_i32" => (binary, slow(|a, b, _, _| chosen(a as i32 >= b as i32, a, b))),
        "abs_i32" => (unary, slow(|a, _, _, _| tested((a as i32).unsigned_abs()))),
        "absdiff_i32" => {
            (binary, slow(|a, b, _, _| tested((a.wrapping_sub(b) as i32).unsigned_abs())))
        }
        "ashr_i32" => (binary, fast::<32, _>(|a, b, _| tested((a as i32 >> (b & 31)) as u32))),
        "ashr_i64" => {
            ([Int64, Int64, Int32], slow(|a, b, _, _| tested((a as i64 >> (b & 63)) as u64)))
        }
        "bfe_i32" => {
            (binary, slow(|a, b, _, _| tested(signed_field((a as i32).into(), b & 31, b) as u32)))
        }
        "bfe_i64" => {
            ([Int64, Int64, Int32], slow(|a, b, _, _| tested(signed_field(a as i64, b & 63, b))))
        }
        "sext_i32_i8" => (unary, slow(|a, _, _, scc| (a as i8 as u64, scc))),
        "sext_i32_i16" => (unary, slow(|a, _, _, scc| (a as i16 as u64, scc))),
        "flbit_i32" | "cls_i32" => (
            unary,
            slow(|a, _, _, scc| {
                let differing = a as i32 ^ a as i32 >> 31;
                position(differing != 0, differing.leading_zeros(), scc)
            }),
        ),
        "flbit_i32_i64" | "cls_i32_i64" => (
            [Int32, Int64, Absent],
            slow(|a, _, _, scc| {
                let differing = a as i64 ^ a as i64 >> 63;
                position(differing != 0, differing.leading_zeros(), scc)
            }),
        ),
        "bitreplicate_b64_b32" => (
            [Uint64, Int32, Absent],
            slow(|a, _, _, scc| ((0..32).map(|bit| ((a >> bit & 1) * 3) << (2 * bit)).sum(), scc)),
        ),
        "pack_ll_b32_b16" => (binary, slow(|a, b, _, scc| (a & 0xffff | b << 16, scc))),
        "pack_lh_b32_b16" => (binary, slow(|a, b, _, scc| (a & 0xffff | b & 0xffff_0000, scc))),
        "pack_hl_b32_b16" => (binary, slow(|a, b, _, scc| (a >> 16 | b << 16, scc))),
        "pack_hh_b32_b16" => (binary, slow(|a, b, _, scc| (a >> 16 | b & 0xffff_0000, scc))),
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
