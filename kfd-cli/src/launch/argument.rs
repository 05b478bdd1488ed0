//! The `KIND:VALUE` arguments of `kfd launch`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{OsStringValueParser, TypedValueParser};

use crate::number;

pub(super) const HELP: &str = "\
Each ARG is one of:
  u32:7, i8:-1, f32:0.5   a number; any of Rust's types from u8 to i128, f32 and f64
  in:FILE                 a buffer that holds the file's raw bytes
  inout:FILE              the same, written back afterwards
  out:FILE:BYTES          a zeroed buffer, written to the file afterwards
  bytes:HEX               a struct or vector by value, as hex digits in memory order
  lds:BYTES               an OpenCL __local pointer
  null                    a null pointer

A launch that fails changes no file.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Argument {
    Value(Vec<u8>),
    In(PathBuf),
    InOut(PathBuf),
    Out(PathBuf, usize),
    Lds(u32),
    Null,
}

/// File names need not be UTF-8.
#[derive(Clone)]
pub(super) struct Parser;

impl TypedValueParser for Parser {
    type Value = Argument;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        text: &OsStr,
    ) -> Result<Argument, clap::Error> {
        OsStringValueParser::new()
            .try_map(|text| parse(text.as_bytes()))
            .parse_ref(command, arg, text)
    }
}

fn parse(text: &[u8]) -> Result<Argument> {
    let colon = |byte: &u8| *byte == b':';
    let Some(at) = text.iter().position(colon) else {
        ensure!(
            text.eq_ignore_ascii_case(b"null"),
            "say its kind first, as in u32:7, f32:0.5 or in:FILE"
        );
        return Ok(Argument::Null);
    };
    let (kind, rest) =
        (String::from_utf8_lossy(&text[..at]).trim().to_ascii_lowercase(), &text[at + 1..]);
    let value = String::from_utf8_lossy(rest);
    Ok(match kind.as_str() {
        "in" => Argument::In(path(rest)?),
        "inout" => Argument::InOut(path(rest)?),
        "out" => {
            let at =
                rest.iter().rposition(colon).context("an output needs its size: out:FILE:BYTES")?;
            Argument::Out(
                path(&rest[..at])?,
                number::parse(&String::from_utf8_lossy(&rest[at + 1..]))?,
            )
        }
        "lds" => Argument::Lds(number::parse(&value)?),
        "bytes" => Argument::Value(hex_bytes(&value)?),
        "f32" => Argument::Value(
            float(&value, f32::is_infinite, |whole| whole as f32)?.to_le_bytes().into(),
        ),
        "f64" => Argument::Value(
            float(&value, f64::is_infinite, |whole| whole as f64)?.to_le_bytes().into(),
        ),
        _ => Argument::Value(integer(&kind, &value)?),
    })
}

fn path(bytes: &[u8]) -> Result<PathBuf> {
    ensure!(!bytes.is_empty(), "the file's name is missing");
    Ok(OsStr::from_bytes(bytes).into())
}

fn hex_bytes(text: &str) -> Result<Vec<u8>> {
    let digits = text.chars().filter(|digit| !digit.is_whitespace() && *digit != '_');
    let digits = digits.map(|digit| digit.to_digit(16)).collect::<Option<Vec<_>>>();
    let digits = digits
        .filter(|digits| digits.len() % 2 == 0)
        .context("write two hex digits for each byte, with no 0x")?;
    Ok(digits.chunks(2).map(|pair| (pair[0] * 16 + pair[1]) as u8).collect())
}

fn float<T: Copy + std::str::FromStr>(
    text: &str,
    is_infinite: fn(T) -> bool,
    convert: fn(i128) -> T,
) -> Result<T> {
    let text = text.trim().replace('_', "");
    let value = match (text.parse(), number::sign_and_magnitude(&text)) {
        (Ok(value), _) => value,
        (_, Ok((negative, whole))) => {
            convert(i128::try_from(whole)? * if negative { -1 } else { 1 })
        }
        _ => bail!("write a number such as 2, 0.5 or -1e-3, with a point and no comma"),
    };
    ensure!(
        !is_infinite(value) || text.to_ascii_lowercase().contains("inf"),
        "the number is too large for its type"
    );
    Ok(value)
}

fn integer(kind: &str, text: &str) -> Result<Vec<u8>> {
    let (signed, bits) = match kind.split_at_checked(1) {
        Some((sign @ ("u" | "i"), bits @ ("8" | "16" | "32" | "64" | "128" | "size"))) => {
            (sign == "i", bits.parse().unwrap_or(64u32))
        }
        _ => bail!(
            "the kinds are u8 to u128, i8 to i128, usize, isize, f32, f64, in, inout, out, bytes, lds and null"
        ),
    };
    let (negative, magnitude) = number::sign_and_magnitude(text)?;
    let max = u128::MAX >> (128 - bits + u32::from(signed));
    let below_zero = if signed { max + 1 } else { 0 };
    let sign = if signed { "-" } else { "" };
    ensure!(
        magnitude <= if negative { below_zero } else { max },
        "{kind} holds {sign}{below_zero} to {max}"
    );
    let value = if negative { magnitude.wrapping_neg() } else { magnitude };
    Ok(value.to_le_bytes()[..bits as usize / 8].to_vec())
}

#[cfg(test)]
mod tests {
    use super::{Argument, parse};

    #[test]
    fn numbers_have_the_bytes_that_rust_gives_them() {
        let cases: [(&str, &[u8]); 11] = [
            ("u8:255", &[255]),
            ("i8:-128", &i8::MIN.to_le_bytes()),
            ("U32: 0xDEAD_beef", &0xdead_beef_u32.to_le_bytes()),
            ("i64:-0x10", &(-16i64).to_le_bytes()),
            ("usize:+7", &7u64.to_le_bytes()),
            ("i128:-170141183460469231731687303715884105728", &i128::MIN.to_le_bytes()),
            ("f32:0.1", &0.1f32.to_le_bytes()),
            ("f32:-0", &(-0.0f32).to_le_bytes()),
            ("f32:0x10", &16f32.to_le_bytes()),
            ("f64:-inf", &f64::NEG_INFINITY.to_le_bytes()),
            ("bytes:01 02_ff", &[1, 2, 255]),
        ];
        for (text, bytes) in cases {
            assert_eq!(parse(text.as_bytes()).unwrap(), Argument::Value(bytes.into()), "{text}");
        }
    }

    #[test]
    fn a_value_that_its_type_cannot_hold_is_refused_with_the_reason() {
        let cases = [
            ("u8:256", "u8 holds 0 to 255"),
            ("i8:128", "i8 holds -128 to 127"),
            ("u32:-1", "u32 holds 0 to"),
            ("u32:1.5", "whole number"),
            ("u32:0x-1", "whole number"),
            ("f32:1e39", "too large"),
            ("f32:1,5", "no comma"),
            ("7", "kind first"),
            ("int:7", "the kinds are"),
            ("é8:7", "the kinds are"),
            ("out:file", "needs its size"),
            ("in:", "name is missing"),
            ("bytes:123", "two hex digits"),
        ];
        for (text, reason) in cases {
            let error = parse(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(reason), "{text}: {error}");
        }
    }

    #[test]
    fn a_file_name_may_hold_colons() {
        assert_eq!(parse(b"out:a:b:0x10").unwrap(), Argument::Out("a:b".into(), 16));
        assert_eq!(parse(b"in:a:b").unwrap(), Argument::In("a:b".into()));
    }
}
