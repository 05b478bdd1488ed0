//! A decoded instruction.

#[derive(Debug)]
pub(crate) struct Instruction {
    pub(crate) pc: u64,
}

impl std::fmt::Display for Instruction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an instruction")
    }
}
