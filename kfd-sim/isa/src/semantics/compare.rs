//! Comparisons. Each type has one operation, whose immediate lists the relations that give true.

use super::float::{Env, Float, Format, Half};
use super::kernel::{Kernel, Kind, Value, fast, fastest, slow};

pub(super) const LESS: u8 = 1;
pub(super) const EQUAL: u8 = 2;
pub(super) const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// The relations for which the predicate `name` holds.
pub(super) fn relations(name: &str) -> Option<u8> {
    Some(match name {
        "f" => 0,
        "lt" => LESS,
        "eq" => EQUAL,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "lg" | "ne" => LESS | GREATER,
        "ge" => GREATER | EQUAL,
        "o" => LESS | EQUAL | GREATER,
        "u" => UNORDERED,
        "t" | "tru" => 15,
        _ => 15 ^ relations(name.strip_prefix('n')?)?,
    })
}

#[inline(always)]
fn holds<T: PartialOrd>(relations: u8, a: T, b: T) -> bool {
    let (less, equal, greater) = (a < b, a == b, a > b);
    let wanted = |relation: u8| relations & relation != 0;
    (less & wanted(LESS))
        | (equal & wanted(EQUAL))
        | (greater & wanted(GREATER))
        | (!(less | equal | greater) & wanted(UNORDERED))
}

fn integers<T: Value + Ord>() -> Kernel {
    fast(|env: &mut Env, a: T, b: T| holds(env.immediate, a, b))
}

fn floats<F: Float>() -> Kernel {
    fast(|env: &mut Env, a: F, b: F| holds(env.immediate, a.host(), b.host()))
}

/// The commonest comparisons, compiled for their one predicate.
fn common<T: Value + PartialOrd>(relations: u8) -> Kernel {
    fn only<T: Value + PartialOrd, const RELATIONS: u8>() -> Kernel {
        fastest(|a: T, b: T| holds(RELATIONS, a, b))
    }
    match relations {
        1 => only::<T, 1>(),
        2 => only::<T, 2>(),
        3 => only::<T, 3>(),
        4 => only::<T, 4>(),
        5 => only::<T, 5>(),
        6 => only::<T, 6>(),
        _ => fast(|env: &mut Env, a: T, b: T| holds(env.immediate, a, b)),
    }
}

/// The bit that `v_cmp_class` tests for this number.
fn class_of(format: Format, bits: u64) -> u32 {
    let magnitude = bits & (format.sign() - 1);
    if magnitude > format.infinity() {
        return u32::from(!format.is_signalling(bits));
    }
    let size = [magnitude > 0, magnitude & format.infinity() != 0, magnitude == format.infinity()];
    let size = size.into_iter().map(u32::from).sum::<u32>();
    if bits & format.sign() == 0 { 6 + size } else { 5 - size }
}

fn class<F: Float>(unflushed: Kind) -> Kernel {
    let mut kernel = slow(|a: F, classes: u32| classes >> class_of(F::FORMAT, a.bits()) & 1 != 0);
    kernel.sources[0] = unflushed;
    if unflushed.is_16_bit() {
        kernel.sources[1] = Kind::Int16;
    }
    kernel
}

pub(super) fn operation(name: &str) -> Option<Kernel> {
    let (predicate, operands) =
        name.strip_prefix("cmp_").or(name.strip_prefix("cmpx_"))?.split_once('_')?;
    let kernel = match (predicate, operands) {
        ("class", "f16") => return Some(class::<Half>(Kind::HalfBits)),
        ("class", "f32") => return Some(class::<f32>(Kind::Int32)),
        ("class", "f64") => return Some(class::<f64>(Kind::DoubleBits)),
        (_, "f16") => floats::<Half>(),
        (_, "f32") => common::<f32>(relations(predicate)?),
        (_, "f64") => floats::<f64>(),
        (_, "u16") => integers::<u16>(),
        (_, "i16") => integers::<i16>(),
        (_, "u32") => common::<u32>(relations(predicate)?),
        (_, "i32") => common::<i32>(relations(predicate)?),
        (_, "u64") => common::<u64>(relations(predicate)?),
        (_, "i64") => integers::<i64>(),
        _ => return None,
    };
    Some(kernel.with_immediate(relations(predicate)?))
}
