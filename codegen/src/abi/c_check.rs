//! Has GCC confirm every constant, size and offset that libclang and bindgen gave. The generated
//! Rust asserts the same sizes and offsets, so rustc and GCC are held to one set of numbers.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::bindings::{Bindings, Record};

const MACROS: &str = "
#include <assert.h>
#include <stddef.h>
#define EQUAL(c, rust) static_assert((c) == rust##ull, #c \" is not \" #rust);
#define BITS(c) (sizeof(c) == 8 ? (unsigned long long)(c) : (unsigned)(c))
";

/// Compiles `code` and the assertions as `file`, whose ending chooses between C and C++.
pub(super) fn run(bindings: &Bindings, file: &Path, code: &str, flags: &[&str]) -> Result<()> {
    let mut out = format!("{code}\n{MACROS}");
    for (name, value) in &bindings.constants {
        writeln!(out, "EQUAL(BITS({name}), {value:#x})")?;
    }
    // An anonymous type is named after its holder, and is checked through it.
    let is_anonymous = |record: &Record| {
        bindings.records.iter().any(|holder| {
            holder
                .fields
                .iter()
                .any(|field| record.name == format!("{}_{}", holder.name, field.name))
        })
    };
    for record in bindings.records.iter().filter(|record| !is_anonymous(record)) {
        let tag = if record.is_union { "union" } else { "struct" };
        let c_type = format!("{tag} {}", record.name);
        writeln!(out, "EQUAL(sizeof({c_type}), {})", record.size)?;
        writeln!(out, "EQUAL(__alignof__({c_type}), {})", record.align)?;
        assert_fields(&mut out, bindings, &c_type, record, "", 0)?;
    }
    fs::write(file, out)?;

    let done = Command::new("gcc").arg("-fsyntax-only").args(flags).arg(file).output();
    let done = done.context("cannot run gcc, which checks the bindings; install gcc and g++")?;
    let messages = String::from_utf8_lossy(&done.stderr);
    let errors: Vec<_> = messages.lines().filter(|line| line.contains("error")).collect();
    ensure!(done.status.success(), "gcc disagrees with bindgen:\n{}", errors.join("\n"));
    Ok(())
}

/// Asserts the place and size of each field of `record`, which lies at `path` and `base` in `c_type`.
fn assert_fields(
    out: &mut String,
    bindings: &Bindings,
    c_type: &str,
    record: &Record,
    path: &str,
    base: usize,
) -> Result<()> {
    for field in &record.fields {
        let Some(offset) = field.offset.map(|offset| base + offset) else { continue };
        if field.is_anonymous_union() {
            assert_fields(out, bindings, c_type, bindings.record(&field.ty)?, path, offset)?;
            continue;
        }
        // bindgen puts an underscore after a Rust keyword.
        let path = format!("{path}{}", field.name.trim_end_matches('_'));
        writeln!(out, "EQUAL(offsetof({c_type}, {path}), {offset})")?;
        let size = bindings.size_of(&field.ty)?;
        if size > 0 {
            writeln!(out, "EQUAL(sizeof((({c_type} *)0)->{path}), {size})")?;
        }
        if let Ok(inner) = bindings.record(&field.ty) {
            assert_fields(out, bindings, c_type, inner, &format!("{path}."), offset)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::headers::Headers;
    use super::*;

    #[test]
    #[ignore = "needs libclang and gcc"]
    fn any_number_that_differs_from_the_compilers_is_caught() {
        let code = "#define WIDE 0xfffffffffffff000ull
                    enum { TOP = 1 << 31 };
                    struct s { char a; int b; union { short c; struct { int d, e; } f; }; };";
        let bindings = Headers::new().unwrap().parse("s.h", code, &["s", "WIDE", "TOP"]).unwrap();
        assert_eq!(bindings.constants, [("WIDE".into(), !0xfff), ("TOP".into(), 1 << 31)]);

        let folder = tempfile::tempdir().unwrap();
        for (from, to, named) in [
            ("f000ull", "e000ull", "BITS(WIDE)"),
            ("0xffffffff", "0x", "BITS(WIDE)"),
            ("char a; int b;", "int b; char a;", "offsetof(struct s, b)"),
            ("short c", "int c", "->c)"),
            ("d, e", "e, d", "offsetof(struct s, f.e)"),
            ("f; };", "f; }; int g;", "sizeof(struct s)"),
        ] {
            let changed = code.replace(from, to);
            let error = run(&bindings, &folder.path().join("s.h"), &changed, &[]).unwrap_err();
            assert!(error.to_string().contains(named), "{to}: {error}");
        }
    }
}
