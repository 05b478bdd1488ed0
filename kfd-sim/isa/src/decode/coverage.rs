//! Counts the opcodes that execute, and holds the manual to the counts.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::{Decoder, Gfx9};
use crate::chip::{CHIPS, Chip};
use crate::generated::opcodes::{INSTRUCTION_SETS, OPCODES};
use crate::opcodes::{Encoding, Opcode};

/// Each family that does not execute, and the parts of mnemonics that put an opcode in it.
const FAMILIES: [(&str, &[&str]); 9] = [
    ("Images and ray tracing", &["image_", "_bvh_"]),
    ("Formatted buffers", &["_format_"]),
    (
        "Interpolation and other graphics",
        &["v_interp", "screen_partition", "_gs_reg_", "sendmsghalt", "setkill"],
    ),
    (
        "8-, 6- and 4-bit floats, stochastic rounding",
        &["fp8", "bf8", "f8f6f4", "cvt_scalef32", "cvt_sr_", "ld_scale"],
    ),
    ("Sparse, XF32 and 4x4 double matrices", &["smfmac", "swmmac", "xf32", "f64_4x4x4"]),
    ("Transposing, block and LDS-direct transfers", &["_tr_", "_block", "_lds_"]),
    (
        "GDS, semaphores and named barriers",
        &["gws_sema", "ordered_", "s_barrier_", "barrier_state", "_src2_", "condxchg"],
    ),
    (
        "Fork and join, sub-vector loops, VSKIP, dynamic VGPRs",
        &["_fork", "_join", "subvector", "vskip", "alloc_vgpr", "rfe_restore"],
    ),
    (
        "Scalar scratch, cache discard, `v_mqsad_u32_u8`",
        &["s_scratch_", "dcache_discard", "mqsad_u32"],
    ),
];

fn executes(chip: &'static Chip, opcode: &Opcode) -> bool {
    // All scalar, all vector, a vector first, the workgroup's barrier twice, and a move in VOPD's first slot.
    let operands = [0, 0x402_0100 << 32 | 0x100, 0x100 << 32, 193, 0xffff];
    let first_slot = if opcode.encoding == Encoding::Vopd { 8 << 22 } else { 0 };
    let decodes = |bits: u128| {
        let bits =
            if opcode.encoding == Encoding::Vop3p { bits & !0xffff } else { bits | first_slot };
        Decoder::new(chip, chip.generation == Gfx9, 0, bits)
            .operation(opcode.encoding, opcode.number.into(), opcode.name)
            .is_ok()
    };
    // These two mean an illegal instruction.
    ["s_code_end", "v_illegal"].contains(&opcode.name) || operands.into_iter().any(decodes)
}

fn tables() -> String {
    let mut text = String::from(
        "| Targets | LLVM's opcodes | Execute | Graphics | Other |\n| --- | --- | --- | --- | --- |\n",
    );
    let mut missing = BTreeMap::<usize, Vec<_>>::new();
    for chip in &CHIPS {
        let (mut all, mut graphics, mut other) = (0, 0, 0);
        for opcode in OPCODES.iter().filter(|opcode| opcode.is_on(chip)).inspect(|_| all += 1) {
            if !executes(chip, opcode) {
                let family = FAMILIES
                    .iter()
                    .position(|(_, parts)| parts.iter().any(|part| opcode.name.contains(part)));
                let family = family.unwrap_or_else(|| panic!("{} is in no family", opcode.name));
                *if family < 3 { &mut graphics } else { &mut other } += 1;
                missing.entry(family).or_default().push(opcode.name);
            }
        }
        writeln!(
            text,
            "| {} | {all} | {} | {graphics} | {other} |",
            chip.names.join(", "),
            all - graphics - other
        )
        .unwrap();
    }
    text += "\n| Family that does not execute | Mnemonics | For example |\n| --- | --- | --- |\n";
    for (family, mut names) in missing {
        names.sort_unstable();
        names.dedup();
        writeln!(
            text,
            "| {} | {} | `{}` |",
            FAMILIES[family].0,
            names.len(),
            names[names.len() / 2]
        )
        .unwrap();
    }
    text
}

#[test]
fn the_manual_gives_the_true_counts() {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/instructions.md"))
            .unwrap();
    let tables = tables();
    assert!(page.contains(&tables), "docs/instructions.md should say:\n\n{tables}");
}

#[test]
fn the_opcode_table_is_sorted_and_has_every_chip() {
    assert!(OPCODES.is_sorted_by_key(|opcode| (opcode.encoding, opcode.number)));
    assert_eq!(CHIPS.each_ref().map(|chip| chip.names[0]), INSTRUCTION_SETS);
}
