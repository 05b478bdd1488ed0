//! Shows random instructions to the decoder and to LLVM's disassembler, which must agree.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::process::Command;

use zerocopy::IntoBytes;

use super::{Decoder, Gfx9, Gfx11, decode};
use crate::chip::{CHIPS, Chip};
use crate::instruction::{Footprint, Instruction, Op};

const SAMPLES_PER_OPCODE: u32 = 6;

/// A few random instructions for each opcode that executes.
fn samples(chip: &'static Chip, wave64: bool, random: &mut fastrand::Rng) -> Vec<Instruction> {
    let mut counts = HashMap::new();
    let mut samples = Vec::new();
    for _ in 0..150_000 {
        // Sparse operands get past LLVM's checks of reserved bits and alignment.
        let sparseness = random.u32(1..5);
        let mut sparse = || (0..sparseness).fold(u32::MAX, |bits, _| bits & random.u32(..));
        let mut words = [sparse(), sparse(), sparse(), 0];
        words[0] |= random.u32(..) << [8, 13, 16, 17, 18, 23][random.usize(..6)];
        words[0] |= [0, 0x7c00_0000, 0xbe00_0000, 0xc000_0000, 0xc000_0000][random.usize(..5)];
        match random.u8(..8) {
            0 => words[0] = words[0] & !0x1ff | [233, 249, 250, 255][random.usize(..4)],
            1 => words[1] = words[1] & !0x1ff | [233, 250, 255][random.usize(..3)],
            2 | 3 => words[1] |= 0x402_0100,
            _ => {}
        }
        // LLVM crashes on SDWA's reserved selectors.
        for field in [7 << 8, 3 << 11, 7 << 16, 7 << 24] {
            if words[0] & 0x1ff == 249 && words[1] & field == field {
                words[1] &= !field;
            }
        }
        let bits = words.iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(word));
        let Ok((encoding, number, _)) = Decoder::new(chip, wave64, 0, bits).classify() else {
            continue;
        };
        let count = counts.entry((encoding as u8, number)).or_insert(0);
        if *count < SAMPLES_PER_OPCODE {
            let instruction = decode(chip, wave64, 0, words);
            if !matches!(instruction.op, Op::Illegal | Op::NotModelled(_)) {
                *count += 1;
                samples.push(instruction);
            }
        }
    }
    samples
}

/// LLVM's first line for each sample, which is empty if it refuses the words.
fn disassemble(chip: &Chip, wave64: bool, samples: &[Instruction]) -> Vec<String> {
    let mut input = String::new();
    for sample in samples {
        // An `s_nop` follows, for LLVM to eat if it takes the instruction to be longer; then a separator.
        let words = [&sample.words[..sample.dwords.into()], &[0xbf80_0000]].concat();
        writeln!(input, "{:?}\n[0xbc 0x7a 0x80 0xbf]", words.as_bytes()).unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = Command::new("llvm-mc-22")
        .args(["-disassemble", "-show-encoding", "-triple=amdgcn-amd-amdhsa"])
        .arg(format!("-mcpu={}", chip.names[0]))
        .args(wave64.then_some("-mattr=+wavefrontsize64"))
        .args((chip.generation >= Gfx11).then_some("-mattr=+real-true16"))
        .arg(file.path())
        .stderr(std::process::Stdio::null())
        .output()
        .expect("llvm-mc-22");
    let text = String::from_utf8_lossy(&output.stdout);
    let first_line = |answer: &str| {
        answer.lines().find(|line| line.starts_with('\t')).unwrap_or_default().trim().to_owned()
    };
    let lines: Vec<_> = text.split("\ts_nop 0x7abc").map(first_line).collect();
    assert_eq!(lines.len(), samples.len() + 1, "llvm-mc stopped early on {}", chip.names[0]);
    lines
}

/// The highest registers in assembly such as `v[4:5], -|s3|, a7`.
fn footprint_of(operands: &str) -> Footprint {
    let mut footprint = Footprint::default();
    for word in operands.split([' ', ',', '|', '-', '(', ')']) {
        let last = word.get(1..).unwrap_or_default().trim_end_matches([']', '.', 'l', 'h']);
        let last = if last.starts_with('[') { last.rsplit(':').next().unwrap() } else { last };
        let highest = match word.chars().next() {
            Some('s') => &mut footprint.sgprs,
            Some('v') => &mut footprint.vgprs,
            Some('a') => &mut footprint.agprs,
            _ => continue,
        };
        *highest = last.parse::<u16>().map_or(*highest, |last| (last + 1).max(*highest));
    }
    footprint
}

#[test]
#[ignore = "needs llvm-mc-22"]
fn names_lengths_and_registers_equal_llvms() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut differences = BTreeMap::new();
    for chip in &CHIPS {
        let wave64 = chip.generation == Gfx9 || ["gfx1010", "gfx1150"].contains(&chip.names[0]);
        let (samples, mut compared) = (samples(chip, wave64, &mut random), 0);
        for (ours, line) in samples.iter().zip(disassemble(chip, wave64, &samples)) {
            let Some((text, encoding)) = line.split_once("; encoding: [") else { continue };
            let bytes: Vec<_> = encoding
                .trim_end_matches(']')
                .split(',')
                .map(|byte| u8::from_str_radix(&byte[2..], 16).ok())
                .collect();
            // Only what LLVM would itself write counts: it also reads some reserved bits and operands.
            let canonical = bytes
                .iter()
                .zip(ours.words[..ours.dwords.into()].as_bytes())
                .all(|(theirs, ours)| *theirs == Some(*ours));
            let agprs_unasked =
                !chip.unified_agprs && !text.starts_with("v_") && footprint_of(text).agprs > 0;
            if !canonical
                || agprs_unasked
                || text.contains("flat_scratch_base")
                || text.to_lowercase().contains("invalid")
            {
                continue;
            }
            let (name, operands) = text.rsplit(":: ").next().unwrap().split_once(' ').unwrap();
            let mut theirs = footprint_of(if text.contains("::") { text } else { operands });
            let same_name = ["", "_e32", "_e64", "_dpp", "_e64_dpp", "_sdwa"]
                .iter()
                .any(|suffix| name.strip_suffix(suffix) == Some(ours.name));
            if name.starts_with("v_pk_") && name.ends_with("32") {
                // LLVM prints both registers of a pair, even if only the first is read.
                theirs.sgprs -= u16::from(theirs.sgprs == ours.footprint.sgprs + 1);
                theirs.vgprs -= u16::from(theirs.vgprs == ours.footprint.vgprs + 1);
            }
            let same_registers = ours.footprint == theirs || matches!(ours.op, Op::Nothing);
            let agrees = same_name && 4 * usize::from(ours.dwords) == bytes.len() && same_registers;
            compared += 1;
            if !agrees {
                differences.insert(
                    name.to_owned(),
                    format!("{} {} | {ours} {:?}", chip.names[0], text.trim(), ours.footprint),
                );
            }
        }
        assert!(compared > 1000, "only {compared} instructions compared on {}", chip.names[0]);
    }
    assert!(differences.is_empty(), "{}", differences.into_values().collect::<Vec<_>>().join("\n"));
}
