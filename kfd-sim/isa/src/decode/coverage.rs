//! Counts the opcodes that execute, and holds the manual to the counts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::{Decoder, Gfx9};
use crate::chip::{CHIPS, Chip};
use crate::opcodes::table::{INSTRUCTION_SETS, OPCODES};
use crate::opcodes::{Encoding, Opcode};

/// The families of graphics instructions, and the parts of mnemonics that put an opcode in each.
const GRAPHICS: [(&str, &[&str]); 2] = [
    ("Images and ray tracing", &["image_", "_bvh_"]),
    (
        "Interpolation, exports and other graphics",
        &[
            "v_interp",
            "exp",
            "_param_load",
            "_direct_load",
            "screen_partition",
            "_gs_reg_",
            "sendmsghalt",
            "setkill",
        ],
    ),
];

/// The other opcodes that stay out, where `*` stands for any text, and why no kernel has them.
const EXCEPTIONS: [(&[&str], &str); 7] = [
    (&["ds_*_src2_*", "buffer_store_lds_dword"], "LLVM has no pattern or intrinsic for them"),
    (&["s_scratch_*", "s_dcache_discard*"], "LLVM uses neither scalar scratch nor discards"),
    (
        &["s_cbranch_*_fork", "s_cbranch_join", "s_setvskip", "s_subvector_loop_*"],
        "LLVM diverges by writing EXEC, and never in these ways",
    ),
    (&["s_rfe_restore_b64"], "It belongs in a handler that restores a saved context"),
    (&["s_alloc_vgpr"], "Dynamic VGPRs are for ray tracing's chain functions, not for kernels"),
    (
        &["ds_ordered_count"],
        "Only an intrinsic in LLVM's IR gives it, and it needs GDS, of which KFD gives a process none",
    ),
    (
        &["s_barrier_init", "s_barrier_join", "s_barrier_leave"],
        "LLVM 22 takes their builtins for gfx1200, but RDNA 4's manual has no named barriers",
    ),
];

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, rest)) => name
            .strip_prefix(start)
            .is_some_and(|name| (0..=name.len()).any(|skipped| matches(rest, &name[skipped..]))),
        None => pattern == name,
    }
}

fn executes(chip: &'static Chip, opcode: &Opcode) -> bool {
    // All scalar, all vector, a vector first, the workgroup's barrier twice, and an `f8f6f4` to follow.
    let vectors = 0x402_0100 << 32;
    let operands =
        [0, vectors | 0x100, 0x100 << 32, 193, 0xffff, vectors | (vectors | 0xd3ad_0000) << 64];
    // A move fills VOPD's first slot.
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
        "| Targets | LLVM's opcodes | Execute | Graphics | Exceptions | Other |\n| --- | --- | --- | --- | --- | --- |\n",
    );
    let (mut families, mut excepted) = (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
    for chip in &CHIPS {
        let (mut all, mut graphics, mut exceptions, mut other) = (0, 0, 0, Vec::new());
        for opcode in OPCODES.iter().filter(|opcode| opcode.is_on(chip)).inspect(|_| all += 1) {
            if executes(chip, opcode) {
                continue;
            }
            let name = opcode.name;
            // No transcendental may hide among the exports.
            let has = |part: &&str| name.contains(part) && !name.starts_with("v_exp");
            let mut patterns = EXCEPTIONS.iter().flat_map(|(patterns, _)| *patterns);
            if let Some(pattern) = patterns.find(|pattern| matches(pattern, name)) {
                excepted.insert(pattern);
                exceptions += 1;
            } else if let Some((family, _)) =
                GRAPHICS.iter().find(|(_, parts)| parts.iter().any(has))
            {
                families.entry(family).or_default().insert(name);
                graphics += 1;
            } else {
                other.push(name);
            }
        }
        assert!(other.is_empty(), "{} lacks {other:?}", chip.names[0]);
        let (names, execute) = (chip.names.join(", "), all - graphics - exceptions);
        writeln!(
            text,
            "| {names} | {all} | {execute} | {graphics} | {exceptions} | {} |",
            other.len()
        )
        .unwrap();
    }
    text += "\n| Graphics | Mnemonics | For example |\n| --- | --- | --- |\n";
    for (family, names) in families {
        let example = names.iter().nth(names.len() / 2).unwrap();
        writeln!(text, "| {family} | {} | `{example}` |", names.len()).unwrap();
    }
    text += "\n| Exceptions | Why no kernel has them |\n| --- | --- |\n";
    for (patterns, reason) in EXCEPTIONS {
        assert!(
            patterns.iter().all(|pattern| excepted.contains(pattern)),
            "some of {patterns:?} execute"
        );
        writeln!(text, "| `{}` | {reason} |", patterns.join("`, `")).unwrap();
    }
    text
}

#[test]
fn the_manual_gives_the_true_counts() {
    let page = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/reference/instructions.md"
    ))
    .unwrap();
    let tables = tables();
    assert!(page.contains(&tables), "docs/reference/instructions.md should say:\n\n{tables}");
}

#[test]
fn the_opcode_table_is_sorted_and_has_every_chip() {
    assert!(OPCODES.is_sorted_by_key(|opcode| (opcode.encoding, opcode.number)));
    assert_eq!(CHIPS.each_ref().map(|chip| chip.names[0]), INSTRUCTION_SETS);
}
