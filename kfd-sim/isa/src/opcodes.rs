//! From an encoding and opcode to LLVM's mnemonic.

#[path = "generated/opcodes.rs"]
pub(crate) mod table;

use self::table::{INSTRUCTION_SETS, OPCODES};
use crate::chip::Chip;

/// An instruction format. In alphabetical order, as the table is sorted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Encoding {
    Buffer,
    Ds,
    Export,
    Flat,
    Global,
    Image,
    Interpolation,
    LdsDirect,
    Sample,
    Scratch,
    Smem,
    Sop1,
    Sop2,
    Sopc,
    Sopk,
    Sopp,
    TypedBuffer,
    Vop1,
    Vop2,
    Vop3,
    Vop3p,
    Vopc,
    Vopd,
}

/// A row of the generated table.
#[derive(Debug)]
pub(crate) struct Opcode {
    pub(crate) encoding: Encoding,
    pub(crate) number: u16,
    pub(crate) name: &'static str,
    instruction_sets: u16,
}

impl Opcode {
    pub(crate) const fn new(
        encoding: Encoding,
        number: u16,
        name: &'static str,
        instruction_sets: u16,
    ) -> Self {
        Self { encoding, number, name, instruction_sets }
    }

    pub(crate) fn is_on(&self, chip: &Chip) -> bool {
        let set = INSTRUCTION_SETS.iter().position(|name| *name == chip.names[0]);
        set.is_some_and(|set| self.instruction_sets >> set & 1 != 0)
    }
}

pub(crate) fn mnemonic(chip: &Chip, encoding: Encoding, number: u32) -> Option<&'static str> {
    let key = |row: &Opcode| (row.encoding, u32::from(row.number));
    let first = OPCODES.partition_point(|row| key(row) < (encoding, number));
    let mut rows = OPCODES[first..].iter().take_while(|row| key(row) == (encoding, number));
    rows.find(|row| row.is_on(chip)).map(|row| row.name)
}
