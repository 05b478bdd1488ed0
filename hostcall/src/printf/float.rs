//! `%f`, `%e`, `%g` and `%a`. The decimal digits come from `core::fmt`, which rounds exactly.

use alloc::{format, string::String};

use super::{Field, parse::Flags};

/// No `f64` has a non-zero digit further than this after the point.
const EXACT_DIGITS: usize = 1074;

/// A magnitude as text: digits with or without a point, more zeros, and an exponent.
#[derive(Default)]
pub(super) struct Number {
    digits: String,
    zeros: usize,
    exponent: String,
}

pub(super) fn convert(
    value: f64,
    letter: u8,
    flags: Flags,
    precision: Option<usize>,
    number: &mut Number,
) -> Field<'_> {
    let (magnitude, places, finite) = (value.abs(), precision.unwrap_or(6), value.is_finite());
    *number = match letter.to_ascii_lowercase() {
        _ if value.is_nan() => Number { digits: "nan".into(), ..Number::default() },
        _ if !finite => Number { digits: "inf".into(), ..Number::default() },
        b'f' => fixed(magnitude, places),
        b'e' => scientific(magnitude, places).0,
        b'g' => general(magnitude, places.max(1), flags.alternate),
        _ => hexadecimal(magnitude, precision),
    };
    if finite && flags.alternate && !number.digits.contains('.') {
        number.digits.push('.');
    }
    if letter.is_ascii_uppercase() {
        number.digits.make_ascii_uppercase();
        number.exponent.make_ascii_uppercase();
    }
    Field {
        sign: flags.sign(value.is_sign_negative()),
        prefix: match letter {
            b'a' if finite => "0x",
            b'A' if finite => "0X",
            _ => "",
        },
        leading_zeros: 0,
        body: number.digits.as_bytes(),
        trailing_zeros: number.zeros,
        suffix: &number.exponent,
        pads_with_zeros: flags.zero && finite,
    }
}

fn fixed(magnitude: f64, places: usize) -> Number {
    let exact = places.min(EXACT_DIGITS);
    Number { digits: format!("{magnitude:.exact$}"), zeros: places - exact, ..Number::default() }
}

fn scientific(magnitude: f64, places: usize) -> (Number, i64) {
    let exact = places.min(EXACT_DIGITS);
    let text = format!("{magnitude:.exact$e}");
    let (digits, power) = text.split_once('e').expect("the format has an exponent");
    let power = power.parse().expect("the exponent is a small integer");
    let exponent = format!("e{power:+03}");
    (Number { digits: digits.into(), zeros: places - exact, exponent }, power)
}

fn general(magnitude: f64, significant: usize, keep_zeros: bool) -> Number {
    let (mut number, power) = scientific(magnitude, significant - 1);
    if (-4..significant as i64).contains(&power) {
        number = fixed(magnitude, (significant as i64 - 1 - power) as usize);
    }
    if !keep_zeros && number.digits.contains('.') {
        number.zeros = 0;
        number.digits.truncate(number.digits.trim_end_matches('0').trim_end_matches('.').len());
    }
    number
}

fn hexadecimal(magnitude: f64, precision: Option<usize>) -> Number {
    const FRACTION_DIGITS: usize = 13;
    let (biased, fraction) = (magnitude.to_bits() >> 52, magnitude.to_bits() & ((1 << 52) - 1));
    let (significand, power) = match (biased, fraction) {
        (0, 0) => (0, 0),
        (0, _) => (fraction, -1022),
        _ => (1 << 52 | fraction, biased as i32 - 1023),
    };
    let needed = FRACTION_DIGITS.saturating_sub(fraction.trailing_zeros() as usize / 4);
    let places = precision.unwrap_or(needed);
    let exact = places.min(FRACTION_DIGITS);

    let unit = 1u64 << (4 * (FRACTION_DIGITS - exact));
    let (kept, dropped) = (significand / unit, significand % unit);
    let rounded = kept + u64::from(2 * dropped + (kept & 1) > unit);
    let mut digits = format!("{rounded:0length$x}", length = exact + 1);
    if exact > 0 {
        digits.insert(1, '.');
    }
    Number { digits, zeros: places - exact, exponent: format!("p{power:+}") }
}
