//! Has GCC lay out a header's structs and work out its constants: a small C program prints the Rust.
//!
//! These headers are packed, hold bitfields, or compile only inside the kernel, so bindgen does not
//! serve. The program gets their macros and the wanted declarations, and nothing else of them.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};

/// Patterns for whole names. Each must match something.
pub(super) struct Wanted {
    /// Macros and enumerators.
    pub(super) constants: &'static [&'static str],
    /// Constants that no macro names: a name, and C.
    pub(super) expressions: &'static [(&'static str, &'static str)],
    /// Whether constants have 64 bits, and not 32.
    pub(super) is_wide: bool,
    pub(super) structs: &'static [&'static str],
    /// Other types that the wanted structs are made of.
    pub(super) helpers: &'static [&'static str],
    /// Macros that take a run of bits from an array of eight dwords.
    pub(super) getters: &'static [&'static str],
}

impl Wanted {
    pub(super) const NOTHING: Self = Self {
        constants: &[],
        expressions: &[],
        is_wide: false,
        structs: &[],
        helpers: &[],
        getters: &[],
    };
}

/// Members that mean nothing, or that only the firmware uses and that come by the dozen.
const SKIPPED_MEMBERS: &str = r"__\w+|(reserved|padding)[\d_]*|\w*_(pkt_dw|midcmd_data|user_data_|doorbell_id)\d+|gws_\d+_val";

const PRELUDE: &str = r#"
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#define LITTLEENDIAN_CPU
#define le32_to_cpu(x) (x)
#define __packed __attribute__((packed))
#define __counted_by(member)
#define DECLARE_FLEX_ARRAY(type, name) struct { struct {} before_##name; type name[]; }

static void constant(const char *name, const char *type, unsigned long long value) {
    printf(value > 300 ? "pub const %s: %s = %#llx;\n" : "pub const %s: %s = %llu;\n", name, type, value);
}
static void member(const char *name, size_t offset, size_t size) {
    printf("pub const %s: Member = Member::new(%zu, %zu);\n", name, offset, size);
}
/* The bits of `bytes` that are set. */
static void bitfield(const char *name, const void *bytes, size_t size) {
    size_t first = 0, count = 0;
    for (size_t bit = 8 * size; bit--;)
        if (((const uint8_t *)bytes)[bit / 8] >> bit % 8 & 1) first = bit, count++;
    printf("pub const %s: Member = Member::bitfield(%zu, %zu);\n", name, first, count);
}
#define BITFIELD(type, name, path) { \
    type it; memset(&it, 0, sizeof it); it.path = ~it.path; bitfield(name, &it, sizeof it); }
#define GETTER(name) { \
    uint32_t read[8] = {0}; \
    for (int bit = 0; bit < 256; bit++) { \
        uint32_t dwords[8] = {0}; \
        dwords[bit / 32] = 1u << bit % 32; \
        if (name(dwords)) read[bit / 32] |= dwords[bit / 32]; \
    } \
    bitfield(#name, read, sizeof read); }
"#;

/// The Rust for what is `wanted` of `headers`.
pub(super) fn run(headers: &str, wanted: &Wanted) -> Result<String> {
    let text = Regex::new(r"(?s)/\*.*?\*/|//[^\n]*|\\\n")?.replace_all(headers, " ");
    let item = Regex::new(concat!(
        r"(?ms)^#pragma pack[^\n]*|^#define[ \t]+(?<macro>\w+)[^\n]*",
        r"|^(?:typedef )?(?<kind>struct|union|enum)\s*(?<tag>\w*)\s*\{(?<body>.*?)^\}[^;]*;"
    ))?;
    let enumerator = Regex::new(r"(?m)^\s*(\w+)")?;
    let [constants, structs, helpers, getters] =
        [wanted.constants, wanted.structs, wanted.helpers, wanted.getters].map(whole_names);
    let (constants, structs, helpers, getters) = (constants?, structs?, helpers?, getters?);

    let (mut declarations, mut types) = (String::new(), String::new());
    let (mut values, mut getter_names, mut found) = (Vec::new(), Vec::new(), Vec::new());
    for item in item.captures_iter(&text) {
        let part = |name| item.name(name).map_or("", |it| it.as_str());
        let (name, tag, body) = (part("macro"), part("tag"), part("body"));
        if part("kind") == "enum" {
            let names = enumerator.captures_iter(body).map(|it| it.extract::<1>().1[0]);
            let before = values.len();
            values.extend(names.filter(|name| constants.is_match(name)));
            if values.len() == before && !helpers.is_match(tag) {
                continue;
            }
        } else if structs.is_match(tag) {
            types += &print_struct(tag, body)?;
            found.push(tag);
        } else if constants.is_match(name) {
            values.push(name);
        } else if getters.is_match(name) {
            getter_names.push(name);
        } else if !tag.is_empty() && !helpers.is_match(tag) {
            continue;
        }
        writeln!(declarations, "{}", &item[0])?;
    }
    found.extend(values.iter().chain(&getter_names));
    for pattern in [wanted.constants, wanted.structs, wanted.getters].concat() {
        let regex = whole_names(&[pattern])?;
        ensure!(found.iter().any(|name| regex.is_match(name)), "nothing is called {pattern}");
    }

    let mut main = String::new();
    let ty = if wanted.is_wide { "u64" } else { "u32" };
    for (name, code) in values.iter().map(|&it| (it, it)).chain(wanted.expressions.iter().copied())
    {
        writeln!(main, "constant({name:?}, {ty:?}, {code});")?;
    }
    main.extend(getter_names.iter().map(|name| format!("GETTER({name})\n")));
    let import = if getter_names.is_empty() { "" } else { "use crate::Member;\n\n" };
    let program = format!("{PRELUDE}\n{declarations}\nint main(void) {{\n{main}{types}}}\n");
    Ok(import.to_owned() + &execute(&program)?)
}

fn whole_names(patterns: &[&str]) -> Result<Regex> {
    // With no pattern, it must not match the empty name either.
    let any = if patterns.is_empty() { " ".to_owned() } else { patterns.join("|") };
    Ok(Regex::new(&format!("^(?:{any})$"))?)
}

/// C that prints a module for one struct.
fn print_struct(tag: &str, body: &str) -> Result<String> {
    let member = Regex::new(r"([\w.]+)\s*(\[[^\]]*\])?\s*(:\s*\d+)?\s*(?:__counted_by\(\w+\))?;")?;
    let skipped = whole_names(&[SKIPPED_MEMBERS])?;
    // The members of `struct { … } name;` are reached as `name.member`.
    let body = Regex::new(r"struct\s*\{([^{}]*)\}\s*(\w+);")?.replace_all(body, |it: &Captures| {
        member.replace_all(&it[1], format!("{}.$0", &it[2])).into_owned()
    });

    let ty = format!("struct {tag}");
    let mut code = format!(
        r#"printf("\npub mod {tag} {{ use crate::Member;\n\npub const SIZE: usize = %zu;\n", sizeof({ty}));"#
    );
    let mut names = Vec::new();
    for found in member.captures_iter(&body) {
        let path = found.get(1).map_or("", |it| it.as_str());
        let name = path.rsplit('.').next().unwrap_or(path);
        // Each byte order declares the bitfields anew.
        if skipped.is_match(name) || names.contains(&name) {
            continue;
        }
        names.push(name);
        let size = match found.get(2).map(|it| it.as_str()) {
            Some("[]") => "0".to_owned(),
            _ => format!("sizeof((({ty} *)0)->{path})"),
        };
        match found.get(3) {
            Some(_) => writeln!(code, "BITFIELD({ty}, {name:?}, {path})")?,
            None => writeln!(code, "member({name:?}, offsetof({ty}, {path}), {size});")?,
        }
    }
    Ok(code + "puts(\"}\");\n")
}

fn execute(program: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let [source, binary] = ["probe.c", "probe"].map(|name| folder.path().join(name));
    fs::write(&source, program)?;
    let built = Command::new("gcc").arg("-w").arg(&source).arg("-o").arg(&binary).output();
    let built = built.context("cannot run gcc, which lays out the structs; install it")?;
    ensure!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let ran = Command::new(&binary).output()?;
    ensure!(ran.status.success(), "the probe ended with {}", ran.status);
    Ok(String::from_utf8(ran.stdout)?)
}
