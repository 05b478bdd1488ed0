//! `printf` against the host's C library.

use std::ffi::CString;

use kfd_hostcall::printf::{Format, Packing};

fn render(format: &str, arguments: &[&[u8]], strings: &[&str]) -> Option<String> {
    let (format, arguments) =
        (Format::parse(format.as_bytes(), Packing::Packed), arguments.concat());
    let text = format.render(&arguments, strings, 1 << 20)?;
    assert_eq!(format.argument_bytes(), arguments.len());
    assert_eq!(format.string_addresses(&arguments).len(), strings.len());
    Some(text.into_iter().map(char::from).collect())
}

/// What the host's `snprintf` gives.
macro_rules! host {
    ($format:expr $(, $argument:expr)*) => {{
        let (format, mut text) = (CString::new($format).unwrap(), vec![0u8; 100_000]);
        // SAFETY: the buffer is as long as stated, and each caller's arguments match its format.
        let length = unsafe {
            libc::snprintf(text.as_mut_ptr().cast(), text.len(), format.as_ptr() $(, $argument)*)
        };
        Some(text[..length as usize].iter().copied().map(char::from).collect::<String>())
    }};
}

/// Compares a conversion with random flags, width and precision, both written out and as `*`.
macro_rules! compare {
    ($random:ident, $flags:expr, $ending:expr, $value:expr, $bytes:expr, $strings:expr) => {{
        let flags: String = $flags.chars().filter(|_| $random.u8(..4) == 0).collect();
        let (width, precision) = ($random.i32(-30..30), $random.i32(-5..25));
        let format = format!("<%{flags}*.*{}>", $ending);
        let ours =
            render(&format, &[&width.to_le_bytes(), &precision.to_le_bytes(), $bytes], $strings);
        assert_eq!(
            ours,
            host!(&*format, width, precision, $value),
            "{format} {width} {precision} {:?}",
            $value
        );

        let width = if width > 0 { width.to_string() } else { String::new() };
        let precision = match precision {
            ..-1 => String::new(),
            -1 => ".".into(),
            _ => format!(".{precision}"),
        };
        let format = format!("<%{flags}{width}{precision}{}>", $ending);
        assert_eq!(
            render(&format, &[$bytes], $strings),
            host!(&*format, $value),
            "{format} {:?}",
            $value
        );
    }};
}

#[test]
fn integers_characters_strings_and_pointers_equal_the_hosts() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let wide = random.i64(..).checked_shr(random.u32(..72)).unwrap_or(0);
        let (narrow, letter) = (wide as i32, char::from(random.choice(*b"diuoxX").unwrap()));
        let ending = format!("{}{letter}", random.choice(["", "h", "hh"]).unwrap());
        compare!(random, "-+ #0", ending, narrow, &narrow.to_le_bytes(), &[]);
        let ending = format!("{}{letter}", random.choice(["l", "ll", "j", "z", "t"]).unwrap());
        compare!(random, "-+ #0", ending, wide, &wide.to_le_bytes(), &[]);
        compare!(random, "-", 'c', narrow, &narrow.to_le_bytes(), &[]);
        compare!(random, "-", 'p', wide | 1, &(wide | 1).to_le_bytes(), &[]);
        compare!(random, "-", 's', c"some text".as_ptr(), &[1; 8], &["some text\0"]);
    }
}

#[test]
fn floats_equal_the_hosts_to_the_last_digit() {
    let edges = [0.0, 0.5, 2.5, 9.5, 1e-5, 1e-4, 1e21, 5e-324, f64::MAX, f64::INFINITY, f64::NAN];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..10_000 {
        let magnitude = match random.u8(..4) {
            0 => random.choice(edges).unwrap(),
            1 => f64::from_bits(random.u64(..) >> random.choice([1, 12]).unwrap()),
            // Ties, in decimal and in hexadecimal.
            2 => f64::from(random.u16(..)) / f64::from(1 << random.u8(..16)),
            _ => random.f64() * 10f64.powi(random.i32(-8..12)),
        };
        let value = if random.bool() { magnitude } else { -magnitude };
        let letter = char::from(random.choice(*b"fFeEgGaA").unwrap());
        // glibc drops the zeros of a `%#g` that rounds up into the exponent form; C says not to.
        let rounds_up = format!("{magnitude:e}").starts_with('9') && "gG".contains(letter);
        let flags = if rounds_up { "-+ 0" } else { "-+ #0" };
        compare!(random, flags, letter, value, &value.to_le_bytes(), &[]);
    }
}

#[test]
fn precisions_beyond_every_real_digit_equal_the_hosts() {
    for format in ["%.1074f", "%.70000f", "%.70000e", "%.70000g", "%#.70000g", "%.70000a"] {
        for value in [5e-324, 0.1, f64::MAX] {
            assert_eq!(render(format, &[&value.to_le_bytes()], &[]), host!(format, value));
        }
    }
}

#[test]
fn numbered_arguments_equal_the_hosts() {
    let format = "%3$s %2$*1$.2f %1$d%% %3$.1s";
    let ours =
        render(format, &[&9i32.to_le_bytes(), &1.5f64.to_le_bytes(), &[1; 8]], &["ab", "ab"]);
    assert_eq!(ours, host!(format, 9, 1.5, c"ab".as_ptr()));
}

#[test]
fn c23_binary_and_exact_width_conversions_work() {
    let arguments: [&[u8]; 4] = [&[5, 0, 0, 0], &[5, 0, 0, 0], &[0xff, 1, 0, 0], &[0xff; 8]];
    let text = render("%#b %#08B %w8d %wf64x", &arguments, &[]);
    assert_eq!(text.unwrap(), "0b101 0B000101 -1 ffffffffffffffff");
}

#[test]
fn aligned_arguments_lie_as_in_a_c_struct() {
    #[repr(C)]
    struct Arguments(i32, f64, i32);
    let format = Format::parse(b"%d %g %c", Packing::Aligned);
    assert_eq!(format.argument_bytes(), std::mem::offset_of!(Arguments, 2) + 4);
    let bytes = [&[7, 0, 0, 0, 9, 9, 9, 9], &0.25f64.to_le_bytes()[..], b"x\0\0\0"].concat();
    assert_eq!(format.render(&bytes, &[""; 0], 100).unwrap(), b"7 0.25 x");
}

#[test]
fn unknown_conversions_and_percent_n_are_printed_as_written() {
    assert_eq!(render("%y %-5", &[], &[]).unwrap(), "%y %-5");
    assert_eq!(render("%n%s", &[&[1; 8], &[2; 8]], &["safe"]).unwrap(), "%nsafe");
}

#[test]
fn formats_that_ask_too_much_fail_without_doing_the_work() {
    for format in ["%99999999999999999999d", "%.2147483647d", "%2$d", "%5000$d", "%d%d"] {
        assert_eq!(render(format, &[&[0; 4]], &[]), None, "{format}");
    }
    assert_eq!(render("%*.*f", &[&i32::MIN.to_le_bytes(), &[0x7f; 4], &[0; 8]], &[]), None);
    assert_eq!(render("%s", &[&[1; 8]], &[]), None);
}
