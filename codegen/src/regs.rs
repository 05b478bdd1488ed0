//! The tables of `kfd-regs`.

mod header;
mod pack;

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context as _, Result, ensure};
use regex::Regex;

use crate::context::{Context, Input};
use crate::source::{LINUX, MESA};
use header::Register;
use pack::Tables;

const INCLUDE: &str = "drivers/gpu/drm/amd/include";
const MESA_BASES: &str = "src/amd/registers/parse_kernel_headers.py";

/// Segments that any header uses.
const SEGMENTS: usize = 3;

/// Where a chip's segment bases are written down.
#[derive(Clone, Copy)]
enum Bases {
    /// In the kernel's `*_ip_offset.h` for this chip.
    Linux(&'static str),
    /// The driver reads them from the chip; Mesa lists them under this level.
    Mesa(&'static str),
}

/// Targets, their GC header, a fragment that overrides it, and their bases. The GC version of each
/// target is in `kgd2kfd_probe`, in the kernel's `amdkfd/kfd_device.c`.
const CHIPS: &[(&[&str], &str, Option<&str>, Bases)] = &[
    (&["GFX900"], "9_0", None, Bases::Linux("vega10")),
    (&["GFX902", "GFX909"], "9_1", None, Bases::Linux("vega10")),
    (&["GFX904"], "9_2_1", None, Bases::Linux("vega10")),
    (&["GFX906"], "9_0", None, Bases::Linux("vega20")),
    (&["GFX908"], "9_0", Some("9_4_1"), Bases::Linux("arct")),
    (&["GFX90A"], "9_4_2", None, Bases::Linux("aldebaran")),
    (&["GFX90C"], "9_0", None, Bases::Linux("renoir")),
    (&["GFX942", "GFX950"], "9_4_3", None, Bases::Mesa("gfx940")),
    (&["GFX1010"], "10_1_0", None, Bases::Linux("navi10")),
    (&["GFX1011"], "10_1_0", None, Bases::Linux("navi12")),
    (&["GFX1012"], "10_1_0", None, Bases::Linux("navi14")),
    (&["GFX1013"], "10_1_0", None, Bases::Linux("cyan_skillfish")),
    (&["GFX1030", "GFX1031"], "10_3_0", None, Bases::Linux("sienna_cichlid")),
    (&["GFX1032"], "10_3_0", None, Bases::Linux("dimgrey_cavefish")),
    (&["GFX1033"], "10_3_0", None, Bases::Linux("vangogh")),
    (&["GFX1034"], "10_3_0", None, Bases::Linux("beige_goby")),
    (&["GFX1035", "GFX1036"], "10_3_0", None, Bases::Mesa("gfx103")),
    (&["GFX1100", "GFX1102", "GFX1103"], "11_0_0", None, Bases::Mesa("gfx11")),
    (&["GFX1101"], "11_0_3", None, Bases::Mesa("gfx11")),
    (&["GFX1150", "GFX1151", "GFX1152", "GFX1153"], "11_5_0", None, Bases::Mesa("gfx115")),
    (&["GFX1200", "GFX1201"], "12_0_0", None, Bases::Mesa("gfx12")),
];

pub(crate) fn generate(cx: &mut Context) -> Result<()> {
    let mut inputs = Vec::new();
    let mut headers = BTreeMap::new();
    for version in CHIPS.iter().flat_map(|chip| [Some(chip.1), chip.2]).flatten() {
        if !headers.contains_key(version) {
            headers.insert(version, read_header(cx, version, &mut inputs)?);
        }
    }

    let mut tables = Tables::default();
    let mut set_names = Vec::new();
    let (mut sets, mut chips) = (String::new(), String::new());
    for &(targets, version, fragment, bases) in CHIPS {
        let set = format!("GC_{}", fragment.unwrap_or(version));
        if !set_names.contains(&set) {
            let patch = fragment.map_or(&[][..], |fragment| &headers[fragment]);
            let pack::Set { by_name, by_offset, segments } =
                tables.add_set(&headers[version], patch)?;
            ensure!(segments <= SEGMENTS, "gc_{version} uses {segments} segments");
            let files = [version, fragment.unwrap_or(version)]
                .map(|version| format!("gc_{version}_offset.h"));
            writeln!(
                sets,
                "static {set}: Set = Set {{ headers: {files:?}, segments: {segments},
                    by_name: {by_name:?}, by_offset: {by_offset:?} }};"
            )?;
            set_names.push(set.clone());
        }
        let (input, from, values) = read_bases(cx, bases)?;
        inputs.push(input);
        let values = values.map(|base| format!("{base:#x}")).join(", ");
        for target in targets {
            writeln!(
                chips,
                "Chip {{ target: Target::{target}, set: &{set}, bases: [{values}], bases_from: {from:?} }},"
            )?;
        }
    }

    let code = format!(
        r#"use kfd_abi::Target;

        use crate::packed::{{Chip, Set}};

        pub(crate) const SEGMENTS: usize = {SEGMENTS};

        pub(crate) static NAMES: &str = include_str!("names.txt");
        pub(crate) static FIELDS: &[u8] = include_bytes!("fields.bin");
        pub(crate) static REGISTERS: &[u8] = include_bytes!("registers.bin");
        pub(crate) static INDEXES: &[u8] = include_bytes!("indexes.bin");

        {sets}
        pub(crate) static CHIPS: &[Chip] = &[{chips}];"#
    );
    for (file, bytes) in tables.into_files() {
        cx.emit_bytes(&format!("regs/src/generated/{file}"), bytes)?;
    }
    cx.emit_rust("regs/src/generated/tables.rs", &inputs, &code)
}

fn read_header(cx: &mut Context, version: &str, inputs: &mut Vec<Input>) -> Result<Vec<Register>> {
    let mut read = |part| cx.read(&LINUX, &format!("{INCLUDE}/asic_reg/gc/gc_{version}_{part}.h"));
    let (offsets, masks) = (read("offset")?, read("sh_mask")?);
    let registers =
        header::parse(&offsets.text, &masks.text).with_context(|| format!("in gc_{version}"))?;
    inputs.extend([offsets, masks]);
    Ok(registers)
}

/// The file that holds the bases, how to name it to a user, and their values.
fn read_bases(cx: &mut Context, bases: Bases) -> Result<(Input, String, [u32; SEGMENTS])> {
    let (input, from, pattern) = match bases {
        Bases::Linux(chip) => {
            let file = format!("{chip}_ip_offset.h");
            let defines =
                (0..SEGMENTS).map(|at| format!(r"#define GC_BASE__INST0_SEG{at}\s+(\w+)\s+"));
            (cx.read(&LINUX, &format!("{INCLUDE}/{file}"))?, file, defines.collect())
        }
        Bases::Mesa(level) => {
            let pattern = format!(r"'{level}': \[\s*\[{}", r"(\w+), ".repeat(SEGMENTS));
            (cx.read(&MESA, MESA_BASES)?, format!("Mesa's table for {level}"), pattern)
        }
    };
    let found = Regex::new(&pattern)?.captures(&input.text);
    let found = found.with_context(|| format!("{} gives no segment bases", input.name))?;
    let mut values = [0; SEGMENTS];
    for (at, value) in values.iter_mut().enumerate() {
        *value = header::number(&found[at + 1])?.try_into()?;
    }
    Ok((input, from, values))
}
