//! The software GPU's tables of opcodes and buffer formats, found by showing each to LLVM's disassembler.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

const LLVM_MC: &str = "llvm-mc-22";

/// One chip for each distinct instruction set, with its generation.
const INSTRUCTION_SETS: [(&str, u8); 14] = [
    ("gfx900", 9),
    ("gfx904", 9),
    ("gfx906", 9),
    ("gfx908", 9),
    ("gfx90a", 9),
    ("gfx942", 9),
    ("gfx950", 9),
    ("gfx1010", 10),
    ("gfx1011", 10),
    ("gfx1013", 10),
    ("gfx1030", 10),
    ("gfx1100", 11),
    ("gfx1150", 11),
    ("gfx1200", 12),
];

/// `s_nop 0x7abc`, which follows each candidate so that output lines can be matched to input.
const SEPARATOR: u32 = 0xbf80_7abc;
/// `s_nop 0`, there to be eaten by instructions that take a literal.
const FILLER: u32 = 0xbf80_0000;

/// How to spell every opcode of an encoding.
struct Space {
    encoding: &'static str,
    dwords: usize,
    fixed: u128,
    opcodes: u32,
    place: Box<dyn Fn(u128) -> u128>,
    /// Operand bits to try in turn, since some opcodes refuse all zeros.
    operands: Vec<u128>,
}

impl Space {
    fn new(encoding: &'static str, dwords: usize, fixed: u128, shift: u32, opcodes: u32) -> Self {
        let place = Box::new(move |opcode| opcode << shift);
        Self { encoding, dwords, fixed, opcodes, place, operands: vec![0] }
    }

    fn trying(mut self, operands: &[u128]) -> Self {
        self.operands.extend(operands);
        self
    }

    fn placed(self, place: fn(u128) -> u128) -> Self {
        Self { place: Box::new(place), ..self }
    }
}

fn alu_spaces(generation: u8) -> Vec<Space> {
    let (vop3, vop3_opcodes, vop3p) = if generation == 9 {
        (0x34 << 26, 0x380, 0x1a7 << 23)
    } else {
        (0x35 << 26, 0x400, 0xcc << 24)
    };
    let (one, two, three) = (0x100 << 32, 0x2_0100 << 32, 0x402_0100 << 32);
    let high_halves = 3 << 59 | 1 << 14;
    let mut spaces = vec![
        Space::new("Sop2", 1, 2 << 30, 23, 0x60),
        Space::new("Sopk", 1, 0xb << 28, 23, 0x1d),
        Space::new("Sop1", 1, 0x17d << 23, 8, 256),
        Space::new("Sopc", 1, 0x17e << 23, 16, 128),
        Space::new("Sopp", 1, 0x17f << 23, 16, 128),
        Space::new("Vop1", 1, 0x3f << 25, 9, 256).trying(&[0x100]),
        Space::new("Vop2", 1, 0, 25, 0x3e).trying(&[0x100]),
        Space::new("Vopc", 1, 0x3e << 25, 17, 256),
        Space::new("Vop3", 2, vop3, 16, vop3_opcodes).trying(&[one, 0x7e]),
        Space::new("Vop3p", 2, vop3p, 16, 128).trying(&[
            three,
            three | high_halves,
            two | high_halves,
            one | high_halves,
        ]),
    ];
    spaces.push(Space::new(
        "Export",
        2,
        if generation == 9 { 0x31 << 26 } else { 0x3e << 26 },
        0,
        1,
    ));
    spaces.push(match generation {
        9 => Space::new("Interpolation", 1, 0x35 << 26, 16, 4),
        10 => Space::new("Interpolation", 1, 0x32 << 26, 16, 4),
        _ => Space::new("Interpolation", 2, 0xcd << 24, 16, 32).trying(&[three]),
    });
    if generation >= 11 {
        spaces.push(Space::new("LdsDirect", 1, 0xce << 24, 20, 4));
        // The second slot has every opcode of the first. Opcode 8, a move, fills the first.
        spaces.push(Space::new("Vopd", 2, 0x32 << 26 | 8 << 22, 17, 32));
    }
    spaces
}

fn memory_spaces(generation: u8) -> Vec<Space> {
    let mut spaces = Vec::new();
    let segments = ["Flat", "Scratch", "Global"].into_iter().zip(0u128..);
    if generation == 12 {
        let (off, returns) = (0x7c, 1 << 52);
        spaces.push(Space::new("Smem", 2, 0x3d << 26, 13, 64));
        spaces.push(Space::new("Ds", 2, 0x36 << 26, 18, 256));
        for (name, segment) in segments {
            let space = Space::new(name, 3, 0x3b << 26 | segment << 24, 14, 256);
            spaces.push(space.trying(&[off, off | returns]));
        }
        spaces.push(Space::new("Buffer", 3, 0x31 << 26, 14, 256).trying(&[1 << 55]));
        let image = [1 << 22, 3 << 22, 15 << 22, 15 << 22 | 1 << 4];
        spaces.push(Space::new("Image", 3, 0x34 << 26, 14, 256).trying(&image));
        spaces.push(Space::new("Sample", 3, 0x39 << 26, 14, 256).trying(&image));
        return spaces;
    }
    let (smem, ds_shift, gds) =
        if generation == 9 { (0x30, 17, 1 << 16) } else { (0x3d, 18, 1 << 17) };
    let (segment_shift, glc) = if generation == 11 { (16, 1 << 14) } else { (14, 1 << 16) };
    let off = [0x7f << 48, 0x7d << 48, 0x7c << 48][usize::from(generation - 9)];
    spaces.push(Space::new("Smem", 2, smem << 26, 18, 256));
    spaces.push(Space::new("Ds", 2, 0x36 << 26, ds_shift, 256).trying(&[gds]));
    for (name, segment) in segments {
        let space = Space::new(name, 2, 0x37 << 26 | segment << segment_shift, 18, 128);
        spaces.push(space.trying(&[off, off | glc]));
    }
    let buffer_opcodes = if generation == 9 { 128 } else { 256 };
    spaces
        .push(Space::new("Buffer", 2, 0x38 << 26, 18, buffer_opcodes).trying(&[1 << 14, 1 << 16]));
    let typed = Space::new("TypedBuffer", 2, 0x3a << 26, 15, 16);
    let image = Space::new("Image", 2, 0x3c << 26, 18, buffer_opcodes).trying(&[
        1 << 8,
        3 << 8,
        15 << 8,
        15 << 8 | 1 << 15 | 1 << 12,
        15 << 8 | 1 << 15 | 1 << 7,
    ]);
    if generation == 10 {
        spaces.push(typed.placed(|opcode| (opcode & 7) << 16 | opcode >> 3 << 53));
        spaces.push(image.placed(|opcode| (opcode & 127) << 18 | opcode >> 7));
    } else {
        spaces.extend([typed, image]);
    }
    spaces
}

fn write_block(text: &mut String, words: impl Iterator<Item = u32>) {
    let bytes: Vec<_> = words.flat_map(u32::to_le_bytes).map(|byte| format!("{byte:#x}")).collect();
    // Brackets stop the disassembler from resynchronising inside a bad instruction.
    let _ = writeln!(text, "[{}]", bytes.join(" "));
}

fn disassemble(chip: &str, generation: u8, input: &str) -> Result<String> {
    let mut child = Command::new(LLVM_MC)
        .args(["-disassemble", "-triple=amdgcn-amd-amdhsa", &format!("-mcpu={chip}")])
        // Without this, LLVM hides the instructions on register halves wherever it does not use them.
        .args((generation >= 11).then_some("-mattr=+real-true16"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot run {LLVM_MC}; install Debian's llvm-22"))?;
    // It reads all of its input before it writes, so this cannot deadlock.
    child.stdin.take().context("no pipe")?.write_all(input.as_bytes())?;
    Ok(String::from_utf8(child.wait_with_output()?.stdout)?)
}

/// The mnemonic in a candidate's output, without the suffix that only names the encoding.
fn mnemonic(output: &str) -> Option<&str> {
    let line = output.lines().map(str::trim).find(|line| !line.is_empty())?;
    let name = line.rsplit(":: ").next()?.split_whitespace().next()?;
    Some(name.trim_end_matches("_e32").trim_end_matches("_e64"))
}

type Key = (&'static str, u32);

fn opcodes_of(chip: &str, generation: u8) -> Result<BTreeMap<Key, String>> {
    let (mut input, mut keys) = (String::new(), Vec::new());
    for space in alu_spaces(generation).into_iter().chain(memory_spaces(generation)) {
        for opcode in 0..space.opcodes {
            for operands in &space.operands {
                let bits = space.fixed | (space.place)(opcode.into()) | operands;
                let words = (0..space.dwords).map(|index| (bits >> (32 * index)) as u32);
                write_block(&mut input, words.chain([FILLER]));
                write_block(&mut input, [SEPARATOR].into_iter());
                keys.push((space.encoding, opcode));
            }
        }
    }
    let output = disassemble(chip, generation, &input)?;
    let answers: Vec<_> = output.split("s_nop 0x7abc").collect();
    ensure!(
        answers.len() == keys.len() + 1,
        "{LLVM_MC} answered {} of {} candidates for {chip}",
        answers.len() - 1,
        keys.len()
    );
    let mut names = BTreeMap::new();
    for (key, answer) in keys.into_iter().zip(answers) {
        if let Some(name) = mnemonic(answer) {
            names.entry(key).or_insert_with(|| name.to_owned());
        }
    }
    Ok(names)
}

pub(crate) fn generate(cx: &mut crate::context::Context) -> Result<()> {
    let disassembler = cx.llvm_tool(LLVM_MC)?;
    cx.emit_rust("kfd-sim/isa/src/generated/opcodes.rs", [&disassembler], &table()?)?;
    cx.emit_rust("kfd-sim/isa/src/generated/buffer_formats.rs", [&disassembler], &buffer_formats()?)
}

/// The widths, lowest first, and the type of number in a line that ends like `format:[BUF_FMT_8_8_UINT]`.
fn buffer_format(line: &str) -> Option<([u8; 4], String)> {
    // LLVM leaves out what is 8 bits or UNORM, and gives a format that has no name as a number.
    let name = line.split_once("format:").map_or(Some(""), |(_, name)| name.strip_prefix('['))?;
    if name.contains("INVALID") || name.contains("RESERVED") {
        return None;
    }
    let words: Vec<_> = name.split(['_', ',', ']']).collect();
    let mut widths = [8, 0, 0, 0];
    for (width, bits) in
        widths.iter_mut().zip(words.iter().rev().filter_map(|word| word.parse().ok()))
    {
        *width = bits;
    }
    let numbers = ["Snorm", "Uscaled", "Sscaled", "Uint", "Sint", "Float"];
    let number = numbers.into_iter().find(|number| words.contains(&&*number.to_uppercase()));
    // GFX9 can spell floats of any width.
    let exists = number != Some("Float") || widths.iter().all(|width| ![2, 8].contains(width));
    exists.then(|| (widths, number.unwrap_or("Unorm").to_owned()))
}

fn buffer_formats() -> Result<String> {
    let mut text = String::from(
        "use crate::semantics::buffer_format::{BufferFormat, Number, Number::*};

        const fn of(widths: [u8; 4], number: Number) -> Option<BufferFormat> {
            Some(BufferFormat { widths, number })
        }

        /// For GFX9, GFX10 and later GPUs, by the number in a typed instruction.
        pub(crate) static BUFFER_FORMATS: [[Option<BufferFormat>; 128]; 3] = [",
    );
    for (chip, generation) in [("gfx900", 9), ("gfx1010", 10), ("gfx1100", 11)] {
        let mut input = String::new();
        (0..128)
            .for_each(|format| write_block(&mut input, [0x3a << 26 | format << 19, 0].into_iter()));
        let output = disassemble(chip, generation, &input)?;
        let lines: Vec<_> = output.lines().filter(|line| line.contains("tbuffer_load")).collect();
        ensure!(lines.len() == 128, "{LLVM_MC} named {} formats for {chip}", lines.len());
        let rows = lines.into_iter().map(|line| match buffer_format(line.trim()) {
            Some((widths, number)) => format!("of({widths:?}, {number})"),
            None => "None".into(),
        });
        writeln!(text, "[{}],", rows.collect::<Vec<_>>().join(", "))?;
    }
    Ok(text + "];\n")
}

fn table() -> Result<String> {
    let mut rows = BTreeMap::<(Key, String), u16>::new();
    for (index, (chip, generation)) in INSTRUCTION_SETS.into_iter().enumerate() {
        for row in opcodes_of(chip, generation)? {
            *rows.entry(row).or_default() |= 1 << index;
        }
    }
    let sets = INSTRUCTION_SETS.map(|(chip, _)| chip);
    let mut text = String::from("use crate::opcodes::{Encoding::*, Opcode};\n\n");
    writeln!(text, "/// The chips that stand for the bits of a row's last number, lowest first.")?;
    writeln!(text, "pub(crate) const INSTRUCTION_SETS: [&str; {}] = {sets:?};\n", sets.len())?;
    writeln!(text, "/// Sorted by the encoding's name, then by opcode.")?;
    writeln!(text, "pub(crate) static OPCODES: [Opcode; {}] = [", rows.len())?;
    for (((encoding, opcode), name), sets) in rows {
        writeln!(text, "    Opcode::new({encoding}, {opcode}, {name:?}, {sets:#06x}),")?;
    }
    Ok(text + "];\n")
}
